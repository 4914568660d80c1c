"""What a LeRobot checkpoint reads, under the names and at the rate of the dataset that trained it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

from groundtrip import storage
from groundtrip.errors import GroundtripError


@dataclass(frozen=True)
class CheckpointInputs:
    channels: tuple[str, ...]  # As the robot names them, before the checkpoint's own renaming.
    picture_sizes: Mapping[str, tuple[int, int]]  # Width and height, of the cameras where they are known.
    fps: float | None  # A checkpoint does not record it, so it is known only while its dataset is at hand.

    @staticmethod
    def read(folder: Path) -> "CheckpointInputs":
        try:
            return _read(folder)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise GroundtripError(
                f"The configuration in {folder} is damaged ({error!r}). Restore the files that lerobot-train wrote."
            ) from error


def _read(folder: Path) -> CheckpointInputs:
    config = storage.read_json(folder / "config.json")
    training = _optional_json(folder / "train_config.json")
    dataset = _dataset_info(training.get("dataset") or {})
    recorded = dataset.get("features", {})
    original_names = {new: old for old, new in _rename_map(folder).items()}
    features = config.get("input_features") or {}
    cameras = [key for key, feature in features.items() if feature.get("type") == "VISUAL"]
    # A fine-tuned model keeps its base's camera slots and their sizes, whatever its own dataset had.
    fine_tuned = bool(config.get("pretrained_path") or (training.get("policy") or {}).get("pretrained_path"))

    def was_fed(camera: str) -> bool:
        if recorded:
            return original_names.get(camera, camera) in recorded
        if fine_tuned and original_names.keys() & cameras:
            return camera in original_names
        return ".empty_camera_" not in camera

    channels = []
    sizes = {}
    for key in (key for key in features if key not in cameras or was_fed(key)):
        channel = original_names.get(key, key)
        channels.append(channel)
        if key in cameras and channel in recorded:
            sizes[channel] = _picture_size(recorded[channel]["shape"])
        elif key in cameras and not fine_tuned:
            sizes[channel] = _picture_size(features[key]["shape"])
    fps = dataset.get("fps") or config.get("fps")
    return CheckpointInputs(tuple(channels), sizes, float(fps) if fps else None)


def _picture_size(shape: list[int]) -> tuple[int, int]:
    height, width = shape[1:] if shape[0] <= 3 else shape[:2]
    return int(width), int(height)


def _rename_map(folder: Path) -> dict[str, str]:
    """What `--rename_map` was at training. The preprocessor applies it again."""
    steps = _optional_json(folder / "policy_preprocessor.json").get("steps", [])
    return {old: new for step in steps for old, new in (step.get("config", {}).get("rename_map") or {}).items()}


def _dataset_info(dataset: Mapping[str, Any]) -> dict[str, Any]:
    """Looked for where LeRobot keeps it on this machine. Nothing is downloaded."""
    home = Path(os.environ.get("HF_LEROBOT_HOME", Path(HF_HOME) / "lerobot")).expanduser()
    repo_id = str(dataset.get("repo_id"))
    snapshots = sorted((home / "hub" / f"datasets--{repo_id.replace('/', '--')}" / "snapshots").glob("*"))
    roots = [Path(dataset["root"]).expanduser()] if dataset.get("root") else []
    return next(
        filter(None, (_optional_json(root / "meta/info.json") for root in (*roots, home / repo_id, *snapshots))), {}
    )


def _optional_json(path: Path) -> dict[str, Any]:
    return storage.read_json(path) if path.is_file() else {}
