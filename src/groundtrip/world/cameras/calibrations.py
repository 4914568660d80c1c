"""Cameras that the user has calibrated, from a JSON file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera
from groundtrip.world.cameras.impossible import impossible_lens

FARTHEST = 30.0  # Meters. A position past this is in other units.
PLAIN_JSON = "Write plain JSON, with no comments or trailing commas."
ROUNDING = 0.02  # By how much a typed rotation's entries may be off.


def read_calibrations(path: Path | None, recording: Recording, arms: int) -> dict[str, Camera]:
    """By the cameras' names in the recording, at the size of their videos."""
    cameras = {}
    for key, values in (storage.read_json(path, PLAIN_JSON) if path else {}).items():
        if not (name := next((name for name in recording.filmed if key in (name, name.rpartition(".")[2])), None)):
            raise GroundtripError(
                f"{path} calibrates {key!r}, which has no video. Choose from {list(recording.filmed)}."
            )
        try:
            cameras[name] = _camera(values, recording.filmed[name], arms)
        except ValueError as error:
            raise GroundtripError(
                f"{path} does not describe {key}: {error}. Give its position in meters, its 3x3 rotation and its focal "
                "length in pixels. Optional are size, distortion (k1 alone), fisheye, stretch, latency and arm."
            ) from error
    return cameras


def _camera(values: Any, size: tuple[int, int], arms: int) -> Camera:
    storage.require(isinstance(values, dict), "it is no JSON object")
    camera = storage.decode({"size": size, **values}, Camera, strict=True)
    position, rotation = camera.position.astype(float), camera.rotation.astype(float)
    storage.require(position.shape == (3,) and np.isfinite(position).all(), "position needs three numbers")
    storage.require(np.linalg.norm(position) < FARTHEST, "position is too far to be in meters")
    storage.require(rotation.shape == (3, 3), "rotation needs three rows of three numbers")
    is_square = np.allclose(rotation @ rotation.T, np.eye(3), atol=ROUNDING)
    storage.require(is_square and np.linalg.det(rotation) > 0, "rotation's columns are not right, down and ahead")
    storage.require(min(camera.size) > 0, "size needs a width and a height in pixels")
    storage.require(camera.arm in (None, *range(arms)), f"arm counts from 0, and the robot has {arms}")
    storage.require(abs(camera.latency) <= 0.5, "latency is more than 0.5 s")
    storage.require(abs(camera.distortion) < 0.5, "distortion is not between -0.5 and 0.5")
    storage.require(0 <= camera.fisheye <= 1, "fisheye is not between 0 and 1")

    squeeze = size[1] * camera.size[0] / (size[0] * camera.size[1])
    exact = Rotation.from_matrix(rotation).as_matrix()
    camera = replace(camera.resized(size), position=position, rotation=exact, stretch=camera.stretch * squeeze)
    fault = impossible_lens(camera)
    storage.require(not fault, str(fault))
    return camera
