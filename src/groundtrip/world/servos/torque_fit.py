"""Fit a torque-commanded robot: its joints, motors and links, by replaying short windows in MuJoCo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip import progress
from groundtrip.arrays import Array, stream
from groundtrip.data.episode import Episode
from groundtrip.errors import GroundtripError
from groundtrip.sim.physics import servo
from groundtrip.sim.twin import Twin, World
from groundtrip.world.servos import spread
from groundtrip.world.servos.search import MIN_GAIN, noise_of
from groundtrip.world.servos.windows import WINDOW_S, Windows, windows_of

MOST_WINDOWS = 60
# Each prior's deviation: of a logarithm, but for the gain, the offset (in typical torques) and the centre of mass
# (in its distance from the joint). A file's inertias are often given about the wrong point, so theirs is wide.
WIDTHS = {"damping": 1.5, "friction": 1.0, "armature": 1.5, "mass": 0.3, "lever": 0.2, "inertia": 1.0}
WIDTHS |= {"gain": 0.1, "offset": 0.03, "delay": 1.0}
CORE = ("damping", "friction", "armature")
TERMS = {
    "link masses and inertias": ("mass", "lever", "inertia"),
    "motor gain and offset": ("gain", "offset"),
    "delay": ("delay",),
}
LINK_UNITS = {"mass": "times the file's", "lever": "times the file's", "inertia": "times the file's"}
NAMES = tuple(WIDTHS)


@dataclass(frozen=True, eq=False)
class _Problem:
    """A point is (len(NAMES), J), in prior deviations from the model file. Terms that are off stay at zero."""

    twin: Twin
    torque: Array  # (J,) a typical command.

    def amounts(self, point: Array) -> dict[str, Array]:
        stock, model, dofs = self.twin.servos, self.twin.robot.model, self.twin.robot.dofs
        shift = {name: WIDTHS[name] * row for name, row in zip(NAMES, point, strict=True)}
        least = {"damping": 0.005 * self.torque, "friction": 0.03 * self.torque, "armature": 0.02 * model.dof_M0[dofs]}
        found = {name: np.maximum(stock[servo.ROW[name]], least[name]) * np.exp(shift[name]) for name in CORE}
        found |= {name: np.exp(shift[name]) for name in LINK_UNITS}
        delay = np.minimum(np.abs(shift["delay"]) * 3 / self.twin.fps, servo.MAX_DELAY)
        return found | {"gain": shift["gain"], "offset": shift["offset"] * self.torque, "delay": delay}

    def servos(self, point: Array) -> Array:
        values = self.twin.servos.copy()
        for name, amount in self.amounts(point).items():
            if name in servo.ROW:
                values[servo.ROW[name]] = amount
        return values

    @property
    def links(self) -> Array:
        return self.twin.robot.model.dof_bodyid[self.twin.robot.dofs]

    def errors(self, points: Array, windows: Windows) -> Array:
        """(V, N, H, J) for V points."""
        amounts = [self.amounts(point) for point in points]

        def adjust(batch: Batch) -> None:
            mass, lever, inertia = (np.repeat([a[name] for a in amounts], len(windows), axis=0) for name in LINK_UNITS)
            batch.expand("body_mass")[:, self.links] *= mass
            batch.expand("body_ipos")[:, self.links] *= lever[..., None]
            batch.expand("body_inertia")[:, self.links] *= inertia[..., None]

        return windows.predict(self.twin, [World(self.servos(point)) for point in points], adjust) - windows.states

    def information(self, point: Array, free: Array, windows: Windows) -> tuple[Array, Array, Array]:
        """The Hessian and gradient of the data's cost over the `free` entries, and each joint's noise."""
        steps = 0.02 * np.eye(point.size)[free.ravel()].reshape(-1, *point.shape)
        errors = self.errors(np.concatenate([point[None], point + steps]), windows)
        noise = noise_of(errors[0].reshape(-1, point.shape[1]))
        slopes = ((errors[1:] - errors[0]) / (0.02 * noise)).reshape(len(steps), -1)
        misses = (errors[0] / noise).ravel()
        weighted = slopes * 2 / (np.hypot(1, misses / 2) * errors.shape[2])  # A window counts as two samples.
        return weighted @ slopes.T, weighted @ misses, noise

    def descend(self, point: Array, free: Array, windows: Windows, iterations: int) -> Array:
        for _ in range(iterations):
            hessian, gradient, noise = self.information(point, free, windows)
            points = np.tile(point, (6, 1, 1))
            for k, damping in enumerate((1, 4, 20, 100, 1000), 1):
                points[k][free] -= np.linalg.solve(hessian + damping * np.eye(len(hessian)), gradient + point[free])
            misses = self.errors(points, windows) / noise
            costs = 8 * (np.hypot(1, misses / 2) - 1).mean(axis=2).sum(axis=(1, 2)) + (points**2).sum(axis=(1, 2)) / 2
            point = points[best := np.nanargmin(costs)]
            if costs[0] - costs[best] < 0.01 * costs[0]:
                break
        return point

    def fitted(self, point: Array) -> Twin:
        """The twin at `point`, with its links written into the robot's file."""
        spec, amounts = mujoco.MjSpec.from_string(self.twin.robot.xml), self.amounts(point)
        for link, j in {link: j for j, link in enumerate(self.links)}.items():
            body = spec.bodies[link]
            body.mass, body.ipos = body.mass * amounts["mass"][j], body.ipos * amounts["lever"][j]
            body.inertia = body.inertia * amounts["inertia"][j]
        spec.compile()
        return replace(self.twin, robot=replace(self.twin.robot, xml=spec.to_xml())).with_servos(self.servos(point))


