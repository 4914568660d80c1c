"""A page for a fitted object: its parameters, and one track beside its predictions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from groundtrip.data.formats.tracks import CLOCK, Track
from groundtrip.report.figures import REAL, STOCK, TWIN, png
from groundtrip.report.pages import page
from groundtrip.world.objects.fitted import FittedObject

MOST_COLUMNS = 6
LEAST_SPAN = 0.3  # Of the widest axis with the same unit, so that noise does not fill a panel.
UNITS = {"force": "N", "yaw": "rad", "poured": "share", "q": "", "v": "m/s", "w": "rad/s"}


def object_report(fitted: FittedObject, tracks: Sequence[Track], errors: Sequence[str]) -> str:
    """`errors` are the lines that state them."""
    track = next((track for track in tracks if track.number in fitted.record["held_out"]), tracks[0])
    return page("object.html", fit=fitted.record, errors=errors, track=track.number, curves=_curves(fitted, track))


def _unit(column: str) -> str:
    return next((unit for start, unit in UNITS.items() if column.startswith(start)), "m")


def _curves(fitted: FittedObject, track: Track) -> str:
    """The columns that are missed by the most."""
    [twin], [stock] = fitted.predict([track]), fitted.unfitted().predict([track])
    recorded = {name: values for name, values in track.columns.items() if name in twin and np.isfinite(values).any()}
    names = sorted(recorded, key=lambda name: -np.nanmean(np.abs(twin[name] - recorded[name])))[:MOST_COLUMNS]
    spans = {
        _unit(name): np.nanmax(recorded[name]) - np.nanmin(recorded[name])
        for name in sorted(names, key=lambda name: np.nanstd(recorded[name]))
    }
    columns = min(len(names), 3)
    figure = Figure((9, 2.4 * -(-len(names) // columns) + 0.4), layout="constrained")
    clock = track.times if CLOCK in track.columns else np.arange(len(track))
    for place, name in enumerate(sorted(names)):
        axes = figure.add_subplot(-(-len(names) // columns), columns, place + 1)
        axes.plot(clock, recorded[name], color=REAL, linewidth=2.6, label="recorded")
        axes.plot(clock, stock[name], color=STOCK, linewidth=1.1, label="default values")
        axes.plot(clock, twin[name], color=TWIN, linewidth=1.1, label="fitted")
        axes.set_title(name, fontsize=10, parse_math=False)
        middle, half = np.mean(axes.get_ylim()), max(np.ptp(axes.get_ylim()), LEAST_SPAN * spans[_unit(name)]) / 2
        axes.set_ylim(middle - half, middle + half)
        axes.set_ylabel(_unit(name))
        axes.set_xlabel("seconds" if CLOCK in track.columns else "row")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return png(figure)
