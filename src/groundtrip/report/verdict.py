"""What a run's report opens with."""

from collections.abc import Mapping
from typing import Any

from groundtrip.evaluate.readiness import LEAST_TWIN_SUCCESS


def verdict_of(run: Mapping[str, Any]) -> tuple[str, str]:
    """A few words, and the next step."""
    if "offline" in run:
        verdict = run["offline"]["verdict"]
        return "Ready for a first trial" if verdict["ready"] else "Not ready", verdict["advice"]
    trials = run["evaluate"]["policies"]
    score = trials.get("after") or next(iter(trials.values()))
    inside = score["slices"].get("inside", score)
    if (rate := inside["successes"] / inside["trials"]) < LEAST_TWIN_SUCCESS:
        return "Not ready", (
            f"The policy succeeds in only {rate:.0%} of the twin's trials where the task was shown. "
            "Check the scene with groundtrip view, and then raise --count and --steps."
        )
    if "evaluate_standin" in run:
        return "It works in the twin", "This was a demonstration. Go on with groundtrip inspect on your own dataset."
    if not run["train"].get("cameras"):
        return "It works in the twin, but needs a tracker", (
            "The policy reads object positions. For one that a robot with only webcams can run, record video with the "
            "demos, from a camera that sees the arm."
        )
    return "It works in the twin", (
        "No real episode was held out to check it, which takes eight or more. Begin with groundtrip evaluate --dry-run."
    )
