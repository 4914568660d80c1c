"""The table's height, from where the cameras see the items standing."""

from collections.abc import Sequence

import numpy as np

from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.scene.silhouette_fit import Placement
from groundtrip.world.table import MOST_RAISED

DETERMINED = 0.004  # One fixed camera alone leaves a base's height less certain than this.
CAMERA_ERROR = 0.0015  # What no number of episodes averages out.


def seen_table(placements: Sequence[Placement]) -> tuple[float, float] | None:
    """Its height and the deviation of that, if the cameras determine it."""
    standing = [place for place in placements if not place.held and place.deviation[2] < DETERMINED]
    if not standing:
        return None
    heights = np.array([place.pose[2] for place in standing])
    height = float(np.median(heights))
    scatter = max(1.5 * np.median(np.abs(heights - height)), np.median([place.deviation[2] for place in standing]))
    episodes = len({place.episode for place in standing})
    return height, float(np.hypot(scatter / np.sqrt(episodes), CAMERA_ERROR))


def table_of(twin: Twin, by_joints: float, seen: tuple[float, float] | None) -> float:
    """The joints put the table just under the fingertips. It may lie any way lower, but hardly higher."""
    if twin.measured.states_are_commands:  # A wrist camera is not where they say, when the table stops the hand.
        return by_joints
    if seen is None or abs(seen[0] - by_joints) < 2 * seen[1] or seen[1] > DETERMINED:
        return by_joints
    # Where servos were fitted, fingers that press on the table have raised it already. So may other cameras.
    may_rise = not twin.measured.servos_fitted and twin.measured.scene.table_m is None
    return min(seen[0], by_joints + may_rise * MOST_RAISED)
