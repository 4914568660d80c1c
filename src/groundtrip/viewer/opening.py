"""Open a run, a twin or a dataset for viewing. Nothing here decodes a video."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.corrections.file import Corrections
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.data.reading import read_again
from groundtrip.data.units import infer_units
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.scene import Scene
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.takes import StoredTakes
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.viewer.reels import Reel, recorded_reel, simulated_reels
from groundtrip.workflows.inspection import inspect
from groundtrip.workflows.runs.run_folder import stages_in
from groundtrip.workflows.runs.stages import TAKES
from groundtrip.workflows.tasks import TaskFile
from groundtrip.workflows.videos.scenes import demos_in
from groundtrip.world.fit import ungrounded

Findings = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Choices:
    """What the command line says, besides what to open."""

    dataset: Path | None
    twin: Path | None
    task: Path | None
    read: Callable[[Path], Recording]
    reads_as_usual: bool  # Whether no reading flag was given.
    robot_for: Callable[[Recording], Robot]
    calibration: Path | None


@dataclass(frozen=True, eq=False)
class Opened:
    path: Path
    twin: Twin  # As it was fitted.
    recording: Recording
    reels: Mapping[str, Callable[[], Reel]]  # By their titles. Each is read when it is first shown.
    findings: Callable[[], Findings]  # It may take long.
    task_file: TaskFile
    scene: Scene | None = None
    corrections: Corrections = field(default_factory=Corrections)  # Those that a run or a twin was made with.
    correctable: bool = True  # Simulated episodes have nothing that was inferred.


def open_target(target: Path, choices: Choices) -> Opened:
    kind = storage.kind_of(target)
    if kind is None and (target / storage.MANIFEST).is_file():
        storage.read_json(target / storage.MANIFEST)  # Names the damage.
    if demos := demos_in(target):
        return _from_videos(target, demos, choices)
    if kind not in (None, "run", "twin", "dataset"):
        raise GroundtripError(f"{target} holds a {kind}. Pass a run, a twin or a dataset.")
    if kind in ("run", "twin"):
        if choices.twin:
            raise GroundtripError(f"{target} has its own twin. Leave out --twin.")
        return _run(target, choices) if kind == "run" else _twin(target, choices)
    if choices.dataset:
        raise GroundtripError(f"--dataset names the demos of a run or a twin, and {target} is neither. Leave it out.")
    return _dataset(target, choices)


def _run(run: Path, choices: Choices) -> Opened:
    with storage.opened(run, "run") as manifest:
        stages = stages_in(manifest)
        if "fit" not in stages:
            raise GroundtripError(f"The run in {run} has no twin yet. View its dataset, or start its command again.")
        inspection = stages["inspect"].summary
        source = run / "dataset" if "record" in stages else Path(manifest["source"]["name"])
        corrections = storage.decode(manifest.get("corrections") or {}, Corrections)
        task_file = storage.decode(manifest.get("task") or {}, TaskFile)
    twin = Twin.load(run / "twin")
    dataset = _still_there(choices.dataset or source, run)
    if choices.reads_as_usual:
        recording = read_again(dataset, inspection.get("read_with", {}), twin.fps, inspection["units"])
        recording = _seen_by(twin, recording, corrections.leave_out)
    else:
        recording = choices.read(dataset)
    scene = Scene.load(run / "scene") if "reconstruct" in stages else None
    if choices.task:
        task_file = TaskFile.read(choices.task)
    may_build = bool(choices.task or not task_file.program)  # Opening a folder must never run code.

    def task_in(world: Twin) -> Task | None:
        return task_file.task(world, scene) if may_build else None

    reels = {"Recorded demos": lambda: recorded_reel(recording, _replays(scene))}
    if "generate" in stages:
        reels |= _generated(run / "sim", lambda: read_lerobot(run / "sim"), task_in)
    if "evaluate" in stages and (run / TAKES).exists():
        reels |= simulated_reels(StoredTakes(run / TAKES), lambda: Twin.load(run), task_in)
    findings = [*inspection["findings"], *twin.record.get("findings", ())]
    return Opened(run, twin, _settled(recording), reels, lambda: findings, task_file, scene, corrections)


def _from_videos(folder: Path, demos: Path, choices: Choices) -> Opened:
    recording, scene = read_lerobot(demos), Scene.load(folder)
    reels = {"Demos from videos": lambda: recorded_reel(recording, _replays(scene))}
    return Opened(
        folder, Twin.load(demos / "meta" / "twin"), recording, reels, list, TaskFile.read(choices.task), scene
    )


def _twin(folder: Path, choices: Choices) -> Opened:
    twin = Twin.load(folder)
    named = twin.record.get("saw", {}).get("dataset")
    if not (choices.dataset or named):
        raise GroundtripError(f"The twin in {folder} names no recording. Pass one with --dataset.")
    recording = choices.read(_still_there(choices.dataset or Path(named), folder))
    corrections = storage.decode(twin.record.get("saw", {}).get("settings", {}).get("corrections", {}), Corrections)
    if choices.reads_as_usual:
        recording = _seen_by(twin, recording, corrections.leave_out)
    return replace(_beside(folder, twin, recording, choices), corrections=corrections)


def _dataset(path: Path, choices: Choices) -> Opened:
    recording = choices.read(path)
    own = path / "meta" / "twin"
    folder = choices.twin or (own if storage.kind_of(own) == "twin" else None)
    twin = Twin.load(folder) if folder else ungrounded(recording, choices.robot_for(recording), choices.calibration)
    opened = _beside(path, twin, recording, choices)
    if recording.origin != "twin":
        return opened

    def task_in(world: Twin) -> Task | None:
        return None if opened.task_file.needs_demos("planner") else opened.task_file.task(world, None)

    reels = _generated(path, lambda: recording, task_in)
    return replace(opened, reels=reels, findings=list, correctable=False)


def _beside(path: Path, twin: Twin, recording: Recording, choices: Choices) -> Opened:
    def findings() -> Findings:
        inspected = inspect(recording.only_channels(twin.joint_map.names), twin.robot, choices.calibration)
        return [*inspected["findings"], *twin.record.get("findings", ())]

    reels = {"Recorded episodes": lambda: recorded_reel(recording, _outcomes(Path(recording.path)))}
    return Opened(path, twin, _settled(recording), reels, findings, TaskFile.read(choices.task))


def _generated(
    folder: Path, read: Callable[[], Recording], task_in: Callable[[Twin], Task | None]
) -> dict[str, Callable[[], Reel]]:
    """A simulated dataset's episodes, and the attempts that did not become any."""
    takes = folder / "meta" / "takes"
    stored = StoredTakes(takes) if takes.exists() else None
    title = "Rollouts" if _outcomes(folder) else "Generated demos"

    def world() -> Twin:
        return Twin.load(folder / "meta" / "twin")

    def episodes() -> Reel:
        reel = recorded_reel(_settled(read()), _outcomes(folder))
        return reel.simulated(world(), task_in, stored)

    failed = simulated_reels(stored, world, task_in) if stored and title != "Rollouts" else {}
    return {title: episodes, **failed}


