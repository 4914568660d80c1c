"""Design a short trajectory that measures what the recordings left weak."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from groundtrip import progress, storage
from groundtrip.arrays import Array, ease, stream
from groundtrip.data.episode import Episode, Recording
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.fingertip_heights import fingertip_heights
from groundtrip.sim.twin import Twin
from groundtrip.world.servos.position_fit import tracks_of
from groundtrip.world.servos.search import Space, information, noise_of
from groundtrip.world.servos.spread import MEASURED, remaining_width
from groundtrip.world.servos.surrogate import errors, make_track

MARKER = b"excite_frame"
SEGMENT_S = 2.0
CANDIDATES = 160
CLEARANCE = 0.04  # Of the fingertips, over the lowest that they were in the recordings.
TUBE = np.radians(15)  # No arm joint strays farther than this from some pose that was demonstrated.


@dataclass(frozen=True, eq=False)
class Excitation:
    commands: Array  # (T, J) in the robot's own units. It starts and ends at a recorded episode's first pose.
    names: tuple[str, ...]
    fps: float
    parameters: list[dict[str, Any]]  # The share of its prior's width that each weak one keeps, now and expected.
    states: Array | None = None  # What was measured, once a robot has played it.

    def summary(self) -> dict[str, Any]:
        return {
            "seconds": len(self.commands) / self.fps,
            "parameters": self.parameters,
            "played": self.states is not None,
        }

    def save(self, path: Path | str) -> None:
        """A CSV log. With the measured positions as `pos.*` columns, `fit` reads it."""
        check_log_replaceable(Path(path))
        with storage.new_file(Path(path), MARKER) as staged, staged.open("w", newline="", encoding="utf-8") as file:
            sheet = csv.writer(file)
            parts = {"cmd": self.commands} | ({} if self.states is None else {"pos": self.states})
            sheet.writerow([MARKER.decode(), "t", *(f"{part}.{name}" for part in parts for name in self.names)])
            sheet.writerows(
                [k, round(k / self.fps, 6), *row] for k, row in enumerate(np.hstack(list(parts.values())).tolist())
            )


def check_log_replaceable(path: Path) -> None:
    """Only a file of commands that were never played may be replaced."""
    storage.check_file(path, MARKER)
    if path.is_file() and re.search(rb'[,;\t|]"?pos\.', path.read_bytes()):
        raise GroundtripError(
            f"{path} holds positions that were measured on a robot, which cannot be made again. "
            "Choose another --out, or move that file."
        )


class Envelope:
    """What the recordings show to be safe."""

    def __init__(self, twin: Twin, episodes: list[Episode]) -> None:
        self._robot, states = twin.robot, np.concatenate([episode.state for episode in episodes])
        commands = np.concatenate([episode.action for episode in episodes])
        self.low, self.high = np.maximum(states.min(0), commands.min(0)), np.minimum(states.max(0), commands.max(0))
        self.high = np.maximum(self.low, self.high)
        steps = [np.abs(np.diff(getattr(e, name), axis=0)).max(0) for name in ("state", "action") for e in episodes]
        self.step = np.minimum(*np.reshape(steps, (2, len(episodes), -1)).max(axis=1)) + 1e-12  # In one frame.
        self._seen = KDTree(states[:, twin.robot.scored])
        self._floors = [fingertip_heights(arm, states).min() for arm in twin.robot.arms]
        self.poses = states[self.clear(states)]

    def clear(self, angles: Array) -> Array:
        pairs = zip(self._robot.arms, self._floors, strict=True)
        return np.all(
            [np.ones(len(angles), bool), *(fingertip_heights(a, angles) > f + CLEARANCE for a, f in pairs)], 0
        )

    def allows(self, commands: Array) -> bool:
        near = self._seen.query(commands[:, self._robot.scored], p=np.inf)[0] <= TUBE
        return bool((near & self.clear(commands)).all())

    def follow(self, start: Array, goals: Array) -> Array:
        """From `start` after the goals, and on to the last of them, within range and speed."""
        rows, goals = [np.clip(start, self.low, self.high)], np.clip(goals, self.low, self.high)
        while len(rows) <= len(goals) or np.abs(rows[-1] - goals[-1]).max() > 1e-9:
            rows.append(rows[-1] + np.clip(goals[min(len(rows), len(goals)) - 1] - rows[-1], -self.step, self.step))
        return np.array(rows)


def excite(recording: Recording, twin: Twin, *, seconds: float = 20.0, seed: int = 0) -> Excitation:
    """Of many safe motions, greedily chain those that shrink the weak parameters' variance most."""
    search = twin.measured.search
    if search is None:
        raise GroundtripError(
            "This twin has no fitted position servos to measure better. Fit one to position commands."
        )
    if not SEGMENT_S <= seconds <= 120:
        raise GroundtripError(f"--seconds is {seconds}. Give {SEGMENT_S:g} to 120.")
    episodes = twin.episodes_of(recording)
    space = Space(twin.servos, dict(search.scales), search.names, True)
    point, envelope = space.point(twin.servos), Envelope(twin, episodes)
    hub, way_in = hub_of(episodes, envelope)
    with threadpool_limits(1):
        tracks = [track for episode in episodes for track in tracks_of(twin, episode)]
        noise = noise_of(errors(tracks, twin.servos))
        known, segments, gains = information(space, point, tracks, noise)[0], [], []
        for commands in _candidates(hub, envelope, twin.fps, stream(seed, "excite")):
            free = np.ones(commands.shape, bool)
            track = make_track(twin.robot, Episode(0, commands, commands), free, twin.fps, age=60.0)
            gains.append(information(space, point, [track], noise)[0])
            segments.append(commands)
            progress.advance("Trying motions", len(segments), CANDIDATES)
        if not segments:
            raise GroundtripError(
                "The recordings leave no room to move safely. Record a demo that lifts the hand higher."
            )
        before = remaining_width(space, known)
        weak, chosen = before >= MEASURED, [way_in]
        for _ in range(round(seconds / SEGMENT_S)):
            best = int(np.argmin([(remaining_width(space, known + gain)[weak] ** 2).sum() for gain in gains]))
            known = known + gains[best]
            chosen.append(segments[best])
    after = remaining_width(space, known)
    rows = [
        {"name": space.names[k], "joint": twin.robot.joints[j], "now": before[k, j], "expected": after[k, j]}
        for k, j in np.argwhere(weak)
    ]
    commands = twin.joint_map.to_robot(np.concatenate([*chosen, way_in[::-1]]))
    return Excitation(commands, twin.joint_map.names, twin.fps, sorted(rows, key=lambda r: r["expected"] - r["now"]))


