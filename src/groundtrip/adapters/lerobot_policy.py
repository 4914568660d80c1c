"""A LeRobot checkpoint, run in this process through its own pre- and postprocessors."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from groundtrip import storage
from groundtrip.data.episode import STATE
from groundtrip.errors import GroundtripError

INSTALL = "Install it beside Groundtrip, on Python 3.12 or newer: pip install '.[lerobot]' in Groundtrip's folder."


def checkpoint_in(folder: Path) -> Path | None:
    """The checkpoint that a folder holds: itself, a step's, or a training run's last."""
    options = (folder, folder / "pretrained_model", folder / "checkpoints" / "last" / "pretrained_model")
    return next((option for option in options if (option / "config.json").is_file()), None)


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder, self._shapes = folder, storage.read_json(folder / "config.json").get("input_features") or {}
        self.needs = list(self._shapes)
        try:
            import torch
            from lerobot.configs.policies import PreTrainedConfig
            from lerobot.policies.factory import get_policy_class, make_pre_post_processors
        except ImportError as error:
            raise GroundtripError(f"{folder} is a LeRobot checkpoint, and lerobot is missing. {INSTALL}") from error
        try:
            config = PreTrainedConfig.from_pretrained(folder)
            config.device = "cuda" if torch.cuda.is_available() else "cpu"
            if hasattr(config, "pretrained_backbone_weights"):
                config.pretrained_backbone_weights = None  # The checkpoint holds them, so nothing is downloaded.
            self._policy = get_policy_class(config.type).from_pretrained(folder, config=config).eval()
            overrides = {"device_processor": {"device": config.device}}
            self._steps = make_pre_post_processors(config, str(folder), preprocessor_overrides=overrides)
        except Exception as error:  # Each policy's own code fails in its own way.
            raise GroundtripError(
                f"lerobot cannot load {folder}: {error!r:.300}. Use the release that trained it."
            ) from error
        stats = (load_file(path) for path in sorted(folder.glob("policy_preprocessor_step_*.safetensors")))
        self._seen = next(
            ([one[f"{STATE}.{end}"] for end in ("min", "max")] for one in stats if f"{STATE}.min" in one), None
        )

    def reset(self) -> None:
        self._first = True
        for part in (self._policy, *self._steps):
            part.reset()

    def __call__(self, observation: dict[str, Any]) -> Any:
        import torch

        if self._first and self._seen:
            self._check_units(observation[STATE], *self._seen)
        batch: dict[str, Any] = {"task": observation["prompt"]}
        for key, feature in self._shapes.items():
            batch[key] = torch.from_numpy(np.array(observation[key]))[None]
            if batch[key].ndim == 4:
                pictures = batch[key].permute(0, 3, 1, 2) / 255
                batch[key] = torch.nn.functional.interpolate(pictures, feature["shape"][1:], mode="area")
        self._first, (before, after) = False, self._steps
        with torch.inference_mode():
            return after(self._policy.select_action(before(batch)))[0].cpu().numpy()

    def _check_units(self, state: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        margin = 0.25 * (high - low).max()
        if state.shape != low.shape or ((state < low - margin) | (state > high + margin)).any():
            raise GroundtripError(
                f"{self._folder} learned from states between {low.round(1)} and {high.round(1)}, and the rig starts at "
                f"{state.round(1)}. Their joints or units differ: evaluate it on the robot that its demos came from."
            )
