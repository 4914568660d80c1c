"""A LeRobot checkpoint, run in this process through its own pre- and postprocessors."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from groundtrip import storage
from groundtrip.adapters.checkpoint_inputs import CheckpointInputs
from groundtrip.arrays import Array
from groundtrip.data.episode import STATE
from groundtrip.errors import GroundtripError
from groundtrip.installation import INSTALL_LEROBOT
from groundtrip.rig.inputs import resized


def checkpoint_in(folder: Path) -> Path | None:
    """The checkpoint that a folder holds: itself, a step's, or a training run's last."""
    options = (folder, folder / "pretrained_model", folder / "checkpoints" / "last" / "pretrained_model")
    return next((option for option in options if (option / "config.json").is_file()), None)


def weight_files(checkpoint: Path) -> list[Path]:
    """Those of a LoRA checkpoint include the weights of the model that it adapts, if that is a local folder."""
    files = sorted([*checkpoint.glob("model*.safetensors"), *checkpoint.glob("adapter_model.*")])
    adapter = checkpoint / "adapter_config.json"
    base = storage.read_json(adapter).get("base_model_name_or_path") if adapter.is_file() else None
    if base and isinstance(base, str):
        files += sorted(Path(base).glob("model*.safetensors"))
    return files


class Checkpoint:
    """Each frame goes through the preprocessor, `select_action` and the postprocessor, as in `lerobot-rollout`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        inputs = CheckpointInputs.read(folder)
        self.needs = list(inputs.channels)
        self.fps = inputs.fps
        self.picture_sizes = inputs.picture_sizes
        try:
            import torch
            from lerobot.configs.policies import PreTrainedConfig
            from lerobot.policies.factory import make_pre_post_processors
            from lerobot.processor import bind_relative_anchor
        except ImportError as error:
            raise GroundtripError(
                f"{folder} is a LeRobot checkpoint, and lerobot is missing. {INSTALL_LEROBOT}"
            ) from error
        try:
            config = PreTrainedConfig.from_pretrained(folder)
            config.device = "cuda" if torch.cuda.is_available() else "cpu"
            if hasattr(config, "pretrained_backbone_weights"):
                config.pretrained_backbone_weights = None  # The checkpoint holds them, so nothing is downloaded.
            self._policy = _load_weights(folder, config).to(config.device).eval()
            overrides = {"device_processor": {"device": config.device}}
            self._preprocess, self._postprocess = make_pre_post_processors(
                config, str(folder), preprocessor_overrides=overrides
            )
            # Relative actions count from the state at which their chunk was predicted, not from each frame's.
            bind_relative_anchor(self._policy, self._preprocess)
            self._state_range = _state_range(folder)
        except GroundtripError:
            raise
        except Exception as error:  # Each policy's own code fails in its own way.
            raise GroundtripError(
                f"lerobot cannot load {folder}: {error!r:.300}. Use the release that trained it."
            ) from error

    def reset(self) -> None:
        self._first = True
        for part in (self._policy, self._preprocess, self._postprocess):
            part.reset()

    def __call__(self, observation: dict[str, Any]) -> Any:
        import torch

        if self._first and self._state_range:
            self._check_units(observation[STATE], *self._state_range)
        self._first = False
        batch: dict[str, Any] = {"task": observation["prompt"]}
        for key in self.needs:
            values = (
                resized(observation[key], self.picture_sizes[key]) if key in self.picture_sizes else observation[key]
            )
            tensor = torch.from_numpy(np.array(values))[None]
            batch[key] = tensor.permute(0, 3, 1, 2) / 255 if tensor.ndim == 4 else tensor
        with torch.inference_mode():
            action = self._policy.select_action(self._preprocess(batch))
            return self._postprocess(action)[0].float().cpu().numpy()

    def _check_units(self, state: Array, low: Array, high: Array) -> None:
        margin = 0.25 * (high - low).max()
        if state.shape != low.shape or ((state < low - margin) | (state > high + margin)).any():
            raise GroundtripError(
                f"{self._folder} learned from states between {low.round(1)} and {high.round(1)}, and the rig starts at "
                f"{state.round(1)}. Their joints or units differ: evaluate it on the robot that its demos came from."
            )


def _load_weights(folder: Path, config: Any) -> Any:
    """A LoRA checkpoint holds only an adapter, and names the model that it adapts."""
    from lerobot.policies.factory import get_policy_class

    policy_class = get_policy_class(config.type)
    if not (folder / "adapter_config.json").is_file():
        return policy_class.from_pretrained(folder, config=config)
    try:
        from peft import PeftConfig, PeftModel
    except ImportError as error:
        raise GroundtripError(
            f"{folder} is a LoRA checkpoint. Install what reads it: pip install 'lerobot[peft]'."
        ) from error
    adapter = PeftConfig.from_pretrained(str(folder))
    try:
        base = policy_class.from_pretrained(adapter.base_model_name_or_path, config=config, revision=adapter.revision)
    except (OSError, ValueError) as error:
        raise GroundtripError(
            f"{folder} adapts {adapter.base_model_name_or_path}, which cannot be loaded ({error!r:.200}). "
            "Restore that model, or correct base_model_name_or_path in adapter_config.json."
        ) from error
    return PeftModel.from_pretrained(base, str(folder), config=adapter)


def _state_range(folder: Path) -> tuple[Array, Array] | None:
    """The lowest and highest state of the training data, from the normalizer's statistics."""
    for path in sorted(folder.glob("policy_preprocessor_step_*.safetensors")):
        statistics = load_file(path)
        if f"{STATE}.min" in statistics:
            return statistics[f"{STATE}.min"], statistics[f"{STATE}.max"]
    return None
