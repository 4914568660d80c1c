"""A rope, from markers along it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.data.formats.tracks import Track
from groundtrip.errors import GroundtripError
from groundtrip.sim import deformables
from groundtrip.sim.deformables import RopeMaterial
from groundtrip.world.objects.estimation import Prior, Search, Values
from groundtrip.world.objects.flexes import Flexible, check_markers, check_motion, markers_of, table_under

RADIUS = 0.004
DENSITY = 0.04  # Kilograms a meter, unless a mass is given. A rope moves alike whatever it weighs.
CLOSEST = 0.005
TWIST_GRIP = 10.0  # Newton meters a radian.


@dataclass(frozen=True, eq=False)
class Rope(Flexible):
    search = Search(tracks=12, scouts=16)

    @staticmethod
    def of(tracks: Sequence[Track], held: Sequence[int] | None, mass: float | None) -> "Rope":
        for track in tracks:
            check_markers(track, "rope")
        count = tracks[0].markers
        held = sorted({0, 1, count - 2, count - 1}) if held is None else held
        check_motion(tracks, held, "rope")
        gaps = np.concatenate([np.linalg.norm(np.diff(markers_of(track), axis=1), axis=2) for track in tracks])
        lengths = np.nanmedian(gaps, axis=0)
        if lengths.min() < CLOSEST or (np.nanquantile(gaps, 0.98, axis=0) > 1.5 * lengths).any():
            raise GroundtripError(
                "Neighboring markers do not keep their distance, or coincide. Number them in order along the rope."
            )
        rest = np.outer(np.append(0, np.cumsum(lengths)), [1, 0, 0])
        return Rope(rest, tuple(held), mass or DENSITY * float(lengths.sum()), table_under(tracks, held, 2))

    @property
    def priors(self) -> Mapping[str, Prior]:
        usual = RopeMaterial()
        priors = {
            "bending": Prior(usual.bending, 1.8, "m^3"),
            "twisting": Prior(usual.twisting, 0.8, "of bending"),
            "curl": Prior(0.0, 1.0, "rad", linear=True),
            "damping": Prior(usual.damping, 1.3, "s"),
            "drag": Prior(usual.drag, 1.0, "1/s"),
        }
        return priors | ({} if self.table is None else {"friction": Prior(usual.friction, 0.6)})

    def spec(self, values: Values) -> mujoco.MjSpec:
        """A cable keeps some `curl` from its coil, and comes to hang in that plane."""
        lengths = np.diff(self.rest[:, 0])
        slopes = values["curl"] * ((self.rest[1:, 0] - lengths / 2) / lengths.sum() - 0.5)
        edges = lengths[:, None] * np.column_stack([np.cos(slopes), 0 * slopes, np.sin(slopes)])
        material = RopeMaterial(**{name: value for name, value in values.items() if name != "curl"})
        return deformables.rope(np.vstack([np.zeros(3), edges.cumsum(axis=0)]), self.mass, RADIUS, material)

    def hold(self, spec: mujoco.MjSpec) -> None:
        """A hand that holds two neighbors also keeps the rope from turning between them."""
        super().hold(spec)
        twists = [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_HINGE]
        for edge, joint in enumerate(twists):
            if {edge, edge + 1} <= set(self.held):
                joint.stiffness[0] = TWIST_GRIP

    def heading(self, first: Array) -> Array:
        """MuJoCo carries the rod's frames over from its rest shape. From another heading, that would twist it."""
        x, y, _ = first[-1] - first[0]
        return about_z(np.arctan2(y, x))
