"""Bring recordings into one twin's angles, give real ones their objects, and train."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.behavior.generate import DEMONSTRATED
from groundtrip.data.checks.footage import check_videos
from groundtrip.data.episode import OBJECTS, Episode, Recording
from groundtrip.data.formats.clocks import sampled
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, evaluate_policies
from groundtrip.policy.coaching import Practice
from groundtrip.policy.network import UNCHECKED_PIXELS, ChunkPolicy
from groundtrip.policy.settings import Training
from groundtrip.policy.shape import ExtraChannel
from groundtrip.policy.survey import Survey
from groundtrip.policy.train import action_error, train_network
from groundtrip.reconstruct.carries import find_demos, with_objects
from groundtrip.reconstruct.inference import demos_of, reconstruct_scene
from groundtrip.reconstruct.posing import view_of
from groundtrip.reconstruct.scene import CARRY, UNKNOWN, Demo, Scene
from groundtrip.reconstruct.staged.paths import with_parts
from groundtrip.reconstruct.staged.reading import read_groups
from groundtrip.sim.sensors.objects import FIELDS, WIDTH
from groundtrip.sim.sensors.spots import spots_in, spots_key, untracked
from groundtrip.sim.task import Task, with_defaults
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.carry.pick_place import MAX_SLOTS
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription
from groundtrip.workflows.inspection import twin_of
from groundtrip.world.fit import split

SHARES = (0.03, 0.1, 0.3)
SHARE_TRIALS = 50


def train(
    real: Recording | None = None,
    sim: Sequence[Recording] = (),
    settings: Training | None = None,
    *,
    twin: Twin | None = None,
    slots: int | None = None,
    task: Task | None = None,
    scene: Scene | None = None,
) -> ChunkPolicy:
    """Co-train on real and generated demos, or train on either alone.

    Real demos carry no object positions, so they get those of `scene`, or else those that their grasps imply in
    `twin`: by default the one that generated `sim`. `slots` is how many objects the policy reads, if `sim` is silent.
    If all the recordings have video from some cameras, the policy reads those, and the objects only guide its training.
    Where the settings ask to choose the real share, that is done on `task`, by default the one that `real` shows.
    """
    recordings = [*sim, *([real] if real else [])]
    if not recordings:
        raise GroundtripError("There is nothing to train on. Pass --real, --sim or both.")
    twin = twin or twin_of(recordings)
    if real:
        twin.check_leak(real)
        for generated in sim:
            twin_of([generated]).check_leak(real, generated.ancestors)
        real = twin.converted(real)
        scene = scene.of(real, twin) if scene else _staged_scene(real, sim, twin)
    return co_train(
        real,
        [twin.converted(generated) for generated in sim],
        settings or Training(),
        twin=twin,
        slots=slots,
        task=task,
        scene=scene,
    )


def _staged_scene(real: Recording, sim: Sequence[Recording], twin: Twin) -> Scene | None:
    """Of the task file that `sim` followed these demos in, or that they show. Else they are carries."""
    if OBJECTS in real.extra_names or not twin.robot.arms:
        return None
    for folder in (Path(generated.path) for generated in sim):
        if storage.kind_of(folder) == "dataset":
            with storage.opened(folder, "dataset") as manifest:
                task = storage.decode(manifest[DEMONSTRATED], TaskDescription) if DEMONSTRATED in manifest else None
            if task:
                return reconstruct_scene(real, twin, task=task)
    if all(group.kind in (CARRY, UNKNOWN) for group in read_groups(twin, twin.performed(real), real.task)):
        return None
    return reconstruct_scene(real, twin)


def co_train(
    real: Recording | None,
    sim: Sequence[Recording],
    settings: Training,
    *,
    twin: Twin,
    slots: int | None = None,
    task: Task | None = None,
    scene: Scene | None = None,
) -> ChunkPolicy:
    """`train`, for recordings that are known not to leak what the twin holds out."""
    report: dict[str, Any] = {}
    if settings.choose_share and real and sim:
        task = task or _demonstrated_task(real, twin, scene)
        choice = choose_real_share(real, sim, settings, twin, task, scene)
        settings = replace(settings, real_share=choice["real_share"])
        report["shares_tried"] = choice["tried"]

    if sim and OBJECTS in sim[0].extra_names:
        slots = len(sim[0].extra_names[OBJECTS]) // len(FIELDS)
    sim_episodes = [e for one in sim for e in with_objects_of(one, twin, slots, _scene_of(one, real, scene))]
    real_episodes = with_objects_of(real, twin, slots, scene) if real else []
    if task and (text := with_defaults(task).text):
        real_episodes = [replace(episode, task=text) for episode in real_episodes]
    recordings = [*sim, real] if real else sim
    cameras = _shared_cameras(recordings, twin)
    saw = {"real": real.provenance() if real else None, "sim": [recording.provenance() for recording in sim]}
    channels = [channel for name in settings.channels for channel in _shared_channels(name, recordings, cameras, twin)]
    real_episodes = [_without_blanks(episode, channels) for episode in real_episodes]
    survey = Survey.of(twin, cameras)
    if settings.practice and sim and not survey:
        raise GroundtripError("--practice corrects a camera policy, and this one has no grounded camera. Leave it out.")
    practice = _practice(real, twin, task, scene, settings) if settings.practice and sim else None
    policy = train_network(
        real_episodes, sim_episodes, twin.joint_map, twin.fps, settings, saw, cameras, channels, survey, practice
    )

    if real and real.held_out:
        slots = real_episodes[0].extras[OBJECTS].shape[1] // len(FIELDS)
        error = action_error(policy, with_objects_of(real.only_held_out(), twin, slots, scene))
        report["held_out"] = {"by": real.held_by, "episodes": len(real.held_out), "action_error_deg": error}
    if cameras and (not twin.measured.cameras_sought or {*cameras} & {*twin.measured.untrusted_cameras}):
        report["note"] = UNCHECKED_PIXELS
    policy.record = {**policy.record, **report}
    return policy


def _scene_of(sim: Recording, real: Recording | None, scene: Scene | None) -> Scene | None:
    """Demos from videos are in the scene too, under numbers of their own."""
    taken = {episode.index for episode in real.episodes} if real else set()
    return scene if taken.isdisjoint(episode.index for episode in sim.episodes) else None


def _practice(
    real: Recording | None, twin: Twin, task: Task | None, scene: Scene | None, settings: Training
) -> Practice:
    if task:
        return Practice(twin, task, settings.practice)
    if real is None:
        raise GroundtripError("--practice needs a task to practice. Pass the --real demos that show it.")
    return Practice(twin, _demonstrated_task(real, twin, scene), settings.practice)


def _demonstrated_task(real: Recording, twin: Twin, scene: Scene | None) -> Task:
    return (scene or reconstruct_scene(real, twin)).task(twin)


def _shared_cameras(recordings: Sequence[Recording], twin: Twin) -> list[str]:
    """Those that every recording has sound video from, without the ones that the fit failed to ground."""
    offered = twin.cameras if twin.measured.cameras_sought else recordings[0].filmed
    cameras = [name for name in offered if all(name in recording.filmed for recording in recordings)]
    if cameras:
        for recording in recordings:
            check_videos(recording)
    return cameras


def _shared_channels(
    pattern: str, recordings: Sequence[Recording], cameras: Sequence[str], twin: Twin
) -> list[ExtraChannel]:
    first, *others = (recording.extra_names for recording in recordings)
    shared = [key for key in first if all(tuple(other.get(key, ())) == tuple(first[key]) for other in others)]
    senses = {sense.name for sense in twin.senses}
    observed = [
        key for key in shared if key in senses or (key.startswith("observation.") and (cameras or key != OBJECTS))
    ]
    if not (names := [key for key in observed if key == pattern or fnmatchcase(key, pattern)]):
        raise GroundtripError(
            f"--channel {pattern} is not observed, with the same columns, in all of the demos. "
            + (f"Choose from {', '.join(observed)}." if observed else "They share none, so leave it out.")
        )
    return [ExtraChannel(name, tuple(first[name])) for name in names]


def _without_blanks(episode: Episode, channels: Sequence[ExtraChannel]) -> Episode:
    """A sensor's lost samples are bridged."""
    bridged, frames = {}, np.arange(len(episode))
    for channel in channels:
        values = episode.extras[channel.name]
        if not (whole := np.isfinite(values).all(axis=1)).any():
            raise GroundtripError(
                f"{channel.name} holds no numbers in episode {episode.index}. Leave that out with --episodes."
            )
        bridged[channel.name] = sampled(frames, frames[whole], values[whole])
    return replace(episode, extras={**episode.extras, **bridged})


