"""Training settings, apart from the code that needs torch."""

from dataclasses import dataclass
from typing import Literal

from groundtrip.counts import check_count
from groundtrip.errors import GroundtripError

Optimizer = Literal["shampoo", "adamw"]
SHAMPOO_STEPS = 2500  # They do as well as 6,000 of AdamW.
CARRY_STEPS = 1000  # Of Shampoo: enough to pick and place one object by a tracker.


@dataclass(frozen=True)
class Training:
    """Settings of `train`."""

    real_share: float = 0.1  # Of each batch, whatever the sizes of the datasets.
    steps: int = 6000
    batch: int = 256
    chunk_seconds: float = 0.8
    executed_seconds: float = 0.27
    width: int = 256
    depth: int = 4
    learning_rate: float = 2e-3
    seed: int = 0
    domain_label: bool = False  # Tell the network which samples are real. It runs as if all were.
    alignment: float = 0.0  # The weight of an adversary that tries to tell real from simulated in the first layer.
    fine_tune: float = (
        0.0  # Above 0, train on simulated demos alone, and for this last share of the steps on real ones.
    )
    head: Literal["l1", "flow"] = "l1"
    choose_share: bool = False  # Try several real shares in place of `real_share`.
    channels: tuple[str, ...] = ()  # Recorded channels that the policy reads too. `*` stands for any text.
    practice: int = 0  # Rollouts in the twin on which an expert corrects a camera policy.
    history: bool | None = None  # Whether it compares its looks. By default, with cameras or moving objects.
    optimizer: Optimizer = "adamw"  # The commands take Shampoo, and fewer steps.

    def __post_init__(self) -> None:
        if not 0 <= self.real_share <= 1:
            raise GroundtripError(f"--real-share is a share of each batch, from 0 to 1, not {self.real_share}.")
        if not (0 <= self.fine_tune < 1 and 0 <= self.alignment <= 10):
            raise GroundtripError("--fine-tune is a share of the steps, below 1, and --alignment a weight up to 10.")
        if self.fine_tune and self.alignment:
            raise GroundtripError("--alignment needs both kinds in each batch, and --fine-tune has one. Choose either.")
        if not 0 <= self.practice <= 10_000:
            raise GroundtripError(f"--practice is a number of rollouts, from 0 to 10,000, not {self.practice}.")
        check_count("--steps", self.steps)
