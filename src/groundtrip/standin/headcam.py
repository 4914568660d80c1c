"""Film the stand-in's person from their own head, which sways and follows the hand, through an imperfect lens."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, about_z, stream
from groundtrip.data.formats.video import encode
from groundtrip.rig.scenario import Item
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting, Surfaces, render
from groundtrip.sim.render.shapes import Triangles
from groundtrip.standin.person import LIMBS, Performance, perform
from groundtrip.standin.rig import StandIn

FPS = 30
TEXELS = 1000  # To a meter. The table is 1.6 m square, around the robot's base.
EDGE = 0.8
A4 = (0.297, 0.21)
SKINS = ((232, 180, 155), (198, 138, 105), (141, 92, 66), (92, 60, 46))
CUBES = ((30, 200, 210), (215, 50, 45), (235, 200, 50), (60, 160, 80))
CLUTTER = (((0.04, 0.04, 0.05), (0.3, 0.24)), ((0.07, 0.05, 0.012), (0.3, -0.26)))  # Half sizes and places.


@dataclass(frozen=True, eq=False)
class Room:
    """What stays the same between one person's videos."""

    table: Array  # Its texture.
    colors: Array  # Of the cube, the clutter and the limbs.
    focal: float  # In picture widths.
    distortion: float
    lighting: Lighting


def draw_room(seed: int, sheet: bool = True) -> Room:
    rng = stream(seed, "room")
    side = round(2 * EDGE * TEXELS)
    grain = gaussian_filter(rng.normal(0, 0.6, (side // 2, side // 2)), (10, 0.8))
    table = cv2.resize(1 + grain, (side, side))[..., None] * rng.uniform(0.7, 1.0) * np.array([185, 160, 130])
    for centre in rng.integers(0, side, (120, 2)).tolist():  # Knots and stains.
        cv2.circle(table, centre, int(rng.integers(2, 7)), (rng.uniform(0.4, 0.8) * table[0, 0]).tolist(), -1)
    if sheet:
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * A4 / 2 @ about_z(rng.normal(np.pi / 2, 0.1))[:2, :2]
        cv2.fillConvexPoly(
            table, np.round(TEXELS * (corners + np.array([0.385, 0]) + EDGE)).astype(int), (238, 238, 234)
        )
    skin, cube = SKINS[rng.integers(len(SKINS))], CUBES[rng.integers(len(CUBES))]
    colors = np.array([cube, *rng.uniform(40, 200, (len(CLUTTER), 3)), *[skin] * len(LIMBS)], float)
    lighting = Lighting(np.append(rng.normal(0, 0.15, 2), 0.3), 0.62, rng.uniform(0.15, 0.3))
    return Room(table.clip(0, 255).astype(np.uint8), colors, rng.uniform(0.62, 0.85), rng.uniform(-0.05, 0.0), lighting)


def film_person(
    rig: StandIn, room: Room, seed: int, path: Path, repetitions: int = 1, size: tuple[int, int] = (640, 360)
) -> Performance:
    """Write a video of the rig's task, and return the truth. Between repetitions the cube is put back by hand."""
    rng = stream(seed, "person")
    tasks = [rig.task.draw(rng, 0.0).items[0] for _ in range(repetitions)]
    trips: list[Item] = [tasks[0]]
    for task in tasks[1:]:
        trips += [replace(task, goal=task.position), task]
    performance = perform(trips, FPS, rng)
    path.write_bytes(encode(_frames(performance, room, tasks[0].size, size, rng), FPS, "h264"))
    return performance


def _frames(
    performance: Performance, room: Room, cube: Array, size: tuple[int, int], rng: np.random.Generator
) -> Iterator[Array]:
    shapes = _shapes(cube)
    count = len(performance.pinch)
    exposures = 1 + _wander(rng, count, 1, 0.04, 1.0)
    for frame, camera in enumerate(_head(performance, room, size, rng)):
        surfaces = Surfaces(room.colors, _table_in(camera, room), 0.0)
        picture = render(camera, shapes, *_poses(performance, frame), surfaces, room.lighting).color
        light = cv2.GaussianBlur(picture, (0, 0), 0.7 * size[0] / 640) * np.float32(exposures[frame, 0])
        yield (light + 3 * rng.standard_normal(light.shape, np.float32)).clip(0, 255).astype(np.uint8)


def _head(performance: Performance, room: Room, size: tuple[int, int], rng: np.random.Generator) -> Iterator[Camera]:
    """It sways by centimeters, turns by degrees, and looks a quarter of the way toward the hand."""
    count = len(performance.pinch)
    eyes = rng.normal([-0.1, 0.0, 0.48], 0.025) + _wander(rng, count, 3, 0.015, 0.6)
    gazes = 0.75 * np.array([0.27, 0.0, 0.0]) + 0.25 * gaussian_filter1d(performance.pinch, 0.4 * FPS, axis=0)
    turns = _wander(rng, count, 3, np.radians(1.2), 0.5) + _wander(rng, count, 3, np.radians(0.15), 0.05)
    for eye, gaze, turn in zip(eyes, gazes, turns, strict=True):
        camera = Camera.looking(eye, gaze, room.focal * size[0], size)
        rotation = camera.rotation @ Rotation.from_rotvec(turn).as_matrix()
        yield replace(camera, rotation=rotation, distortion=room.distortion)


def _wander(rng: np.random.Generator, count: int, columns: int, deviation: float, seconds: float) -> Array:
    smooth = gaussian_filter1d(rng.standard_normal((count, columns)), seconds * FPS, axis=0, mode="wrap")
    return np.asarray(deviation * smooth * np.sqrt(2 * np.sqrt(np.pi) * seconds * FPS))


def _table_in(camera: Camera, room: Room) -> Array:
    rays = (camera.rays() @ camera.rotation.T).astype(np.float32)
    ground = camera.position[:2] - rays[..., :2] * (camera.position[2] / np.minimum(rays[..., 2:], -1e-3))
    texels = (TEXELS * (ground + EDGE)).astype(np.float32)
    return cv2.remap(room.table, texels[..., 0], texels[..., 1], cv2.INTER_LINEAR, borderValue=(70, 70, 75))


def _shapes(cube: Array) -> Triangles:
    spec = mujoco.MjSpec()
    for half_size in (cube / 2, *(half_size for half_size, _ in CLUTTER)):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=half_size)
    for radius, length in LIMBS:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=[radius, length / 2, 0])
    model = spec.compile()
    return Triangles.of(model, range(model.ngeom))


def _poses(performance: Performance, frame: int) -> tuple[Array, Array]:
    """Every geom's position and rotation. Each limb keeps its length, from its first end."""
    ends = performance.limbs(frame)
    ways = (ends[:, 1] - ends[:, 0]) / np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1, keepdims=True)
    across = np.cross([0, 0, 1], ways)
    turns = across / np.linalg.norm(across, axis=1, keepdims=True) * np.arccos(ways[:, 2:])
    middles = ends[:, 0] + ways * np.array(LIMBS)[:, 1:] / 2
    positions = [performance.cube[frame], *([*place, half_size[2]] for half_size, place in CLUTTER), *middles]
    rotations = [about_z(performance.cube_yaw[frame]), *[np.eye(3)] * len(CLUTTER)]
    rotations += list(Rotation.from_rotvec(turns).as_matrix())
    return np.array(positions), np.reshape(rotations, (-1, 9))