def choose_real_share(
    real: Recording, sim: Sequence[Recording], settings: Training, twin: Twin, task: Task, scene: Scene | None = None
) -> dict[str, Any]:
    """Of the shares whose brief training does about best in the twin, the one that best predicts held-out real demos.

    No rig is asked, so the choice cannot have seen any test trial.
    """
    if len(real.episodes) < 4:
        raise GroundtripError("Choosing the real share takes at least 4 real demos. Give --real-share as a number.")
    train_split, test_split, _ = split(real, 0.2)
    test_indices = {episode.index for episode in test_split.episodes}
    sim = [_without_followers_of(recording, test_indices) for recording in sim]
    test_episodes = with_objects_of(test_split, twin, task.slots, scene)
    brief = replace(settings, steps=math.ceil(settings.steps / 3), choose_share=False, fine_tune=0.0)
    make_rig = partial(TwinRig, twin, task)
    rows = []
    for share in SHARES:
        policy = co_train(train_split, sim, replace(brief, real_share=share), twin=twin, scene=scene)
        trials = evaluate_policies({"": policy}, make_rig, task, Evaluation(SHARE_TRIALS, seed=2**32))
        success = trials.summary()["policies"][""]["successes"] / SHARE_TRIALS
        error = action_error(policy, test_episodes)
        rows.append({"real_share": share, "twin_success": success, "held_out_error_deg": error})
    best = max(row["twin_success"] for row in rows)
    standard_error = (best * (1 - best) / SHARE_TRIALS) ** 0.5
    near_best = [row for row in rows if row["twin_success"] >= best - standard_error]
    return {"real_share": min(near_best, key=lambda row: row["held_out_error_deg"])["real_share"], "tried": rows}


