"""What a phone does to each photo: it meters, its lens darkens the corners, and its user casts a shadow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera

GRID = 5  # Log gains across a picture, each way.
NEIGHBORLY = 0.25  # How far apart two poses are, in a levelled survey's unit, when their photos stop being alike.


def gains_of(grid: Tensor, shape: Sequence[int]) -> Tensor:
    """(3, H, W) from (3, GRID, GRID) logs."""
    down, across = (
        (1 - (torch.linspace(0, GRID - 1, side)[:, None] - torch.arange(GRID)).abs()).clamp(min=0).to(grid)
        for side in shape
    )
    return down @ grid.exp() @ across.T


@dataclass(frozen=True, eq=False)
class Exposures:
    cameras: Sequence[Camera]
    grids: Array

    def expected(self, camera: Camera) -> Array:
        """(H, W, 3) gains for a photo that has not been seen, from those that were taken near it."""
        distances = np.array(
            [np.linalg.norm((other.pose - camera.pose) * [[0.5], [0.5], [0.5], [1]]) for other in self.cameras]
        )
        weights = np.exp(-((distances / NEIGHBORLY) ** 2)) + 0.3 / len(distances)
        grid = torch.from_numpy(np.average(self.grids, axis=0, weights=weights))
        return gains_of(grid, camera.size[::-1]).permute(1, 2, 0).numpy()
