"""Commands that fit an object to its tracks, and predict more of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from groundtrip import storage
from groundtrip.cli.options import Json, Reading, Seed, Workers, flag, numbers, working
from groundtrip.cli.output import show
from groundtrip.cli.verdicts import Lines, Result
from groundtrip.errors import GroundtripError

ERRORS = {
    "marker_mm": "{:.1f} mm at the loose markers",
    "end_mm": "{:.2f} mm at the end",
    "end_deg": "{:.2f}°",
    "force_percent": "{:.1f}% of the force",
    "path_mm": "{:.1f} mm from the handle's path",
    "force_n": "{:.2f} N",
    "poured_percent": "{:.1f}% of the contents",
    "position_percent": "{:.1f}% of its size",
    "rotation_deg": "{:.1f}°",
}
MODELS = {"twin": "fitted", "physics": "without the residual", "stock": "default values"}


def fit_object(
    tracks: Annotated[Path, flag("A CSV or parquet table of tracks, in meters, radians, newtons and seconds.")],
    /,
    *,
    kind: Annotated[Literal["jointed", "pushed", "tossed", "rope", "cloth", "poured"], flag("What the tracks show.")],
    out: Annotated[Path, flag("The object's folder.")],
    episodes: Annotated[str | None, flag("The tracks to use: 0:4, 0:20:2 or 1,5:8. Ranges are half-open.")] = None,
    model: Annotated[Path | None, flag("The MJCF or URDF of what is pushed or tossed.")] = None,
    mass: Annotated[float | None, flag("Kilograms, of a rope, a cloth or what is pushed.")] = None,
    held: Annotated[str | None, flag("The markers of a rope or a cloth that hands move, like 0,4.")] = None,
    cup: Annotated[str | None, flag("DIAMETER,HEIGHT,DEPTH of a cup's inside and of its contents, in meters.")] = None,
    hold_out: Annotated[float, flag("The share of the tracks that the fit is scored on.")] = 0.25,
    time: Annotated[str | None, flag("The clock's column.")] = None,
    fps: Annotated[float | None, flag("The rate of the rows, if there is no clock.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Fit a door, a drawer, a pushed or tossed object, a rope, a cloth or a pour to its tracks."""
    from groundtrip import TrackTable

    storage.check_output(out, "object", tracks, model)
    table = TrackTable.read(tracks, episodes, time, fps)
    from groundtrip import ObjectSettings, fit_tracks

    sizes = numbers(cup, "--cup", (3,), "0.07,0.09,0.05") if cup else None
    settings = ObjectSettings(kind, model, mass, _markers(held) if held else None, sizes, hold_out, seed)
    with working(workers) as executor:
        fitted = fit_tracks(table.tracks, settings, executor=executor)
    from groundtrip.report.objects import object_report

    fitted.save(out, object_report(fitted, table.tracks, list(_score_text(fitted.record))))
    record = {key: value for key, value in fitted.record.items() if key != "saw"}
    show(record, json, lambda result: [*_fit_text(result), f"Report: {out / 'report.html'}"])


def _markers(text: str) -> tuple[int, ...]:
    parts = [part.strip().removeprefix("p") for part in text.split(",")]
    if not all(part.isdecimal() and len(part) < 6 for part in parts):
        raise GroundtripError(f"--held is {text!r:.60}. Write the markers' numbers, like 0,4.")
    return tuple(sorted(set(map(int, parts))))


def replay_object(tracks: Path, folder: Path, out: Path | None, reading: Reading, json: bool) -> None:
    from groundtrip import FittedObject, TrackTable
    from groundtrip.data.formats.tracks import check_replaceable
    from groundtrip.workflows.tracks import replay_tracks

    if out:
        storage.check_apart(out, tracks, folder)
        check_replaceable(out)
    table = TrackTable.read(tracks, reading.episodes, reading.time, reading.fps)
    show(replay_tracks(table, FittedObject.load(folder), out), json, _replay_text)


def _errors(errors: Mapping[str, float]) -> str:
    return ", ".join(ERRORS[name].format(value) for name, value in errors.items())


def _score_text(result: Result) -> Lines:
    if joint := result.get("joint"):
        low, high = joint["range"]
        what = f"A hinge, {joint['radius_m']:.3f} m from the handle" if joint["type"] == "hinge" else "A slide"
        unit = "rad" if joint["type"] == "hinge" else "m"
        axis = ", ".join(f"{x:z.2f}" for x in joint["axis"])
        yield f"{what}, along ({axis}), seen from {low:z.3f} to {high:.3f} {unit}."
    if result["held_out"]:
        yield f"Mean error on the tracks that were held out ({len(result['held_out'])} of {result['tracks']}):"
    else:
        yield "No track was held out. Error on what was fitted:"
    for name, errors in result["errors"].items():
        yield f"  {MODELS[name]}: {_errors(errors)}"


def _fit_text(result: Result) -> Lines:
    yield from _score_text(result)
    yield "Parameters, with their 90% ranges:"
    for row in result["parameters"]:
        span = "{low:.3g} to {high:.3g}".format(**row)
        yield "  {name:18} {value:9.3g}  {0:22} {unit:16} {status} {note}".format(span, **row).rstrip()
    yield from result["notes"]


def _replay_text(result: Result) -> Lines:
    if result["errors"]:
        yield f"Mean error: {_errors(result['errors'])}"
    if band := result["force_band"]:
        covers = "" if band["coverage"] is None else f", and covers {band['coverage']:.0%} of the force in contact"
        yield (
            "The force's 90% band is ±({floor_n:.2g} N + {share:.0%} of its size) on each axis".format(**band)
            + f"{covers}."
        )
    if result["seen_by_fit"]:
        yield f"The fit saw {result['seen_by_fit']} of these tracks, so this is not a held-out score."
    where = f"in {result['out']}" if result["out"] else "with --out"
    if result["filled"] or result["out"]:
        yield f"{result['filled']} blank cells are filled {where}."


COMMANDS = (fit_object,)
