"""One trial on a robot, from its start pose to its place in the session's folder."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from groundtrip.adapters.device import Stopped
from groundtrip.adapters.interrupts import uninterrupted
from groundtrip.adapters.robot_rig import RobotRig
from groundtrip.adapters.watchdog import Blocked
from groundtrip.data.episode import STATE, Episode
from groundtrip.errors import GroundtripError, Terminated
from groundtrip.evaluate.trials import row_of
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.workflows.deploy.journal import CLOCK, store_trial
from groundtrip.workflows.deploy.robots import RobotSetup

TRIED_AGAIN = (Stopped, Terminated)  # What breaks off a trial through no fault of the policy.


@dataclass(frozen=True, eq=False)
class PlannedTrial:
    number: int  # Its place in the session.
    policy_name: str
    scenario_number: int
    scenario: Scenario


def run_trial(setup: RobotSetup, policy: Policy, trial: PlannedTrial, journal: Path) -> None:
    """A trial that the operator or the policy breaks off is stored as a failure."""
    rig = setup.rig
    started = datetime.now(UTC).isoformat(timespec="seconds")
    rig.forget()
    try:
        [finished] = rollout(rig, policy, [trial.scenario], round(setup.seconds * rig.fps))
    except (KeyboardInterrupt, GroundtripError) as stop:
        if isinstance(stop, TRIED_AGAIN) or not rig.in_trial:
            raise
        rig.hold()
        setup.console.score_given = None
        outcome = Outcome(False, "blocked" if isinstance(stop, Blocked) else "stopped")
        _store(setup, trial, _broken_off(rig, trial.scenario, outcome), started, journal)
        raise
    _store(setup, trial, finished, started, journal)


def _broken_off(rig: RobotRig, scenario: Scenario, outcome: Outcome) -> Rollout:
    """What the rig has logged so far, padded to the two frames that an episode needs."""
    frames = max(len(rig.sent), 2)
    rig.sent += [rig.state] * (frames - len(rig.sent))
    rig.film(frames)
    observations = [rig.observations[min(frame, len(rig.observations) - 1)] for frame in range(frames)]
    channels = {key: np.concatenate([observation[key] for observation in observations]) for key in observations[0]}
    sent = np.array(rig.sent)
    return Rollout(scenario, Episode(0, sent, channels.pop(STATE), channels, task=scenario.text), sent, outcome)


def _store(setup: RobotSetup, trial: PlannedTrial, result: Rollout, started: str, journal: Path) -> None:
    rig = setup.rig
    sent = np.array(rig.sent)
    gaps = np.diff(rig.clock) if len(rig.clock) > 1 else np.array([1 / rig.fps])
    clock = np.cumsum([0, *gaps, *gaps])[: len(sent), None]
    episode = replace(result.episode, action=sent, extras={**result.episode.extras, CLOCK: clock})
    row = row_of(trial.policy_name, trial.scenario_number, result, rig.evidence) | {
        "score": setup.console.score_given,
        "started": started,
        "seconds": round(float(gaps.sum()), 2),
        "loop_hz": round(1 / float(gaps.mean()), 2),
        "slowest_frame_ms": round(1000 * float(gaps.max()), 1),
        "limited_frames": int((np.abs(sent - result.episode.action) > 1e-6).any(axis=1).sum()),
    }
    with uninterrupted():
        store_trial(journal, trial.number, row, rig.joint_map.recorded(episode), rig.videos.values())
        rig.in_trial = False
