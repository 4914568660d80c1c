"""Whether a camera policy is worth trying on the arm, and if not, what to do first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from groundtrip.evaluate.reach import NEAR_MM

LEAST_TWIN_SUCCESS = 0.7  # Inside the demonstrated region.
LEAST_NEAR = 0.5  # Of the reach test's episodes.


@dataclass(frozen=True)
class Readiness:
    ready: bool
    advice: str


def readiness(offline: Mapping[str, Any], twin_success: float, untrusted_cameras: Sequence[str]) -> Readiness:
    """The first obstacle, from the co-trained policy's scores on held-out episodes and in the twin."""
    if untrusted_cameras:
        return Readiness(
            False,
            f"Correct the cameras first: {', '.join(untrusted_cameras)} failed the fit's checks. "
            "Look at them with `groundtrip view`, and click them into place or pass a --camera-calibration.",
        )
    if twin_success < LEAST_TWIN_SUCCESS:
        return Readiness(
            False,
            f"Do not try it yet: it succeeds in only {twin_success:.0%} of the twin's trials where you demonstrated. "
            "Raise --count and --steps, and check that a camera sees the object before each grasp.",
        )
    reaches, near = len(offline["reach_by_episode"]), offline["reach_successes"]
    if not reaches:
        return Readiness(False, "Try it only with care: it works in the twin, but no reach test could be run.")
    reached = f"closes within {NEAR_MM:g} mm of your grasp in {near} of {reaches} held-out episodes"
    if near < LEAST_NEAR * reaches:
        return Readiness(
            False,
            f"Do not try it yet: it works in the twin, but {reached}. "
            "Check in `groundtrip view` that the outline follows the arm. Record more demos, in new places.",
        )
    return Readiness(True, f"Try it on the arm, beginning with --dry-run: it works in the twin, and {reached}.")
