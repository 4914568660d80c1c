"""The scene of demos that came from videos: alone, or beside a robot's own."""

import shutil
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.inference import reconstruct_as_carries, scene_in
from groundtrip.reconstruct.scene import VIDEOS, Group, Scene
from groundtrip.reconstruct.staged.drafts import description_in, overrides_of
from groundtrip.reconstruct.video.watching import Filmed, watch
from groundtrip.sim.twin import Twin
from groundtrip.tasks.task_file import TaskDescription
from groundtrip.workflows.scenes import write_scene
from groundtrip.workflows.videos.demos import PICTURES, account_in, save_demos

DEMOS = "demos"  # In a scene's folder.


def reconstruct_videos(
    filmed: Filmed, twin: Twin, out: Path | str | None = None, *, executor: Executor | None = None
) -> dict[str, Any]:
    """Have the twin repeat what the videos show. `out` gets the scene, with those demos as a dataset in `demos`."""
    twin = replace(twin, table=twin.table or 0.0)
    with scratch_dataset() as dataset:
        save_demos(watch(filmed, executor=executor), twin, dataset, executor)
        demos = replace(read_lerobot(dataset), path=str(Path(out or "") / DEMOS))
        scene = scene_of_demos(demos, dataset, twin, executor)
        return save_with_demos(scene, demos, twin, dataset, Path(out)) if out else scene.summary()


@contextmanager
def scratch_dataset() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder) / DEMOS


def scene_of_demos(
    demos: Recording, dataset: Path, twin: Twin, executor: Executor | None, task: TaskDescription | None = None
) -> Scene:
    """As demos of `task`, or by default of the one that the videos show."""
    stored = account_in(dataset)
    assert stored
    described = task or (description_in(stored["task"]) if stored["task"] else None)
    if described:
        scene = scene_in(described, demos, twin, twin.performed(demos), executor)
    else:
        scene = reconstruct_as_carries(demos, twin, executor)
    toml = "" if task else stored["task"] or overrides_of(scene.demos)
    indices = tuple(episode.index for episode in demos.episodes)
    group = Group(demos.task, stored["kind"], indices, ("video",), scene.demos, toml, chosen=True)
    return with_account(replace(scene, groups=(group,)), dataset, 0)


def with_account(scene: Scene, dataset: Path, first: int) -> Scene:
    """With what the robot could not do among its skipped episodes. The videos' episodes count from `first`."""
    stored = account_in(dataset)
    assert stored
    rows = [{**row, "episode": first + row["episode"]} for row in stored["account"]["repetitions"]]
    for move in (move for row in rows for move in row["moves"]):
        del move["path"]  # It stays in the dataset's manifest.
    failed = {row["episode"]: f"{Path(row['video']).name}: {row['failure']}" for row in rows if row["failure"]}
    record = {**scene.record, VIDEOS: {**stored["account"], "repetitions": rows}}
    return replace(scene, skipped={**scene.skipped, **failed}, record=record)


def save_with_demos(scene: Scene, recording: Recording, twin: Twin, dataset: Path, out: Path) -> dict[str, Any]:
    pictures = [path.read_bytes() for path in sorted((dataset / PICTURES).glob("*.jpg"))]
    with storage.new_folder(out, "scene") as (staged, manifest):
        manifest["scene"] = scene
        write_scene(scene, recording, twin, staged, pictures)
        shutil.copytree(dataset, staged / DEMOS)
    return scene.summary()


def demos_in(scene: Path | None) -> Path | None:
    """The dataset of a scene that was made from videos alone."""
    if not (scene and storage.kind_of(scene) == "scene" and account_in(scene / DEMOS)):
        return None
    if Scene.load(scene).record[VIDEOS]["repetitions"][0]["episode"]:
        raise GroundtripError(
            f"{scene} also holds a robot's own demos. Pass its run, or {scene / DEMOS} for the videos'."
        )
    return scene / DEMOS


def corrected_scene(folder: Path, demos: Recording, twin: Twin, executor: Executor | None) -> Scene:
    """A scene from videos. It is made again from its demos if the twin's corrections are others."""
    scene = Scene.load(folder)
    if scene.record.get("corrections", "") == twin.measured.scene_corrections:
        return scene.of(demos, twin)
    return scene_of_demos(demos, folder / DEMOS, twin, executor)
