"""Training settings, apart from the code that needs torch."""

from dataclasses import dataclass

from groundtrip.errors import GroundtripError


@dataclass(frozen=True)
class Training:
    real_share: float = 0.1  # Of each batch, whatever the sizes of the datasets.
    steps: int = 6000
    batch: int = 256
    chunk_seconds: float = 0.8
    executed_seconds: float = 0.27
    width: int = 256
    depth: int = 4
    learning_rate: float = 2e-3
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.real_share <= 1:
            raise GroundtripError(f"--real-share is a share of each batch, from 0 to 1, not {self.real_share}.")
        if self.steps < 1:
            raise GroundtripError("--steps must be at least 1.")
