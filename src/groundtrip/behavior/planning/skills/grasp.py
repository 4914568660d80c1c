"""Find where fingers can close on a part, and close them there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.behavior.planning.hand import CAREFUL, TRAVELLING, UP, Hand, Motion, has_moved, unless
from groundtrip.behavior.planning.skills.feeling import close_gently
from groundtrip.rig.scenario import GRIP_DEPTH
from groundtrip.sim.physics import servo
from groundtrip.tasks.entities import Part, Solid

PITCHES = np.radians([88, 75, 60, 45, 30, 15, 0])  # Of the fingers below the horizontal, in order of preference.
ROOMS = (0.009, 0.005, 0.0025)  # Between each open finger and the part.
STAND_OFFS = (0.04, 0.02)
SQUEEZE = np.radians(7)
ASKEW = np.radians(10)  # How far off square the fingers may meet a face.
MOST_SOLIDS = 6
_TOUCHING = 0.0008


@dataclass(frozen=True, eq=False)
class Grasp:
    approach: Array  # (K, J) from where the open hand waits to where it is around the part.
    closed: Array  # (J,) squeezing it.
    width: float

    @property
    def open(self) -> Array:
        return self.approach[-1]


def hand_axes(out: Array, closing: Array) -> Array | None:
    """The tool's rotation that closes along `closing`, and points as nearly along `out` as that allows."""
    out = out - closing * (closing @ out)
    if np.linalg.norm(out) < 0.5:
        return None
    out /= np.linalg.norm(out)
    return np.column_stack([out, np.cross(closing, out), closing])


def pointing(azimuth: float, pitch: float) -> Array:
    return about_z(azimuth) @ [np.cos(pitch), 0.0, -np.sin(pitch)]


def grasps(hand: Hand, part: Part, pitches: Array = PITCHES) -> Iterator[Grasp]:
    """Pinches that the arm can reach without touching anything: steep ones first, and then the least turned."""
    hand.look()
    centre, world_from_part = hand.pose_of(part)
    for pitch in pitches:
        for solid in part.solids[:MOST_SOLIDS]:
            placed = Solid(
                centre + world_from_part @ solid.centre,
                world_from_part @ solid.axes,
                solid.vertices @ world_from_part.T,
            )
            for world_from_tool in _orientations(hand, placed, pitch):
                grasp = pinch(hand, placed, world_from_tool)
                if grasp:
                    yield grasp


def _orientations(hand: Hand, solid: Solid, pitch: float) -> list[Array]:
    azimuth = hand.arm.azimuth(solid.centre)
    out = pointing(azimuth, pitch)
    sideways = about_z(azimuth)[:, 1]
    directions = [sideways, np.cross(out, sideways), *solid.axes.T]
    widest = float(hand.arm.gap(hand.arm.open)) - 2 * ROOMS[-1]
    usable = [d for d in directions if _width(solid, d) < widest and _is_square_on(solid, d)]
    distinct = [d for k, d in enumerate(usable) if all(abs(d @ earlier) < 0.99 for earlier in usable[:k])]
    present = hand.arm.poses(hand.angles)[1][:, 2]
    closings = sorted((sign * d for d in distinct for sign in (1, -1)), key=lambda closing: -closing @ present)
    return [axes for axes in (hand_axes(out, closing) for closing in closings) if axes is not None]


def _width(solid: Solid, direction: Array) -> float:
    return float(np.ptp(solid.vertices @ direction))


def _is_square_on(solid: Solid, closing: Array) -> bool:
    """Whether fingers that close this way leave the solid nearly as it is. Else it turns to where it is narrower."""
    across = np.linalg.svd(closing[None])[2][1:]
    tilts = np.vstack([across, -across])
    width = _width(solid, closing)
    nearby = (np.cos(2 * ASKEW) * closing + np.sin(2 * ASKEW) * tilt for tilt in tilts)
    return all(_width(solid, direction) > 0.95 * width - 0.0002 for direction in nearby)


