"""The command that scans an object or a bench."""

from pathlib import Path
from typing import Annotated

from groundtrip import storage
from groundtrip.cli.options import Json, Scheduler, Seed, Workers, flag, working
from groundtrip.cli.output import show
from groundtrip.cli.verdicts import Lines, Result


def scan(
    source: Annotated[Path, flag("A folder of photos, perhaps with COLMAP's poses; a video; or a Gaussian .ply.")],
    /,
    *,
    out: Annotated[Path, flag("The scan's folder.")],
    size: Annotated[
        float | None, flag("The object's longest side along the table, in meters. A bench ignores it.")
    ] = None,
    mass: Annotated[
        float | None, flag("The object's mass in kilograms. By default it is guessed from the volume.")
    ] = None,
    bench: Annotated[bool, flag("Scan the robot's bench, and cut out no object.")] = False,
    twin: Annotated[Path | None, flag("Place the bench in this twin or run, and write OUT/twin.")] = None,
    find_poses: Annotated[bool, flag("Ignore the COLMAP poses in the folder.")] = False,
    steps: Annotated[int, flag("Steps of the fit. More give a sharper scan.")] = 4000,
    gaussians: Annotated[int, flag("The most Gaussians that are fitted.")] = 40_000,
    pixels: Annotated[int, flag("Along the longer side of each photo, as it is fitted and scored.")] = 480,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Turn photos of an object or a bench into 3D Gaussians, with a collision shape or a place beside the robot."""
    storage.check_output(out, "scan", source, twin)
    from groundtrip import Scanning, Twin, scan

    settings = Scanning(size, mass, bench or twin is not None, find_poses, steps, gaussians, pixels, seed)
    with working(1, scheduler) as executor:
        summary = scan(
            source, out, settings, twin=Twin.load(twin) if twin else None, threads=workers, executor=executor
        )
    show(summary, json, lambda result: _lines(result, out))


def _lines(result: Result, out: Path) -> Lines:
    if result["psnr_db"]:
        yield "{registered} of {photos} photos have a pose. Held out, their PSNR is {psnr_db:.1f} dB.".format(**result)
    if result["object_psnr_db"]:
        yield "  on the object's own pixels: {object_psnr_db:.1f} dB".format(**result)
    if result["kind"] == "object":
        size = " x ".join(f"{1000 * side:.0f}" for side in result["size_m"])
        guess = "" if result["mass_given"] else ", by a guess: weigh it, and pass --mass"
        yield f"The object measures {size} mm, and weighs {result['mass_kg']:.3g} kg{guess}."
        yield f'In a task file in this folder, name it with model = "{out.as_posix()}".'
    elif "placed" in result:
        yield "Placed by {matches} spots that {camera} saw, to {miss_mm:.1f} mm.".format(**result["placed"])
        yield f"Pass --twin {out / 'twin'} to use it."
    elif "unplaced" in result:
        yield f"warning: the scan is stored, but there is no twin with it. {result['unplaced']}"
    else:
        yield f"Pass --scan {out} to fit or run, which place it through the robot's cameras."
    yield f"Check it in {out / 'report.html'}"


COMMANDS = (scan,)
