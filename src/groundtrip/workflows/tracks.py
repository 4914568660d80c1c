"""Predict a table of tracks with a fitted object."""

from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.data.formats.tracks import Columns, TrackTable
from groundtrip.world.objects.fitted import FittedObject
from groundtrip.world.objects.pushed import Pushed


def replay_tracks(table: TrackTable, fitted: FittedObject, out: Path | None) -> dict[str, Any]:
    """Blank cells are filled, and the others are scored."""
    predictions = fitted.predict(table.tracks)
    pairs = list(zip(table.tracks, predictions, strict=True))
    if out:
        table.save(out, [track.filled(predicted) for track, predicted in pairs])
    errors, saw = fitted.score(table.tracks, predictions), fitted.record.get("saw")
    return {
        "kind": fitted.kind,
        "tracks": len(pairs),
        "filled": sum(int(np.isnan(track[list(predicted)]).sum()) for track, predicted in pairs),
        "error": next(iter(errors.values()), None),
        "errors": errors,
        "seen_by_fit": None if saw is None else sum(track.digest in saw for track in table.tracks),
        "force_band": _force_band(table, fitted, predictions),
        "out": out,
    }


def _force_band(table: TrackTable, fitted: FittedObject, predictions: list[Columns]) -> dict[str, Any] | None:
    if not (isinstance(fitted.physics, Pushed) and (band := fitted.force_band)):
        return None
    sizes, misses = fitted.physics.forces(table.tracks, predictions)
    coverage = float(np.mean(np.abs(misses) <= band.half_width(sizes))) if len(sizes) else None
    return {"floor_n": band.floor, "share": band.share, "coverage": coverage}