def pinch(hand: Hand, solid: Solid, world_from_tool: Array) -> Grasp | None:
    """The deepest and roomiest pinch in that orientation. The hand is raised where the table is in its way."""
    arm = hand.arm
    width = _width(solid, world_from_tool[:, 2])
    depth = GRIP_DEPTH * max(float(arm.gap(arm.open)) / 0.06, 1.0) if arm.centring else GRIP_DEPTH
    top = float(solid.vertices[:, 2].max())
    point = solid.centre + max(top - depth, 0.0) * UP
    shut = hand.solve(hand.seed(float(arm.angle(width))), point, world_from_tool, arm.grip_point(width))
    if shut is None or not _is_square_on(solid, arm.poses(shut)[1][:, 2]):
        return None
    world_from_tool = arm.poses(shut)[1]
    if _width(solid, world_from_tool[:, 2]) > width + 0.005:
        return None
    backward = -world_from_tool[:, 0]
    reach = float(((solid.centre + solid.vertices - point) @ backward).max())  # Of the solid, toward the palm.
    for drawn_back in np.arange(0, reach + 0.002, 0.003):
        for room in ROOMS:
            approach = _approach(hand, shut, point + drawn_back * backward, width, room)
            if approach is not None:
                closed = hand.solve(shut, point + drawn_back * backward, world_from_tool, arm.grip_point(width))
                return (
                    None if closed is None else Grasp(approach, hand.with_jaw(closed, _squeezing(hand, width)), width)
                )
    return None


def _approach(hand: Hand, shut: Array, point: Array, width: float, room: float) -> Array | None:
    """The way in for a hand that is open by `room` on each side, if nothing is in it."""
    arm = hand.arm
    world_from_tool = arm.poses(shut)[1]
    around = arm.grip_point(width) + np.array([0.0, 0.0, 0.0 if arm.centring else 0.6 * room])
    opened = hand.solve(hand.with_jaw(shut, float(arm.angle(width + 2 * room))), point, world_from_tool, around)
    if opened is None or hand.clearance(opened) < _TOUCHING:
        return None
    for distance in STAND_OFFS:
        way_out = hand.shifted(opened, -distance * world_from_tool[:, 0], steps=4)
        if way_out is not None and hand.clearance(way_out) >= _TOUCHING:
            return np.vstack([way_out[::-1], opened])
    return None


def _squeezing(hand: Hand, width: float) -> float:
    """A command far enough past the part for a firm grip: a soft servo needs more."""
    arm = hand.arm
    values = hand.twin.servos[:, arm.gripper]
    firm = 0.25 * values[servo.TORQUE] / values[servo.KP]
    return max(float(arm.angle(width)) - max(SQUEEZE * arm.jaw_scale, min(firm, arm.open - arm.closed)), arm.closed)


def take(hand: Hand, part: Part, grasp: Grasp) -> Motion:
    """Go to the part and close on it. If it is moved meanwhile, the motion is broken off."""
    moved = has_moved(hand, part, 0.008)
    yield from unless(moved, hand.move(hand.route_to(grasp.approach[0]), TRAVELLING))
    yield from unless(moved, hand.steady())
    yield from unless(moved, hand.move(grasp.approach[1:], CAREFUL))
    lost = has_moved(hand, part, 0.015)
    yield from unless(lost, hand.wait())
    closing = close_gently(hand, part, grasp.closed, grasp.width) if part.breaks else hand.blend(grasp.closed, 0.35)
    yield from unless(lost, closing)
    yield from unless(lost, hand.wait())
    hand.holding = part


def let_go(hand: Hand, part: Part) -> Motion:
    """Open the hand as far as the scene leaves room for, and withdraw it."""
    arm = hand.arm
    hand.look()
    gap = float(arm.gap(hand.measured[arm.gripper]))
    closing = arm.poses(hand.angles)[1][:, 2]
    for room in ROOMS:
        opened = hand.with_jaw(hand.angles, float(arm.angle(gap + 2 * room)))
        eased = None if arm.centring else hand.shifted(opened, -0.5 * room * closing, steps=1)
        opened = opened if eased is None else eased[0]
        if hand.clearance(opened) > 0:
            break
    yield from hand.blend(opened, 0.25)
    yield from hand.wait()
    hand.holding = None
    yield from hand.withdraw()
