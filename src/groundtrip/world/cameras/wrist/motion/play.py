"""Bundle adjustment in which the joints may stray from their readings.

A hobby arm shakes, sags and trails its commands by a degree or two, which is several pixels. Solving for that in
every picture leaves tracks that are exact to a fraction of a pixel, and those show the lens and the points' distances.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.wrist.bursts import LENGTH
from groundtrip.world.cameras.wrist.motion.adjustment import (
    SMALL_STEP,
    Adjusted,
    Prior,
    Term,
    normal_equations,
    robust_cost,
    sandwich,
    stepped,
)
from groundtrip.world.cameras.wrist.motion.hand_eye import Mount, TrackErrors

PLAY = np.radians(2.0)  # The deviation that a joint is allowed at first. It shrinks to what the tracks ask for.
LEAST_PLAY = np.radians(0.1)
PERSISTENCE = 0.85  # The correlation of a joint's play from one picture to the next.


def adjust_with_play(
    mount: Mount, tracks: TrackErrors, prior: Prior, iterations: int, others: Callable[[Mount], Sequence[Term]]
) -> Adjusted:
    """Gauss-Newton steps, with each burst's play eliminated. `others` gives further terms anew at every step."""
    joints, bursts = tracks.motion.arm.joints, tracks.motion.burst_count
    play = np.zeros((bursts, LENGTH, len(mount.zeros))) if mount.play is None else mount.play
    mount = replace(mount, play=play)
    free = np.flatnonzero(prior.deviations)
    directions, precision = np.eye(len(prior.deviations))[free], prior.deviations[free] ** -2.0
    places = np.arange(LENGTH)
    unit_stiffness = np.kron(np.linalg.inv(PERSISTENCE ** np.abs(places[:, None] - places)), np.eye(len(joints)))
    shared, own = slice(len(free)), slice(len(free), None)
    deviation = PLAY
    for _ in range(iterations):
        strays = play[:, :, joints].reshape(bursts, -1)
        stiffness = unit_stiffness / deviation**2
        hessians, gradients = _by_burst(mount, tracks, directions)
        inverses = np.linalg.inv(hessians[:, own, own] + stiffness)
        coupling = inverses @ hessians[:, own, shared]
        own_steps = -np.einsum("bij,bj->bi", inverses, gradients[:, own] + strays @ stiffness)

        hessian, pulls = normal_equations(mount, others(mount), directions)
        hessian += np.diag(precision) + (hessians[:, shared, shared] - hessians[:, shared, own] @ coupling).sum(axis=0)
        pulls = np.vstack([pulls, gradients[:, shared] + np.einsum("bij,bj->bi", hessians[:, shared, own], own_steps)])
        step = -np.linalg.solve(hessian, pulls.sum(axis=0) + prior.errors(mount) * np.sqrt(precision))

        strays = strays + own_steps - coupling @ step
        play = np.zeros_like(play)
        play[:, :, joints] = strays.reshape(bursts, LENGTH, -1)
        mount = replace(stepped(mount, step @ directions), play=play)
        measured = strays.size - np.einsum("bij,ji->", inverses, stiffness)  # How many of them the tracks determine.
        variance = np.einsum("bi,ij,bj->", strays, unit_stiffness, strays) / max(measured, 1)
        deviation = float(np.clip(np.sqrt(variance), LEAST_PLAY, PLAY))
    covariance = directions.T @ sandwich(hessian, pulls, precision) @ directions
    return Adjusted(mount, robust_cost([tracks], mount), covariance)


def _by_burst(mount: Mount, tracks: TrackErrors, directions: Array) -> tuple[Array, Array]:
    """Each burst's Hessian and gradient, in the mount's step and then its own play."""
    assert mount.play is not None
    nudged = [stepped(mount, SMALL_STEP * direction) for direction in directions]
    for place in range(LENGTH):  # Bursts share no picture, so one nudge serves them all.
        for joint in tracks.motion.arm.joints:
            play = mount.play.copy()
            play[:, place, joint] += SMALL_STEP
            nudged.append(replace(mount, play=play))
    errors = tracks.errors(mount)
    squares = (errors**2).sum(axis=1)
    hessians = np.zeros((len(mount.play), len(nudged), len(nudged)))
    gradients = np.zeros(hessians.shape[:2])
    slopes = np.array([tracks.errors(other) - errors for other in nudged]) / SMALL_STEP
    for burst in np.unique(tracks.groups):
        own = tracks.groups == burst
        noise = max(np.quantile(squares[own], 0.3), 1.0)  # Wide until the burst's poses have settled.
        scale = np.sqrt(1 / (noise * (1 + (squares[own] / (2 * noise)) ** 2)))[:, None]
        flat = (slopes[:, own] * scale).reshape(len(nudged), -1)
        hessians[burst] = flat @ flat.T
        gradients[burst] = flat @ (errors[own] * scale).ravel()
    return hessians, gradients
