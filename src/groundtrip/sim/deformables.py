"""Ropes and cloths as MuJoCo models, for a fit and for a task alike."""

from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.robots.robot import ITEM, TABLE

FLEX = "flex"  # Its vertices are the bodies flex_0, flex_1 and so on.
VISCOSITY = 0.002  # Too little to slow anything rigid.
CLOTH_RADIUS = 0.0015  # Half of how thick a cloth is to whatever touches it.


@dataclass(frozen=True)
class RopeMaterial:
    """The defaults are those of a soft cord."""

    bending: float = 1e-3  # Its rigidity over its weight a meter, in m^3. The cube root is the length that stands out.
    twisting: float = 0.8  # Its rigidity against twist, over that against bending.
    damping: float = 0.02  # Seconds.
    drag: float = 0.3  # A second, of the air.
    friction: float = 0.5


@dataclass(frozen=True)
class ClothMaterial:
    """The defaults are those of a tea towel."""

    bending: float = 2e-5  # Its rigidity over its weight a square meter, in m^3.
    stretching: float = 30.0  # Its stiffness over that weight, in meters: it hangs 1% longer at 2% of this length.
    damping: float = 0.02
    drag: float = 1.0
    friction: float = 0.5


def rope(points: Array, mass: float, radius: float, material: RopeMaterial) -> mujoco.MjSpec:
    """An elastic rod that cannot stretch, at rest through (N, 3) points."""
    lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
    young = material.bending * _weight(mass / lengths.sum()) / (np.pi * radius**4 / 4)
    shear = material.twisting * young / 2
    inner = (
        '<edge equality="true" solref="0.005 1" solimp="0.99 0.999 0.001"/>'
        f'<elasticity young="{young}" shear="{shear}" damping="{material.damping}" section="circle"/>'
    )
    spec = _flex(
        points, np.column_stack([range(len(lengths)), range(1, len(points))]), radius, inner, material.friction
    )
    _weigh(spec, mass * np.convolve(lengths, [0.5, 0.5]) / lengths.sum(), material.drag)
    return spec


def cloth(points: Array, mass: float, material: ClothMaterial) -> mujoco.MjSpec:
    """A thin shell, at rest through a flat grid of (rows, columns, 3) points."""
    rows, columns, _ = points.shape
    corners = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).ravel()
    # The diagonals alternate, so that it folds alike both ways.
    rising = (corners // columns + corners % columns) % 2 == 0
    cuts = np.where(
        rising[:, None], [0, 1, columns + 1, 0, columns + 1, columns], [0, 1, columns, 1, columns + 1, columns]
    )
    faces, points = (corners[:, None] + cuts).reshape(-1, 3), points.reshape(-1, 3)
    areas = np.linalg.norm(np.cross(*(points[faces[:, 1:]] - points[faces[:, :1]]).swapaxes(0, 1)), axis=1) / 2
    thickness = np.sqrt(12 * material.bending / material.stretching)
    young = material.stretching * _weight(mass / areas.sum()) / thickness
    shell = f'poisson="0" thickness="{thickness}" elastic2d="both"'
    inner = f'<elasticity young="{young}" {shell} damping="{material.damping}"/>'
    spec = _flex(points, faces, CLOTH_RADIUS, inner, material.friction)
    _weigh(spec, mass * np.bincount(faces.ravel(), areas.repeat(3)) / (3 * areas.sum()), material.drag)
    return spec


def _weight(mass: float) -> float:
    return 9.81 * mass


def _flex(points: Array, elements: Array, radius: float, inner: str, friction: float) -> mujoco.MjSpec:
    spec = mujoco.MjSpec.from_string(
        f'<mujoco><worldbody><flexcomp name="{FLEX}" type="direct" dim="{elements.shape[1] - 1}" radius="{radius}" '
        f'point="{" ".join(map(str, points.ravel()))}" element="{" ".join(map(str, elements.ravel()))}">{inner}'
        f'<contact contype="{ITEM}" conaffinity="{TABLE | ITEM}" selfcollide="none" priority="3" '
        f'friction="{friction}" solref="0.01 1"/>'
        "</flexcomp></worldbody></mujoco>"
    )
    allow_flexes(spec)
    return spec


def _weigh(spec: mujoco.MjSpec, masses: Array, drag: float) -> None:
    """MuJoCo allows a vertex no damping. It never turns, so its inertia is free to set the size that the air feels."""
    for number, mass in enumerate(masses):
        body = spec.body(f"{FLEX}_{number}")
        side = drag * mass / (3 * np.pi * VISCOSITY)
        body.mass, body.inertia = mass, [mass * side**2 / 6] * 3


def allow_flexes(spec: mujoco.MjSpec) -> None:
    """MuJoCo's other integrators need far shorter steps for a flex, or refuse it."""
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    spec.option.viscosity = VISCOSITY
