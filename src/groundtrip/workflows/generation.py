"""Generate with a behavior chosen by name, and with restyling where it helps."""

from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from groundtrip.behavior.generate import Generation, generate
from groundtrip.behavior.planning.planner import Planner
from groundtrip.behavior.retarget.human import Human
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import Recording
from groundtrip.data.formats.video import check_videos
from groundtrip.reconstruct.scene import Scene
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.workflows.footage import learn_restyling
from groundtrip.workflows.tasks import BehaviorName


def generate_demos(
    recording: Recording, twin: Twin, task: Task, scene: Scene | None, out: Path,
    name: BehaviorName, settings: Generation, videos: Videos, restyle: bool, executor: Executor | None,
) -> dict[str, Any]:  # fmt: skip
    behavior = Human(recording, twin, scene) if name == "human" and scene else Planner(twin, settings.limits)
    learning = restyle and scene and recording.filmed and twin.views
    if learning:
        check_videos(recording)
    learned, scores = learn_restyling(recording, twin, settings.seed) if learning else ({}, {})
    videos = replace(videos, restyle={**learned, **videos.restyle})
    summary = generate(recording, twin, task, behavior, out, settings, scene=scene, videos=videos, executor=executor)
    return {**summary, "cameras": list(twin.cameras) if recording.filmed else [], "restyling": scores}
