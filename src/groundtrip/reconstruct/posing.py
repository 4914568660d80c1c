"""The twin posed at a recorded episode's states, with each item where the joints say that it was."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, ease
from groundtrip.data.episode import Episode
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.carries import find_demos, item_poses
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.reconstruct.scene import Carry, Demo
from groundtrip.reconstruct.seen_things import distractors_of, seen_centres
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.render.rasterizer import Picture
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS

JAW_S = 0.25  # About how long a jaw takes to close or open.
# Where states are commands, a camera's latency includes the arm's lag. The light jaw starts this much sooner,
JAW_LEAD_S = 0.1
JAW_SPEED = 4.0  # and turns at a hobby servo's top speed, in radians a second.
GRAVITY = 9.81
_ANY_ITEM = Item(*np.ones((3, 3)))  # A rig is built with room for one item at least.


class PosedEpisode:
    """Takes pictures of one episode, which is in the twin's angles. With no `demo`, they show the robot alone."""

    def __init__(self, twin: Twin, episode: Episode, demo: Demo | None = None) -> None:
        self._fps = twin.fps
        scenario = demo.scenario if demo else Scenario(episode.state[0], ())
        if demo:
            scenario = replace(scenario, distractors=distractors_of(twin, episode.index, scenario.items))
        rig = replay_rig(twin, [scenario if demo else replace(scenario, items=(_ANY_ITEM,))])
        self.renderer = rig.studio(scenario)
        self.qpos = np.tile(self.renderer.qpos, (len(episode), 1))
        twin.robot.set_pose(self.qpos, with_jaws_stopped(twin, episode, demo) if demo else episode.state)
        if demo:
            self._place_items(twin, episode, demo)

    def _place_items(self, twin: Twin, episode: Episode, demo: Demo) -> None:
        positions, rotations = item_poses(twin.robot, episode, demo, len(demo.carries), twin.fps)
        for slot, carry in enumerate(demo.carries):
            if centres := seen_centres(twin, episode, carry.item, carry.grasp):
                positions[:, slot] = _seen_path(twin, episode, carry, *centres)
                rotations[carry.release + round(JAW_S * twin.fps) :, slot] = rotations[0, slot]
            quaternions = Rotation.from_matrix(rotations[:, slot]).as_quat(scalar_first=True, canonical=True)
            start = self.renderer.model.joint(f"item{slot}").qposadr[0]
            self.qpos[:, start : start + 7] = np.hstack([positions[:, slot], quaternions])

    def pictures(self, view: View, frames: Sequence[int] | None = None) -> Iterator[Picture]:
        """What the camera recorded at each of the `frames`, or at all."""
        return self.renderer.clip(view, self.qpos, self._fps, 0, frames)


def _seen_path(twin: Twin, episode: Episode, carry: Carry, standing: Array, held: Array) -> Array:
    """(T, 3) an item that the closing fingers push from `standing` to `held`, carry, and drop at its goal."""
    tools, axes = twin.robot.arms[carry.item.arm].poses(episode.state)
    frames = np.arange(len(episode))
    in_hand = (held - tools[carry.grasp]) @ axes[carry.grasp]
    closed, release = carry.grasp, carry.release
    if twin.measured.states_are_commands:
        closed += round((JAW_S - JAW_LEAD_S) * twin.fps)
        release = max(release - round(JAW_LEAD_S * twin.fps), carry.grasp)
    carried = (tools + axes @ in_hand)[np.clip(frames, carry.grasp, release)]
    pushed = ease((frames - closed) / (JAW_S * twin.fps) + 1)[:, None]
    path = carried + (1 - pushed) * (standing - held)

    drop = max(path[-1, 2] - carry.item.goal[2], 0.01)
    falling_s = np.maximum(frames - release, 0) / twin.fps
    fallen = np.minimum(GRAVITY / 2 * falling_s**2 / drop, 1)[:, None]
    return np.asarray(path + fallen * (carry.item.goal - path))


def with_jaws_stopped(twin: Twin, episode: Episode, demo: Demo) -> Array:
    """A recorded jaw may close through the item, where it is only a command."""
    angles = episode.state.copy()
    for carry in demo.carries:
        arm = twin.robot.arms[carry.item.arm]
        moving = round(JAW_S * twin.fps)
        jaw = angles[max(carry.grasp - moving, 0) : carry.release + moving + 1, arm.gripper]
        jaw[:] = np.maximum(jaw, arm.angle(carry.item.size[1]))
    for arm in twin.robot.arms if twin.measured.states_are_commands else ():
        angles[:, arm.gripper] = _followed(angles[:, arm.gripper], twin.fps)
    return angles


def _followed(commands: Array, fps: float) -> Array:
    ahead = commands[np.minimum(np.arange(len(commands)) + round(JAW_LEAD_S * fps), len(commands) - 1)]
    step = JAW_SPEED / fps
    return np.array(list(accumulate(ahead, lambda angle, goal: min(max(goal, angle - step), angle + step))))


def demos_to_pose(twin: Twin, episodes: Sequence[Episode]) -> dict[int, Demo]:
    """By episode, the demos whose items the twin can draw. There may be none."""
    with suppress(GroundtripError):
        return {demo.episode: demo for demo in find_demos(twin, episodes)[0] if len(demo.carries) <= MAX_SLOTS}
    return {}


def view_of(twin: Twin, camera: str, episode: int) -> View:
    """The camera where it stood in that episode or, if the fit did not see it, in the nearest one that it saw."""
    places = [view for view in twin.views if view.name == camera]
    return min(places, key=lambda view: min((abs(index - episode) for index in view.episodes), default=0))
