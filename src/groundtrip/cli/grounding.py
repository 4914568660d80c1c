"""Commands that ground the world. None imports torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from groundtrip import storage
from groundtrip.cli import text
from groundtrip.cli.objects import replay_object
from groundtrip.cli.options import (
    CorrectionsPath,
    Dataset,
    DryRun,
    Fitting,
    Hardware,
    Json,
    Reading,
    Seed,
    TwinFolder,
    Workers,
    flag,
    working,
)
from groundtrip.cli.output import show
from groundtrip.cli.videos import MoreVideos, Source, Watching
from groundtrip.cli.viewing import ViewCommand, with_corrections
from groundtrip.corrections.file import Corrections
from groundtrip.errors import GroundtripError

if TYPE_CHECKING:
    from groundtrip.data.episode import Recording
    from groundtrip.reconstruct.video.watching import Filmed
    from groundtrip.sim.twin import Twin
    from groundtrip.world.fit import FitSettings


def inspect(
    dataset: Source,
    /,
    *videos: MoreVideos,
    json: Json = False,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    watching: Watching = Watching(),
) -> None:
    """Say what a dataset or a video holds, what is wrong with it, and whether run can use it."""
    from groundtrip.data.episode import UnusableRecording

    if filmed := watching.videos_alone(dataset, *videos):
        from groundtrip import inspect_videos

        with working(None) as executor:
            result = inspect_videos(filmed, hardware.stock_robot(), executor=executor)
        return show(result, json, text.inspect_videos)
    if hardware.model and not hardware.model.exists():
        raise GroundtripError(f"Cannot read the model {hardware.model}: it does not exist. Pass an MJCF or URDF file.")
    try:  # The simulator takes seconds to import, so input that cannot be read at all is refused first.
        recording = reading.read(dataset)
    except UnusableRecording as error:
        from groundtrip.workflows.inspection import inspect_unusable

        return show(inspect_unusable(error), json, text.inspect)
    from groundtrip.workflows.inspection import inspect_on

    show(inspect_on(recording, hardware.robot, hardware.calibration), json, text.inspect)


def fit(
    dataset: Dataset,
    /,
    *,
    out: Annotated[Path, flag("The twin's folder.")],
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
    fitting: Fitting = Fitting(),
) -> None:
    """Fit a twin of a robot, or of a tossed object, and score it on held-out episodes."""
    from groundtrip.data.formats.poses import holds_poses

    if not reading.commands and holds_poses(dataset):
        if fitting.corrections:
            raise GroundtripError(f"{dataset} holds pose tracks, which take no --corrections. Choose with --episodes.")
        return _fit_object(dataset, out, reading, hardware, fitting.settings(reading, hardware, seed), workers, json)
    storage.check_output(out, "twin", dataset, hardware.model, fitting.corrections)
    recording = reading.read(dataset)
    from groundtrip.world.fit import fit, fit_summary

    viewer = ViewCommand(fitting.corrections, reading, hardware)
    with working(workers) as executor, viewer.named(dataset):
        twin = fit(recording, hardware.robot(recording), fitting.settings(reading, hardware, seed), executor=executor)
    twin.save(out)
    show(viewer.added_to(fit_summary(twin), out), json, text.fit_alone)


def _fit_object(
    log: Path, out: Path, reading: Reading, hardware: Hardware, settings: "FitSettings", workers: int | None, json: bool
) -> None:
    from groundtrip import fit_object
    from groundtrip.data.formats.poses import read_poses

    if hardware.model is None:
        raise GroundtripError(f"{log} holds pose tracks. Pass --model with the object's MJCF or URDF.")
    storage.check_output(out, "object", log, hardware.model)
    with working(workers) as executor:
        tracks = read_poses(log, reading.time, reading.fps, reading.episodes)
        twin = fit_object(tracks, hardware.model, settings, executor=executor)
    twin.save(out)
    show(twin.record, json, text.fit_object)


def replay(
    dataset: Dataset,
    /,
    *,
    twin: Annotated[Path, flag("A twin's folder or a run's; or a fitted object's, for a table of its tracks.")],
    out: Annotated[
        Path | None,
        flag("A parquet file for the predictions and their 90% band; or a table for the tracks, with blanks filled."),
    ] = None,
    videos: Annotated[Path | None, flag("A folder for videos of the twin, posed at the recorded states.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Predict episodes from their commands and first state alone, or a table of an object's tracks."""
    if storage.kind_of(twin) == "object":
        if videos:
            raise GroundtripError(f"{twin} holds a fitted object, which has no cameras. Leave out --videos.")
        return replay_object(dataset, twin, out, reading, json)
    from groundtrip import Twin
    from groundtrip.workflows.replay_videos import KIND, replay_videos
    from groundtrip.world.replay import MARKER, replay

    if out:
        storage.check_apart(out, dataset)
        storage.check_file(out, MARKER)
    if videos:
        storage.check_output(videos, KIND, dataset, twin)
    recording, loaded = reading.read(dataset), Twin.load(twin)
    with working(workers) as executor:
        filmed = {"videos": replay_videos(recording, loaded, videos, executor)} if videos else {}
        result = replay(recording, loaded, seed=seed, executor=executor)
    if out:
        result.save(out)
    show(result.summary() | filmed, json, text.replay)


