"""Reconstruct a recording: find which tasks its demos show, and replay each in the twin."""

from collections.abc import Container, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from groundtrip import storage
from groundtrip.data.episode import Episode, Recording
from groundtrip.errors import CorrectableError, GroundtripError
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.replay import reconstruct_carries
from groundtrip.reconstruct.scene import CARRY, UNKNOWN, Demo, Group, Scene
from groundtrip.reconstruct.staged.adjusting import adjusted
from groundtrip.reconstruct.staged.drafts import Draft, draft_of, overrides_of
from groundtrip.reconstruct.staged.reading import TextGroup, read_groups
from groundtrip.reconstruct.staged.replay import Touched, laid_out, replayed, touched_in
from groundtrip.reconstruct.staged.wording import Wording
from groundtrip.sim.twin import Twin
from groundtrip.tasks.checks import check_task
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription

DESCRIBE_IT = (
    "Describe the task in a file, as docs/tasks.md shows, and pass it as --task with --behavior human. "
    "If it is pick and place after all, a --task file with only the line object.size = [x, y, z] says so."
)


def reconstruct_scene(
    recording: Recording, twin: Twin, *, executor: Executor | None = None, task: TaskDescription | None = None
) -> Scene:
    """Find what each demo does and where its objects are, and replay it in the twin's nominal world.

    Where the texts name several tasks, the scene's own is the one with the most demos that replay.
    With a `task`, the demos are taken for demos of that. Plain carries serve any task that only carries.
    """
    twin.check_leak(recording)
    episodes = twin.performed(recording)
    groups = read_groups(twin, episodes, recording.task)
    if task:
        groups = [group for group in groups if group.text == task.text] or groups
        kinds = {group.kind for group in groups}
        if StagedTask(task, twin).only_carries and (CARRY in kinds or kinds == {UNKNOWN}):
            return _as_carries(groups, recording, twin, executor)
        return scene_in(task, recording, twin, [episode for group in groups for episode in group.episodes], executor)

    check_some_are_known(twin, groups)
    scenes = [_inferred(group, recording, twin, executor) for group in groups if group.kind not in (CARRY, UNKNOWN)]
    if carrying := [group for group in groups if group.kind == CARRY]:
        scenes.insert(0, _carries(carrying, recording, twin, executor))
    chosen = max(scenes, key=lambda scene: sum(demo.verified for demo in scene.demos))
    found = {group.text: group for scene in scenes for group in scene.groups}
    skipped = {**recording.lost, **{index: why for scene in scenes for index, why in scene.skipped.items()}}
    for group in groups:
        if group.kind == UNKNOWN:
            found[group.text] = _group(group)
            skipped |= group.odd_ones
        elif group.text in [own.text for own in chosen.groups]:
            found[group.text] = replace(found[group.text], chosen=True)
    return replace(chosen, skipped=dict(sorted(skipped.items())), groups=tuple(found[group.text] for group in groups))


def reconstruct_as_carries(recording: Recording, twin: Twin, executor: Executor | None) -> Scene:
    """Pick and place, from the groups that show it. If none seems to, all are taken for it."""
    return _as_carries(read_groups(twin, twin.performed(recording), recording.task), recording, twin, executor)


def _as_carries(groups: Sequence[TextGroup], recording: Recording, twin: Twin, executor: Executor | None) -> Scene:
    carrying = [group for group in groups if group.kind == CARRY] or groups
    indices = {index for group in carrying for index in group.indices}
    scene = reconstruct_carries(recording, twin, executor=executor, only=indices)
    return replace(scene, skipped=dict(sorted({**_others(recording, indices), **scene.skipped}.items())))


def _others(recording: Recording, used: Container[int]) -> dict[int, str]:
    return {episode.index: "it shows another task" for episode in recording.episodes if episode.index not in used}


def check_some_are_known(twin: Twin, groups: Sequence[TextGroup]) -> None:
    if all(group.kind == UNKNOWN for group in groups):
        largest = max(groups, key=lambda group: len(group.readings))
        if Wording.of(largest.text).verbs <= {CARRY}:  # Where no carry is found, this says more exactly why.
            find_demos(twin, [episode for group in groups for episode in group.episodes])
        raise CorrectableError(f"Cannot tell what the demos of {largest.text!r:.80} do: {largest.doubt}. {DESCRIBE_IT}")


