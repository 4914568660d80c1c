"""Fit one solid's size, and its pose in each place, to its silhouettes.

A convex silhouette is described by how far it reaches in each direction. Those extents change smoothly with the solid,
also where the two do not overlap yet, so least squares finds it from a rough start.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR
from groundtrip.world.cameras.scene.solids import DIRECTIONS, Sighting, Solid

EDGE_PIXELS, EDGE_SHARE = 0.6, 0.015  # How exactly an edge is found, and how exactly a real thing is a solid.
FIXED_SHIFT_M = 0.002  # How far a camera's own errors shift a whole silhouette.
WRIST_SHIFT_M, WRIST_SHIFT_RAD = 0.004, 0.02
INDEPENDENT = 4  # Further sightings in one place by one camera share the errors of the first.
OUTLIER = 2.0  # Deviations.
# Which of the fitted lengths is each shape's x, y and z.
_LENGTHS = {"box": [0, 1, 2], "cylinder": [1, 1, 2], "sphere": [1, 1, 1]}
_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Placement:
    """One place of the thing, with what is believed of its pose there."""

    episode: int
    pose: Array  # The x, y and z of the middle of its base, and its yaw.
    deviation: Array  # (4,)
    sightings: tuple[Sighting, ...] = ()
    held: bool = False  # Whether it is in the hand, which holds it still before a wrist camera.


@dataclass(frozen=True, eq=False)
class Guess:
    """What is believed of the solid. Deviations are of logarithms."""

    solid: Solid
    size_deviation: Array
    taper_deviation: float = 1e-4


@dataclass(frozen=True, eq=False)
class SolidFit:
    solid: Solid
    placements: tuple[Placement, ...]  # With their fitted poses and deviations.
    cost: float  # Twice the negative log likelihood, but for a constant.
    misfit: float  # The typical error of an extent, over the silhouette's width.


def best_solid(guesses: Sequence[Guess], placements: Sequence[Placement]) -> SolidFit:
    """The first guess's shape, unless another explains the silhouettes clearly better."""
    first, *others = (fit_solid(guess, placements) for guess in guesses)
    rival = min(others, key=lambda fit: fit.cost, default=first)
    return rival if rival.cost < 0.92 * first.cost - 2 else first


def fit_solid(guess: Guess, placements: Sequence[Placement]) -> SolidFit:
    problem = _Problem(guess, placements)
    values = problem.solved(problem.prior, 6)
    if guess.solid.shape == "box":
        for _ in range(2):
            values = problem.solved(problem.turned(values), 6)
    return problem.result(problem.solved(values, 15))