def reconstruct(
    dataset: Source,
    /,
    *videos: MoreVideos,
    twin: Annotated[Path | None, flag("A twin's folder, or a run's. Videos need none.")] = None,
    robot: Annotated[str | None, flag("For videos, in place of --twin: a stock robot; so101 by default.")] = None,
    model: Annotated[Path | None, flag("Likewise, an MJCF or URDF file.")] = None,
    out: Annotated[Path | None, flag("A folder for the scene, its task files and its preview.html.")] = None,
    task: Annotated[Path | None, flag("A TOML task that the demos are of. By default it is inferred.")] = None,
    corrections: CorrectionsPath = None,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
    watching: Watching = Watching(),
) -> None:
    """Find which tasks the demos show and where their objects are, and replay each in the twin."""
    if filmed := watching.videos_alone(dataset, *videos):
        if task or corrections:
            raise GroundtripError("For videos, --task and --corrections apply later. Pass them to generate or run.")
        return _reconstruct_videos(filmed, twin, robot, model, out, workers, json)
    if twin is None or robot or model:
        raise GroundtripError(f"{dataset} is no video, so it takes --twin, and no --robot or --model. Fit one first.")
    from groundtrip import Twin, correct, save_scene
    from groundtrip.workflows.tasks import TaskFile

    if out:
        storage.check_output(out, "scene", dataset, corrections, task)
    task_file = TaskFile.read(task)
    by_hand = Corrections.read(corrections)
    recording = by_hand.kept(reading.read(dataset))
    loaded = correct(Twin.load(twin), recording, by_hand)
    task_file.check(loaded, "human")
    with working(workers) as executor, ViewCommand(corrections, reading).named(twin):
        scene = task_file.scene(recording, loaded, executor)
    summary = save_scene(scene, recording, loaded, out) if out else scene.summary()
    _show_scene(with_corrections(summary, by_hand), out, json)


def _reconstruct_videos(
    filmed: "Filmed",
    twin: Path | None,
    robot: str | None,
    model: Path | None,
    out: Path | None,
    workers: int | None,
    json: bool,
) -> None:
    if twin and (robot or model):
        raise GroundtripError("Pass one of --twin FOLDER, --robot NAME and --model FILE.")
    if out:
        storage.check_output(out, "scene", twin, model, *filmed.videos, *filmed.landmarks)
    filmed.opened()
    from groundtrip import Twin, reconstruct_videos, stock_twin
    from groundtrip.sim.robots.models import stock_robot

    world = Twin.load(twin) if twin else stock_twin(stock_robot(robot, model))
    world.robot.need_arms()
    with working(workers) as executor:
        summary = reconstruct_videos(filmed, world, out, executor=executor)
    _show_scene(summary, out, json)


def _show_scene(summary: Mapping[str, Any], out: Path | None, json: bool) -> None:
    preview = f"Check it in {out / 'preview.html'}" if out else "Pass --out for a preview and the task files."
    show(summary, json, lambda result: [*text.reconstruct(result, out), *text.by_hand(result), preview])


def excite(
    dataset: Dataset,
    /,
    *,
    twin: TwinFolder,
    out: Annotated[Path, flag("A CSV file of commands, in the robot's units; with --wave, a dataset's folder.")],
    wave: Annotated[bool, flag("With --on, film a slow wave instead, from which run grounds the cameras.")] = False,
    seconds: Annotated[float, flag("Of excitation, besides the way in and out.")] = 20.0,
    on: Annotated[Path | None, flag("A robot's TOML file: play it there, and add what is measured.")] = None,
    dry_run: DryRun = False,
    seed: Seed = 0,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Write a short trajectory, within the demonstrated range and speed, that measures the weak parameters."""
    from groundtrip import Twin
    from groundtrip.world.excite import check_log_replaceable, excite

    storage.check_apart(out, dataset)
    if wave:
        return _wave(reading.read(dataset), Twin.load(twin), out, seconds, on, dry_run, seed, json)
    check_log_replaceable(out)
    with working(1):
        excitation = excite(reading.read(dataset), Twin.load(twin), seconds=seconds, seed=seed)
    if on:
        from groundtrip.workflows.deploy.robots import RobotSetup, played

        excitation = played(excitation, RobotSetup.of(on), out, dry_run)
    else:
        excitation.save(out)
    show(excitation.summary(), json, text.excite)


def _wave(
    recording: "Recording",
    twin: "Twin",
    out: Path,
    seconds: float,
    on: Path | None,
    dry_run: bool,
    seed: int,
    json: bool,
) -> None:
    from groundtrip.workflows.deploy.robots import RobotSetup, filmed_wave
    from groundtrip.world.wave import wave

    if on is None:
        raise GroundtripError("--wave films the arm. Name its file with --on ROBOT.toml.")
    if out.exists():
        raise GroundtripError(f"{out} exists, and a robot's clip never replaces anything. Choose another --out.")
    summary = filmed_wave(wave(recording, twin, seconds=seconds, seed=seed), RobotSetup.of(on), out, dry_run).summary()
    done = f"Filmed {summary['seconds']:.0f} s. Pass {out} to run, beside the videos."
    show(summary, json, lambda _: [done if summary["played"] else "The robot is ready. Nothing was sent."])


def export(
    twin: TwinFolder,
    /,
    *,
    out: Annotated[Path, flag("The MJCF file.")],
    dataset: Annotated[Path | None, flag("Score the file on this, in place of the fit's held-out episodes.")] = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Write a twin as a plain MJCF for other tools, with its own score."""
    from groundtrip import Twin, export

    storage.check_apart(out, dataset)
    show(export(Twin.load(twin), out, reading.read(dataset) if dataset else None), json, text.export)


COMMANDS = (inspect, fit, replay, reconstruct, excite, export)
