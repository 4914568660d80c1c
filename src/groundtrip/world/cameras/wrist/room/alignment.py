"""Turn each shot a little, so that the table's edges coincide in all of them. An arm that sags leaves them apart."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.sim.render.surroundings import Dome, paint_dome
from groundtrip.world.cameras.wrist.room.shots import Consensus, Shot, filled, gains

SIDE = 256  # Of the panorama that shots are aligned to.
WIDTH = 64  # Of the pictures that are compared.
BLURS = (2.0, 1.0, 1.0)  # Pixels, in each round.
STEPS = 4
NOISE = 12.0  # Levels of 255.
TURN = np.radians(1.0)  # The deviation of a turn in one round. Pixels err together, so this is less than it seems.


def aligned(dome: Dome, shots: Sequence[Shot]) -> list[Shot]:
    points = dome.points(SIDE)
    for blur in BLURS:
        consensus = Consensus.of(shots, points)
        texture = filled(consensus.median, consensus.known).astype(np.uint8)
        shots = [_turned(shot, dome, texture, blur) for shot in shots]
    return list(shots)


def _turned(shot: Shot, dome: Dome, texture: Array, blur: float) -> Shot:
    size = (WIDTH, round(WIDTH * shot.camera.size[1] / shot.camera.size[0]))
    camera = shot.camera.resized(size)
    empty = cv2.resize(shot.empty.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    usable = cv2.GaussianBlur(empty, (0, 0), blur) > 0.98
    if usable.mean() < 0.1:
        return shot
    real = _soft(cv2.resize(shot.picture, size, interpolation=cv2.INTER_AREA), blur)
    rays = camera.rays()[usable]
    lens = replace(camera, position=np.zeros(3), rotation=np.eye(3))
    nudged = rays + 1e-4 * np.cross(np.eye(3)[:, None], rays)
    flows = (lens.project(nudged) - lens.project(rays))[..., :2] / 1e-4  # (axis, pixel, 2) for a turn of one radian.

    turn = np.zeros(3)
    for _ in range(STEPS):
        turned = replace(camera, rotation=camera.rotation @ Rotation.from_rotvec(turn).as_matrix())
        drawn = _soft(paint_dome(turned, dome, texture), blur)
        errors = (drawn - real * gains(real, drawn, usable))[usable] / NOISE
        down, across = (slope[usable] / NOISE for slope in np.gradient(drawn, axis=(0, 1)))
        slopes = flows[..., :1] * across + flows[..., 1:] * down
        weighted = (slopes / (1 + (errors**2).sum(axis=1, keepdims=True) / 9)).reshape(3, -1)
        hessian = weighted @ slopes.reshape(3, -1).T + np.eye(3) / TURN**2
        turn -= np.linalg.solve(hessian, weighted @ errors.ravel() + turn / TURN**2)
    rotation = shot.camera.rotation @ Rotation.from_rotvec(turn).as_matrix()
    return replace(shot, camera=replace(shot.camera, rotation=rotation))


def _soft(picture: Array, blur: float) -> Array:
    return cv2.GaussianBlur(picture.astype(np.float32), (0, 0), blur)
