"""Push a thing to a place and a heading. Where to touch it next is searched too, since no small change finds that."""

import numpy as np
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array, about_z, arc_length, between_frames
from groundtrip.behavior.control.costs import cost_of, stage_residuals
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.behavior.control.steered_hand import SteeredHand
from groundtrip.behavior.planning.feedforward import lean
from groundtrip.behavior.planning.hand import CAREFUL, TRAVELLING, UP, Motion, NoPlanError
from groundtrip.behavior.planning.skills.grasp import hand_axes, pointing
from groundtrip.tasks.stages import Stage

PLACES, SLANTS = 24, np.radians([0, 25, -25])  # Around its outline, and from straight in.
STROKES = PLACES * len(SLANTS)
LENGTH, SPEED = 0.06, 0.06
BESIDE, ABOVE = 0.006, 0.004  # What the waiting finger keeps from the thing, and from the table.
LOOKS = 10  # At how a stroke is going.


def push_by_search(hand: SteeredHand, stage: Stage) -> Motion:
    """One stroke: the best of many in the nominal world, of which the best dozen are tried in other worlds too."""
    hand.look()
    strokes = _strokes(hand, stage)
    if len(strokes):
        strokes = strokes[np.argsort(_least_costs(hand, hand.scout, stage, strokes))]
        strokes = strokes[[k for k, stroke in enumerate(strokes[:30]) if _is_free(hand, stroke)]]
    if not len(strokes):
        raise NoPlanError("no push within reach")
    strokes = strokes[: hand.horizon.foresight.candidates]
    stroke = strokes[_least_costs(hand, hand.horizon.foresight, stage, strokes).argmin()]

    over = _raised(hand, stroke[0], stage)
    yield from hand.move(hand.route_to(over), TRAVELLING)
    yield from hand.steady()
    yield from hand.move([stroke[0]], CAREFUL)
    way = np.diff(hand.arm.poses(stroke[[0, -1]])[0], axis=0)[0] / LENGTH
    yield from hand.steer(stage, hand.angles[None], 0.7 * SPEED * way[:2])
    away = (hand.arm.poses(hand.angles)[0] - hand.pose_of(stage.part)[0]) * [1, 1, 0]
    back = hand.shifted(hand.angles, -0.006 * way + 0.001 * away / np.linalg.norm(away), steps=1)
    clear = hand.angles if back is None else back[0]
    yield from hand.move([clear, _raised(hand, clear, stage)], 2 * CAREFUL)


def _strokes(hand: SteeredHand, stage: Stage) -> Array:
    """(S, 3, J) poses along each that the arm can reach."""
    centre, world_from_part = hand.pose_of(stage.part)
    corners = centre + stage.part.vertices @ world_from_part.T
    hull = ConvexHull(corners[:, :2])
    outline = hull.points[[*hull.vertices, hull.vertices[0]]]  # Counterclockwise.
    travel = arc_length(outline)
    along = (np.arange(PLACES) + hand.horizon.rng.random()) / PLACES * travel[-1]
    places = np.interp(along, travel, np.arange(len(outline)))
    strokes = []
    for point, edge in zip(between_frames(outline, places), np.diff(outline, axis=0)[places.astype(int)], strict=True):
        inward = np.array([-edge[1], edge[0], 0.0]) / np.linalg.norm(edge)
        waiting = _waiting(hand, np.append(point, corners[:, 2].min() + ABOVE), inward, corners[:, 2].max())
        if waiting is None:
            continue
        for slant in SLANTS:
            onward = hand.shifted(waiting, LENGTH * about_z(slant) @ inward, steps=2)
            strokes += [] if onward is None else [np.vstack([waiting, onward])]
    return np.array(strokes)


def _waiting(hand: SteeredHand, point: Array, inward: Array, top: float) -> Array | None:
    """The closed hand pointing down, just outside that point of the outline."""
    arm, seed = hand.arm, hand.seed(hand.arm.closed)
    azimuth = arm.azimuth(point)
    closing = about_z(azimuth)[:, 1] * np.sign(arm.poses(seed)[1][1, 2] or 1.0)
    world_from_tool = hand_axes(pointing(azimuth, np.radians(88)), closing)
    assert world_from_tool is not None
    angles = hand.solve(seed, point - 0.015 * inward, world_from_tool, np.zeros(3))
    if angles is None:
        return None
    world_from_tool = arm.poses(angles)[1]
    fingers = arm.outline(np.array([arm.closed]))[0] @ world_from_tool.T
    lowest = fingers[:, 2].min()
    reach = (fingers[fingers[:, 2] - lowest < top - point[2] + 0.008] @ inward).max()
    return hand.solve(angles, point - (reach + BESIDE) * inward - lowest * UP, world_from_tool, np.zeros(3))


def _is_free(hand: SteeredHand, stroke: Array) -> bool:
    return hand.clearance(stroke[0]) > 0.001 and not hand.pace.limits.enters_keep_out(hand.twin.robot, stroke)


def _raised(hand: SteeredHand, angles: Array, stage: Stage) -> Array:
    raised = hand.shifted(angles, (2 * stage.part.half_size[2] + 0.01) * UP, steps=1, slack=0.01)
    return angles if raised is None else raised[0]


def _least_costs(hand: SteeredHand, sight: Foresight, stage: Stage, strokes: Array) -> Array:
    """(S,) the lowest cost that each stroke passes through, with the hand put straight at its start."""
    twin, starts = hand.twin, strokes[:, 0]
    frames = LOOKS * max(round(LENGTH / SPEED * twin.fps / LOOKS), 1)
    commands = np.array([between_frames(stroke, np.linspace(0, 2, frames)) for stroke in strokes])
    commands += lean(twin, starts, twin.robot.holding_torques(starts), 0 * starts)[:, None]
    qpos = np.tile(hand.horizon.qpos, (len(strokes), 1))
    twin.robot.set_pose(qpos, starts)
    sight.simulator.resume(sight.each_world(qpos), np.zeros(1), sight.each_world(commands[:, 0])[None])
    costs = [cost_of(stage_residuals(stage, sight.run(part).signals)) for part in np.split(commands, LOOKS, axis=1)]
    return sight.cautious(np.min(costs, axis=0), len(strokes))
