"""Sessions that were merged into one dataset, and differ in their units or their calibration.

An encoder's readings lie on a grid. Other units or another span change its step, and another zero may shift it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.checks.shifts import shifted_joints
from groundtrip.data.checks.signals import units_shown
from groundtrip.data.episode import Episode, EpisodeFinding, Finding, Recording, episode_ranges, episodes_text
from groundtrip.data.units import grid_step, grippers

LEAST_VALUES = 20  # Fewer distinct readings can fall on a coarser grid by chance.
MOST_SESSIONS = 20  # Past that, the episodes share no grid to speak of.
LEARNING_EPISODES = 8  # In which a session's missing grids are looked for.
SAME_ZERO = ("degrees", "radians", "normalized")  # LeRobot puts each one's zero in the middle of the range.


@dataclass(eq=False)
class _Session:
    step: Array  # For each joint, and NaN where no grid has shown.
    origin: Array
    episodes: list[Episode] = field(default_factory=list)

    def off_grid(self, states: Array) -> Array:
        """For each joint, whether these readings lie off its grid."""
        ticks = (states[:: 1 + len(states) // 100] - self.origin) / self.step
        return (np.abs(ticks - np.round(ticks)) > 0.1).mean(axis=0) > 0.3

    def learn(self, other: "_Session") -> None:
        unknown = np.isnan(self.step)
        self.step[unknown] = other.step[unknown]
        self.origin[unknown] = other.origin[unknown]


def _grid(readings: Array) -> tuple[float, float]:
    """Step and origin, exact enough to hold over a whole turn."""
    values = np.unique(readings)
    step = grid_step(values) if len(values) >= LEAST_VALUES else 0.0
    if not step:
        return np.nan, np.nan
    gaps = np.diff(values) / step
    whole = (np.abs(gaps - np.round(gaps)) < 0.1) & (gaps > 0.5)
    step *= gaps[whole].sum() / np.round(gaps[whole]).sum()
    candidates = values[:-1][whole]
    origin = candidates[len(candidates) // 2]
    ticks = (readings - origin) / step
    return (step, origin) if np.mean(np.abs(ticks - np.round(ticks)) < 0.05) > 0.9 else (np.nan, np.nan)


def _session_of(episode: Episode) -> _Session:
    step, origin = np.array([_grid(readings) for readings in episode.state.T]).T
    return _Session(step, origin)


def _sessions(recording: Recording) -> list[_Session]:
    """The episodes by their grids. The session with the most episodes comes first."""
    sessions = [_session_of(recording.episodes[0])]
    current = sessions[0]
    for episode in recording.episodes:
        if current.off_grid(episode.state).any() or len(current.episodes) < LEARNING_EPISODES:
            shown = _session_of(episode)
            off_grid = [session.off_grid(episode.state) for session in (current, *sessions)]
            # Only a joint with a grid of its own counts against a session: others may have been smoothed.
            fitting = [k for k, off in enumerate(off_grid) if not (off & np.isfinite(shown.step)).any()]
            if fitting:
                current = (current, *sessions)[min(fitting, key=lambda k: off_grid[k].sum())]
                current.learn(shown)
            else:
                current = shown
                sessions.append(current)
        current.episodes.append(episode)
        if len(sessions) > MOST_SESSIONS:
            return []
    if len(sessions) > 1:  # An episode that shows no grid of its own may lie on one that a later episode showed.
        members = [(session, episode) for session in sessions for episode in session.episodes]
        for session, episode in members:
            best = min((session, *sessions), key=lambda candidate: candidate.off_grid(episode.state).sum())
            session.episodes.remove(episode)
            best.episodes.append(episode)
    return sorted((session for session in sessions if session.episodes), key=lambda session: -len(session.episodes))


def in_one_session_unit(recording: Recording) -> Recording:
    """Convert sessions that the same calibration recorded in other units."""
    sessions = _sessions(recording)
    if len(sessions) < 2:
        return recording
    units = [units_shown(recording, session.episodes) for session in sessions]
    main = units.index(recording.units) if recording.units in units else 0
    converted: dict[int, Episode] = {}
    for session, its_units in zip(sessions, units, strict=True):
        if its_units == units[main] or not {its_units, units[main]} <= set(SAME_ZERO):
            continue
        factors = _factors(recording, session, sessions[main], (its_units, units[main]))
        if factors is None:
            continue
        for episode in session.episodes:
            converted[episode.index] = replace(episode, action=episode.action * factors, state=episode.state * factors)
        indices = tuple(episode.index for episode in session.episodes)
        message = (
            f"The joints of {episodes_text(indices)} are in {its_units} units, and the others' in {units[main]}. "
            "Their encoder steps give the factors, so they were converted."
        )
        recording = recording.noting(EpisodeFinding("units_converted", "warning", message, indices))
    return replace(recording, episodes=tuple(converted.get(episode.index, episode) for episode in recording.episodes))


def _factors(recording: Recording, session: _Session, main: _Session, units: tuple[str, str]) -> Array | None:
    """What puts a session's readings on the main one's grids. None unless that is known of every joint."""
    factors = main.step / session.step
    jaws = np.isin(range(len(factors)), grippers(recording.names))
    if "normalized" not in units:
        factors[np.isnan(factors) & ~jaws] = np.pi / 180 if units[0] == "degrees" else 180 / np.pi
    known = np.array([1.0, np.pi / 180, 180 / np.pi])
    is_known = np.isclose(factors[:, None], known, rtol=1e-4)
    factors = np.where(is_known.any(axis=1), known[is_known.argmax(axis=1)], factors)
    if np.isnan(factors).any() or not is_known[jaws].any(axis=1).all():  # A gripper's new step is a new calibration.
        return None
    return None if any(main.off_grid(episode.state * factors).any() for episode in session.episodes) else factors


def with_sessions_named(recording: Recording) -> Recording:
    """Leave out sessions that are still in other units, and name those with another calibration."""
    sessions = _sessions(recording)
    named: set[int] = set()
    for session in sessions[1:]:
        indices = [episode.index for episode in session.episodes]
        its_units = units_shown(recording, session.episodes)
        if its_units != units_shown(recording, sessions[0].episodes) and its_units != "unknown":
            reason = f"it is in {its_units} units, unlike the rest; --episodes {episode_ranges(indices)} reads those"
            recording = recording.without_episodes(dict.fromkeys(indices, reason))
            continue
        differing = np.any([sessions[0].off_grid(episode.state) for episode in session.episodes], axis=0)
        joints = ", ".join(np.array(recording.names)[differing])
        recording = recording.noting(_calibration_finding(recording, indices, f"the scale or zero of {joints} differs"))
        named.update(indices)
    for column, indices, evidence in shifted_joints(recording):
        if not named.issuperset(indices):
            finding = _calibration_finding(recording, indices, f"{recording.names[column]} {evidence}")
            recording = recording.noting(finding)
    return recording


def _calibration_finding(recording: Recording, indices: Sequence[int], evidence: str) -> Finding:
    message = (
        f"In {episodes_text(indices)}, {evidence}, as after a new calibration or on another arm. A twin has one "
        f"calibration: {recording.flag_without(indices)} leaves them out."
    )
    return EpisodeFinding("calibration_differs", "warning", message, tuple(indices))
