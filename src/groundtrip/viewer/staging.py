"""One episode or take, posed in a twin and ready to be drawn at any frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.reconstruct.posing import PosedEpisode, demos_to_pose, view_of
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.reconstruct.scene import Carry
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.rasterizer import Picture
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.bare import BareTable
from groundtrip.viewer.reels import Entry, Reel

WIDTH = 480  # The most pixels across a camera's picture.


@dataclass(frozen=True, eq=False)
class Staged:
    twin: Twin
    episode: Episode  # In the twin's angles. A take that is no episode has only its states.
    renderer: SceneRenderer
    qpos: Array  # (T, nq)
    views: Mapping[str, View]
    carries: Sequence[Carry] = ()

    def picture(self, view: View, frame: int) -> Picture:
        [picture] = self.renderer.clip(view, self.qpos, self.twin.fps, 0, [frame])
        return picture


def staged(reel: Reel, entry: Entry, corrected: Twin) -> Staged:
    twin = reel.world or corrected
    episode = None
    if reel.recording and entry.episode:
        alone = replace(reel.recording, episodes=(entry.episode,), held_out=(), units=twin.joint_map.units)
        [episode] = twin.episodes_of(alone) if reel.world else twin.performed(alone)
    if reel.takes and entry.take is not None:
        return _take(twin, reel, entry.take, episode)
    assert episode
    return _recorded(twin, episode)


def _recorded(twin: Twin, episode: Episode) -> Staged:
    views = {name: view_of(twin, name, episode.index).narrowed(WIDTH) for name in twin.cameras}
    if not twin.robot.arms or twin.robot.command != "position":
        renderer = bare_renderer(twin)
        qpos = np.tile(renderer.qpos, (len(episode), 1))
        twin.robot.set_pose(qpos, episode.state)
        return Staged(twin, episode, renderer, qpos, views)
    demo = demos_to_pose(twin, [episode]).get(episode.index)
    posed = PosedEpisode(twin, episode, demo)
    return Staged(twin, episode, posed.renderer, posed.qpos, views, demo.carries if demo else ())


def _take(twin: Twin, reel: Reel, place: int, episode: Episode | None) -> Staged:
    """Without its task, the scenario's own items stand for the scene."""
    assert reel.takes
    scenario = reel.takes.scenario(place)
    if reel.task:
        renderer = TwinRig(twin, reel.task).studio(scenario)
    else:
        renderer = replay_rig(twin, [scenario]).studio(scenario) if scenario.items else bare_renderer(twin)
    resting = renderer.qpos.copy()
    twin.robot.set_pose(resting, scenario.start)
    qpos = reel.takes.poses(place, renderer.model, resting)[: len(episode) if episode else None]
    angles = qpos[:, twin.robot.qpos_index]
    views = {view.name: view.narrowed(WIDTH) for view in twin.views_for(scenario.seed, variation=0)}
    episode = episode or Episode(reel.takes.takes[place].number, angles, angles, task=scenario.text)
    demo = demos_to_pose(twin, [episode]).get(episode.index)
    return Staged(twin, episode, renderer, qpos, views, demo.carries if demo else ())


def bare_renderer(twin: Twin) -> SceneRenderer:
    return TwinRig(twin, BareTable(twin.home)).studio(Scenario(twin.home, ()))
