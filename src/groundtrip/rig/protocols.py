"""What the rollout loop asks of rigs and policies. Both work on a batch of N trials, in radians."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from groundtrip.arrays import Array
from groundtrip.data.units import JointMap
from groundtrip.rig.scenario import Outcome, Scenario

Observation = Mapping[str, Array]  # (N, K) by channel name.

PICTURE_SIZE = (80, 60)  # The width and height at which policies see.
RGB = ("red", "green", "blue")  # The names within a camera's channel.


class Rig(Protocol):
    """Anything that a policy runs on. It may also have `over()`: (N,) whether each trial has ended early."""

    evidence: str  # What results on it are evidence about.
    fps: float
    joint_map: JointMap
    channels: Mapping[str, Sequence[str]]  # The names within each observed channel.
    grippers: Sequence[int]  # The jaw's joint, for each arm.

    def reset(self, scenarios: Sequence[Scenario]) -> Observation: ...

    def step(self, actions: Array, running: Array) -> Observation:
        """Send (N, J) position commands and wait one frame. Trials that are not `running` stand still."""
        ...

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        """(N, H, W, 3) bytes from each camera, at `PICTURE_SIZE` unless `full`, taken when a policy is about to act."""
        ...

    def hands(self) -> Array:
        """(N, arms, 4) where each fixed fingertip truly is, and the gap to the other. Only mishaps are timed by it."""
        ...

    def nudge(self, trial: int, shift: Array) -> None:
        """Move a trial's first item, as a hand would."""
        ...

    def finish(self) -> list[Outcome]:
        """Let the scene settle, and judge each trial."""
        ...


class Policy(Protocol):
    @property
    def needs(self) -> Mapping[str, Sequence[str]]:
        """The channels that it reads, with the names within each."""
        ...

    def reset(self, scenarios: Sequence[Scenario]) -> None: ...

    def act(self, observation: Observation) -> Array:
        """The next (N, H, J) commands. All H frames run before it is asked again."""
        ...


class Disturber(Protocol):
    """Stands between a policy and its rig, and brings mishaps about."""

    began: dict[int, int]  # The frame at which each disturbed trial was struck.

    def apply(self, frame: int, observation: Observation, intended: Array) -> Array:
        """The (N, J) commands to execute in place of the `intended` ones."""
        ...
