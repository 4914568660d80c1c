"""A cloth, from a grid of markers on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.tracks import Track
from groundtrip.errors import GroundtripError
from groundtrip.sim import deformables
from groundtrip.sim.deformables import ClothMaterial
from groundtrip.world.objects.estimation import Prior, Search, Values
from groundtrip.world.objects.flexes import Flexible, check_markers, check_motion, markers_of, table_under

DENSITY = 0.25  # Kilograms a square meter, unless a mass is given. A cloth moves alike whatever it weighs.
CLOSEST = 0.01


@dataclass(frozen=True, eq=False)
class Cloth(Flexible):
    columns: int

    search = Search(rounds=8, nudge=0.3, tracks=8, scouts=30)

    @staticmethod
    def of(tracks: Sequence[Track], held: Sequence[int] | None, mass: float | None) -> "Cloth":
        for track in tracks:
            check_markers(track, "cloth")
        markers = np.concatenate([markers_of(track)[:: 1 + len(track) // 50] for track in tracks])
        columns = _columns(markers)
        held = (0, columns - 1) if held is None else held
        check_motion(tracks, held, "cloth")
        grid = markers.reshape(len(markers), -1, columns, 3)
        down, across = (np.nanmedian(_gaps(grid, axis), axis=(0, 3 - axis)) for axis in (1, 2))
        x, y = np.meshgrid(np.append(0, np.cumsum(across)), np.append(0, np.cumsum(down)))
        rest = np.dstack([x, y, 0 * x]).reshape(-1, 3)
        table = table_under(tracks, held, max(x.shape))
        return Cloth(rest, tuple(held), mass or DENSITY * float(x.max() * y.max()), table, columns)

    @property
    def priors(self) -> Mapping[str, Prior]:
        usual = ClothMaterial()
        priors = {
            "bending": Prior(usual.bending, 1.8, "m^3"),
            "stretching": Prior(usual.stretching, 1.5, "m"),
            "damping": Prior(usual.damping, 1.2, "s"),
            "drag": Prior(usual.drag, 1.0, "1/s"),
            "size": Prior(1.0, 0.03, "times the markers' spacing"),
        }
        return priors | ({} if self.table is None else {"friction": Prior(usual.friction, 0.6)})

    def spec(self, values: Values) -> mujoco.MjSpec:
        """Markers lie farther apart where it hangs stretched, and nearer where it curves, so its size is fitted too."""
        material = ClothMaterial(**{name: value for name, value in values.items() if name != "size"})
        return deformables.cloth(values["size"] * self.rest.reshape(-1, self.columns, 3), self.mass, material)


def _gaps(grid: Array, axis: int) -> Array:
    return np.asarray(np.linalg.norm(np.diff(grid, axis=axis), axis=3))


def _columns(markers: Array) -> int:
    """The length of a row: the one with which neighbors are nearest, if they are then evenly spaced."""
    count = markers.shape[1]
    spacings = {}
    for columns in (columns for columns in range(3, count // 3 + 1) if count % columns == 0):
        grid = markers.reshape(len(markers), -1, columns, 3)
        gaps = [np.nanmedian(_gaps(grid, axis), axis=0) for axis in (1, 2)]
        if all(max(CLOSEST, own.max() / 2) < own.min() for own in gaps):
            spacings[columns] = sum(own.mean() for own in gaps)
    if not spacings:
        raise GroundtripError(
            f"The {count} markers form no grid. Space at least 3 by 3 evenly, and number them row by row."
        )
    return min(spacings, key=spacings.__getitem__)