def _still_there(dataset: Path, target: Path) -> Path:
    if not dataset.exists():
        raise GroundtripError(f"The demos of {target} are not in {dataset}. Name their place with --dataset.")
    return dataset


def _seen_by(twin: Twin, recording: Recording, left_out: Sequence[int]) -> Recording:
    """The episodes that the twin was fitted to, and those kept from it on purpose. All, if it is another dataset."""
    recording = recording.only_channels(twin.joint_map.names)
    held_out = twin.measured.held_out_slice
    digests = {*twin.measured.episode_digests, *(held_out.digests if held_out else ())}
    seen = [episode.index for episode in recording.episodes if episode.digest() in digests]
    present = [episode.index for episode in recording.episodes if episode.index in left_out]
    return recording.only_episodes([*seen, *present]) if seen else recording


def _settled(recording: Recording) -> Recording:
    """With its units stated, since one episode alone may not show them."""
    units = infer_units(recording)
    episodes = tuple(sorted((*recording.episodes, *recording.held_out), key=lambda episode: episode.index))
    return replace(recording, episodes=episodes, held_out=(), units=None if units == "unknown" else units)


def _replays(scene: Scene | None) -> dict[int, str]:
    """How each demo fared when it was replayed in the twin."""
    if scene is None:
        return {}
    replayed = {demo.episode: demo.outcome.failure or "replays" for demo in scene.all_demos if demo.outcome}
    return {**replayed, **scene.skipped}


def _outcomes(dataset: Path) -> dict[int, str]:
    """Of rollouts, by episode."""
    if storage.kind_of(dataset) != "dataset":
        return {}
    with storage.opened(dataset, "dataset") as manifest:
        outcomes = enumerate(manifest.get("outcomes") or ())
        return {index: "succeeded" if one["success"] else str(one["failure"] or "failed") for index, one in outcomes}
