"""What every kind of object asks of its tracks."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.tracks import CLOCK, Track
from groundtrip.errors import GroundtripError

FEWEST_ROWS = 10
SHORTEST_S, LONGEST_S = 0.3, 600.0
_REMEDIES = {CLOCK: "Name its clock with --time, or pass --fps", "p0.x": "Number the markers from 0"}


def need_columns(track: Track, names: Sequence[str], kind: str) -> None:
    for name in names:
        if name not in track.columns:
            remedy = _REMEDIES.get(name, "docs/objects.md lists the columns")
            raise GroundtripError(f"A {kind} object's tracks need a column {name}. {remedy}.")
        if not np.isfinite(track.columns[name]).any():
            raise GroundtripError(
                f"Track {track.number} has no number in its column {name}. "
                "Fill it, or leave the track out with --episodes."
            )


def need_length(track: Track, rows: int | None = None) -> None:
    rows = len(track) if rows is None else rows
    if rows < FEWEST_ROWS:
        raise GroundtripError(
            f"Track {track.number} is too short: it has {rows} usable rows, and needs {FEWEST_ROWS}. "
            "Record a longer one, or leave it out with --episodes."
        )


def need_clock(track: Track, kind: str, shortest: float = SHORTEST_S) -> None:
    need_columns(track, [CLOCK], kind)
    need_length(track)
    if (np.diff(track.times) < 0).any():
        raise GroundtripError(f"The clock of track {track.number} runs backward. Give each track a number of its own.")
    if track.times[-1] < shortest:
        raise GroundtripError(
            f"Track {track.number} is too short: it lasts {track.times[-1]:.2g} s. Record {shortest} s or more."
        )
    if track.times[-1] > LONGEST_S:
        raise GroundtripError(
            f"Track {track.number} lasts {track.times[-1]:.0f} s, over the limit of {LONGEST_S:.0f}. "
            "Give its clock in seconds, or cut it into shorter tracks."
        )


def need_start(track: Track, names: Sequence[str]) -> None:
    if blank := [name for name, value in zip(names, track[names][0], strict=True) if np.isnan(value)]:
        raise GroundtripError(
            f"The first row of track {track.number} lacks {blank[0]}. Begin it where all is measured."
        )


def need_meters(track: Track, what: str, length: float, most: float) -> None:
    if length > most:
        raise GroundtripError(
            f"In track {track.number}, {what} is {length:.0f} meters, so the track seems to be in millimeters or "
            "centimeters. Convert it to meters."
        )


def extent(points: Array) -> float:
    """The diagonal of the box around (T, D) points."""
    return float(np.linalg.norm(np.nanmax(points, axis=0) - np.nanmin(points, axis=0)))
