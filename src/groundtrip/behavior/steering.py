"""Keep a planned push on course. What is pushed veers off any path that was fixed beforehand."""

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.rig.scenario import Item
from groundtrip.sim.sensors import objects
from groundtrip.sim.twin import Twin

AIM_BEYOND = 0.015  # Aiming at the goal itself would swing the push around as it arrives.
GAIN = 0.4  # The share of its offset from the line of the push that the finger makes up at each glance.
LEAD, MOST_TURN = 1.5, 0.9  # The hand turns this many times as far as that line has, up to these radians.
FADE_S = 1.0


class Steering:
    """For one trial. It moves the hand aside and turns it, so that the finger stays behind the item.

    It goes by what is seen now, and not by what went before, so that a policy can learn it.
    """

    def __init__(self, twin: Twin) -> None:
        self._twin, self._range = twin, twin.command_range([])
        self._shift, self._turn, self._offset = np.zeros(3), 0.0, np.zeros(len(self._range))
        self._course: Array | None = None  # As it was planned.

    def steered(self, commands: Array, last: Array, item: Item, seen: Array) -> Array:
        """The next few `commands`, given the `last` of the push and the item's fields of the object channel."""
        arm = self._twin.robot.arms[item.arm]
        (before, planned, end), rotations = arm.poses(np.array([commands[0], commands[-1], last]))
        if self._course is None:
            self._course = _unit((end - before)[:2])
        course = self._course
        to_go = item.goal[:2] - seen[objects.XY]
        way = _unit(to_go + AIM_BEYOND * course)
        forward = max((planned - before)[:2] @ course, 0.0) * len(commands) / (len(commands) - 1)
        stride = np.clip(to_go @ course / max((end - before)[:2] @ course + AIM_BEYOND / 5, 1e-3), 0, 2)
        aside = seen[objects.FROM_TOOL] - way * (seen[objects.FROM_TOOL] @ way)
        self._shift[:2] += aside * min(GAIN, forward / (np.linalg.norm(aside) + 1e-9))
        self._shift[:2] += forward * (stride * way - course)
        self._turn += (
            np.clip(LEAD * np.angle(complex(*way) / complex(*course)), -MOST_TURN, MOST_TURN) - self._turn
        ) / 2
        axes, limits = about_z(self._turn) @ rotations[1], self._range[arm.joints]
        angles, _ = arm.solve(commands[-1] + self._offset, planned + self._shift, axes, np.zeros(3), limits)
        return self._toward(commands, angles - commands[-1])

    def faded(self, commands: Array) -> Array:
        """Before the push, and once it is over."""
        self._course = None
        if not self._offset.any():
            return commands
        kept = np.exp(-len(commands) / (FADE_S * self._twin.fps))
        self._shift, self._turn = kept * self._shift, kept * self._turn
        return self._toward(commands, kept * self._offset)

    def _toward(self, commands: Array, offset: Array) -> Array:
        ramp = np.linspace(self._offset, offset, len(commands) + 1)[1:]
        self._offset = offset
        return np.asarray(commands + ramp)


def _unit(vector: Array) -> Array:
    return np.asarray(vector / (np.linalg.norm(vector) + 1e-9))
