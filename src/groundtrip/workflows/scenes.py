"""Store a reconstructed scene, with its task files and a preview to check it by."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import Episode, Recording
from groundtrip.reconstruct.replay import demo_job, replay_rig
from groundtrip.reconstruct.scene import CARRY, Demo, Scene
from groundtrip.reconstruct.staged.drafts import description_in
from groundtrip.reconstruct.staged.jobs import job, nominal_rig
from groundtrip.report.animation import Animation, animate
from groundtrip.rig.playback import Playback
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription

MOST_OTHER_TASKS = 6  # That are filmed.


def save_scene(scene: Scene, recording: Recording, twin: Twin, folder: Path | str) -> dict[str, Any]:
    """Returns the scene's summary."""
    with storage.new_folder(Path(folder), "scene") as (staged, manifest):
        manifest["scene"] = scene
        write_scene(scene, recording, twin, staged)
    return scene.summary()


def write_scene(scene: Scene, recording: Recording, twin: Twin, folder: Path, takes: Sequence[bytes] = ()) -> None:
    """For each task, the preview films the first replay that succeeded and the first that failed.

    `takes` are JPEG pictures of the videos that its demos came from.
    """
    from groundtrip.report.pages import scene_preview

    episodes = {episode.index: episode for episode in twin.performed(recording)}
    clips = _clips(scene.demos, scene.described, episodes, twin)
    for group in [group for group in scene.groups if group.demos and not group.chosen][:MOST_OTHER_TASKS]:
        clips |= _clips(group.demos, None if group.kind == CARRY else description_in(group.toml), episodes, twin)
    write_task_files(scene, folder)
    (folder / "preview.html").write_text(scene_preview(scene, clips, takes), encoding="utf-8")


def write_task_files(scene: Scene, folder: Path) -> None:
    for number, group in enumerate(scene.groups):
        if name := group.file_name(number):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(group.toml, encoding="utf-8")


def _clips(
    demos: Sequence[Demo], task: TaskDescription | None, episodes: Mapping[int, Episode], twin: Twin
) -> dict[int, Animation]:
    clips = {}
    for verified in (True, False):
        if demo := next((d for d in demos if d.verified == verified and (task or len(d.carries) <= MAX_SLOTS)), None):
            episode = episodes[demo.episode]
            scenario, commands = job(episode, demo, twin.fps) if task else demo_job(twin, episode, demo)
            rig = nominal_rig(twin, StagedTask(task, twin)) if task else replay_rig(twin, [scenario])
            clips[demo.episode] = animate(rig, Playback([commands]), scenario, len(commands))
    return clips
