"""Textures that fit any shape: a picture on each of the six sides of a geom's bounding box.

A face takes its colors from the side that it mostly looks toward. So a texture does not depend on how a shape is cut
into triangles, and stretches with the geom's size.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from groundtrip.arrays import Array


class Atlas(NamedTuple):
    texels: Array  # (T, 3) bytes: all textures, one after another.
    starts: Array  # (G,) where each geom's texture begins.
    sizes: Array  # (G,) texels along its side, or 0 where a geom has one plain color.
    means: Array  # (G, 3)


@dataclass(frozen=True, eq=False)
class Textures:
    """By the names that `View.colors` uses, (6, N, N, 3) bytes for the sides +x, -x, +y, -y, +z and -z.

    Rows run along the axis after the side's own, in the cycle x, y, z, and columns along the axis after that.
    A texture gives the pattern. It is scaled so that its mean is the geom's color, which may vary between demos.
    """

    maps: Mapping[str, Array] = field(default_factory=dict)

    def __or__(self, other: "Textures") -> "Textures":
        return Textures({**self.maps, **other.maps})

    def atlas(self, keys: Sequence[str | None]) -> Atlas:
        """For geoms that go by these names."""
        numbers = {name: number for number, name in enumerate(self.maps)}
        rows = [numbers.get(key or "", -1) for key in keys]
        texels, starts, sizes, means = self._packed
        return Atlas(texels, starts[rows], sizes[rows], means[rows])

    @cached_property
    def _packed(self) -> Atlas:
        """With a row for each texture, and a last one for none."""
        flat = [texture.reshape(-1, 3) for texture in self.maps.values()]
        return Atlas(
            np.concatenate([*flat, np.zeros((1, 3), np.uint8)]),
            np.cumsum([0, *map(len, flat)]),
            np.array([*(texture.shape[1] for texture in self.maps.values()), 0]),
            np.maximum([*(texels.mean(axis=0) for texels in flat), np.ones(3)], 1e-3),
        )

    def are_possible(self) -> bool:
        return all(
            texture.dtype == np.uint8 and texture.ndim == 4 and texture.shape == (6, *[max(len(texture[0]), 2)] * 2, 3)
            for texture in self.maps.values()
        )
