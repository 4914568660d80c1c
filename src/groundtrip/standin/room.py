"""The cube stand-in amid clutter, with only a camera on its wrist. It can be photographed with an imperfect phone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from pathlib import Path

import cv2
import mujoco
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, stream
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.surroundings import paint_floor
from groundtrip.standin.camera import HiddenCamera, draw_camera
from groundtrip.standin.rig import HOME, StandIn

WORK = np.array([0.21, 0.0])
THINGS = 14
TEXELS = 1600
PHONE_SIZE = (640, 480)
_AHEAD = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])


class RoomStandIn(StandIn):
    camera_name = "observation.images.wrist"

    def _build(self, spec: mujoco.MjSpec) -> None:
        """The clutter stands around the work, where the arm does not go."""
        super()._build(spec)
        rng = stream(self._hidden.seed, "clutter")
        for number, bearing in enumerate(np.linspace(-2.1, 2.1, THINGS) + rng.normal(0, 0.08, THINGS)):
            half = rng.uniform([0.012, 0.012, 0.01], [0.04, 0.04, 0.08])
            place = WORK + rng.uniform(0.2, 0.34) * np.array([np.cos(bearing), np.sin(bearing)])
            turn = Rotation.from_euler("z", rng.uniform(0, np.pi)).as_quat(scalar_first=True)
            spec.worldbody.add_geom(
                name=f"clutter{number}", type=mujoco.mjtGeom.mjGEOM_BOX, size=half, quat=turn, contype=0, conaffinity=0,
                pos=[*place, self._hidden.table + half[2]], rgba=[*rng.uniform(0.1, 0.9, 3), 1],
            )  # fmt: skip

    @cached_property
    def camera(self) -> HiddenCamera:
        rng, lens = stream(self._hidden.seed, "wrist"), draw_camera(self._hidden.seed, focals=(170, 210))
        position = np.array([-0.05, -0.045, 0.012]) + rng.normal(0, 0.003, 3)
        rotation = Rotation.from_euler("zx", rng.normal([25, 0], 3), degrees=True).as_matrix() @ _AHEAD
        return _mounted(replace(lens, table=_littered(lens.table, rng)), position, rotation, 0)

    def backdrops(self, trial: int, frames: Sequence[int]) -> Iterator[Array]:
        return repeat(self.camera.table, len(frames))


def _littered(table: Array, rng: np.random.Generator) -> Array:
    """With scribbles and crumbs, which a near camera resolves."""
    table = cv2.resize(table, (TEXELS, TEXELS), interpolation=cv2.INTER_CUBIC)
    for start in rng.integers(0, TEXELS, (2500, 2)):
        stroke = start + np.cumsum(rng.integers(-7, 8, (4, 2)), axis=0)
        color = table[start[1], start[0]] * rng.uniform(0.45, 1.25)
        cv2.polylines(table, [stroke], False, color.tolist(), int(rng.integers(1, 4)), cv2.LINE_AA)
    return table


def _mounted(lens: HiddenCamera, position: Array, rotation: Array, arm: int | None) -> HiddenCamera:
    def posed(camera: Camera) -> Camera:
        return replace(camera, position=position, rotation=rotation, arm=arm)

    return replace(lens, truth=posed(lens.truth), ideal=replace(lens.ideal, camera=posed(lens.ideal.camera)))


def photograph(rig: RoomStandIn, folder: Path, seed: int, count: int = 48) -> None:
    """Twice around the bench, with the arm at rest and no cube. Exposure and tint vary, and the hand shakes."""
    rng, floor, own = stream(seed, "phone"), rig.task.table, rig.camera  # type: ignore[attr-defined]
    phone = draw_camera(seed + 10**6, PHONE_SIZE, focals=(230, 270))
    phone = replace(phone, grain=own.grain, arm=own.arm, ideal=replace(phone.ideal, lighting=own.ideal.lighting))
    studio = SceneRenderer(rig.model, rig.robot, rig.task, Scenario(HOME, ()), floor)
    qpos = studio.qpos.copy()
    rig.robot.set_pose(qpos, HOME)
    folder.mkdir(parents=True)
    for number, bearing in enumerate(np.linspace(0, 4 * np.pi, count, endpoint=False)):
        radius, height = (0.42, 0.36) if bearing < 2 * np.pi else (0.16, 0.34)
        eye = np.append(WORK + radius * np.array([np.cos(bearing), np.sin(bearing)]), floor + height)
        aim = Camera.looking(eye + rng.normal(0, 0.02, 3), np.append(WORK + rng.normal(0, 0.03, 2), floor), 1, (1, 1))
        shot = _mounted(
            phone, aim.position, aim.rotation @ Rotation.from_rotvec(rng.normal(0, 0.04, 3)).as_matrix(), None
        )
        lamp = np.exp(rng.normal(0, 0.08) + rng.normal(0, 0.02, 3))
        picture = shot.picture(studio, floor, paint_floor(shot.ideal.camera, floor, own.table), qpos, lamp, rng)
        shaken = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.2, 1.0), sigmaY=rng.uniform(0.2, 1.0))
        Image.fromarray(shaken).save(folder / f"photo-{number:02}.jpg", quality=85)
