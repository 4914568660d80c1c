"""Objects fitted to tracks: real ropes, pushes and handles, and stand-ins for cloth and pouring."""

import time
from dataclasses import replace

import numpy as np
from common import data, main, show

import groundtrip as gt
from groundtrip.parallel import pool
from groundtrip.standin.materials import CUP, HiddenCloth, HiddenPour

SEEDS = (801, 802, 803, 804)  # Seeds 0 to 2 served development.
JOINTS = {"drawer": "slide", "cabinet-door": "hinge", "left-door": "hinge"}


def _fit(name, tracks, kind, **settings):
    began = time.perf_counter()
    with pool(None) as executor:
        fitted = gt.fit_tracks(tracks, gt.ObjectSettings(kind, **settings), executor=executor)
    seconds = time.perf_counter() - began
    show(f"{name}: fit's time over 5 minutes", seconds / 300, most=1, beside=f"{seconds:.0f} s")
    return fitted


def ropes():
    for name in ("rope1", "rope2"):
        tracks = gt.TrackTable.read(data(f"ropes/{name}.parquet")).tracks
        fitted = _fit(name, tracks[:10], "rope")
        models = (fitted, replace(fitted, residual=None), fitted.unfitted())
        ours, bare, stock = (model.score(tracks[10:])["marker_mm"] for model in models)
        show(f"{name}: marker error, mm", ours, most=30, beside=f"with no residual {bare:.1f}, default {stock:.1f}")


def pushes():
    """Tracks 15:25 served development."""
    for name in ("flat", "three-feet"):
        tracks = gt.TrackTable.read(data(f"pushes/{name}.parquet")).tracks
        fitted = _fit(name, tracks[:15], "pushed", model=data("pushes/triangle.xml"))
        ours, stock = fitted.score(tracks[25:]), fitted.unfitted().score(tracks[25:])
        for key, most in (("end_mm", 1.5), ("end_deg", 1.2), ("force_percent", 10)):
            show(f"{name}: {key}", ours[key], most=most, beside=f"default {stock[key]:.1f}")


def handles():
    right = []
    for name, joint in JOINTS.items():
        tracks = gt.TrackTable.read(data(f"handles/{name}.parquet")).tracks
        found = [gt.fit_tracks([track], gt.ObjectSettings("jointed")).record["joint"] for track in tracks]
        right += [one["type"] == joint for one in found]
        print(f"  {name}: radii", np.round([one["radius_m"] for one in found if one["radius_m"]], 2))
    show("handles: the right joint", sum(right), least=26, beside=f"of {len(right)}")


def _against_the_default(name, fitted, unseen):
    [ours], [stock] = fitted.score(unseen).values(), fitted.unfitted().score(unseen).values()
    show(f"{name}: error over the default's", ours / stock, most=1 / 3, beside=f"{ours:.1f} and {stock:.1f}")


def cloth():
    for seed in SEEDS:
        tracks = [HiddenCloth.draw(seed).track(number, seed) for number in range(12)]
        _against_the_default(f"cloth {seed}", _fit(f"cloth {seed}", tracks[:8], "cloth"), tracks[8:])


def pours():
    for seed in SEEDS:
        hidden = HiddenPour.draw(seed)
        tracks = [hidden.track(number, seed) for number in range(8)]
        fitted = _fit(f"pour {seed}", tracks[:4], "poured", cup=(*CUP, hidden.depth))
        _against_the_default(f"pour {seed}", fitted, tracks[4:])


if __name__ == "__main__":
    main(ropes, pushes, handles, cloth, pours)
