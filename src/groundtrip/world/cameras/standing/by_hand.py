"""Clicked points as evidence in the fixed cameras' fit."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.standing.clicks import NOISE, Clicks
from groundtrip.world.cameras.standing.links import FOCAL, Links
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.solution import USUAL_FOCAL, Freedom, Normal, Solution, stepped

USUAL_LATENCY = 0.08
SLIP = 4.0  # In units of the noise: a click that misses by this much counts half.
FLIP_COST = 6.0  # In the same units, squared, for each reversed joint.
STARTS, STEPS = 2, 12
FIRM_ZEROS = 0.25  # Of their usual freedom. A few clicks could bend the arm to suit any camera.


def click_misses(links: Links, solution: Solution, k: int) -> Array:
    """(N, 2) pixels."""
    clicks, camera = _clicks_of(solution, k), solution.cameras[k]
    poses = links.poses(clicks.readings(camera.latency) * solution.signs + solution.zeros)
    return clicks.misses(camera, clicks.placed(poses))


def click_pull(links: Links, solution: Solution, k: int) -> Normal:
    if solution.placements[k].clicks is None:
        return Normal.none(len(solution.zeros))
    clicks, camera = _clicks_of(solution, k), solution.cameras[k]
    step = 0.5 / clicks.fps
    speeds = (clicks.readings(camera.latency - step) - clicks.readings(camera.latency + step)) / (2 * step)
    poses = links.poses(clicks.readings(camera.latency) * solution.signs + solution.zeros)
    world = clicks.placed(poses)
    slopes = links.pixel_slopes(camera, poses, speeds * solution.signs, np.arange(len(world)), clicks.links, world)
    misses = clicks.misses(camera, world) / NOISE
    weights = 1 / np.sqrt(1 + (misses**2).sum(axis=1, keepdims=True) / SLIP**2)
    return Normal.of((slopes * weights[..., None] / NOISE).reshape(2 * len(world), -1), (misses * weights).ravel())


def solved_from_clicks(
    links: Links, choices: Iterable[Solution], placement: Placement, freedom: Freedom
) -> Solution | None:
    """The camera, with whichever of the joints' `choices` suits the clicks best."""
    assert placement.clicks
    freedom = replace(freedom, zero_priors=FIRM_ZEROS * freedom.zero_priors, lens=(FOCAL,))
    found = []
    for joints in choices:
        cameras = placement.clicks.rough_cameras(links, joints.signs, joints.zeros, USUAL_LATENCY)
        starts = sorted((joints.with_camera(placement, one) for one in cameras), key=lambda one: _cost(links, one))
        for solution in starts[:STARTS]:
            for _ in range(STEPS):
                solution = stepped(solution, [click_pull(links, solution, 0)], freedom)
            found.append(solution)
    return min(found, key=lambda solution: _cost(links, solution), default=None)


def _cost(links: Links, solution: Solution) -> float:
    [camera] = solution.cameras
    misses = (click_misses(links, solution, 0) ** 2).sum(axis=1) / NOISE**2
    unusual = (2 * np.log(camera.focal / (USUAL_FOCAL * camera.size[0]))) ** 2
    return float(SLIP**2 * np.log1p(misses / SLIP**2).sum() + unusual + FLIP_COST * (solution.signs < 0).sum())


def _clicks_of(solution: Solution, k: int) -> Clicks:
    clicks = solution.placements[k].clicks
    assert clicks
    return clicks
