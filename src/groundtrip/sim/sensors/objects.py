"""The object channel: what a tracker would report, laid out the same on every rig."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.rig.scenario import Item

# Heights are counted from where an item started, so rigs need not agree on the table's.
FIELDS = (
    *("present", "x", "y", "rise", "cos_2yaw", "sin_2yaw", "width", "goal_x", "goal_y", "goal_rise"),
    *("from_tool_x", "from_tool_y", "to_goal_x", "to_goal_y"),
)
XY, RISE, HEADING, WIDTH, GOAL, FROM_TOOL = slice(1, 3), 3, slice(4, 6), 6, slice(7, 9), slice(10, 12)
GOAL_RISE = 9


def object_names(slots: int) -> list[str]:
    return [f"item{slot}.{name}" for slot in range(slots) for name in FIELDS]


class ObjectChannel:
    """Builds the channel for N scenarios, each with up to `slots` items."""

    def __init__(self, items: Sequence[Sequence[Item]], slots: int) -> None:
        self._fixed = np.zeros((len(items), slots, len(FIELDS)))
        self._rest = np.zeros((len(items), slots))
        self._arm = np.zeros((len(items), slots), int)
        self._loose = np.zeros((len(items), slots), bool)
        for n, row in enumerate(items):
            for slot, item in enumerate(row):
                self._fixed[n, slot, 0] = 1
                self._fixed[n, slot, 6:10] = item.size[1], *item.goal[:2], item.goal[2] - item.position[2]
                self._rest[n, slot], self._arm[n, slot] = item.position[2], item.arm
                self._loose[n, slot] = item.loose

    def __call__(self, positions: Array, rotations: Array, tools: Array) -> Array:
        """(N, slots * fields) from (N, slots, 3) centres, their rotations and (N, arms, 3) tool points."""
        values = self._fixed.copy()
        across = np.arctan2(rotations[..., 1, 1], rotations[..., 0, 1])  # Its y axis stays level in the fingers.
        values[..., XY], values[..., RISE] = positions[..., :2], positions[..., 2] - self._rest
        values[..., 4], values[..., 5] = -np.cos(2 * across), -np.sin(2 * across)
        values[self._loose, HEADING] = 0  # It has none.
        values[..., FROM_TOOL] = positions[..., :2] - tools[np.arange(len(tools))[:, None], self._arm, :2]
        values[..., 12:14] = values[..., GOAL] - positions[..., :2]
        return (values * values[..., :1]).reshape(len(values), -1)
