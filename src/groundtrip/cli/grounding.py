"""Commands that ground the world. None imports torch."""

from pathlib import Path
from typing import Annotated

from groundtrip import storage
from groundtrip.cli import text
from groundtrip.cli.options import Dataset, Fitting, Hardware, Json, Reading, Seed, TwinFolder, Workers, flag, working
from groundtrip.cli.output import show


def inspect(
    dataset: Dataset, /, *, json: Json = False, reading: Reading = Reading(), hardware: Hardware = Hardware()
) -> None:
    """Say what a dataset holds, what is wrong with it, and whether run can use it."""
    from groundtrip import inspect

    recording = reading.read(dataset)
    show(
        inspect(recording, hardware.robot(recording) if hardware.model else None, hardware.calibration),
        json,
        text.inspect,
    )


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
    """Fit a twin, and score it on held-out episodes."""
    from groundtrip.world.fit import fit, fit_summary

    storage.check_output(out, "twin", dataset, hardware.model)
    recording = reading.read(dataset)
    with working(workers):
        twin = fit(recording, hardware.robot(recording), fitting.settings(hardware, seed))
    twin.save(out)
    show(fit_summary(twin), json, text.fit)


def replay(
    dataset: Dataset,
    /,
    *,
    twin: TwinFolder,
    out: Annotated[Path | None, flag("A parquet file for the predictions and their 90% band.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Predict episodes from their commands and first state alone."""
    from groundtrip import Twin
    from groundtrip.world.replay import MARKER, replay

    if out:
        storage.check_apart(out, dataset)
        storage.check_file(out, MARKER)
    with working(workers) as executor:
        result = replay(reading.read(dataset), Twin.load(twin), seed=seed, executor=executor)
    if out:
        result.save(out)
    show(result.summary(), json, text.replay)


def reconstruct(
    dataset: Dataset,
    /,
    *,
    twin: TwinFolder,
    out: Annotated[Path | None, flag("A folder for the scene and its preview.html.")] = None,
    workers: Workers = None,
    json: Json = False,
    reading: Reading = Reading(),
) -> None:
    """Find each demo's objects and goals, and replay it in the twin."""
    from groundtrip import Twin, reconstruct_scene, save_scene

    if out:
        storage.check_output(out, "scene", dataset)
    recording, loaded = reading.read(dataset), Twin.load(twin)
    with working(workers) as executor:
        scene = reconstruct_scene(recording, loaded, executor=executor)
    summary = save_scene(scene, recording, loaded, out) if out else scene.summary()
    preview = f"Check it in {out / 'preview.html'}" if out else "Pass --out for a preview."
    show(summary, json, lambda result: [*text.reconstruct(result), preview])


COMMANDS = (inspect, fit, replay, reconstruct)
