"""Commands that make demos, and train and examine policies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from groundtrip import storage
from groundtrip.cli import text
from groundtrip.cli.options import (
    BaseOffset,
    CorrectionsPath,
    Format,
    Generating,
    Json,
    Learning,
    Reading,
    Scheduler,
    Seed,
    SensorsPath,
    Spread,
    TaskPath,
    Workers,
    count_flag,
    flag,
    offset_in,
    working,
)
from groundtrip.cli.output import show
from groundtrip.cli.viewing import ViewCommand, with_corrections
from groundtrip.corrections.file import Corrections
from groundtrip.errors import GroundtripError

if TYPE_CHECKING:
    from groundtrip.data.episode import Recording
    from groundtrip.sim.twin import Twin


def generate(
    dataset: Annotated[Path | None, flag("Recorded demos. The planner and mpc need none, given a --task.")] = None,
    /,
    *,
    out: Annotated[Path, flag("The new LeRobot dataset's folder.")],
    twin: Annotated[Path | None, flag("A twin's folder, or a run's.")] = None,
    robot: Annotated[str | None, flag("In place of --twin, the stock model of a robot such as so101 or panda.")] = None,
    model: Annotated[Path | None, flag("In place of --twin, an MJCF or URDF file as it stands.")] = None,
    base_offset: BaseOffset = None,
    sensors: SensorsPath = None,
    scene: Annotated[
        Path | None, flag("What reconstruct wrote, to save doing it again. One from videos needs no dataset or twin.")
    ] = None,
    task: TaskPath = None,
    corrections: CorrectionsPath = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
    reading: Reading = Reading(),
    generating: Generating = Generating(),
) -> None:
    """Generate simulated demos in the dataset's names, units and rate, or from a task file alone."""
    from_videos = _demos_in(scene) if scene and dataset is None else None
    if from_videos:
        dataset = from_videos
        _check_same_robot(dataset, robot, model)
        twin, robot, model = twin or dataset / "meta" / "twin", None, None
    storage.check_output(out, "dataset", dataset, task, model, corrections, contents="generated demos")
    by_hand = Corrections.read(corrections)
    if by_hand and dataset is None:
        raise GroundtripError("--corrections apply to a dataset's demos. Name it, or change the --task file instead.")
    recording = by_hand.kept(reading.read(dataset)) if dataset else None
    from groundtrip import Scene, correct
    from groundtrip.behavior.generate import PREVIEW
    from groundtrip.sim.stock import with_declared
    from groundtrip.workflows.generation import generate_demos
    from groundtrip.workflows.tasks import TaskFile
    from groundtrip.workflows.videos.scenes import corrected_scene

    settings = generating.settings(seed, 0.0)
    videos = generating.videos()
    task_file = TaskFile.read(task).with_regions(by_hand)
    behavior = generating.behavior or task_file.usual_behavior(has_dataset=dataset is not None)
    if dataset is None and (scene or task_file.needs_demos(behavior)):
        raise GroundtripError(
            "Without a dataset, generate needs --behavior planner or mpc and a --task that describes the whole task, "
            "and takes no --scene. Pass those, or name the dataset."
        )
    world = _twin_for_generating(twin, robot, model, recording, reading.fps, offset_in(base_offset))
    world = with_declared(world, world.robot.with_sensors(sensors).sensors if sensors else ())
    world = correct(world, recording, by_hand) if recording else world
    task_file.check(world, behavior)
    demos = Scene.load(scene).of(recording, world) if scene and recording and not from_videos else None
    with working(workers, scheduler) as executor, ViewCommand(corrections, reading).named(twin or dataset):
        if from_videos and scene and recording:
            demos = corrected_scene(scene, recording, world, executor)
        if recording and not demos and task_file.needs_demos(behavior):
            demos = task_file.scene(recording, world, executor)
        chosen = task_file.task(world, demos)
        restyle = not generating.no_restyle
        summary = generate_demos(recording, world, chosen, demos, out, behavior, settings, videos, restyle, executor)
    show(
        with_corrections(summary, by_hand),
        json,
        lambda result: [*text.generate(result), *text.by_hand(result), f"Check them in {out / PREVIEW}"],
    )


def _demos_in(path: Path) -> Path | None:
    """Of a scene that was made from videos."""
    if storage.kind_of(path) != "scene":
        return None
    from groundtrip.workflows.videos.scenes import demos_in

    return demos_in(path)


def _check_same_robot(demos: Path, robot: str | None, model: Path | None) -> None:
    from groundtrip import Twin
    from groundtrip.sim.robots.models import stock_robot

    if (robot or model) and stock_robot(robot, model).xml != Twin.load(demos / "meta" / "twin").robot.xml:
        raise GroundtripError(f"{demos.parent} was made for another robot. Reconstruct the videos for this one.")


