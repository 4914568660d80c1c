"""Carry a thing as a person did: from their side, along their path and at their pace, with the robot's own grasp."""

from contextlib import suppress

import numpy as np

from groundtrip.arrays import Array, arc_length, thinned
from groundtrip.behavior.planning.hand import TRAVELLING, UP, Hand, Motion, NoPlanError, unless
from groundtrip.behavior.planning.skills.carry import Hold, grasp_for, has_slipped, loaded_clearance, way_down_to
from groundtrip.behavior.planning.skills.grasp import Grasp, take
from groundtrip.behavior.planning.timing import smooth_path
from groundtrip.reconstruct.video.shown import Move
from groundtrip.tasks.stages import Stage

LEAD_IN = 0.025  # Of the approach, which comes from where the person's did.
LEAST_LIFT = 0.012
RAISES = (0.0, 0.015, 0.03, 0.05)  # Of the path, until the hand and its load are clear.
CLEAR = 0.003
MOST_WAYPOINTS = 7


def take_as_shown(hand: Hand, stage: Stage, move: Move, seconds: float) -> Motion:
    """`seconds` is how long the person took to get there."""
    grasp = grasp_for(hand, stage)
    way = _way_in(hand, grasp, move.came_from)
    yield from hand.move(way, TRAVELLING, np.linspace(0, max(seconds - 1.0, 0), len(way) + 1))
    yield from take(hand, stage.part, grasp)


def _way_in(hand: Hand, grasp: Grasp, came_from: Array) -> Array:
    """Unless that means a detour, or a collision."""
    waiting, side = grasp.approach[0], came_from * [1, 1, 0] / (np.linalg.norm(came_from[:2]) + 1e-9)
    here, there = hand.arm.poses(np.array([hand.angles, waiting]))[0]
    lead_in = hand.shifted(waiting, LEAD_IN * (side + UP / 2), steps=1)
    if lead_in is not None and (here - there) @ side > LEAD_IN:
        with suppress(NoPlanError):
            way = np.vstack([hand.route_to(lead_in[0]), waiting])
            if hand.clearance(smooth_path(np.vstack([hand.angles, way]))[2::3]) > CLEAR:
                return way
    return hand.route_to(waiting)


def carry_as_shown(hand: Hand, stage: Stage, move: Move, table: float, careful: bool) -> Motion:
    """The part is in the hand. A `careful` one stops over the goal before it sets the part down."""
    hand.look()
    resting, dropped = hand.pose_of(stage.part), has_slipped(hand, stage)
    hold = Hold.of(hand, hand.measured, resting)
    way_down = way_down_to(hand, stage, hand.angles, hold, resting)
    if way_down is None:
        raise NoPlanError("goal out of reach")
    way, times = _way_over(hand, stage, hold, way_down[0], move.path + table * UP, move.times - move.times[0])
    if careful:
        yield from unless(dropped, hand.move(way, TRAVELLING, times))
        yield from unless(dropped, hand.steady())
        yield from hand.arrive(stage, way_down[1:])
    else:
        times = np.append(times, np.linspace(times[-1], np.ptp(move.times), len(way_down))[1:])
        yield from hand.move(np.vstack([way, way_down[1:]]), TRAVELLING, times)


def _way_over(hand: Hand, stage: Stage, hold: Hold, above: Array, path: Array, times: Array) -> tuple[Array, Array]:
    """Waypoints up to `above` the goal, and when the person was at the start and at each."""
    from_ends = np.linalg.norm(path[:, None, :2] - path[[0, -1], :2], axis=2).min(axis=1)
    rows = list(thinned(np.flatnonzero(from_ends > 2 * LEAST_LIFT).tolist(), MOST_WAYPOINTS))
    shares = (arc_length(path) / arc_length(path)[-1])[rows]
    clock = np.array([0, 0.1 * times[-1], *times[rows], 0.9 * times[-1]])
    for raised in RAISES:
        lift = hand.shifted(hand.angles, (LEAST_LIFT + raised) * UP, steps=1, slack=0.015)
        way = [hand.angles if lift is None else lift[0]]
        for point, share in zip(path[rows], shares, strict=True):
            guess = way[0] + share * (above - way[0])
            centre = hold.pose(hand, guess)[0]
            point = np.append(point[:2], max(point[2] + raised, centre[2]))
            solved = hand.solve(guess, point, hand.arm.poses(guess)[1], hold.centre, slack=0.02)
            way.append(guess if solved is None else solved)
        if loaded_clearance(hand, stage, hold, smooth_path(np.array([*way, above]))[::3]) > CLEAR:
            return np.array([*way, above]), np.maximum.accumulate(clock)
    raise NoPlanError("no collision-free path")
