"""Gaussians, with the parameters that the standard .ply holds."""

import base64
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from groundtrip.arrays import Array

SH0, SH1 = 0.28209479177387814, 0.4886025119029199
SH1_AXES = SH1 * np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])  # Each first-order harmonic, along x, y and z.


@dataclass(frozen=True, eq=False)
class Splats:
    means: Array  # (N, 3)
    log_scales: Array  # (N, 3)
    quaternions: Array  # (N, 4) scalar first.
    logits: Array  # (N,) of the opacity.
    colors: Array  # (N, 3) from 0 to 1.
    sheen: Array  # (N, 3, 3) what each color gains as the line of sight goes along x, y and z.

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Array) -> "Splats":
        return Splats(*(getattr(self, part.name)[rows] for part in fields(self)))

    @property
    def opacities(self) -> Array:
        return np.asarray(expit(self.logits))

    @cached_property
    def table(self) -> Array:
        """(N, 25) for drawing: the mean, the scaled axes as columns, the opacity, the color and the sheen."""
        if not len(self):
            return np.empty((0, 25), np.float32)
        axes = Rotation.from_quat(self.quaternions, scalar_first=True).as_matrix() * np.exp(self.log_scales)[:, None]
        columns = [self.means, axes, self.opacities, self.colors, self.sheen]
        return np.hstack([np.reshape(column, (len(self), -1)) for column in columns], dtype=np.float32)

    def transformed(self, rotation: Array, shift: Array, scale: float = 1.0) -> "Splats":
        turned = Rotation.from_matrix(rotation) * Rotation.from_quat(self.quaternions, scalar_first=True)
        return replace(
            self,
            means=scale * self.means @ rotation.T + shift,
            log_scales=self.log_scales + np.log(scale),
            quaternions=turned.as_quat(scalar_first=True),
            sheen=self.sheen @ rotation.T,
        )

    def thinned(self, most: int) -> "Splats":
        """Without the faintest and smallest."""
        weights = np.log(self.opacities) + np.sort(self.log_scales, axis=1)[:, 1:].sum(axis=1)
        return self if len(self) <= most else self[np.sort(np.argsort(-weights)[:most])]

    def rows(self) -> Array:
        """(N, 23) all of its values."""
        return np.hstack([getattr(self, part.name).reshape(len(self), -1) for part in fields(self)], dtype=np.float32)

    @staticmethod
    def from_rows(rows: Array) -> "Splats":
        means, log_scales, quaternions, logits, colors, sheen = np.split(rows.astype(np.float32), [3, 6, 10, 11, 14], 1)
        return Splats(means, log_scales, quaternions, logits[:, 0], colors, sheen.reshape(-1, 3, 3))

    def as_text(self) -> str:
        """At half precision, which suffices around an object's own centre."""
        return base64.b64encode(self.rows().astype("<f2").tobytes()).decode()

    @staticmethod
    def from_text(text: bytes) -> "Splats":
        return Splats.from_rows(np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, 23))