def _twin_for_generating(
    twin: Path | None,
    robot: str | None,
    model: Path | None,
    recording: "Recording | None",
    fps: float | None,
    base_offset: Sequence[float] | None,
) -> "Twin":
    from groundtrip import Twin, stock_twin
    from groundtrip.sim.robots.models import robot_of, stock_robot
    from groundtrip.world.fit import ungrounded

    if sum(choice is not None for choice in (twin, robot, model)) != 1:
        raise GroundtripError("Pass one of --twin FOLDER, --robot NAME and --model FILE.")
    if twin and base_offset:
        raise GroundtripError("A twin knows where its arms stand. Leave out --base-offset, or fit it again with that.")
    if twin:
        loaded = Twin.load(twin)
        if recording is None and fps is not None and not math.isclose(fps, loaded.fps, rel_tol=1e-3):
            raise GroundtripError(
                f"--fps is {fps:g}, but {twin} takes {loaded.fps:g} commands a second. "
                "Leave out --fps, or pass --robot or --model in place of --twin."
            )
        return loaded
    if recording:
        return ungrounded(recording, robot_of(recording, model, name=robot, base_offset=base_offset))
    return stock_twin(stock_robot(robot, model, base_offset=base_offset), 30.0 if fps is None else fps)


def mix(
    real: Annotated[Path, flag("The recorded dataset. The reading flags apply to it.")],
    sim: Annotated[Path, flag("A generated dataset.")],
    /,
    *,
    real_share: Annotated[float, flag("The share of frames that are real.")],
    out: Annotated[Path, flag("The new dataset's folder.")],
    format: Format = "v3.0",
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Write real and generated demos as one dataset, for LeRobot's trainer."""
    recordings = reading.read(real), Reading(no_cameras=reading.no_cameras).read(sim)
    from groundtrip import mix

    with working(1):
        summary = mix(*recordings, out, real_share, format)
    show(summary, json, text.mix)


def train(
    *,
    out: Annotated[Path, flag("The policy's folder.")],
    real: Annotated[Path | None, flag("The recorded dataset. The reading flags apply to it.")] = None,
    sim: Annotated[tuple[Path, ...], flag("Generated datasets.", consume_multiple=True)] = (),
    twin: Annotated[
        Path | None, flag("Places the real demos' objects. By default, the twin that generated --sim.")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
    learning: Learning = Learning(),
) -> None:
    """Co-train a policy on real and generated demos, or train on either alone."""
    from groundtrip import Twin

    storage.check_output(out, "policy", real, *sim)
    settings = learning.settings(seed)
    recordings = [Reading(no_cameras=reading.no_cameras).read(path) for path in sim]
    recorded = reading.read(real) if real else None
    from groundtrip import train

    with working(workers):
        policy = train(recorded, recordings, settings, twin=Twin.load(twin) if twin else None)
    policy.save(out)
    show(policy.record, json, text.train)


def sensitivity(
    run: Annotated[Path, flag("A run folder, or a twin with --task and --policy.")],
    /,
    *,
    policy: Annotated[Path | None, flag("By default, the run's co-trained policy.")] = None,
    task: TaskPath = None,
    trials: Annotated[int, count_flag("--trials", "Trials for each size of each error.")] = 60,
    spread: Spread = 0.03,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Rank the twin's parameters by their effect on success: the tolerance needed beside the uncertainty left."""
    from groundtrip import ChunkPolicy, Evaluation, sensitivity
    from groundtrip.workflows.rigs import twin_and_task

    settings, (twin, chosen) = Evaluation(trials, spread, seed=seed), twin_and_task(run, task)
    with working(workers) as executor:
        result = sensitivity(twin, chosen, ChunkPolicy.load(policy or run), settings, executor=executor)
    show(result, json, text.sensitivity)


def style(
    a: Annotated[Path, flag("A dataset, or a policy's rollouts.")],
    b: Annotated[Path, flag("Another, usually the real demos; or a scene that was made from videos.")],
    /,
    *,
    episodes_a: Annotated[str | None, flag("Of A. --episodes stands for this where A is not generated.")] = None,
    episodes_b: Annotated[str | None, flag("Of B, likewise.")] = None,
    twin: Annotated[
        Path | None, flag("By default the twin that simulated A or B, or the geometry that A shows.")
    ] = None,
    model: Annotated[Path | None, flag("The robot's MJCF or URDF, where there is no twin.")] = None,
    seed: Seed = 0,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Measure how two sets of demos move, and whether a classifier can tell them apart."""
    from groundtrip import Twin, style

    def read(path: Path, episodes: str | None) -> "Recording":
        path = _demos_in(path) or path
        flags = Reading() if (path / "meta" / "twin").exists() else reading
        return replace(flags, episodes=episodes or flags.episodes).read(path)

    show(
        style(read(a, episodes_a), read(b, episodes_b), twin=Twin.load(twin) if twin else None, model=model, seed=seed),
        json,
        text.style,
    )


COMMANDS = (generate, mix, train, style, sensitivity)
