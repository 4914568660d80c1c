"""Gaussians, with the parameters that the standard .ply holds."""

import base64
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from groundtrip.arrays import Array, stream

NEAREST = 0.2  # Meters.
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

    def __getstate__(self) -> dict[str, Array]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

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
            means=(scale * self.means @ rotation.T + shift).astype(np.float32),
            log_scales=self.log_scales + float(np.log(scale)),
            quaternions=turned.as_quat(scalar_first=True).astype(np.float32),
            sheen=self.sheen @ rotation.T.astype(np.float32),
        )

    def thinned(self, most: int, eye: Array | None = None) -> "Splats":
        """A sample that favors those which look large from near `eye`. Each is widened to stand for those left out."""
        if len(self) <= most:
            return self
        weights = self.opacities * np.exp(np.sort(self.log_scales, axis=1)[:, 1:].sum(axis=1, dtype=float))
        weights /= 1.0 if eye is None else np.square(self.means - eye).sum(axis=1) + NEAREST**2
        priorities = weights / stream(0, "thinning").random(len(self))
        least = np.partition(priorities, -most - 1)[-most - 1]
        kept, chances = self[priorities > least], np.minimum(weights[priorities > least] / least, 1)
        return replace(kept, log_scales=kept.log_scales - np.log(chances).clip(-2.2)[:, None] / 2)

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
