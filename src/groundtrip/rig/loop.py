"""The one rollout loop: for generated demos and for trials, on every rig."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import STATE, Episode
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import PolicyInputs
from groundtrip.rig.protocols import Disturber, EndsEarly, Observation, Policy, Rig
from groundtrip.rig.scenario import Outcome, Scenario


@dataclass(frozen=True, eq=False)
class Rollout:
    scenario: Scenario
    episode: Episode  # Its actions are the intended ones.
    executed: Array  # What the rig was sent, disturbances included.
    outcome: Outcome
    mishap: int | None = None  # The frame at which its disturbance struck, if it did.


def check_channels(rig: Rig, policy: Policy) -> None:
    for channel, names in policy.needs.items():
        offered = list(rig.channels.get(channel, ()))
        if offered != list(names):
            raise GroundtripError(
                f"The policy reads {channel} as {list(names)}, but the rig gives {offered or 'nothing there'}. "
                "Evaluate it on the run that trained it, or on a rig with that sensor."
            )


def rollout(
    rig: Rig,
    policy: Policy,
    scenarios: Sequence[Scenario],
    frames: int,
    lengths: Callable[[], Array] | None = None,
    delay: int = 0,
    mishaps: Disturber | None = None,
) -> list[Rollout]:
    """Run a batch of trials.

    Args:
        frames: The most that any trial runs.
        lengths: Each trial's own number of frames, which may change as it runs. Without it the rig may end them.
        delay: Frames between an observation and its chunk. The robot holds its last command meanwhile.
        mishaps: Changes what is executed, and never what was intended.
    """
    check_channels(rig, policy)
    observation = rig.reset(scenarios)
    policy.reset(scenarios)
    inputs = PolicyInputs(rig, policy)
    finished = _stop_rule(rig, lengths)

    log = _Log(len(scenarios))
    running = np.ones(len(scenarios), bool)
    action = observation[STATE]
    chunk = np.empty((0, 0, 0))
    for frame in range(frames):
        inputs.record(observation, frames_until_asked=chunk.shape[1])
        if not chunk.shape[1]:
            chunk = _delayed(_ask(policy, inputs.latest()), action, delay)
        running = running & ~finished(frame)
        if not running.any():
            break
        action = chunk[:, 0]
        chunk = chunk[:, 1:]
        executed = mishaps.apply(frame, observation, action) if mishaps else action
        log.add(observation, action, executed, running)
        observation = rig.step(executed, running)
    return log.rollouts(scenarios, rig.finish(), mishaps.began if mishaps else {})


def _stop_rule(rig: Rig, lengths: Callable[[], Array] | None) -> Callable[[int], Array]:
    """From a frame's number to whether each trial has finished before that frame."""
    if lengths:
        return lambda frame: lengths() <= frame
    if isinstance(rig, EndsEarly):
        return lambda frame: np.asarray(frame > 0 and rig.over(), bool)
    return lambda frame: np.array(False)


def _ask(policy: Policy, observation: Observation) -> Array:
    for name in policy.needs.keys() & observation.keys():
        if observation[name].dtype.kind == "f" and np.isnan(observation[name]).any():
            raise GroundtripError(f"{name}, which the policy reads, gave values that are not numbers. Check it.")
    chunk = policy.act(observation)
    if not np.isfinite(chunk).all():
        raise GroundtripError("The policy gave commands that are not numbers. Train it again.")
    return chunk


def _delayed(chunk: Array, held: Array, frames: int) -> Array:
    waiting = np.repeat(held[:, None], frames, axis=1)
    return np.concatenate([waiting, chunk], axis=1)


class _Log:
    """Every frame of a batch, to be cut into one rollout for each trial."""

    def __init__(self, trials: int) -> None:
        self._observations: list[Observation] = []
        self._intended: list[Array] = []
        self._executed: list[Array] = []
        self._lengths = np.zeros(trials, int)

    def add(self, observation: Observation, intended: Array, executed: Array, running: Array) -> None:
        self._observations.append(observation)
        self._intended.append(intended)
        self._executed.append(executed)
        self._lengths += running

    def rollouts(
        self, scenarios: Sequence[Scenario], outcomes: Sequence[Outcome], struck: dict[int, int]
    ) -> list[Rollout]:
        channels = {
            name: np.stack([observation[name] for observation in self._observations], axis=1)
            for name in self._observations[0]
        }
        states = channels.pop(STATE)
        intended = np.stack(self._intended, axis=1)
        executed = np.stack(self._executed, axis=1)
        rollouts = []
        for n, length in enumerate(self._lengths):
            extras = {name: values[n] for name, values in channels.items()}
            episode = Episode(n, intended[n], states[n], extras, task=scenarios[n].text).cut(0, length)
            mishap = struck[n] if struck.get(n, length) < length else None
            rollouts.append(Rollout(scenarios[n], episode, executed[n, :length], outcomes[n], mishap))
        return rollouts
