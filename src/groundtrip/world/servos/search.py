"""Find the most probable servo values on the surrogate, and which terms the data supports."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.sim.physics import servo
from groundtrip.world.servos.surrogate import JointTrack, errors

MEMORY_S = 0.5  # Errors stay correlated for about this long, so frames are not independent evidence.
OUTLIER = 2.0  # Errors beyond this many deviations count linearly.
STEP = 0.03  # Of a prior's width, for derivatives.
MIN_GAIN = 0.003  # The share of cross-validated error that a term must remove.


@dataclass(frozen=True)
class Prior:
    """A normal prior: on the logarithm if `log`. Motors share one part of the spread and each has its own."""

    centre: float
    shared: float
    own: float
    log: bool = True
    most: float = np.inf


# One table serves any size of robot: these centres are multiples of the joint's inertia, and those of the
# limits are multiples of the most that the recordings show.
BY_INERTIA = ("kp", "damping", "armature", "friction")
PRIORS = {
    "delay": Prior(0.03, 1.0, 0.3, most=servo.MAX_DELAY),
    "kp": Prior(500.0, 0.4, 0.4, most=8000.0),
    "damping": Prior(25.0, 1.5, 0.4),
    "armature": Prior(0.7, 0.2, 0.1),
    "friction": Prior(2.0, 1.5, 0.6),
    "offset": Prior(0.0, 0.0, 0.01, log=False),
    "speed": Prior(1.1, 0.3, 0.1),
    "acceleration": Prior(40.0, 1.0, 0.3),
    "friction_motor": Prior(0.05, 1.5, 0.7, most=0.75),
    "friction_load": Prior(0.1, 1.0, 0.7, most=0.9),
    "torque": Prior(1.1, 0.5, 0.2),
    "backlash": Prior(0.002, 1.0, 0.7),
    "deadband": Prior(0.002, 1.0, 0.7),
    "stiction": Prior(0.2, 1.0, 0.5, most=3.0),
    "early_lag": Prior(0.0, 0.02, 0.002, log=False),
    "early_for": Prior(1.5, 0.5, 0.03),
    "gain": Prior(0.0, 0.0, 0.005, log=False),
    "residual_direction": Prior(0.0, 0.004, 0.002, log=False),
    "residual_fast": Prior(0.0, 0.3, 0.1, log=False),
    "residual_medium": Prior(0.0, 0.05, 0.02, log=False),
    "residual_slow": Prior(0.0, 0.01, 0.005, log=False),
    "residual_drag": Prior(0.0, 1.0, 0.5, log=False),
    "residual_bow": Prior(0.0, 0.0, 0.003, log=False),
}
CORE = ("delay", "kp", "damping", "armature", "friction", "offset")
PER_MOTOR = "per-motor differences"
TERMS = {
    "acceleration limit": ("acceleration",),
    "load-dependent friction": ("friction_motor", "friction_load"),
    PER_MOTOR: (),
    "speed limit": ("speed",),
    "torque limit": ("torque",),
    "deadband": ("deadband",),
    "backlash": ("backlash",),
    "stiction": ("stiction",),
    "a loop that slows down": ("early_lag", "early_for"),
    "learned residual": ("gain", *servo.RESIDUAL),
}


@dataclass(frozen=True, eq=False)
class Space:
    """The parameters being searched. A point is (len(names), J), in logarithms where the prior is."""

    fixed: Array  # (P, J) values of all that is not searched.
    scales: Mapping[str, Array]  # (J,) what a prior's centre is a multiple of.
    names: tuple[str, ...] = CORE
    per_motor: bool = False

    def with_term(self, term: str) -> "Space":
        return replace(self, names=self.names + TERMS[term], per_motor=self.per_motor or term == PER_MOTOR)

    def centre(self) -> Array:
        rows = []
        for name in self.names:
            centre = PRIORS[name].centre * self.scales.get(name, np.ones(self.fixed.shape[1]))
            rows.append(np.log(centre) if PRIORS[name].log else centre)
        return np.array(rows)

    def widths(self) -> Array:
        return np.array([np.hypot(PRIORS[name].shared, PRIORS[name].own) for name in self.names])

    def covariance(self) -> Array:
        eye = np.eye(self.fixed.shape[1])
        priors = [PRIORS[name] for name in self.names]
        return block_diag(*(p.shared**2 + eye * (p.own if self.per_motor or not p.log else 0.03) ** 2 for p in priors))

    def values(self, points: Array) -> Array:
        """Servo values (..., P, J) at points (..., len(names), J)."""
        values = np.broadcast_to(self.fixed, (*points.shape[:-2], *self.fixed.shape)).copy()
        for k, name in enumerate(self.names):
            prior, row = PRIORS[name], points[..., k, :]
            most = prior.most * self.scales.get(name, 1.0)
            values[..., servo.ROW[name], :] = np.minimum(np.exp(np.minimum(row, 20)) if prior.log else row, most)
        return values

    def point(self, values: Array) -> Array:
        rows = [values[servo.ROW[name]] for name in self.names]
        return np.array([np.log(row) if PRIORS[name].log else row for name, row in zip(self.names, rows, strict=True)])

    def extended(self, point: Array) -> Array:
        """A point of a smaller space, with the parameters that it lacks at their priors."""
        return np.concatenate([point, self.centre()[len(point) :]])


def slopes(space: Space, point: Array, track: JointTrack, step: float) -> tuple[Array, Array]:
    """Errors (T, J) and their derivatives (T, len(names), J). Wide steps see across stick-slip's plateaus."""
    steps = step * space.widths()
    points = np.concatenate([point[None], point + np.diag(steps)[:, :, None]])
    angles = track.predict(space.values(points))
    change = (angles[:, 1:] - angles[:, :1]) / steps[:, None]
    return (angles[:, 0] - track.state) * track.counted, change * track.counted[:, None]