def fit_torques(twin: Twin, episodes: Sequence[Episode], seed: int, label: str, with_spread: bool) -> Twin:
    windows = windows_of(episodes, twin.fps)
    if len(rows := np.flatnonzero(windows.whole)) < 4:
        raise GroundtripError(
            f"Torque commands are fitted over windows of {WINDOW_S} s. Record at least 3 s of motion."
        )
    windows = windows[rows[np.unique(np.linspace(0, len(rows) - 1, MOST_WINDOWS).astype(int))]]
    problem = _Problem(twin, np.sqrt(np.mean(windows.commands**2, axis=(0, 1))) + 1e-6)
    halves = [windows[np.arange(len(windows)) % 4 // 2 == k] for k in range(2)]

    def validate(free: Array, starts: list[Array]) -> tuple[list[Array], float]:
        points = [problem.descend(start, free, half, 12) for start, half in zip(starts, halves, strict=True)]
        left_out = [problem.errors(point[None], half)[0] for point, half in zip(points, halves[::-1], strict=True)]
        return points, float(noise_of(np.concatenate(left_out).reshape(-1, free.shape[1])).mean())

    def entries(names: Sequence[str]) -> Array:
        return np.tile(np.isin(NAMES, names)[:, None], len(twin.robot.joints))

    free, terms = entries(CORE), []
    points, error = validate(free, [np.zeros(free.shape)] * 2)
    for number, (term, names) in enumerate(TERMS.items()):
        progress.advance(label, number + 1, len(TERMS) + 2)
        # Restarting the joints lets links take over what friction was made to explain.
        starts = [
            np.where(entries(CORE) & (number == 0), 0, p) + 0.5 * entries(names) * (term == "delay") for p in points
        ]
        wider_points, wider_error = validate(free | entries(names), starts)
        terms.append({"term": term, "gain": (gain := 1 - wider_error / error), "kept": gain > MIN_GAIN})
        if gain > MIN_GAIN:
            free, points, error = free | entries(names), wider_points, wider_error
    point = problem.descend(np.mean(points, axis=0), free, windows, 10)
    result = problem.fitted(point)
    if with_spread:
        precision, rng = problem.information(point, free, windows)[0], stream(seed, "spread")
        samples = _worlds(problem, point, free, precision, list(zip(points, halves[::-1], strict=True)), rng)
        parameters = _describe(problem, point, free, precision, samples)
        result = replace(result, samples=samples, record={**twin.record, "terms": terms, "parameters": parameters})
    progress.advance(label, 1, 1)
    return result


def _worlds(
    problem: _Problem,
    point: Array,
    free: Array,
    precision: Array,
    folds: list[tuple[Array, Windows]],
    rng: np.random.Generator,
) -> Array:
    """The joints' values are drawn given the fitted links. Each world also gets a steady torque on each joint, as
    wide as it takes to cover windows that were left out.
    """
    shifts, scatter = np.zeros((2, spread.WORLDS, *point.shape))
    shifts[:, NAMES.index("offset")] = spread.even_normals(rng, point.shape[1])
    drawn = free & ~np.isin(NAMES, list(LINK_UNITS))[:, None]
    covariance = np.linalg.inv((precision + np.eye(len(precision)))[np.ix_(drawn[free], drawn[free])])
    scatter[:, drawn] = spread.even_normals(rng, len(covariance)) @ np.linalg.cholesky(covariance).T
    narrow, wide = -3.0, 4.0
    for _ in range(6):
        scale = np.exp(middle := (narrow + wide) / 2)
        errors = np.concatenate(
            [problem.errors(p + scatter + scale * shifts, part[np.arange(0, len(part), 2)]) for p, part in folds], 1
        )
        low, high = spread.band(errors, axis=0)
        narrow, wide = (middle, wide) if np.mean((low < 1e-5) & (high > -1e-5)) < spread.COVERAGE else (narrow, middle)
    return np.array([problem.servos(one) for one in point + scatter + scale * shifts])


def _describe(problem: _Problem, point: Array, free: Array, precision: Array, samples: Array) -> list[dict[str, Any]]:
    left, pull = np.ones(point.shape), np.zeros(point.shape)
    left[free], pull[free] = np.sqrt(np.diag(np.linalg.inv(precision + np.eye(len(precision))))), np.diag(precision)
    value, *ends = (problem.amounts(point + 1.645 * side * left * free) for side in (0, -1, 1))
    for end, values in zip(ends, spread.band(samples, axis=0), strict=True):
        end |= {name: values[servo.ROW[name]] for name in NAMES if name in servo.ROW}
    units = {name: unit for name, (unit, _) in servo.PARAMETERS.items()} | LINK_UNITS | {"offset": "N m"}
    return [
        {"name": name, "joint": joint, "unit": units[name], "value": value[name][j]}
        | {"low": min(end[name][j] for end in (value, *ends)), "high": max(end[name][j] for end in ends)}
        | spread.knowledge(bool(free[k, j]), pull[k, j], left[k, j])
        for k, name in enumerate(NAMES)
        for j, joint in enumerate(problem.twin.robot.joints)
    ]
