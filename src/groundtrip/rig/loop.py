"""The one rollout loop: for generated demos and for trials, on every rig."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import STATE, Episode
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import RGB, Disturber, Policy, Rig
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
        if list(rig.channels.get(channel, ())) != list(names):
            raise GroundtripError(
                f"The policy reads {channel} as {list(names)}, but the rig gives "
                f"{list(rig.channels.get(channel, ())) or 'nothing there'}. Evaluate it on the run that trained it."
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
    """Run a batch of trials for at most `frames`.

    `lengths` may end each sooner, and may change as they run. Without it, a rig that has `over()` may end them.
    Each chunk arrives `delay` frames after its observation, and the arm holds its last command meanwhile.
    """
    check_channels(rig, policy)
    seen = rig.reset(scenarios)
    policy.reset(scenarios)
    cameras = [channel for channel, names in policy.needs.items() if tuple(names) == RGB]
    size = {"full": True} if getattr(policy, "full_pictures", False) else {}
    history, executed = [], []
    intended: list[Array] = []
    running, ran = np.ones(len(scenarios), bool), np.zeros(len(scenarios), int)
    chunk, over = np.empty((0, 0, 0)), getattr(rig, "over", None)
    for frame in range(frames):
        if not chunk.shape[1]:
            chunk = policy.act({**seen, **rig.pictures(cameras, **size)} if cameras else seen)
            if not np.isfinite(chunk).all():
                raise GroundtripError("The policy gave commands that are not numbers. Train it again.")
            held = intended[-1] if intended else seen[STATE]
            chunk = np.concatenate([np.repeat(held[:, None], delay, axis=1), chunk], axis=1)
        running = running & (lengths() > frame if lengths else ~over() if over and frame else True)
        if not running.any():
            break
        action, chunk = chunk[:, 0], chunk[:, 1:]
        history.append(seen)
        intended.append(action)
        executed.append(mishaps.apply(frame, seen, action) if mishaps else action)
        seen = rig.step(executed[-1], running)
        ran += running
    channels = {name: np.stack([step[name] for step in history], axis=1) for name in seen}
    states, actions, sent = channels.pop(STATE), np.stack(intended, axis=1), np.stack(executed, axis=1)
    rollouts, struck = [], {n: frame for n, frame in mishaps.began.items() if frame < ran[n]} if mishaps else {}
    for n, outcome in enumerate(rig.finish()):
        episode = Episode(n, actions[n], states[n], {name: values[n] for name, values in channels.items()})
        rollouts.append(Rollout(scenarios[n], episode.cut(0, ran[n]), sent[n, : ran[n]], outcome, struck.get(n)))
    return rollouts
