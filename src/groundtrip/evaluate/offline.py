"""How near a policy's commands come to the operator's, on recorded episodes."""

from dataclasses import dataclass

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import PolicyInputs, declared_inputs
from groundtrip.rig.protocols import Observation, Policy, Remembers
from groundtrip.rig.recorded import RecordedRig
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig

EVERY = 5  # Frames between two questions.
AHEAD = 8  # The commands that are compared.
LEAST_MOVE = np.radians(3)


@dataclass(frozen=True)
class Offline:
    action_error: float  # Over that of holding still.
    by_episode: dict[int, float]
    frames: int


def offline_score(policy: Policy, rig: RecordedRig, label: str) -> Offline:
    """The policy is asked afresh wherever the arm is about to move, so it is never told the operator's last command."""
    policy = for_rig(policy, rig)
    arm = [j for j in range(len(rig.joint_map.names)) if j not in rig.grippers]
    sums, asked = {}, 0
    for number, episode in enumerate(rig.episodes):
        distances = []
        for frame in range(0, len(episode) - AHEAD + 1, EVERY):
            wanted, still = episode.action[frame : frame + AHEAD, arm], episode.state[frame, arm]
            if np.abs(wanted - still).max() >= LEAST_MOVE:
                commands = _commands(policy, rig, episode, frame)[:, arm]
                distances.append([np.abs(commands - wanted).sum(), np.abs(still - wanted).sum()])
        if distances:
            sums[episode.index], asked = np.sum(distances, axis=0), asked + len(distances)
        progress.advance(label, number + 1, len(rig.episodes))
    if not sums:
        raise GroundtripError("No arm joint moves by 3° within eight frames. Choose other --episodes.")
    missed, moved = np.sum(list(sums.values()), axis=0)
    return Offline(float(missed / moved), {index: float(own[0] / own[1]) for index, own in sums.items()}, asked)


def _commands(policy: Policy, rig: RecordedRig, episode: Episode, frame: int) -> Array:
    """(AHEAD, J) A policy that answers with fewer holds its last."""
    policy.reset([Scenario(episode.state[frame], (), text=episode.task)])
    if isinstance(policy, Remembers):
        for ago in policy.remembered:
            policy.note(_inputs_at(policy, rig, episode, frame - ago))
    [chunk] = policy.act(_inputs_at(policy, rig, episode, frame))
    return np.asarray(chunk[np.minimum(np.arange(AHEAD), len(chunk) - 1)])


def _inputs_at(policy: Policy, rig: RecordedRig, episode: Episode, frame: int) -> Observation:
    inputs = PolicyInputs(rig, policy)
    for back in reversed(range(max(channel.history for channel in declared_inputs(policy)))):
        inputs.record(rig.seek(episode, frame - back), back)
    return inputs.latest()