def information(
    space: Space, point: Array, tracks: Sequence[JointTrack], noise: Array, step: float = STEP
) -> tuple[Array, Array]:
    """The Gauss-Newton Hessian and gradient of the data's cost, over the flattened point."""
    count, joints = point.shape
    hessian, gradient = np.zeros((count, joints, count, joints)), np.zeros((count, joints))
    for track in tracks:
        error, change = slopes(space, point, track, step)
        weight = 1 / (noise**2 * np.hypot(1, error / (OUTLIER * noise)) * MEMORY_S * track.fps)
        for j in range(joints):
            weighted = change[:, :, j].T * weight[:, j]
            hessian[:, j, :, j] += weighted @ change[:, :, j]
            gradient[:, j] += weighted @ error[:, j]
    return hessian.reshape(point.size, point.size), gradient.ravel()


def noise_of(error: Array) -> Array:
    return np.sqrt(np.mean(error**2, axis=-2) + np.radians(0.02) ** 2)


def descend(space: Space, point: Array, tracks: Sequence[JointTrack], iterations: int) -> Array:
    """Levenberg-Marquardt on a soft-L1 loss, so that a collision in the data does not bend the fit."""
    centre, precision = space.centre(), np.linalg.inv(space.covariance())
    scale = np.diag(np.repeat(space.widths() ** -2, point.shape[1]))
    noise = noise_of(errors(tracks, space.values(point)))
    step = STEP
    for _ in range(iterations):
        hessian, gradient = information(space, point, tracks, noise, step)
        gradient = gradient + precision @ (point - centre).ravel()
        steps = [np.linalg.solve(hessian + precision + damping * scale, -gradient) for damping in _DAMPINGS]
        points = point + np.array([0 * gradient, *steps, steps[0] / 2, 2 * steps[0]]).reshape(-1, *point.shape)
        values = space.values(points)
        error = np.concatenate([(t.predict(values) - t.state[:, None]) * t.counted[:, None] for t in tracks])
        away = (points - centre).reshape(len(points), -1)
        costs = OUTLIER**2 * (np.hypot(1, error / (OUTLIER * noise)) - 1).sum(axis=(0, 2)) / (MEMORY_S * tracks[0].fps)
        costs = np.nan_to_num(costs, nan=np.inf) + 0.5 * np.einsum("vi,ij,vj->v", away, precision, away)
        best = int(np.argmin(costs))
        point, noise = points[best], noise_of(error[:, best])
        if costs[0] - costs[best] < 2e-3 * costs[0]:
            if step != STEP:
                break
            step = -STEP / 5  # Wide one-sided steps can miss the floor of a narrow valley.
    return point


_DAMPINGS = (0.3, 3.0, 15.0, 60.0, 300.0, 3000.0)


@dataclass(frozen=True, eq=False)
class Selection:
    space: Space
    point: Array  # Fitted to all the tracks.
    fold_points: list[Array]  # Each fitted without one fold.
    gains: dict[str, float]  # The share of cross-validated error that each term removed.


def least_gain(term: str) -> float:
    """A limit that is kept by chance ruins every faster motion, so limits must earn more."""
    return 0.02 if term.endswith("limit") else MIN_GAIN


def select(space: Space, folds: Sequence[Sequence[JointTrack]], scored: list[int], label: str) -> Selection:
    """Add terms one at a time, keeping those that predict left-out folds better."""

    def others(k: int) -> list[JointTrack]:
        return _joined(fold for i, fold in enumerate(folds) if i != k)

    def validate(space: Space, starts: list[Array], iterations: int) -> tuple[list[Array], float]:
        points = [descend(space, space.extended(p), others(k), iterations) for k, p in enumerate(starts)]
        left_out = [errors([t], space.values(p)) for fold, p in zip(folds, points, strict=True) for t in fold]
        # A geometric mean over tracks, so that one odd motion cannot decide for all the others.
        logs = [np.log(noise_of(error)[scored].mean()) for error in left_out]
        return points, float(np.exp(np.average(logs, weights=[len(error) for error in left_out])))

    points, error = validate(space, [space.centre()] * len(folds), 25)
    gains = {}
    for number, term in enumerate(TERMS):
        progress.advance(label, number + 1, len(TERMS) + 2)
        wider = space.with_term(term)
        if "torque" in TERMS[term]:
            peak = peak_torque(space.values(np.mean(points, axis=0)), _joined(folds))
            wider = replace(wider, scales={**wider.scales, "torque": np.full_like(peak, peak.max())})
        wider_points, wider_error = validate(wider, points, 10)
        gains[term] = 1 - wider_error / error
        if gains[term] > least_gain(term):
            space, points, error = wider, wider_points, wider_error
    return Selection(space, descend(space, np.mean(points, axis=0), _joined(folds), 15), points, gains)


def _joined(folds: Iterable[Sequence[JointTrack]]) -> list[JointTrack]:
    return [track for fold in folds for track in fold]


def peak_torque(values: Array, tracks: Sequence[JointTrack]) -> Array:
    """A torque, for each motor, that the recorded motion never needed."""
    viscous = [np.abs(np.gradient(t.state, axis=0) * t.fps * values[servo.DAMPING] + t.load) for t in tracks]
    return 1.5 * (np.concatenate(viscous).max(axis=0) + values[servo.FRICTION]) / (1 - values[servo.FRICTION_MOTOR])
