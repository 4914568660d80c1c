"""The conveyor stand-in in a scene of its own, whose sizes, shapes and colors no twin knows unfitted."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.render.views import item_key
from groundtrip.standin.belt import (
    BINS,
    HEIGHTS,
    LANE,
    NOMINAL,
    SECONDS,
    SHIFTS,
    WIDTHS,
    YAWS,
    BeltStandIn,
    BeltTrials,
    HiddenBelt,
)
from groundtrip.standin.camera import HiddenCamera
from groundtrip.standin.hidden import Hidden
from groundtrip.standin.rig import HOME
from groundtrip.tasks.carry.conveyor import Fixtures

SHAPES = ("box", "cylinder", "capsule")
# Generation stops at 1.75 times the speed, at widths of about 34 mm, and 3 cm beside the lane.
UNGENERATED = ("far faster belt", "far wider objects", "far beside the lane")
PACES = {"faster belt": (1.4, 1.75), "far faster belt": (1.9, 2.3)}
NEW_WIDTHS = {"new objects": ((0.015, 0.018), (0.03, 0.034)), "far wider objects": ((0.036, 0.041),)}
OFF_LANE = {"beyond the demos": (0.015, 0.035), "far beside the lane": (0.04, 0.055)}
ROOM = 0.08  # On either side of the lane.


@dataclass(frozen=True, eq=False)
class HiddenScene:
    fixtures: Fixtures
    shares: Array  # Of each of `SHAPES`.
    depths: Array  # The range of a box's depth over its width.
    growth: float  # How much taller an item is for each meter that it is wider.
    colors: Array  # (2, 3) of the items for each bin.
    grip_depth: float  # How far below an item's top the operator closes the fingers.


def draw_scene(seed: int) -> HiddenScene:
    rng = stream(seed, "stand-in scene")
    hues = (rng.random() + np.array([0, rng.uniform(0.3, 0.7)])) % 1
    colors = [colorsys.hsv_to_rgb(hue, rng.uniform(0.65, 0.9), rng.uniform(190, 240)) for hue in hues]
    fixtures = Fixtures(
        thickness=rng.uniform(0.004, 0.008),
        bin=np.append(rng.uniform(0.031, 0.04, 2), rng.uniform(0.01, 0.014)),
        wall=rng.uniform(0.0015, 0.004),
        upstream=rng.uniform(0.05, 0.1),
        run=rng.uniform(0.36, 0.44),
        beside=ROOM,
        belt_color=rng.uniform(0.12, 0.45) * np.exp(rng.normal(0, 0.12, 3)),
        bin_colors=rng.uniform(0.35, 0.85, (2, 3)),
    )
    depths = rng.uniform([0.8, 1.2], [1.1, 1.6])
    shares = rng.dirichlet([4, 4, 1.5])
    return HiddenScene(fixtures, shares, depths, rng.uniform(0, 0.4), np.array(colors), rng.uniform(0.007, 0.013))


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkshopTrials(BeltTrials):
    scene: HiddenScene
    shifts: Sequence[str] = (*SHIFTS, *UNGENERATED)

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        shift = str(rng.choice(self.shifts)) if spread else NOMINAL
        place = rng.uniform(*LANE)
        if shift in OFF_LANE:
            side = int(rng.integers(2))
            place[1] = LANE[side, 1] + (2 * side - 1) * rng.uniform(*OFF_LANE[shift])
        size, shape = self._size_and_shape(rng, rng.uniform(*rng.choice(NEW_WIDTHS.get(shift, [WIDTHS]))))
        color = int(rng.integers(len(BINS)))
        position = np.append(place @ self.layout.axes, self.table + size[2] / 2)
        goal = np.append(BINS[color], position[2] - self.fixtures.thickness)
        velocity = np.append(rng.uniform(*PACES.get(shift, (1, 1))) * self.layout.velocity, 0)
        item = Item(position, goal, size, rng.uniform(*YAWS), velocity=velocity, shape=shape, color=color)
        return Scenario(HOME + np.append(rng.normal(0, 0.02, 5), 0), (item,), slice=shift)

    def _size_and_shape(self, rng: np.random.Generator, width: float) -> tuple[Array, str]:
        scene = self.scene
        height = rng.uniform(*HEIGHTS) + scene.growth * (width - WIDTHS.mean())
        sizes = {
            "box": [rng.uniform(*scene.depths) * width, width, height],
            "cylinder": [width, width, height],
            "capsule": [rng.uniform(1.5, 2) * width, width, width],
        }
        shape = str(rng.choice(SHAPES, p=scene.shares))
        return np.array(sizes[shape]), shape


class Workshop(BeltStandIn):
    def __init__(self, hidden: Hidden, belt: HiddenBelt, scene: HiddenScene) -> None:
        self._scene = scene
        self.grip_depth = scene.grip_depth
        super().__init__(hidden, replace(belt, room=max(belt.room, ROOM)))

    def _trials(self, hidden: Hidden) -> BeltTrials:
        scene = self._scene
        return WorkshopTrials(self._layout(), hidden.table, HOME, SECONDS, hidden.mass, scene.fixtures, scene=scene)

    @cached_property
    def camera(self) -> HiddenCamera:
        return replace(super().camera, sorted_colors=self._scene.colors)

    def colors_by_eye(self) -> dict[str, Array]:
        """Those of the arm and the items, as a person would pick them from a palette."""
        rng = stream(self._hidden.seed, "colors by eye")
        true = {"arm": self.camera.arm} | {item_key(number): color for number, color in enumerate(self._scene.colors)}
        return {key: np.clip(rng.normal(color, 15), 0, 255) for key, color in true.items()}
