"""Robust least squares over a wrist camera's mount, its lens and the joints' zeros."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.motion.hand_eye import Mount

# The parts of a step. The focal length and the stretch change by factors.
POSITION, ROTATION, FOCAL, FISHEYE, STRETCH, LATENCY, ZEROS = slice(0, 3), slice(3, 6), 6, 7, 8, 9, slice(10, None)
LATENCIES = (-0.2, 0.5)  # Seconds.
MOST_FISHEYE = 0.6
SMALL_STEP = 1e-4


class Term(Protocol):
    @property
    def weights(self) -> Array:
        """(N,)"""

    @property
    def groups(self) -> Array:
        """(N,) the rows of one group may err together."""

    def errors(self, mount: Mount) -> Array:
        """(N, K) in units of their noise. A row counts less the longer it is."""


@dataclass(frozen=True, eq=False)
class Prior:
    """What is believed without the video. A deviation of zero holds a value where the adjustment starts."""

    centre: Mount
    position: float = 0.1
    rotation: float = 10.0
    focal: float = 0.5
    fisheye: float = 0.15
    stretch: float = 0.1
    latency: float = 0.2
    zeros: Array = field(default_factory=lambda: np.zeros(()))

    @property
    def deviations(self) -> Array:
        lens = [self.focal, self.fisheye, self.stretch, self.latency]
        zeros = np.broadcast_to(self.zeros, self.centre.zeros.shape)
        return np.array([*[self.position] * 3, *[self.rotation] * 3, *lens, *zeros])

    def errors(self, mount: Mount) -> Array:
        free = self.deviations > 0
        return np.asarray(step_between(self.centre, mount)[free] / self.deviations[free])


@dataclass(frozen=True, eq=False)
class Adjusted:
    mount: Mount
    cost: float
    covariance: Array  # Of a step, with zeros where values were held.

    @property
    def deviations(self) -> Array:
        return np.sqrt(np.diag(self.covariance))


def stepped(mount: Mount, step: Array) -> Mount:
    camera = mount.camera
    camera = replace(
        camera,
        position=camera.position + step[POSITION],
        rotation=camera.rotation @ Rotation.from_rotvec(step[ROTATION]).as_matrix(),
        focal=float(camera.focal * np.exp(step[FOCAL])),
        fisheye=float(np.clip(camera.fisheye + step[FISHEYE], 0, MOST_FISHEYE)),
        stretch=float(camera.stretch * np.exp(step[STRETCH])),
        latency=float(np.clip(camera.latency + step[LATENCY], *LATENCIES)),
    )
    return replace(mount, camera=camera, zeros=mount.zeros + step[ZEROS])


def step_between(start: Mount, end: Mount) -> Array:
    a, b = start.camera, end.camera
    turn = Rotation.from_matrix(a.rotation.T @ b.rotation).as_rotvec()
    lens = [np.log(b.focal / a.focal), b.fisheye - a.fisheye, np.log(b.stretch / a.stretch), b.latency - a.latency]
    return np.concatenate([b.position - a.position, turn, lens, end.zeros - start.zeros])


def robust_cost(terms: Sequence[Term], mount: Mount) -> float:
    """Cauchy's loss."""
    return float(sum(term.weights @ np.log1p((term.errors(mount) ** 2).sum(axis=1)) for term in terms))


def adjust(mount: Mount, terms: Sequence[Term], prior: Prior, iterations: int) -> Adjusted:
    """Gauss-Newton steps on reweighted errors, each as long as lowers the cost most."""
    free = np.flatnonzero(prior.deviations)
    directions = np.eye(len(prior.deviations))[free]

    def cost_of(trial: Mount) -> float:
        return robust_cost(terms, trial) + float((prior.errors(trial) ** 2).sum())

    cost = cost_of(mount)
    for _ in range(iterations):
        hessian, pulls = normal_equations(mount, terms, directions)
        hessian += np.diag(prior.deviations[free] ** -2.0)
        gradient = pulls.sum(axis=0) + prior.errors(mount) / prior.deviations[free]
        step = -np.linalg.solve(hessian, gradient) @ directions
        trials = [stepped(mount, length * step) for length in (0.3, 1.0, 2.0)]
        least, best = min(((cost_of(trial), trial) for trial in trials), key=lambda pair: pair[0])
        gain = cost - least
        if gain > 0:
            mount, cost = best, least
        if gain < 2e-4 * cost:
            break
    return Adjusted(mount, cost, directions.T @ sandwich(hessian, pulls, prior.deviations[free] ** -2.0) @ directions)


def sandwich(hessian: Array, pulls: Array, precision: Array) -> Array:
    """A covariance from how much the groups disagree. The prior pulls like one more group for each value."""
    inverse = np.linalg.inv(hessian)
    return np.asarray(inverse @ (pulls.T @ pulls + np.diag(precision)) @ inverse)


def normal_equations(mount: Mount, terms: Sequence[Term], directions: Array) -> tuple[Array, Array]:
    """The Hessian, and each group's part of the gradient."""
    nudged = [stepped(mount, SMALL_STEP * direction) for direction in directions]
    hessian = np.zeros((len(directions), len(directions)))
    pulls = [np.zeros((0, len(directions)))]
    for term in terms:
        errors = term.errors(mount)
        scale = np.sqrt(term.weights / (1 + (errors**2).sum(axis=1)))[:, None]
        slopes = np.array([(term.errors(other) - errors) * (scale / SMALL_STEP) for other in nudged])
        flat = slopes.reshape(len(directions), -1)
        hessian += flat @ flat.T
        by_group = np.zeros((term.groups.max(initial=0) + 1, len(directions)))
        np.add.at(by_group, term.groups, np.einsum("pnk,nk->np", slopes, errors * scale))
        pulls.append(by_group)
    return hessian, np.concatenate(pulls)
