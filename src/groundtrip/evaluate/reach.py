"""The reach test: from a recorded episode's start and its pixels, where does a policy close its fingers?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Recording
from groundtrip.evaluate.recorded_scene import RecordedScene
from groundtrip.reconstruct.posing import demos_to_pose
from groundtrip.reconstruct.scene import Carry
from groundtrip.reconstruct.seen_things import pinch_point
from groundtrip.rig.loop import rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.robots.fingertip_heights import stopped_by_table
from groundtrip.sim.twin import Twin

NEAR_MM = 15.0
OPEN, SHUT = 0.7, 0.5  # Of the way from the operator's grip to their widest jaw before it.
PATIENCE = 2.0  # Times as long as the operator took.


@dataclass(frozen=True)
class Reach:
    error_mm: float  # From the operator's grasp. Where the fingers never closed, from where they ended.
    closed: bool

    @property
    def is_near(self) -> bool:
        return self.closed and self.error_mm <= NEAR_MM


def reach_test(policy: Policy, twin: Twin, recording: Recording, label: str) -> Mapping[int, Reach]:
    """By episode, for each that shows a grasp. It takes cameras that are grounded, and objects that stand still."""
    cameras = policy.needs.keys() & recording.filmed.keys()
    if twin.belt or not cameras or len(policy.needs) > len(cameras & twin.cameras.keys()) + 1:
        return {}
    episodes = {episode.index: episode for episode in twin.performed(recording)}
    demos = demos_to_pose(twin, list(episodes.values())).values()
    reaches = {}
    for number, demo in enumerate(demos):
        reaches[demo.episode] = reach_of(policy, twin, episodes[demo.episode], demo.carries[0])
        progress.advance(label, number + 1, len(demos))
    return reaches


def reach_of(policy: Policy, twin: Twin, episode: Episode, carry: Carry) -> Reach:
    rig = RecordedScene(twin, episode, carry)
    frames = round(PATIENCE * carry.grasp + twin.fps)
    [trial] = rollout(rig, for_rig(policy, rig), [Scenario(episode.state[0], (), text=episode.task)], frames)

    arm = twin.robot.arms[carry.item.arm]
    closing = _first_closing(trial.episode.action[:, arm.gripper], episode.action[:, arm.gripper], carry)
    path = trial.episode.state
    if twin.measured.states_are_commands:  # The operator's grasp is then a command, so the policy's must be too.
        path = stopped_by_table(trial.episode, arm, twin.table or 0.0).action
    reached = path[-1 if closing is None else closing]
    ours, theirs = pinch_point(arm, np.array([reached, episode.state[carry.grasp]]), carry.item.size[1])
    return Reach(1000 * float(np.linalg.norm(ours - theirs)), closing is not None)


def _first_closing(jaw: Array, operators: Array, carry: Carry) -> int | None:
    """The first frame at which the jaw is told to shut, having been told to open."""
    grip = np.median(operators[carry.grasp : carry.release + 1])
    opening = (jaw - grip) / max(operators[carry.start : carry.grasp + 1].max() - grip, 1e-6)
    closed = np.maximum.accumulate(opening > OPEN) & (opening < SHUT)
    return int(closed.argmax()) if closed.any() else None
