"""A wrist camera's bracket, which the robot's model lacks: the hull of a few cubes that ride with the hand."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.sim.render.shapes import CORNERS
from groundtrip.sim.render.views import MOUNT
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.standing.foreground import Sighting

HALF_SIZE = 0.013
MOST_CUBES = 9
LEAST_ODDS = 0.3  # The mean log odds of a cube's pixels, those that the robot covers counting as none.
ADJOINING = 0.055
_ALONG, _ACROSS = np.arange(-0.22, 0.0, 0.012), np.arange(-0.12, 0.121, 0.012)
_PLACES = np.stack(np.meshgrid(_ALONG, _ACROSS, _ACROSS), axis=-1).reshape(-1, 3)  # In the tool's frame.


def with_bracket(robot: Robot, arm: Arm, sightings: Sequence[Sighting], joined: bool) -> Robot:
    """The robot with a bracket, if the pictures show one. Their odds are zero where the robot itself is drawn.

    A bracket that is `joined` to the hand looks right, but hides contours that a fit needs.
    """
    frames = [
        (sighting.camera, position, rotation, odds.copy())
        for sighting in sightings
        for position, rotation, odds in zip(*arm.poses(sighting.angles), sighting.odds, strict=True)
    ]
    places, cubes, worth = _PLACES, [], []
    for _ in range(MOST_CUBES):
        covered, pixels = np.sum([_cover(*frame, places) for frame in frames], axis=0)
        mean_odds = covered / np.maximum(pixels, np.median(pixels) + 1)
        # One camera hardly tells how far along its ray a cube lies, so the nearer to the hand's axis the better.
        merits = mean_odds * np.exp(-((places[:, 1:] / 0.2) ** 2).sum(axis=1))
        if merits.max() < LEAST_ODDS:
            break
        cubes.append(places[np.argmax(merits)])
        worth.append(merits.max())
        for camera, position, rotation, odds in frames:
            ([left], [top]), ([right], [bottom]) = _boxes(camera, position + cubes[-1][None] @ rotation.T)
            odds[top:bottom, left:right] = 0
        places = places[merits >= LEAST_ODDS]
    if not cubes:
        return robot
    # Cables give cubes too, but scattered ones.
    adjoining = np.linalg.norm(np.array(cubes)[:, None] - cubes, axis=2) < ADJOINING
    cluster = np.array(cubes)[adjoining[np.argmax(adjoining @ worth)]]
    if joined:
        hand = arm.outline(np.array([arm.closed]))[0]
        cluster = np.vstack([cluster, hand[np.argmin(np.linalg.norm(hand - cluster.mean(axis=0), axis=1))]])
    return _with_hull(robot, arm, (cluster[:, None] + HALF_SIZE * CORNERS).reshape(-1, 3))


def _boxes(camera: Camera, centres: Array) -> tuple[Array, Array]:
    """(2, P) the first and the last column and line of each cube in the picture."""
    seen = camera.project(centres)
    half = 1.15 * HALF_SIZE * camera.focal * np.array([1, camera.stretch]) / np.maximum(seen[:, 2:], NEAR)
    half *= seen[:, 2:] > 10 * NEAR
    low, high = (np.clip(seen[:, :2] + side * half, 0, camera.size).round().astype(int).T for side in (-1, 1))
    return low, high


def _cover(camera: Camera, position: Array, rotation: Array, odds: Array, places: Array) -> tuple[Array, Array]:
    """The odds that a cube at each place would cover in one picture, and the number of its pixels."""
    (left, top), (right, bottom) = _boxes(camera, position + places @ rotation.T)
    sums = cv2.integral(odds)
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return covered, (right - left) * (bottom - top)


def _with_hull(robot: Robot, arm: Arm, corners: Array) -> Robot:
    spec = mujoco.MjSpec.from_string(robot.xml)
    site = robot.model.site(f"{arm.prefix}tool")
    on_hand = site.pos + Rotation.from_quat(site.quat, scalar_first=True).apply(corners)
    spec.add_mesh(name=MOUNT, uservert=on_hand.round(4).ravel())
    geom = spec.bodies[site.bodyid[0]].add_geom(name=MOUNT, type=mujoco.mjtGeom.mjGEOM_MESH, meshname=MOUNT)
    geom.rgba = robot.model.geom_rgba[0]
    geom.contype = geom.conaffinity = 0
    geom.density = 0
    spec.compile()
    return replace(robot, xml=spec.to_xml())
