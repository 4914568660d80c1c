"""A conveyor belt as the twin knows it."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array


@dataclass(frozen=True, eq=False)
class BeltLayout:
    """Where things are, and what comes down the belt. Each range is its low end, then its high end."""

    velocity: Array  # (2,)
    lane: Array  # (2, 2) where items start: along the belt's direction, and across it to its left.
    bins: Array  # (colors, 2)
    widths: Array
    heights: Array
    yaws: Array
    room: float = 0.045  # How far the belt reaches past the lane, on the side away from the base.

    @property
    def axes(self) -> Array:
        """The belt's direction, and that to its left."""
        x, y = self.velocity / np.linalg.norm(self.velocity)
        return np.array([[x, y], [-y, x]])
