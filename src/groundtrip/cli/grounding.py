"""Commands that ground the world. None imports torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from groundtrip.cli.viewing import ViewCommand, with_corrections
from groundtrip.corrections.file import Corrections
from groundtrip.errors import GroundtripError

if TYPE_CHECKING:
    from groundtrip.world.fit import FitSettings


def inspect(
    dataset: Dataset, /, *, json: Json = False, reading: Reading = Reading(), hardware: Hardware = Hardware()
) -> None:
    """Say what a dataset holds, what is wrong with it, and whether run can use it."""
    from groundtrip.data.episode import UnusableRecording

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
    with working(workers), viewer.named(dataset):
        twin = fit(recording, hardware.robot(recording), fitting.settings(reading, hardware, seed))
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
    dataset: Dataset,
    /,
    *,
    twin: TwinFolder,
    out: Annotated[Path | None, flag("A folder for the scene, its task files and its preview.html.")] = None,
    task: Annotated[Path | None, flag("A TOML task that the demos are of. By default it is inferred.")] = None,
    corrections: CorrectionsPath = None,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Find which tasks the demos show and where their objects are, and replay each in the twin."""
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
    preview = f"Check it in {out / 'preview.html'}" if out else "Pass --out for a preview and the task files."
    show(
        with_corrections(summary, by_hand),
        json,
        lambda result: [*text.reconstruct(result, out), *text.by_hand(result), preview],
    )


def excite(
    dataset: Dataset,
    /,
    *,
    twin: TwinFolder,
    out: Annotated[Path, flag("A CSV file of commands, in the robot's units.")],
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
    check_log_replaceable(out)
    with working(1):
        excitation = excite(reading.read(dataset), Twin.load(twin), seconds=seconds, seed=seed)
    if on:
        from groundtrip.workflows.deploy.robots import RobotSetup, played

        excitation = played(excitation, RobotSetup.of(on), out, dry_run)
    else:
        excitation.save(out)
    show(excitation.summary(), json, text.excite)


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
