"""A cup of grains as a MuJoCo model. They stand for beans, or roughly for a liquid."""

from dataclasses import dataclass

import mujoco
import numpy as np

from groundtrip.arrays import Array

GRAIN = "grain"  # Begins the names of their bodies.
CUP_WALL, CUP_SIDES = 0.002, 10
PACKING = 0.5  # The share of a narrow heap that is grain.
UNEVEN = 0.1  # Grains of one size would lock like a crystal.
GRAIN_DENSITY = 1000.0
GRAINS = 40
TIMESTEP, SETTLING_S = 0.005, 0.6


@dataclass(frozen=True)
class GrainMaterial:
    """The defaults are those of dry beans."""

    friction: float = 0.3
    rolling: float = 0.1  # Its resistance, in radii.


def filled_cup(diameter: float, height: float, depth: float, count: int, material: GrainMaterial) -> mujoco.MjSpec:
    """A round `cup` of that inner size on the origin, with grains stacked in it that settle to about that `depth`."""
    spec = mujoco.MjSpec()
    cup = spec.worldbody.add_body(name="cup")
    cup.add_geom(
        type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=[diameter / 2 + CUP_WALL, CUP_WALL, 0], pos=[0, 0, -CUP_WALL]
    )
    half_side = (diameter / 2 + CUP_WALL) * np.tan(np.pi / CUP_SIDES)
    for turn in 2 * np.pi * np.arange(CUP_SIDES) / CUP_SIDES:
        wall = cup.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[CUP_WALL / 2, half_side, height / 2])
        wall.pos = [*(diameter + CUP_WALL) / 2 * np.array([np.cos(turn), np.sin(turn)]), height / 2]
        wall.quat = [np.cos(turn / 2), 0, 0, np.sin(turn / 2)]

    radius = (3 * PACKING * diameter**2 * depth / (16 * count)) ** (1 / 3)
    for number, place in enumerate(_stacked(diameter / 2, (1 + UNEVEN) * radius, count)):
        grain = spec.worldbody.add_body(name=f"{GRAIN}{number}", pos=place)
        grain.add_freejoint(name=grain.name)
        own = radius * (1 + UNEVEN * np.cos(2.4 * number))
        geom = grain.add_geom(name=grain.name, size=[own] * 3, density=GRAIN_DENSITY, priority=3, condim=6)
        geom.friction = [material.friction, material.rolling * radius, material.rolling * radius]
        geom.solref, geom.solimp[:2] = [0.01, 1], 0.99
    return spec


def settled(spec: mujoco.MjSpec) -> tuple[mujoco.MjModel, mujoco.MjData]:
    option = spec.option
    option.timestep, option.cone, option.solver = TIMESTEP, mujoco.mjtCone.mjCONE_ELLIPTIC, mujoco.mjtSolver.mjSOL_CG
    option.iterations, option.tolerance = 20, 1e-5
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, round(SETTLING_S / TIMESTEP))
    return model, data


def at_rest(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """The filled cup, with its grains moved to where they settle."""
    _, data = settled(spec)
    for body, place in zip(spec.bodies[2:], data.xpos[2:], strict=True):
        body.pos = place
    spec.compile()
    return spec


def _stacked(room: float, radius: float, count: int) -> Array:
    """(count, 3) centres in layers of rings, each layer turned against the last."""
    layer: list[complex] = []
    for ring in np.arange(room - 1.02 * radius, radius, -2.02 * radius):
        around = int(np.pi / np.arcsin(min(1.01 * radius / ring, 1)))
        layer += list(ring * np.exp(2j * np.pi * np.arange(around) / around))
    layer += [0j] * bool(min(map(abs, layer), default=np.inf) > 2.02 * radius)
    levels, seats = np.divmod(np.arange(count), len(layer))
    places = np.array(layer)[seats] * np.exp(0.7j * levels)
    return np.column_stack([places.real, places.imag, radius * (1.02 + 2.02 * levels)])
