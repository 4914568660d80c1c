"""Real frames beside the twin's of the same moments: to learn restyling from, and to check the fit by eye."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.behavior.videos import Restyle, restyled
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.carries import find_demos, item_poses
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS
from groundtrip.world.fit import held_back

MOST_EPISODES, PER_EPISODE = 12, 20
MIN_GAIN = 0.02  # The share of the held-out pixel error that restyling must remove.


@dataclass(frozen=True, eq=False)
class Pairs:
    """(N, H, W, ...) for some frames of one episode."""

    real: Array
    rendered: Array
    labels: Array


def pairs_of(twin: Twin, view: View, episode: Episode, demo: Demo, frames: list[int]) -> Pairs:
    """The twin is posed as recorded, with each item riding in the hand."""
    rig, (positions, rotations) = (
        replay_rig(twin, [demo.scenario]),
        item_poses(twin.robot, episode, demo, len(demo.carries), twin.fps),
    )
    studio = rig.studio(demo.scenario)
    qpos = np.tile(studio.qpos, (len(episode), 1))
    angles = episode.state.copy()
    for slot, carry in enumerate(demo.carries):
        arm = twin.robot.arms[carry.item.arm]  # A recorded jaw may close through the item, where it is only a command.
        jaw = angles[carry.grasp : carry.release + 1, arm.gripper]
        jaw[:] = np.maximum(jaw, arm.angle(carry.item.size[1]))
        turns = Rotation.from_matrix(rotations[:, slot]).as_quat(scalar_first=True, canonical=True)
        qpos[:, rig.model.joint(f"item{slot}").qposadr[0] :][:, :7] = np.hstack([positions[:, slot], turns])
    twin.robot.set_pose(qpos, angles)
    shots = list(studio.clip(view, qpos, twin.fps, 0, frames))
    rendered, labels = np.array([shot.color for shot in shots]), np.array([studio.labels[shot.geoms] for shot in shots])
    return Pairs(read_frames(episode, view.name, view.camera.size, frames), rendered, labels)


def filmed_demos(recording: Recording, twin: Twin, name: str) -> Iterator[tuple[View, Episode, Demo]]:
    episodes = {episode.index: episode for episode in twin.episodes_of(recording)}
    for demo in find_demos(twin, list(episodes.values()))[0] if name in recording.filmed else []:
        view = next((view for view in twin.views if view.name == name and demo.episode in view.episodes), None)
        if view and len(demo.carries) <= MAX_SLOTS:
            yield view, episodes[demo.episode], demo


def learn_restyling(recording: Recording, twin: Twin, seed: int = 0) -> tuple[dict[str, Restyle], dict[str, Any]]:
    """A restyler for each camera that one helps on held-out episodes, and every camera's errors in levels of 255."""
    from groundtrip.policy.restyle import Restyler

    kept: dict[str, Restyle] = {}
    scores = {}
    for number, name in enumerate(twin.cameras):
        progress.advance("Learning to restyle", number, len(twin.cameras))
        if len(demos := list(filmed_demos(recording, twin, name))) < 2:
            continue
        demos = list(thinned(demos, MOST_EPISODES))
        pairs = [
            pairs_of(twin, *one, np.linspace(0, len(one[1]) - 1, PER_EPISODE).astype(int).tolist()) for one in demos
        ]
        back = held_back(len(pairs), 0.25)
        seen, unseen = ([pair for k, pair in enumerate(pairs) if (k in back) == side] for side in (False, True))
        restyler = Restyler(np.concatenate([p.rendered for p in seen]), np.concatenate([p.real for p in seen]), seed)
        before = np.mean([np.abs(p.rendered - p.real.astype(np.float32)).mean() for p in unseen])
        after = np.mean(
            [np.abs(restyled(p.rendered, p.labels, restyler) - p.real.astype(np.float32)).mean() for p in unseen]
        )
        scores[name] = {
            "grounded": float(before),
            "restyled": float(after),
            "kept": bool(after < (1 - MIN_GAIN) * before),
        }
        kept |= {name: restyler} if scores[name]["kept"] else {}
    progress.advance("Learning to restyle", 1, 1)
    return kept, scores


def side_by_side(recording: Recording, twin: Twin) -> list[dict[str, Any]]:
    """For each view, two moments of one episode: real, raw and grounded frames, and the grounded one's labels."""
    rows = []
    for view in twin.views:
        for _, episode, demo in [one for one in filmed_demos(recording, twin, view.name) if one[0] is view][-1:]:
            frames = [demo.carries[0].grasp * 2 // 3, (demo.carries[0].grasp + demo.carries[0].release) // 2]
            grounded, raw = (pairs_of(twin, one, episode, demo, frames) for one in (view, view.raw()))
            shots = {
                "real": grounded.real,
                "raw": raw.rendered,
                "grounded": grounded.rendered,
                "labels": grounded.labels,
            }
            rows.append({"camera": view.name, "episode": episode.index, **shots})
    return rows
