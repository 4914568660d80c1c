"""Cameras that the user has calibrated, from a JSON file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera


def read_calibrations(path: Path | None, recording: Recording, arms: int) -> dict[str, Camera]:
    cameras = {}
    for key, values in (storage.read_json(path) if path else {}).items():
        if not (name := next((name for name in recording.filmed if key in (name, name.rpartition(".")[2])), None)):
            raise GroundtripError(
                f"{path} calibrates {key!r}, which has no video. Choose from {list(recording.filmed)}."
            )
        try:
            camera = storage.decode({"size": recording.filmed[name], **values}, Camera, strict=True)
            camera = replace(camera, position=camera.position.astype(float), rotation=camera.rotation.astype(float))
            numbers = np.array([*camera.position, camera.focal, camera.distortion, camera.latency], float)
            valid = (
                numbers.shape == (6,)
                and np.isfinite(numbers).all()
                and camera.focal > 10
                and camera.arm in (None, *range(arms))
                and abs(camera.latency) <= 0.5
                and 0.3 < camera.stretch < 3
                and abs(camera.distortion) < 0.5
            )
            valid = (
                valid
                and np.allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=0.01)
                and np.linalg.det(camera.rotation) > 0
            )
            cameras[name] = camera.resized(recording.filmed[name])
        except (KeyError, TypeError, ValueError, LookupError, ZeroDivisionError):
            valid = False
        if not valid:
            raise GroundtripError(
                f"{path} does not describe {key}. Give its position in meters, its 3x3 rotation and its focal length "
                "in pixels, and if you like distortion, stretch, latency in seconds and arm."
            )
    return cameras
