"""Episodes, and the recording that holds them."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from groundtrip.arrays import Array, between_frames
from groundtrip.errors import GroundtripError

ACTION = "action"
STATE = "observation.state"
OBJECTS = "observation.environment_state"
OTHER_ENVIRONMENT = "recorded.environment_state"  # What another tool stored as OBJECTS, in a layout of its own.
UNAWARE = "label.unaware"  # 1 from a mishap until the reaction to it. Those actions are not worth imitating.

Command = Literal["position", "torque"]


@dataclass(frozen=True)
class Finding:
    """Something a user should know about their data, with what to do about it."""

    code: str
    severity: Literal["info", "warning", "error"]
    message: str


@dataclass(frozen=True)
class EpisodeFinding(Finding):
    """A finding that goes away when its episodes are left out."""

    episodes: tuple[int, ...] = ()
    frames: tuple[int, ...] = ()  # Where it first shows in each of them, if it shows at one time.


class PictureStore(Protocol):
    """Pictures that are kept one by one, outside any video."""

    def pictures(self, frames: Sequence[int]) -> Iterator[Array]:
        """The (H, W, 3) RGB picture of each of these frames, which ascend."""


@dataclass(frozen=True)
class Convention:
    """How a joint is read, as a mapping file states it: radians = sign * (reading - zero) in these units."""

    sign: int = 1
    units: str | None = None
    zero: float | None = None


@dataclass(frozen=True)
class Clip:
    """Where an episode's pictures from one camera are stored."""

    path: Path
    start: float  # Seconds into the file.
    fps: float
    stop: float = float("inf")  # Where the next episode begins, in a shared file.
    store: PictureStore | None = None  # Set where `path` is no video.


@dataclass(frozen=True, eq=False)
class Episode:
    """One run of a robot. `state[t]` was read just before `action[t]` was sent; both are (T, J)."""

    index: int
    action: Array
    state: Array
    extras: Mapping[str, Array] = field(default_factory=dict)  # Every other numeric feature by name, each (T, K).
    source: int | None = None  # The real episode that a generated one follows.
    videos: Mapping[str, Clip] = field(default_factory=dict)
    task: str | None = None  # Its own wording, in place of the recording's.

    def __len__(self) -> int:
        return len(self.state)

    def digest(self) -> str:
        """Tells this episode from others, wherever it is stored and however it is numbered."""
        return hashlib.sha256(self.action.tobytes() + self.state.tobytes()).hexdigest()[:16]

    def video_files(self) -> list[Path]:
        return [clip.path for clip in self.videos.values()]

    def state_at(self, frames: Array) -> Array:
        """The state between frames, held beyond the ends."""
        return between_frames(self.state, frames)

    def cut(self, start: int, stop: int) -> "Episode":
        extras = {name: values[start:stop] for name, values in self.extras.items()}
        videos = {name: replace(clip, start=clip.start + start / clip.fps) for name, clip in self.videos.items()}
        return replace(self, action=self.action[start:stop], state=self.state[start:stop], extras=extras, videos=videos)


