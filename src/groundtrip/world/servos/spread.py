"""The twin's distribution: what the fit leaves uncertain, widened until it covers left-out folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from groundtrip.arrays import Array
from groundtrip.data.units import JointMap
from groundtrip.sim.physics import servo
from groundtrip.world.servos.search import PRIORS, Selection, Space, errors, information, noise_of
from groundtrip.world.servos.surrogate import JointTrack

WORLDS = 39  # The second lowest and second highest of 39 bound 90%.
COVERAGE = 0.9
MEASURED, WEAKLY = 0.3, 0.8  # The share of its prior's width that a parameter may keep, to be called so.


def band(rollouts: Array, axis: int) -> Array:
    return np.quantile(rollouts, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=axis, method="weibull")


def evidence(space: Space, point: Array, tracks: Sequence[JointTrack]) -> Array:
    """The precision that the recordings add to the prior."""
    return information(space, point, tracks, noise_of(errors(tracks, space.values(point))))[0]


def knowledge(in_use: bool, pull: float, remaining: float) -> dict[str, Any]:
    """How well a parameter is known. `pull` is the precision that the data would give it alone, over its prior's."""
    status, note = "measured" if remaining < MEASURED else "weakly measured" if remaining < WEAKLY else "assumed", ""
    if not in_use:
        note = "its term did not help in cross-validation"
    elif pull < 0.01:
        note = "not identifiable: it has no effect on these recordings"
    return {"in_use": in_use, "status": status, "remaining": remaining, "note": note}


def remaining_width(space: Space, precision: Array) -> Array:
    """(len(names), J), judged by each joint's own motion: what other motors suggest is no measurement."""
    widths = np.repeat(space.widths(), space.fixed.shape[1])
    left = np.sqrt(np.diag(np.linalg.inv(precision + np.diag(widths**-2)))) / widths
    return left.reshape(len(space.names), -1)


def describe(
    space: Space, precision: Array, values: Array, samples: Array, joints: Sequence[str]
) -> list[dict[str, Any]]:
    """Each parameter's value, its 90% range over the worlds, and how well it is known."""
    left = remaining_width(space, precision)
    pull = np.diag(precision).reshape(left.shape) * space.widths()[:, None] ** 2
    low, high = band(samples, axis=0)
    rows = []
    for name in PRIORS:
        row, k = servo.ROW[name], space.names.index(name) if name in space.names else None
        for j, joint in enumerate(joints):
            entry = {"name": name, "joint": joint, "unit": servo.PARAMETERS[name][0], "value": values[row, j]}
            known = knowledge(False, 0.0, 1.0) if k is None else knowledge(True, pull[k, j], left[k, j])
            rows.append(entry | {"low": low[row, j], "high": high[row, j]} | known)
    return rows


def sensor_noise(tracks: Sequence[JointTrack], step: Array) -> Array:
    """White noise in the readings, from the part of their curvature that commands do not explain."""
    bends = np.concatenate([np.diff(track.state, 4, axis=0) for track in tracks if len(track) > 4])
    variance = (np.median(np.abs(bends), axis=0) / 0.6745) ** 2 / 70
    return np.sqrt(np.maximum(variance - step**2 / 12, 0))