class _Problem:
    """Its values are rows of four: the logarithms of three lengths and of the taper, and then each place's pose."""

    def __init__(self, guess: Guess, placements: Sequence[Placement]) -> None:
        self._shape = guess.solid.shape
        self._placements = placements
        logarithms = np.log([*guess.solid.size, guess.solid.taper])
        self.prior = np.array([logarithms, *(place.pose for place in placements)])
        self._deviations = np.array(
            [[*guess.size_deviation, guess.taper_deviation], *(p.deviation for p in placements)]
        )

        pairs = [(place, sighting) for place in placements for sighting in place.sightings]
        self._rows = np.repeat(1 + np.arange(len(placements)), [len(place.sightings) for place in placements])
        self._eyes = np.array([sighting.shot.camera.position for _, sighting in pairs])
        self._axes = np.array([sighting.shot.camera.rotation for _, sighting in pairs])
        self._extents = np.array([sighting.extents for _, sighting in pairs])
        self._whole = np.array([sighting.whole for _, sighting in pairs])
        self._widths = np.array([sighting.width for _, sighting in pairs])
        self._whitening = np.array([_whitening(*pair) for pair in pairs])
        views = np.array([sighting.shot.view for _, sighting in pairs])
        alike = ((views == views[:, None]) & (self._rows == self._rows[:, None])).sum(axis=1)
        self._weights = np.minimum(INDEPENDENT / alike, 1.0)[:, None]

    def _solid(self, values: Array) -> Solid:
        return Solid(self._shape, np.exp(values[0, _LENGTHS[self._shape]]), float(np.exp(min(values[0, 3], 0))))

    def _errors(self, values: Array) -> Array:
        """(N, K) by how much the solid reaches past each silhouette. It may pass one that is cut off."""
        poses = values[self._rows]
        cos, sin = np.cos(poses[:, 3:]), np.sin(poses[:, 3:])
        own_axes = self._axes.copy()  # The cameras' axes in the solid's frame.
        own_axes[:, 0] = cos * self._axes[:, 0] + sin * self._axes[:, 1]
        own_axes[:, 1] = cos * self._axes[:, 1] - sin * self._axes[:, 0]
        seen = self._solid(values).points @ own_axes + (poses[:, None, :3] - self._eyes[:, None]) @ self._axes
        flat = seen[..., :2] / np.maximum(seen[..., 2:], NEAR)
        errors = (flat @ DIRECTIONS.T).max(axis=1) - self._extents
        return np.where(self._whole, errors, np.minimum(errors, 0))

    def _residuals(self, values: Array) -> Array:
        return np.einsum("nij,nj->ni", self._whitening, self._errors(values))

    def _costs(self, values: Array) -> Array:
        """Of each row."""
        robust = self._weights * OUTLIER**2 * np.log1p((self._residuals(values) / OUTLIER) ** 2)
        priors = (((values - self.prior) / self._deviations) ** 2).sum(axis=1)
        return np.asarray(priors + np.bincount(self._rows, robust.sum(axis=1), len(values)))

    def _normal_equations(self, values: Array) -> tuple[Array, Array]:
        """A sighting depends on the solid and on one pose, so eight differences give all of the Jacobian."""
        residuals = self._residuals(values)
        slopes = []
        for rows, column in ((rows, column) for rows in (np.s_[:1], np.s_[1:]) for column in range(4)):
            moved = values.copy()
            moved[rows, column] -= _STEP
            slopes.append((residuals - self._residuals(moved)) / _STEP)
        jacobians = np.stack(slopes, axis=1)
        weighted = jacobians * (self._weights / (1 + (residuals / OUTLIER) ** 2))[:, None]
        indices = (
            np.hstack([np.zeros((len(residuals), 4), int), np.repeat(4 * self._rows[:, None], 4, 1)]) + [0, 1, 2, 3] * 2
        )
        hessian = np.diag(self._deviations.ravel() ** -2.0)
        gradient = ((values - self.prior) / self._deviations**2).ravel()
        np.add.at(hessian, (indices[:, :, None], indices[:, None]), weighted @ jacobians.transpose(0, 2, 1))
        np.add.at(gradient, indices, np.einsum("nik,nk->ni", weighted, residuals))
        return hessian, gradient

    def solved(self, values: Array, steps: int) -> Array:
        """By Gauss-Newton steps, each as long as does most good."""
        cost = self._costs(values).sum()
        for _ in range(steps):
            step = np.linalg.solve(*self._normal_equations(values)).reshape(values.shape)
            step /= max(np.abs(step[0]).max() / 0.5, 1)
            trials = [values - length * step for length in (2.0, 1.0, 0.3)]
            for trial in trials:
                trial[0, 3] = min(trial[0, 3], 0)
            costs = [self._costs(trial).sum() for trial in trials]
            if min(costs) > 0.999 * cost:
                break
            values, cost = trials[int(np.argmin(costs))], min(costs)
        return values

    def turned(self, values: Array) -> Array:
        """With the best yaw of twelve in each place. A box has too many corners for small steps to turn it."""
        trials = np.repeat(values[None], 12, axis=0)
        trials[:, 1:, 3] += np.linspace(-np.pi / 2, np.pi / 2, 12, endpoint=False)[:, None]
        best = np.argmin([self._costs(trial) for trial in trials], axis=0)
        return np.asarray(trials[best, np.arange(len(values))])

    def result(self, values: Array) -> SolidFit:
        deviations = np.sqrt(np.diag(np.linalg.inv(self._normal_equations(values)[0]))).reshape(values.shape)
        placements = tuple(
            replace(place, pose=pose, deviation=deviation)
            for place, pose, deviation in zip(self._placements, values[1:], deviations[1:], strict=True)
        )
        residuals = np.where(self._whole, self._residuals(values), np.nan)
        edges = np.array([_edge_deviation(one) for place in placements for one in place.sightings])
        misfit = np.median(np.sqrt(np.nanmean(residuals**2, axis=1)) * edges / self._widths)
        return SolidFit(self._solid(values), placements, float(self._costs(values).sum()), float(misfit))


def _edge_deviation(sighting: Sighting) -> float:
    return float(np.hypot(EDGE_PIXELS * sighting.pixel, EDGE_SHARE * sighting.width))


def _whitening(place: Placement, sighting: Sighting) -> Array:
    """(K, K) makes a sighting's errors independent, and of one deviation. A shift of the whole moves them together."""
    distance = max(float(np.linalg.norm(place.pose[:3] - sighting.shot.camera.position)), 0.02)
    shift = FIXED_SHIFT_M / distance
    if sighting.shot.on_wrist:
        shift = 0.0 if place.held else WRIST_SHIFT_M / distance + WRIST_SHIFT_RAD
    measured = DIRECTIONS * sighting.whole[:, None]
    own = _edge_deviation(sighting) ** 2 + shift**2 * ~sighting.whole
    variances, axes = np.linalg.eigh(np.diag(own) + shift**2 * measured @ measured.T)
    return np.asarray(axes / np.sqrt(variances) @ axes.T)