def _group(group: TextGroup, demos: Sequence[Demo] = (), toml: str = "") -> Group:
    return Group(group.text, group.kind, group.indices, tuple(group.evidence), tuple(demos), toml, group.doubt)


def _carries(groups: Sequence[TextGroup], recording: Recording, twin: Twin, executor: Executor | None) -> Scene:
    """One pick and place serves all of these texts."""
    indices = {index for group in groups for index in group.indices}
    scene = reconstruct_carries(recording, twin, executor=executor, only=indices)
    found = []
    for group in groups:
        own = set(group.indices)
        demos = [demo for demo in scene.demos if demo.episode in own]
        found.append(_group(group, demos, overrides_of(demos) if demos and not twin.belt else ""))
    return replace(scene, groups=tuple(found))


def _inferred(group: TextGroup, recording: Recording, twin: Twin, executor: Executor | None) -> Scene:
    draft = draft_of(group, twin)
    touched = [(reading.episode, [step.contact for step in reading.steps]) for reading in group.alike]
    demos = replayed(StagedTask(draft.described(), twin), twin, touched, executor)
    _place(draft, demos, twin)
    scene = _scene(draft.described(), demos, group.odd_ones, recording, twin)
    return replace(scene, groups=(_group(group, demos, draft.toml()),))


def _place(draft: Draft, demos: Sequence[Demo], twin: Twin) -> None:
    """Over all the demos' places. Where such regions would overlap or be out of reach, at the most usual ones."""
    draft.place(demos)
    with suppress(GroundtripError):
        return check_task(StagedTask(draft.described(), twin))
    starts = np.array([demo.carries[0].item.position for demo in demos])
    usual = demos[int(np.argmin(np.linalg.norm(starts - np.median(starts, axis=0), axis=1)))]
    draft.notes.append(f"The starts are only episode {usual.episode}'s: those of all would overlap or be out of reach.")
    return draft.place([usual])


def scene_in(
    task: TaskDescription, recording: Recording, twin: Twin, episodes: Sequence[Episode], executor: Executor | None
) -> Scene:
    touched, skipped = _touched(task, twin, episodes)
    given, task = storage.key_of(task), adjusted(task, twin, touched, executor)
    demos = replayed(StagedTask(task, twin), twin, touched, executor)
    others = _others(recording, {episode.index for episode in episodes})
    scene = _scene(task, demos, dict(sorted({**recording.lost, **others, **skipped}.items())), recording, twin)
    return replace(scene, record={**scene.record, "task": given})


def _touched(task: TaskDescription, twin: Twin, episodes: Sequence[Episode]) -> tuple[Touched, dict[int, str]]:
    touched, skipped = touched_in(StagedTask(task, twin), twin, episodes)
    if not touched:
        reasons = list(skipped.values())
        raise CorrectableError(
            f"No episode does what the --task says: mostly {max(reasons, key=reasons.count)}. "
            "Give the task the demos' own stages, or use --behavior planner."
        )
    return touched, skipped


def check_demos_of(task: TaskDescription, recording: Recording, twin: Twin) -> None:
    """Refuse a task whose stages no episode has the contacts for."""
    if not StagedTask(task, twin).only_carries:
        _touched(task, twin, twin.performed(recording))


def _scene(
    task: TaskDescription, demos: Sequence[Demo], skipped: dict[int, str], recording: Recording, twin: Twin
) -> Scene:
    corrected = {"corrections": twin.measured.scene_corrections} if twin.measured.scene_corrections else {}
    table = StagedTask(task, twin).table
    return Scene(tuple(demos), skipped, table, {**recording.provenance(), **corrected}, described=task)


def demos_of(task: StagedTask, twin: Twin, episodes: Sequence[Episode]) -> list[Demo]:
    """As their contacts imply them, with no replay."""
    return laid_out(task, twin, touched_in(task, twin, episodes)[0])
