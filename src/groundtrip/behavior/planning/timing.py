"""The fastest way along a path within joint speed and acceleration limits."""

import numpy as np
from scipy.interpolate import PchipInterpolator

from groundtrip.arrays import Array, arc_length

_SAMPLES = 80


def smooth_path(waypoints: Array) -> Array:
    """Evenly spaced points on a curve through (K, J) waypoints that overshoots none of them."""
    travel = arc_length(waypoints) + 1e-6 * np.arange(len(waypoints))
    return PchipInterpolator(travel, waypoints)(np.linspace(0, travel[-1], _SAMPLES))


def time_optimal(path: Array, speed: float, acceleration: float, fps: float, least: Array | float = 0.0) -> Array:
    """One row for each frame, from rest to rest: a forward and a backward pass over the squared path speed.

    Each step of the path takes at `least` that many seconds.
    """
    slope = np.gradient(path, axis=0)
    steepest, bend = np.abs(slope).max(axis=1) + 1e-9, np.abs(np.gradient(slope, axis=0)).max(axis=1) + 1e-12
    squared = np.minimum((speed / steepest) ** 2, 0.7 * acceleration / bend).tolist()
    squared[0] = squared[-1] = 0.0
    for order in (range(1, len(path)), range(len(path) - 2, -1, -1)):
        for i in order:
            before = i - order.step
            spare = max(acceleration - bend[before] * squared[before], 0.0)
            squared[i] = min(squared[i], squared[before] + 2 * spare / steepest[before])
    rates = np.sqrt(squared)
    clock = np.concatenate([[0.0], np.cumsum(np.maximum(2 / (rates[1:] + rates[:-1]), least))])
    frames = np.arange(1, np.ceil(clock[-1] * fps) + 1) / fps
    return np.column_stack([np.interp(frames, clock, column) for column in path.T])
