"""What one test of a deployment found."""

from dataclasses import dataclass, field
from typing import Any, Literal

Cause = Literal["dynamics", "timing", "perception", "behavior", "randomization", "coverage", "unmodeled"]

# The checks that `improve` acts on. Stored diagnoses hold these names.
LOOP_LATENCY = "loop latency"
SERVOS = "servos"
BELT = "belt"
TRACKER_LATENCY = "tracker latency"
TRACKER_OFFSET = "tracker offset"
WIDTH = "width"
BRITTLENESS = "brittleness"


def place_of(camera: str) -> str:
    return f"{camera} place"


def light_of(camera: str) -> str:
    return f"{camera} light"


def life_of(sensor: str) -> str:
    return f"{sensor} life"


def drift_of(sensor: str) -> str:
    return f"{sensor} drift"


@dataclass(frozen=True)
class Check:
    name: str
    cause: Cause  # What it points to, if it fires.
    strength: float  # What was measured, over the least that counts. It fires from 1.
    text: str
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def fires(self) -> bool:
        return self.strength >= 1