def _without_followers_of(sim: Recording, real_indices: set[int]) -> Recording:
    """Without the demos that follow those real ones, unless that would leave none."""
    others = tuple(episode for episode in sim.episodes if episode.source not in real_indices)
    return replace(sim, episodes=others or sim.episodes)


def with_objects_of(recording: Recording, twin: Twin, slots: int | None, scene: Scene | None = None) -> list[Episode]:
    """The episodes in the twin's angles, with the object channel.

    Where none was recorded, it follows the carries of `scene`, whose items were refined by replay and are those that
    generated demos start from. Without a scene it follows what the grasps alone imply.
    """
    episodes = twin.episodes_of(recording)
    if OBJECTS in recording.extra_names:
        return episodes if recording.origin == "twin" else [_with_spots(twin, episode) for episode in episodes]
    by_index = {episode.index: episode for episode in episodes}
    demos = [demo for demo in scene.demos if demo.episode in by_index] if scene else []
    if scene and scene.described:
        task = StagedTask(scene.described, twin)
        demos = demos or demos_of(task, twin, episodes)
        return [_with_spots(twin, with_parts(task, by_index[demo.episode], demo), demo) for demo in demos]
    demos = demos or find_demos(twin, episodes)[0]
    slots = slots or min(MAX_SLOTS, max(len(demo.carries) for demo in demos))
    usable = [demo for demo in demos if len(demo.carries) <= slots]
    if not usable:
        raise GroundtripError(f"Every real demo carries more objects than the task's {slots}. Train on --sim alone.")
    return [_with_spots(twin, with_objects(twin, by_index[demo.episode], demo, slots), demo) for demo in usable]


def _with_spots(twin: Twin, episode: Episode, demo: Demo | None = None) -> Episode:
    """With the spots that the twin's cameras would show. A tracker's items are taken to start on the table."""
    objects = untracked(episode.extras[OBJECTS], None if demo else twin.sensor, twin.fps)
    widths = objects[0].reshape(-1, len(FIELDS))[:, WIDTH]
    rests = [item.position[2] for item in demo.scenario.items] if demo else list((twin.table or 0.0) + widths / 2)
    cameras = {name: view_of(twin, name, episode.index).camera for name in twin.cameras if name in episode.videos}
    spots = {
        spots_key(name): spots_in(camera, twin.robot, episode.state, objects, rests, twin.fps)
        for name, camera in cameras.items()
    }
    return replace(episode, extras={**episode.extras, **spots})
