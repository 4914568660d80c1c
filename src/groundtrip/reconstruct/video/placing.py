"""Lay what a person showed before a robot."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from groundtrip.arrays import Array, about_z, wrap
from groundtrip.reconstruct.video.shown import Shown
from groundtrip.sim.twin import Twin

SHRINKS = (1.0, 0.9, 0.8, 0.7, 0.6)  # Distances are shortened only as far as the arm's reach demands.
ALIKE, STRETCHES = 0.2, (0.3, 1.5)  # Beside a robot's demos, trips of another length are scaled to theirs.
STEEP = np.cos(np.radians(15))
NEAREST = 0.5  # Of the farthest reach. Nearer than that, an arm is in its own way.
WIDEST = np.radians(65)


def placed(shown: Sequence[Shown], twin: Twin, like: Array | None = None) -> tuple[list[Shown], float]:
    """In the base's frame, and the factor on their distances. All of one table are moved together.

    `like` is the usual start and goal of the robot's own demos, which these are then laid over.
    """
    tables = [[one for one in shown if one.place == place] for place in dict.fromkeys(one.place for one in shown)]
    largest = max(tables, key=len)
    if like is not None:
        ratio = float(np.linalg.norm(np.diff(like, axis=0)) / np.linalg.norm(np.diff(_usual_trip(largest), axis=0)))
        shrink = 1.0 if abs(ratio - 1) < ALIKE else float(np.clip(ratio, *STRETCHES))
    else:
        turn, shift, shrink = _in_reach(largest, twin)
        like = _usual_trip([one.placed(turn, shift, shrink) for one in largest])
    moves = {table[0].place: _onto(shrink * _usual_trip(table), like) for table in tables}
    return [one.placed(*moves[one.place], shrink) for one in shown], shrink


def _usual_trip(shown: Sequence[Shown]) -> Array:
    return np.asarray(np.mean([one.ends[:2] for one in shown], axis=0))


def _onto(trip: Array, wanted: Array) -> tuple[float, Array]:
    """The turn and the shift that lay one trip over another."""
    turn = float(np.angle(complex(*(wanted[1] - wanted[0])) / complex(*(trip[1] - trip[0] + 1e-9))))
    return turn, wanted.mean(axis=0) - about_z(turn)[:2, :2] @ trip.mean(axis=0)


def _in_reach(shown: Sequence[Shown], twin: Twin) -> tuple[float, Array, float]:
    """The layout nearest to the middle of the reach. Of equal ones, that in which the robot stands for the person."""
    arm = twin.robot.need_arms()[0]
    ahead = arm.azimuth(arm.poses(twin.robot.home)[0])
    near, far = _reach(twin, ahead, max(move.path[[0, -1], 2].max() for one in shown for move in one.moves))
    ends = np.concatenate([one.ends for one in shown]) @ [1, 1j]
    toward_person = np.mean([complex(*move.came_from[:2]) for one in shown for move in one.moves])
    options = []
    for shrink, turn, radius in product(SHRINKS, np.radians(np.arange(0, 360, 10)), np.linspace(near, far, 15)):
        points = shrink * (ends - ends.mean()) * np.exp(1j * turn) + radius
        radial = np.abs(np.abs(points) - (near + far) / 2) / ((far - near) / 2)
        excess = np.maximum(radial, np.abs(np.angle(points)) / WIDEST)
        facing = abs(float(wrap(np.angle(-toward_person) + turn))) / np.pi
        cost = 10 * (excess > 1).mean() + 3 * (1 - shrink) + np.quantile(excess, 0.9) + 0.25 * facing
        options.append((cost, float(turn), radius, shrink))
    _, turn, radius, shrink = min(options)
    shift = (radius - shrink * ends.mean() * np.exp(1j * turn)) * np.exp(1j * ahead)
    return turn + ahead, arm.base[:2] + np.array([shift.real, shift.imag]), shrink


def _reach(twin: Twin, azimuth: float, highest: float) -> tuple[float, float]:
    """How near and how far the fingers can come steeply down, from just over the table to just over that height."""
    arm, home = twin.robot.arms[0], twin.robot.home
    out = about_z(azimuth)[:, 0]
    down, closing = np.array([0.0, 0.0, -1.0]), arm.poses(home)[1][:, 2] * [1, 1, 0]
    closing = closing / np.linalg.norm(closing) if np.linalg.norm(closing) > 0.1 else out
    axes = np.column_stack([down, np.cross(closing, down), closing])

    def reaches(radius: float, height: float) -> bool:
        point = np.append(arm.base[:2], (twin.table or 0.0) + height) + radius * out
        angles, miss = arm.solve(home, point, axes, np.zeros(3), arm.limits)
        return bool(miss < 0.003 and -arm.poses(angles)[1][2, 0] > STEEP)

    radii = [r for r in np.arange(0.05, 1.5, 0.01) if reaches(r, 0.01) and reaches(r, highest + 0.03)]
    far = 0.95 * max(radii) if len(radii) > 4 else float(np.linalg.norm((arm.poses(home)[0] - arm.base)[:2])) + 0.05
    return NEAREST * far, far