@dataclass(frozen=True, eq=False)
class Recording:
    """Episodes in the robot's own units. A `JointMap` turns them into radians."""

    episodes: tuple[Episode, ...]
    names: tuple[str, ...]
    fps: float
    path: str = ""
    format: str = "arrays"
    robot_type: str | None = None
    task: str = "Move the object to its goal"
    cameras: tuple[str, ...] = ()
    filmed: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # Width and height of those with videos.
    extra_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    lost: Mapping[int, str] = field(default_factory=dict)  # Episodes that could not be read, with the reason.
    units: str | None = None  # Set where the user or the file states them.
    command: Command = "position"  # Torques are in newton meters.
    origin: str = "real"  # Or "stand-in" or "twin", for what Groundtrip itself recorded.
    held_out: tuple[Episode, ...] = ()  # A slice that may only be scored on.
    held_by: str = ""  # What named it.
    license: str | None = None
    made_from: tuple[Mapping[str, Any], ...] = ()  # The provenance of what went into a generated or mixed dataset.
    ancestors: frozenset[str] = frozenset()  # The digests of the real episodes among that.
    declared: int = 0  # Episodes in the whole dataset, where only some were chosen.
    action_names: tuple[str, ...] | None = None  # Set only until `paired` has matched the actions with the joints.
    conventions: Mapping[str, Convention] = field(default_factory=dict)  # By joint, where a mapping file states one.
    read_with: Mapping[str, Any] = field(
        default_factory=dict
    )  # The rate, columns and mapping stated, to read it again.
    # What the files call a channel's position and its command, where that is not the channel's name.
    state_sources: Mapping[str, str] = field(default_factory=dict)
    command_sources: Mapping[str, str] = field(default_factory=dict)

    @property
    def frames(self) -> int:
        return sum(map(len, self.episodes))

    def only_episodes(self, wanted: Sequence[int]) -> "Recording":
        readable = [episode.index for episode in self.episodes]
        last = max([*readable, *self.lost])
        chosen = set(wanted)
        kept = tuple(episode for episode in self.episodes if episode.index in chosen)
        if not kept or max(chosen) > last:
            raise GroundtripError(
                f"--episodes asks for episodes that {self.path or 'the recording'} lacks or cannot read. "
                f"Choose within {min(readable)}:{max(readable) + 1}."
            )
        lost = {index: reason for index, reason in self.lost.items() if index in chosen}
        findings = tuple(
            finding
            for finding in self.findings
            if not isinstance(finding, EpisodeFinding) or chosen.intersection(finding.episodes)
        )
        return replace(self, episodes=kept, lost=lost, findings=findings, declared=self.declared or last + 1)

    def only_channels(self, names: Sequence[str]) -> "Recording":
        if missing := [name for name in names if name not in self.names]:
            raise GroundtripError(
                f"{self.path or 'The recording'} has the channels {list(self.names)} and lacks {missing}. "
                "Use a twin and a dataset of the same robot and --arm."
            )
        columns = [self.names.index(name) for name in names]

        def narrowed(episodes: Sequence[Episode]) -> tuple[Episode, ...]:
            return tuple(replace(e, action=e.action[:, columns], state=e.state[:, columns]) for e in episodes)

        return replace(self, episodes=narrowed(self.episodes), held_out=narrowed(self.held_out), names=tuple(names))

    def noting(self, *findings: Finding) -> "Recording":
        return replace(self, findings=(*self.findings, *findings))

    def without_episodes(self, reasons: Mapping[int, str]) -> "Recording":
        """Leave episodes out, each with a finding that gives its reason."""
        kept = tuple(episode for episode in self.episodes if episode.index not in reasons)
        findings = (
            EpisodeFinding("damaged_episode", "warning", f"Episode {index} is left out: {reason}.", (index,))
            for index, reason in reasons.items()
        )
        return replace(self, episodes=kept, lost={**self.lost, **reasons}).noting(*findings)

    def flag_without(self, episodes: Iterable[int]) -> str:
        """The flag that chooses every episode but these."""
        others = {episode.index for episode in (*self.episodes, *self.held_out)} - set(episodes)
        return f"--episodes {episode_ranges(others)}"

    def only_held_out(self) -> "Recording":
        return replace(self, episodes=self.held_out, held_out=())

    def digests(self) -> set[str]:
        return {episode.digest() for episode in self.episodes}

    def without_cameras(self) -> "Recording":
        return replace(self, filmed={})

    def only_arm(self, arm: str) -> "Recording":
        if arm == "both":
            return self
        names = [name for name in self.names if name.startswith(f"{arm}_")]
        if not names:
            raise GroundtripError(f"No channel's name starts with '{arm}_'. Leave out --arm.")
        return self.only_channels(names)

    def provenance(self) -> dict[str, Any]:
        """What an artifact records about the data that it saw."""
        digest = hashlib.sha256(repr((self.names, self.fps, self.units, self.command)).encode())
        if self.conventions:
            digest.update(repr(sorted(self.conventions.items())).encode())
        for episode in self.episodes:
            digest.update(episode.digest().encode())
        return {
            "dataset": self.path,
            "origin": self.origin,
            "episodes": [episode.index for episode in self.episodes],
            "sha256": digest.hexdigest(),
            "license": self.license,
            **({"made_from": self.made_from} if self.made_from else {}),
            **({"held_out": self.held_by} if self.held_out else {}),
        }


class UnusableRecording(GroundtripError):
    """A recording that can be described, though nothing can be made from it as it is."""

    def __init__(self, code: str, message: str, recording: Recording) -> None:
        super().__init__(message)
        self.code = code
        self.recording = recording

    def __reduce__(self) -> tuple[type, tuple[str, str, Recording]]:
        return type(self), (self.code, str(self), self.recording)


def episode_ranges(episodes: Iterable[int]) -> str:
    """Episode numbers as `parse_episodes` reads them."""
    runs: list[list[int]] = []
    for index in sorted(episodes):
        if runs and runs[-1][-1] == index - 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return ",".join(f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else str(run[0]) for run in runs)


def episodes_text(episodes: Iterable[int]) -> str:
    """`episode 3` or `episodes [3, 4]`, and ranges where they are many."""
    numbers = sorted(episodes)
    if len(numbers) == 1:
        return f"episode {numbers[0]}"
    return f"episodes {numbers if len(numbers) <= 20 else episode_ranges(numbers)[:200]}"


def parse_episodes(text: str) -> list[int]:
    """Episode numbers from text such as `0:4,7` or `0:20:2`. Ranges are half-open."""
    chosen: set[int] = set()
    for part in text.split(","):
        bounds = [bound.strip() for bound in part.split(":")]
        if len(bounds) > 1 and not bounds[0]:
            bounds[0] = "0"
        numbers = [int(bound) for bound in bounds if bound.isdecimal() and len(bound) < 8]
        valid = len(numbers) == len(bounds) <= 3 and 0 not in numbers[2:]
        indices = (numbers if len(numbers) == 1 else range(*numbers)) if valid else []
        if not indices:
            raise GroundtripError(f"--episodes {text!r} names no episode. Write it like 0:4, 0:20:2 or 1,5:8.")
        chosen.update(indices)
    return sorted(chosen)
