"""Plain steps to a clock, with a few reflexes, for a gait to start from. PPO alone is slow to find any."""

from collections.abc import Callable

import numpy as np
from cmaes import CMA

from groundtrip.arrays import Array
from groundtrip.policy.gait import PLAIN
from groundtrip.sim.robots.legs import stance
from groundtrip.sim.robots.robot import Robot

GENERATIONS, CANDIDATES = 10, 12
# The least and the most of each of `stepping_parts`.
_RANGES = np.array([[0.8, 2], [0, 2], [-0.5, 1.5], [-0.5, 1.5], [0, 2], [-0.5, 2], [-0.5, 1.5], [0.6, 1.6]])
_LIFTS, _COSINES, _SINES, _SPIN, _TILT, _UPRIGHT = (
    slice(0, 2),
    slice(2, 5),
    slice(5, 8),
    slice(8, 10),
    slice(11, 13),
    13,
)


def beats(robot: Robot) -> Array:
    """Each foot's phase. Neighbors along a side and across the body take turns: a walk, a trot or a tripod."""
    feet = stance(robot)
    is_left = feet[:, 1] > feet[:, 1].mean()
    ahead = [(feet[is_left == side, 0] > x).sum() for x, side in zip(feet[:, 0], is_left, strict=True)]
    return np.asarray(np.pi * ((ahead + is_left) % 2))


def bearing(robot: Robot, kp: Array) -> Array:
    """(feet, J) how far past the home pose each leg's targets must lie, for it to bear its share of the weight."""
    heights = _slopes(robot)[:, 2::3].T
    return np.asarray(-9.81 * robot.model.body_mass.sum() / len(heights) * heights / kp)


def stepping_parts(robot: Robot, kp: Array, lift: float, cycle_s: float) -> Array:
    """(parts, PLAIN, J) from a gait's first inputs to its targets."""
    feet, signs = stance(robot), np.cos(beats(robot))[:, None]
    ahead, left, up = np.eye(3)
    sweeps = np.array([signs * cycle_s / 4 * way for way in (ahead, left, np.cross(up, feet))])
    moves = np.zeros((len(_RANGES), PLAIN, *feet.shape))
    lifting, sweeping, sweeping_early, setting_back, levelling, catching, steadying, _ = moves
    lifting[_LIFTS] = [(signs > 0) * lift * up, (signs < 0) * lift * up]
    sweeping[_COSINES] = -sweeps
    sweeping_early[_SINES] = sweeps
    setting_back[_UPRIGHT] = lift * ahead
    levelling[_TILT] = -feet.T[:2, :, None] * up
    catching[_TILT] = -feet[:, 2:] * np.eye(3)[:2, None]
    steadying[_SPIN] = [0.1 * cycle_s * np.cross(axis, feet) * up for axis in (ahead, left)]
    parts = moves.reshape(len(moves), PLAIN, -1) @ np.linalg.pinv(_slopes(robot))
    parts[-1, _LIFTS] = np.vstack([-signs.T, signs.T]) @ bearing(
        robot, kp
    )  # The weight goes to the feet that are down.
    return np.asarray(parts)


def _slopes(robot: Robot) -> Array:
    """(J, 3 * feet) how each joint moves the feet."""
    nudges = 1e-4 * np.eye(len(robot.joints))
    return np.array([(stance(robot, robot.home + nudge) - stance(robot)).ravel() / 1e-4 for nudge in nudges])


def best_stepping(parts: Array, merit: Callable[[Array], Array]) -> Array:
    """The mix of the parts that does best. `merit` scores (candidates, PLAIN, J) of them."""

    def mixed(shares: Array) -> Array:
        return np.tensordot(_RANGES[:, 0] + shares * np.ptp(_RANGES, axis=1), parts, 1)

    bounds = np.tile([0.0, 1.0], (len(parts), 1))
    search = CMA(np.full(len(parts), 0.45), 0.2, bounds, population_size=CANDIDATES, seed=0)
    for _ in range(GENERATIONS):
        candidates = np.array([search.ask() for _ in range(CANDIDATES)])
        search.tell(list(zip(candidates, -merit(mixed(candidates)), strict=True)))
    return mixed(search.mean)