def hub_of(episodes: list[Episode], envelope: Envelope) -> tuple[Array, Array]:
    """A demonstrated pose with room around it, and the demonstrated way there."""
    span = envelope.high - envelope.low + 1e-9
    options = []
    for episode in episodes:
        room = np.minimum(episode.state - envelope.low, envelope.high - episode.state) / span
        merit = (
            np.sqrt(np.maximum(room, 0)).mean(axis=1)
            + envelope.clear(episode.state)
            - 0.1 * np.linspace(0, 1, len(episode))
        )
        options.append((merit.max(), episode.index, episode.state[: np.argmax(merit) + 1]))
    path = max(options)[2]
    way_in = envelope.follow(
        path[0], path[np.append(np.abs(np.diff(path, axis=0)).max(axis=1, initial=0) > 0.002, True)]
    )
    return way_in[-1], way_in


def _candidates(hub: Array, envelope: Envelope, fps: float, rng: np.random.Generator) -> Iterator[Array]:
    """Motions from the hub and back: each joint steps or swings at its own pace, while all visit another pose."""
    time, found = np.arange(round(SEGMENT_S * fps))[:, None] / fps, 0
    for _ in range(30 * CANDIDATES * bool(len(envelope.poses))):
        amplitude = np.exp(rng.uniform(np.log(0.01), np.log(0.3), len(hub)))
        wave = np.sin(2 * np.pi * (np.exp(rng.uniform(np.log(0.5), np.log(4), len(hub))) * time + rng.random(len(hub))))
        wave = np.where(rng.random(len(hub)) < 0.5, np.sign(wave), wave)
        visit = (
            rng.random()
            * (rng.choice(envelope.poses) - hub)
            * (ease(time / 0.6) - ease((time - SEGMENT_S + 0.7) / 0.6))
        )
        commands = envelope.follow(hub, np.vstack([hub + visit + amplitude * wave * (time < SEGMENT_S - 0.15), hub]))
        if envelope.allows(commands):
            yield commands
            if (found := found + 1) == CANDIDATES:
                return
