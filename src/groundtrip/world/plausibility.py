"""Results of a fit that cannot be, or that rest on too little."""

from collections.abc import Sequence

import numpy as np

from groundtrip.data.episode import Episode, Finding
from groundtrip.sim.twin import Twin

LEAST_DROP = 0.08  # Meters. A base on a plate or a clamp stands a little above the table.
FAR_BELOW, FAR_ABOVE = 0.3, 0.8  # Shares of how far the hand reaches out.
LEAST_SCORED_S = 5.0


def geometry_findings(twin: Twin, episodes: Sequence[Episode]) -> list[Finding]:
    """`episodes` are in the twin's radians."""
    if twin.table is None or not twin.robot.arms:
        return []
    states = np.concatenate([episode.state[::5] for episode in episodes[:50]])
    reach = float(np.quantile(np.linalg.norm(twin.robot.arms[0].poses(states)[0][:, :2], axis=1), 0.9))
    if -max(LEAST_DROP, FAR_BELOW * reach) < twin.table < max(LEAST_DROP, FAR_ABOVE * reach):
        return []
    message = (
        f"The grasps put the table {100 * abs(twin.table):.0f} cm {'under' if twin.table < 0 else 'above'} the robot's "
        "base. Unless it is mounted so, a joint's sign, zero or units are wrong, or the model is another robot's. "
        "State them with --mapping, --units or --model."
    )
    return [Finding("geometry_implausible", "warning", message)]


def score_findings(frames: int, fps: float) -> list[Finding]:
    """`frames` are those that the held-out error was measured on."""
    if frames >= LEAST_SCORED_S * fps:
        return []
    message = (
        f"The held-out error rests on only {frames} frames ({frames / fps:.1f} s), so it may be far off. "
        f"Fit more episodes, or raise --hold-out, until {LEAST_SCORED_S:g} s or more are scored."
    )
    return [Finding("few_held_out", "warning", message)]
