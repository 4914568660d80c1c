"""Generate with a behavior chosen by name, and with restyling where it helps."""

from concurrent.futures import Executor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from pickle import PicklingError
from typing import Any

import joblib

from groundtrip.adapters.diffusers_restyle import DiffusersRestyler
from groundtrip.behavior import BehaviorName
from groundtrip.behavior.control.guided import GuidedMpc
from groundtrip.behavior.control.mpc import Mpc
from groundtrip.behavior.generate import Generation, generate
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.plan import Behavior
from groundtrip.behavior.planning.planner import Planner
from groundtrip.behavior.planning.task_planner import TaskPlanner
from groundtrip.behavior.retarget.human import Human
from groundtrip.behavior.videos import DIFFUSERS, Videos
from groundtrip.data.checks.footage import check_videos
from groundtrip.data.episode import Recording
from groundtrip.devices import uses_warp
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.scene import Scene
from groundtrip.rig.protocols import Policy
from groundtrip.sim.task import Task, unwrapped
from groundtrip.sim.twin import Twin
from groundtrip.tasks.python_task import GuardedTask
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription
from groundtrip.workflows.restyling import learn_restyling


def generate_demos(
    recording: Recording | None,
    twin: Twin,
    task: Task,
    scene: Scene | None,
    out: Path,
    name: BehaviorName,
    settings: Generation,
    videos: Videos,
    restyle: bool,
    executor: Executor | None,
    sources: Recording | None = None,
) -> dict[str, Any]:
    """`sources` holds the scene's demos, where those are more than the recording's."""
    from groundtrip.report.preview import generation_preview  # It loads matplotlib.

    resume = None
    if not isinstance(task, GuardedTask):  # What a user's code reads may have changed.
        demos = [
            one and (one.digests(), one.task, [e.task for e in one.episodes], one.filmed)
            for one in (recording, sources)
        ]
        filming = replace(videos, restyle={}), list(videos.restyle), restyle
        resume = _fingerprint(demos, twin, task, scene, name, settings, filming, uses_warp(settings.physics))
    scores: dict[str, Any] = {}
    pipeline_used = {}
    if restyle and videos.restyler.startswith(DIFFUSERS):
        pipeline = DiffusersRestyler(videos.restyler.removeprefix(DIFFUSERS))
        pipeline.load()
        pipeline_used["restyler"] = videos.restyler
        videos = replace(videos, restyle={**dict.fromkeys(twin.cameras, pipeline), **videos.restyle})
    elif (
        restyle and not videos.roam and scene and not scene.described and recording and recording.filmed and twin.views
    ):
        check_videos(recording)
        restylers, scores = learn_restyling(
            recording, twin.narrowed(videos.width), settings.seed, videos, settings.count, executor
        )
        videos = replace(videos, restyle={**restylers, **videos.restyle})
    behavior: Behavior | Policy
    if name != "planner" and recording and scene:
        behavior = _human(sources or recording, twin, scene, task)
    elif name == "mpc" and isinstance(unwrapped(task), StagedTask):
        behavior = Mpc(twin, task, settings.search, physics=settings.physics)
    else:
        behavior = _planner(twin, task, settings.limits)
    if name == "mpc" and isinstance(behavior, Behavior):
        behavior = GuidedMpc(twin, task, behavior, settings.search, settings.physics)
    summary = generate(
        recording, twin, task, behavior, out, settings,
        scene=scene, videos=videos, executor=executor, preview=generation_preview, resume=resume,
    )  # fmt: skip
    cameras = list(twin.cameras) if recording is None or recording.filmed else []
    return {**summary, "cameras": cameras, "restyling": scores, **pipeline_used}


def _fingerprint(*inputs: Any) -> str | None:
    """None if one of them cannot be pickled."""
    try:
        return joblib.hash((version("groundtrip"), version("mujoco"), inputs), "sha1")
    except (PicklingError, TypeError, AttributeError):
        return None


def _human(recording: Recording, twin: Twin, scene: Scene, task: Task) -> Behavior:
    inner = unwrapped(task)
    if scene.described is None and not (isinstance(inner, StagedTask) and not inner.only_carries):
        return Human(recording, twin, scene)
    if not (scene.described and isinstance(inner, StagedTask) and _names(scene.described) == _names(inner.description)):
        raise GroundtripError("The scene's demos are of another task than this one. Leave out --scene, or --task.")
    return Human(recording, twin, scene, inner)


def _names(task: TaskDescription) -> list[Any]:
    return [*(entity.name for entity in task.entities), *((stage.move, stage.by) for stage in task.stages)]


def _planner(twin: Twin, task: Task, limits: Limits) -> Planner | TaskPlanner:
    inner = unwrapped(task)
    return TaskPlanner(twin, inner) if isinstance(inner, StagedTask) else Planner(twin, limits)
