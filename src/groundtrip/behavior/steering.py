"""Keep a planned push on course. What is pushed veers off any path that was fixed beforehand."""

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.rig.scenario import Item
from groundtrip.sim.sensors import objects
from groundtrip.sim.twin import Twin

AIM_BEYOND = 0.008  # Aiming at the goal itself would swing the push around as it arrives.
GAIN = 0.1  # The share of its offset from the line of the push that the finger makes up at each glance,
SIDESTEP = 1.0  # and the most that it goes sideways for each meter forward.
TURNING = 0.25  # The share of the angle by which the item veers that the hand turns against it,
STRIDE = 0.004  # each time that it has gone this far.
MOST_TURN = 0.9
FADE_S = 1.0


class Steering:
    """For one trial. It moves the hand aside and turns it, so that the finger stays behind the item."""

    def __init__(self, twin: Twin) -> None:
        self._twin, self._range = twin, twin.command_range([])
        self._shift, self._turn, self._offset = np.zeros(3), 0.0, np.zeros(len(self._range))
        self._last: Array | None = None  # Where the item was when its course was last judged.

    def steered(self, commands: Array, item: Item, seen: Array) -> Array:
        """The next few `commands`, given the item's fields of the object channel."""
        arm = self._twin.robot.arms[item.arm]
        (before, *_, planned), rotations = arm.poses(commands[[0, -1]])
        course = _unit((item.goal - item.position)[:2])
        way = _unit(item.goal[:2] + AIM_BEYOND * course - seen[objects.XY])
        aside = seen[objects.FROM_TOOL] - way * (seen[objects.FROM_TOOL] @ way)
        forward = max((planned - before)[:2] @ course, 0.0) * len(commands) / max(len(commands) - 1, 1)
        self._shift[:2] += aside * min(GAIN, SIDESTEP * forward / (np.linalg.norm(aside) + 1e-9))
        self._shift[:2] += forward * (way - course * (way @ course))
        if self._last is None:
            self._last = seen[objects.XY]
        elif np.linalg.norm(went := seen[objects.XY] - self._last) > STRIDE:
            veer = np.angle(complex(*way) / complex(*went))
            self._turn, self._last = (
                float(np.clip(self._turn + TURNING * veer, -MOST_TURN, MOST_TURN)),
                seen[objects.XY],
            )
        axes, limits = about_z(self._turn) @ rotations[-1], self._range[arm.joints]
        angles, _ = arm.solve(commands[-1] + self._offset, planned + self._shift, axes, np.zeros(3), limits)
        return self._toward(commands, angles - commands[-1])

    def faded(self, commands: Array) -> Array:
        """Once the push is over."""
        kept = np.exp(-len(commands) / (FADE_S * self._twin.fps))
        self._shift, self._turn = kept * self._shift, kept * self._turn
        return self._toward(commands, kept * self._offset)

    def _toward(self, commands: Array, offset: Array) -> Array:
        ramp = np.linspace(self._offset, offset, len(commands) + 1)[1:]
        self._offset = offset
        return np.asarray(commands + ramp)


def _unit(vector: Array) -> Array:
    return np.asarray(vector / (np.linalg.norm(vector) + 1e-9))
