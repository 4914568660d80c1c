"""A pinhole camera with radial distortion, or a wide lens. Its x points right, y down and z ahead."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numba import njit

from groundtrip.arrays import Array

NEAR = 0.005


@dataclass(frozen=True, eq=False)
class Camera:
    position: Array  # In the base's frame, or in the tool's if it rides on an `arm`.
    rotation: Array  # Its axes, as columns, in that frame.
    focal: float  # Pixels.
    size: tuple[int, int]  # Width and height.
    distortion: float = 0.0  # k1
    latency: float = 0.0  # Seconds by which its pictures trail the joint readings.
    arm: int | None = None
    stretch: float = 1.0  # Vertical over horizontal focal length: 4/3 for a 16:9 picture squeezed into 4:3.
    fisheye: float = 0.0  # Of a wide lens: minus the division model's coefficient. About 1/3 for an equidistant lens.

    @staticmethod
    def looking(eye: Array, target: Array, focal: float, size: tuple[int, int]) -> "Camera":
        ahead = (target - eye) / np.linalg.norm(target - eye)
        right = np.cross(ahead, [0, 0, 1]) / np.linalg.norm(ahead[:2])
        return Camera(eye, np.column_stack([right, np.cross(ahead, right), ahead]), focal, size)

    @property
    def lens(self) -> Array:
        """What the compiled loops need: focal length, centre, distortion, stretch and fisheye."""
        return np.array([self.focal, self.size[0] / 2, self.size[1] / 2, self.distortion, self.stretch, self.fisheye])

    @property
    def pose(self) -> Array:
        """Its rotation, and under that its position."""
        return np.ascontiguousarray(np.concatenate([self.rotation, self.position[None]]))

    def resized(self, size: tuple[int, int]) -> "Camera":
        return replace(self, focal=self.focal * size[0] / self.size[0], size=size)

    def carried(self, position: Array, rotation: Array) -> "Camera":
        """Where this camera is when the tool that it rides on has the given pose."""
        return replace(self, position=position + rotation @ self.position, rotation=rotation @ self.rotation, arm=None)

    def project(self, points: Array) -> Array:
        """Column, row and depth of (..., 3) points. A pixel's centre lies at a half."""
        local = (points - self.position) @ self.rotation
        flat = local[..., :2] / np.maximum(local[..., 2:], NEAR)
        squared = flat[..., :1] ** 2 + flat[..., 1:] ** 2
        bent = flat * (1 + self.distortion * np.minimum(squared, 1.0))
        if self.fisheye:
            bent = bent * 2 / (1 + np.sqrt(1 + 4 * self.fisheye * (bent[..., :1] ** 2 + bent[..., 1:] ** 2)))
        return np.concatenate(
            [self.focal * bent * [1, self.stretch] + np.array(self.size) / 2, local[..., 2:]], axis=-1
        )

    def rays(self) -> Array:
        """(H, W, 3) each pixel's direction in the camera's frame, at a depth of one."""
        return _rays(self.focal, self.size, self.distortion, self.stretch, self.fisheye)

    def unproject(self, pixels: Array) -> Array:
        """(..., 3) the directions of (..., 2) columns and rows in the camera's frame, at a depth of one."""
        bent = (pixels - np.array(self.size) / 2) / [self.focal, self.focal * self.stretch]
        if self.fisheye:
            bent = bent / np.maximum(1 - self.fisheye * (bent[..., :1] ** 2 + bent[..., 1:] ** 2), 0.05)
        flat = bent
        for _ in range(6 if self.distortion else 0):
            flat = bent / (1 + self.distortion * np.minimum(flat[..., :1] ** 2 + flat[..., 1:] ** 2, 1.0))
        return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)


@lru_cache(maxsize=8)
def _rays(focal: float, size: tuple[int, int], distortion: float, stretch: float, fisheye: float) -> Array:
    camera = Camera(np.zeros(3), np.eye(3), focal, size, distortion, stretch=stretch, fisheye=fisheye)
    return camera.unproject(np.dstack(np.meshgrid(*map(np.arange, size))) + 0.5)


@njit(cache=True, nogil=True, inline="always", error_model="numpy")
def to_pixel(x: float, y: float, z: float, lens: Array) -> tuple[float, float]:
    """`Camera.project` for one point in the camera's frame."""
    x, y = x / max(z, NEAR), y / max(z, NEAR)
    squared = x * x + y * y
    scale = 1 + lens[3] * min(squared, 1.0)
    if lens[5] > 0:
        scale *= 2 / (1 + np.sqrt(1 + 4 * lens[5] * scale * scale * squared))
    scale *= lens[0]
    return lens[1] + scale * x, lens[2] + scale * y * lens[4]
