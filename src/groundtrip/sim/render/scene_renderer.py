"""Take pictures of one scenario, at any positions of its joints."""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import mujoco
import numpy as np
from mujoco.batch import Batch
from PIL import Image

from groundtrip.arrays import Array, between_frames, stream
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.cables import Cable, draw_cable, hanging
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.opengl import OpenGLRenderer
from groundtrip.sim.render.rasterizer import (
    Picture,
    SurfacePoints,
    Surfaces,
    background,
    render,
    surface_points,
)
from groundtrip.sim.render.sensor import add_sensor_noise
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.render.skins import Skins
from groundtrip.sim.render.splats.drawing import Layer, draw
from groundtrip.sim.render.splats.layers import RAISED, hidden_behind, scanned_bodies
from groundtrip.sim.render.views import (
    CONTAINER,
    ENTITY,
    ITEM,
    MOUNT,
    PALETTE,
    RAW_BACKDROP,
    ROOT,
    SCENERY,
    View,
    item_key,
)
from groundtrip.sim.robots.outlines import HULL_GROUP, subtree
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.task import Task, with_defaults

LABELS = ("background", "arm", "item", "container", "other")
_OUT_OF_SIGHT = (0, 0, 100)


class SceneRenderer:
    def __init__(self, model: mujoco.MjModel, robot: Robot, task: Task, scenario: Scenario, floor: float) -> None:
        self.model = model
        self._robot = robot
        self._floor = floor
        self._batch = Batch(model, 1, nthread=1)
        self._batch.expand("opt.disableflags")[:] |= int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)  # It is only posed.
        task.place(self._batch, [scenario])
        self.qpos = self._batch.bind("qpos")[0]
        self._poses = (self._batch.bind("geom_xpos")[0], self._batch.bind("geom_xmat")[0])
        self._body_poses = (self._batch.bind("xpos")[0], self._batch.bind("xmat")[0])
        self._batch.forward()
        self._skins = Skins(model)

        self.names = [model.geom(geom).name for geom in range(model.ngeom)]
        items = (subtree(model, model.body(item.name).id) for item in with_defaults(task).item_bodies)
        self._item_bodies = set(chain.from_iterable(items))
        self.labels = np.array([*map(self._label, range(model.ngeom)), 0], np.uint8)  # By geom; -1 is the last.
        shown = [geom for geom in range(model.ngeom) if self._is_shown(geom)]
        self.sizes = self._batch.expand("geom_size")[0]
        self.shapes = Triangles.of(model, shown, self.sizes, self._batch.expand("geom_type")[0])
        self._scenery = [geom for geom, name in enumerate(self.names) if name.startswith(SCENERY)]
        self._arm_geom = int(np.argmax(self.labels == LABELS.index("arm")))  # Cables are labelled as this one is.
        self._mounts = [geom for geom, name in enumerate(self.names) if name.startswith(MOUNT)]
        self._surfaces_of: dict[View, Surfaces] = {}
        self.scanned = scanned_bodies(model, ROOT)
        self._layer_of: tuple[View, Layer] | None = None  # The last that was drawn.
        self.sorted = {f"item{slot}": item.color for slot, item in enumerate(scenario.items) if item.color is not None}
        things = {"item": scenario.items, "distractor": scenario.distractors}
        self.looks = {f"{kind}{k}": one.look for kind in things for k, one in enumerate(things[kind]) if one.look}

    def _is_shown(self, geom: int) -> bool:
        """Stands and shelves only hold the place of things that the backdrop shows."""
        placeholder = self.names[geom].startswith(("table", "stand", "shelf"))
        parked = np.abs(self._poses[0][geom]).max() >= 1.5
        return not (placeholder or parked or self.model.geom_group[geom] == HULL_GROUP)

    def _label(self, geom: int) -> int:
        body = self.model.geom_bodyid[geom]
        if 0 < body < self._robot.model.nbody:
            return LABELS.index("arm")
        if body in self._item_bodies:
            return LABELS.index(ITEM)
        return LABELS.index(CONTAINER if self.names[geom].startswith("wall") else "other")

    def surfaces(self, view: View) -> Surfaces:
        colors = (255.0 * self.model.geom_rgba[:, :3]).astype(float)
        for geom, name in enumerate(self.names):
            fitted = view.colors.get(name, view.colors.get(LABELS[self.labels[geom]]))
            if fitted is not None and not name.startswith(ENTITY):
                colors[geom] = fitted
        for name, look in self.looks.items():
            colors[self.names.index(name)] = view.colors.get(look, colors[self.names.index(name)])
        for name, color in self.sorted.items():
            colors[self.names.index(name)] = view.colors.get(item_key(color), PALETTE[color])
        rides = view.camera.arm is not None
        backdrop = np.full((2, 2, 3), RAW_BACKDROP, np.uint8) if view.backdrop is None else view.backdrop
        if not rides and backdrop.shape[1::-1] != view.camera.size:
            backdrop = np.array(Image.fromarray(backdrop).resize(view.camera.size, Image.Resampling.BILINEAR))
        atlas = view.textures.atlas(self.texture_keys(view))
        return Surfaces(colors, backdrop, self._floor, rides, dome=view.dome, atlas=atlas)

    def texture_keys(self, view: View) -> list[str | None]:
        """For each geom, the name of its texture: its own, or else that of its kind."""
        keys: list[str | None] = []
        for name, label in zip(self.names, self.labels, strict=False):
            has_own_color = name.startswith(ENTITY) or name in self.sorted
            key = self.looks.get(name, name)
            keys.append(None if has_own_color else key if key in view.textures.maps else LABELS[label])
        return keys

    def posed(self, qpos: Array) -> tuple[Array, Array]:
        """Every geom's position and rotation."""
        self.qpos[:] = qpos
        self._batch.forward(stage=mujoco.mjtStage.mjSTAGE_POS.value)
        return self._skins.draped(self._body_poses[0], *self._poses)

    def body_pose(self, body: int) -> tuple[Array, Array]:
        """As it was last posed."""
        return self._body_poses[0][body], self._body_poses[1][body].reshape(3, 3)

    def staged(self, view: View, qpos: Array) -> tuple[Camera, Array, Array]:
        """The camera in the base's frame, and every geom's position and rotation. What it does not see is far off."""
        camera, (positions, rotations) = view.camera, self.posed(qpos)
        if camera.arm is not None:
            camera = camera.carried(*self._robot.arms[camera.arm].poses(qpos[self._robot.qpos_index]))
            positions[self._mounts] = _OUT_OF_SIGHT  # A camera does not see its own bracket.
        elif view.backdrop is not None or view.scan:
            positions[self._scenery] = _OUT_OF_SIGHT
        return camera, positions, rotations

    def surface_points(self, view: View, qpos: Array) -> SurfacePoints:
        camera, positions, rotations = self.staged(view, qpos)
        return surface_points(camera, self.shapes, positions, rotations)

    def picture(
        self, view: View, surfaces: Surfaces, qpos: Array, opengl_renderer: OpenGLRenderer | None = None
    ) -> Picture:
        """Before the sensor's blur and noise."""
        camera, positions, rotations = self.staged(view, qpos)
        bench = self._bench_in(view, camera)
        if bench:
            toned = replace(bench, color=bench.color * view.scan_tone.astype(np.float32))
            backdrop = np.minimum(toned.over(background(camera, surfaces)), 255).astype(np.uint8)
            surfaces = replace(surfaces, backdrop=backdrop, is_floor=False, dome=None)
        if opengl_renderer:
            empty = background(camera, surfaces)
            picture = opengl_renderer.over(empty, camera, positions, rotations, surfaces.colors, view.lighting)
        else:
            picture = render(camera, self.shapes, positions, rotations, surfaces, view.lighting)
        for one in self.scanned:
            one.draw_over(picture, camera, *self.body_pose(one.body))
        for cable in view.cables:
            self._draw_cable(cable, camera, picture)
        if bench:
            hidden_behind(picture, bench, surfaces.backdrop)
        return picture

    def _bench_in(self, view: View, camera: Camera) -> Layer | None:
        """A fixed camera in its own place has a better picture of the bench than any scan."""
        rides = view.camera.arm is not None
        if view.scan is None or not (rides or view.backdrop is None):
            return None
        if rides or not self._layer_of or self._layer_of[0] is not view:
            self._layer_of = view, draw(view.scan, camera, self._floor + RAISED)
        return self._layer_of[1]

    def _draw_cable(self, cable: Cable, camera: Camera, picture: Picture) -> None:
        bodies = [self.model.body(name).id for name in cable.bodies]
        positions, rotations = self._body_poses
        points = hanging(cable, positions[bodies], rotations[bodies], self._floor)
        seen = (points - camera.position) @ camera.rotation
        layers = (picture.color, picture.depth, picture.geoms)
        draw_cable(seen, cable.radius, cable.color, self._arm_geom, camera.lens, *layers)

    def clip(
        self, view: View, qpos: Array, fps: float, seed: int, frames: Sequence[int] | None = None, opengl: bool = False
    ) -> Iterator[Picture]:
        """What the camera records at each of the `frames`, with its latency, as (T, nq) positions go by."""
        if view not in self._surfaces_of:  # A trial asks for one frame at a time.
            self._surfaces_of = {**dict(list(self._surfaces_of.items())[-7:]), view: self.surfaces(view)}
        surfaces, rng, (width, height) = self._surfaces_of[view], stream(seed, view.name), view.camera.size
        noise, geoms = _noise(width * height * 3, round(view.noise, 1)), self.shapes.mesh.geoms
        moments = np.array(range(len(qpos)) if frames is None else frames) - view.camera.latency * fps
        with (
            closing(OpenGLRenderer(self.model, geoms, self.sizes, view.camera.size))
            if opengl
            else nullcontext() as opengl_renderer
        ):
            for row in between_frames(qpos, moments):
                clean, start = self.picture(view, surfaces, row, opengl_renderer), rng.integers(width * height)
                gains = view.gains * view.metered_gain(clean.color) * (1 + view.exposure / 4 * rng.standard_normal())
                blurred = None if view.backdrop is None else clean.geoms
                color = add_sensor_noise(clean.color, gains, view.blur, noise[start:][: clean.color.size], blurred)
                yield Picture(color, clean.depth, clean.geoms)


@lru_cache(maxsize=8)
def _noise(count: int, deviation: float) -> Array:
    return deviation * stream(0, "sensor").standard_normal(2 * count, np.float32)
