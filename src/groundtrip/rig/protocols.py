"""What the rollout loop asks of rigs and policies. Both work on a batch of N trials, in radians and meters."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from groundtrip.arrays import Array
from groundtrip.data.channel import RGB as RGB
from groundtrip.data.channel import Channel
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Outcome, Scenario

Observation = Mapping[str, Array]  # (N, ...) by channel name.

PICTURE_SIZE = (80, 60)  # The width and height of the small pictures that every rig gives.
FINE_WIDTH = 2 * PICTURE_SIZE[0]  # Drawing this wide is enough to smooth their edges.
NO_MISHAPS = "This rig has no hands() and nudge() to bring mishaps about with. Leave out --disturb."


class Rig(Protocol):
    """Anything that a policy runs on."""

    evidence: str  # What results on it are evidence about.
    fps: float
    joint_map: JointMap
    channels: Mapping[str, Sequence[str]]  # The names within each observed channel.
    grippers: Sequence[int]  # The joints that are grippers, if any are.

    def reset(self, scenarios: Sequence[Scenario]) -> Observation: ...

    def step(self, actions: Array, running: Array) -> Observation:
        """Send (N, J) position commands and wait one frame. Trials that are not `running` stand still."""
        ...

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        """(N, H, W, 3) bytes from each camera, at `PICTURE_SIZE` unless `full`. They are taken only when asked for."""
        ...

    def finish(self) -> list[Outcome]:
        """Let the scene settle, and judge each trial."""
        ...

    if not TYPE_CHECKING:  # Public, but optional: only mishaps use them, so a type checker must not ask for them.

        def hands(self) -> Array:
            """(N, arms, 4) where each fixed fingertip truly is, and the gap to the other."""
            raise GroundtripError(NO_MISHAPS)

        def nudge(self, trial: int, shift: Array) -> None:
            """Move a trial's first item, as a hand would."""
            raise GroundtripError(NO_MISHAPS)


@runtime_checkable
class EndsEarly(Protocol):
    """A rig that can tell before the time limit that a trial has ended."""

    def over(self) -> Array:
        """(N,) whether each trial has."""
        ...


class Policy(Protocol):
    """Whatever turns a rig's observations into commands."""

    @property
    def needs(self) -> Mapping[str, Sequence[str]]:
        """The channels that it reads, with the names within each."""
        ...

    def reset(self, scenarios: Sequence[Scenario]) -> None: ...

    def act(self, observation: Observation) -> Array:
        """The next (N, H, J) commands. All H frames run before it is asked again."""
        ...


@runtime_checkable
class DeclaresInputs(Protocol):
    """A policy that also states a picture size or a history for the channels that it needs."""

    @property
    def inputs(self) -> Sequence[Channel]: ...


@runtime_checkable
class Remembers(Protocol):
    """A policy that compares each observation with those that it was last asked about."""

    @property
    def remembered(self) -> Sequence[int]:
        """How many frames ago those usually were, the earliest first."""
        ...

    def note(self, observation: Observation) -> None:
        """Take an observation in, without acting on it."""
        ...


@runtime_checkable
class TakesText(Protocol):
    """A policy that may know several tasks. A scenario's own text comes before what it was told."""

    def told(self, text: str) -> Policy:
        """A copy that does this task."""
        ...


@runtime_checkable
class Costly(Protocol):
    """A policy that thinks for so long that its trials are best run a few at a time."""

    @property
    def batch(self) -> int: ...


class Disturber(Protocol):
    """Stands between a policy and its rig, and brings mishaps about."""

    began: dict[int, int]  # The frame at which each disturbed trial was struck.

    def apply(self, frame: int, observation: Observation, intended: Array) -> Array:
        """The (N, J) commands to execute in place of the `intended` ones."""
        ...