def draw_worlds(
    selection: Selection,
    precision: Array,
    folds: Sequence[Sequence[JointTrack]],
    joint_map: JointMap,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """(WORLDS, P, J) servo values, and the share of left-out samples that their band covers for each joint.

    Least squares alone is far too sure of itself, because what the model lacks is not noise. So each world also
    gets its own zero offset and latency, as wide as it takes for the band to cover left-out folds.
    """
    space, shape = selection.space, selection.point.shape
    covariance = np.linalg.inv(precision + np.linalg.inv(space.covariance()))
    scatter = (even_normals(rng, len(covariance)) @ np.linalg.cholesky(covariance).T).reshape(WORLDS, *shape)
    unknown = remaining_width(space, precision) >= WEAKLY  # These keep their prior's width.
    shifts, lags = even_normals(rng, shape[1]), even_normals(rng, shape[1])
    tracks = [(track, point) for fold, point in zip(folds, selection.fold_points, strict=True) for track in fold]
    scatter = _plausible(space, selection.point, scatter, [track for track, _ in tracks])
    noise = sensor_noise([track for track, _ in tracks], np.abs(joint_map.state_step * joint_map.scale))
    state = np.concatenate([track.state for track, _ in tracks])
    weight = np.concatenate([track.weight[:, None] * track.counted for track, _ in tracks]) + 1e-9

    def worlds(point: Array, offset: Array, latency: Array, trust: Array) -> Array:
        values = space.values(point + scatter * np.where(unknown, 1, trust))
        values[:, servo.OFFSET] += offset * shifts
        for stop in (servo.STOP_LOW, servo.STOP_HIGH):
            values[:, stop] += offset * shifts * (np.abs(values[:, stop]) < servo.UNLIMITED)
        values[:, servo.DELAY] = np.clip(values[:, servo.DELAY] + latency * lags, 0, servo.MAX_DELAY)
        values[:, servo.NOISE] = noise
        return values

    error = np.concatenate([errors([track], space.values(point)) for track, point in tracks])
    speed = np.concatenate([np.gradient(track.state, axis=0) * track.fps for track, _ in tracks])
    offset, latency = np.array([_widths(*columns) for columns in zip(error.T, speed.T, weight.T, strict=True)]).T
    ends = np.cumsum([sum(map(len, fold)) for fold in folds])[:-1]
    jitter = noise * rng.standard_normal((len(state), WORLDS, 1))
    narrow, wide = np.full(shape[1], -1.6), np.full(shape[1], 0.8)
    for _ in range(6):  # Bisect each joint's scale, in logarithms.
        scale = np.exp((narrow + wide) / 2)
        widths = (offset * scale, latency * scale, np.minimum(scale, 1))
        rollouts = np.concatenate([track.predict(worlds(point, *widths)) for track, point in tracks])
        low, high = band(joint_map.measured(rollouts + jitter), axis=1)
        inside = (state > low - 1e-5) & (state < high + 1e-5)
        covered = np.average(inside, axis=0, weights=weight)
        # Where folds differ much, so will the next recording: aim a standard error higher, up to four points.
        own = [
            np.average(a, axis=0, weights=w)
            for a, w in zip(np.split(inside, ends), np.split(weight, ends), strict=True)
        ]
        aim = COVERAGE + np.minimum(np.std(own, axis=0, ddof=1) / np.sqrt(len(own)), 0.04)
        narrow, wide = np.where(covered < aim, [np.log(scale), wide], [narrow, np.log(scale)])
    return worlds(selection.point, *widths), covered


def _plausible(space: Space, point: Array, scatter: Array, tracks: Sequence[JointTrack]) -> Array:
    """The law is not linear, so some draws fit the recordings far worse than their Gaussian says. Pull those in."""
    for _ in range(4):
        values = space.values(point + np.concatenate([0 * scatter[:1], scatter]))
        misses = np.concatenate([(t.predict(values) - t.state[:, None]) * t.counted[:, None] for t in tracks])
        error = noise_of(misses.transpose(1, 0, 2))
        scatter = scatter * np.where(error[1:] > 1.3 * error[0], 0.6, 1.0)[:, None]
    return scatter


def even_normals(rng: np.random.Generator, columns: int) -> Array:
    """(WORLDS, columns): each column holds the normal's quantiles, shuffled."""
    return rng.permuted(np.tile(ndtri(np.arange(1, WORLDS + 1) / (WORLDS + 1))[:, None], columns), axis=0)


def _widths(error: Array, speed: Array, weight: Array) -> tuple[float, float]:
    """The deviations of offset and latency whose band is the narrowest that covers these errors."""
    options = []
    for seconds_per_radian in (0.0, 0.1, 0.25, 0.5, 1.0, 2.0):
        profile = np.hypot(1, seconds_per_radian * speed)
        offset = np.quantile(np.abs(error) / profile, COVERAGE, weights=weight, method="inverted_cdf") / 1.645
        options.append((offset * np.average(profile, weights=weight), offset, offset * seconds_per_radian))
    return min(options)[1:]
