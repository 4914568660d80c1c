"""Settings of reinforcement learning, apart from the code that needs torch."""

from dataclasses import dataclass

from groundtrip.counts import check_count
from groundtrip.devices import Physics
from groundtrip.errors import GroundtripError


@dataclass(frozen=True)
class Reinforcement:
    """Settings of `reinforce`."""

    rounds: int | None = None  # Each plays a batch of episodes, and learns from them: 200, or 300 for a gait.
    style: float = 1.0  # The weight on staying like the cloned policy, and so like the operator.
    from_scratch: bool = False
    width: float = 1.0  # Of the randomization, in multiples of the usual.
    spread: float = 0.03  # Meters beyond the demonstrated region.
    trials: int = 100  # Fresh ones, before and after.
    seed: int = 0
    physics: Physics = "auto"

    def __post_init__(self) -> None:
        check_count("--rounds", self.rounds)
        check_count("--trials", self.trials)
        if not 0 <= self.style <= 100:
            raise GroundtripError(f"--style is a weight from 0 to 100, not {self.style}.")
        if not 0 <= self.width <= 30:
            raise GroundtripError("--width is a factor from 0 to 30.")
