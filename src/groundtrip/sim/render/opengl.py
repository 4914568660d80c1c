"""MuJoCo's own renderer, where the machine has one. It draws no lens distortion and no shadow."""

import importlib
import os
import subprocess
import sys
from functools import cache

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.sim.render.rasterizer import Lighting, Picture

FAR = 10.0
BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl", "glfw")}
_PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).render()"


@cache
def backend() -> str:
    """A missing or broken driver can abort a process, so each is first tried in one of its own."""
    names = backends(sys.platform, os.environ.get("MUJOCO_GL", ""))
    for name in filter(_works, names):
        return name
    raise GroundtripError(
        f"OpenGL does not work here through {' or '.join(names)}. Install a driver for one, or leave out --opengl."
    )


def backends(platform: str, preferred: str) -> list[str]:
    """Those that MuJoCo has on a platform, with the one that `MUJOCO_GL` names first."""
    names = BACKENDS.get(platform, ("glfw",))
    return sorted(names, key=lambda name: name != preferred.strip().lower())


def _works(name: str) -> bool:
    probe = [sys.executable, "-I", "-c", _PROBE]
    try:
        process = subprocess.run(probe, env=os.environ | {"MUJOCO_GL": name}, capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return False
    return process.returncode == 0


class OpenGLRenderer:
    """Draws the given geoms of a model. Use it from one thread."""

    def __init__(self, model: mujoco.MjModel, geoms: Array, sizes: Array, size: tuple[int, int]) -> None:
        self._gl = importlib.import_module(f"mujoco.{backend()}").GLContext(*size)
        self._gl.make_current()
        model = model.__copy__()
        model.vis.global_.offwidth, model.vis.global_.offheight = size
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        self._context, self._scene = mujoco.MjrContext(model, 50), mujoco.MjvScene(model, len(geoms))
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._geoms, self._rectangle = geoms, mujoco.MjrRect(0, 0, *size)
        self._scene.ngeom, self._scene.nlight, self._scene.flags[:] = len(geoms), 1, 0
        self._scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = 1
        self._shown = self._scene.geoms[: len(geoms)]
        for number, (shown, geom) in enumerate(zip(self._shown, geoms, strict=True)):
            mujoco.mjv_initGeom(shown, model.geom_type[geom], sizes[geom], np.zeros(3), np.eye(3).ravel(), np.ones(4))
            shown.dataid, shown.segid, shown.specular = max(2 * model.geom_dataid[geom], -1), number, 0

    def colors(self, camera: Camera, positions: Array, rotations: Array, colors: Array, lighting: Lighting) -> Array:
        self._gl.make_current()
        for shown, geom in zip(self._shown, self._geoms, strict=True):
            shown.pos, shown.mat, shown.rgba[:3] = positions[geom], rotations[geom].reshape(3, 3), colors[geom] / 255
        for eye in self._scene.camera:
            eye.pos, eye.forward, eye.up = camera.position, camera.rotation[:, 2], -camera.rotation[:, 1]
            eye.frustum_near, eye.frustum_far, eye.frustum_center = NEAR, FAR, 0
            eye.frustum_width = NEAR * camera.size[0] / 2 / camera.focal
            eye.frustum_top = NEAR * camera.size[1] / 2 / (camera.focal * camera.stretch)
            eye.frustum_bottom = -eye.frustum_top
        light, strength = self._scene.lights[0], np.linalg.norm(lighting.light) + 1e-9
        light.type, light.dir = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, -lighting.light / strength
        light.ambient[:], light.diffuse[:] = lighting.ambient - strength / 3, strength
        return self._read(None)

    def over(self, backdrop: Array, *scene: Camera | Array | Lighting) -> Picture:
        """The picture that `colors` gives for the same arguments, over a backdrop and with depth and geoms."""
        color, depth = self.colors(*scene), np.empty(backdrop.shape[:2], np.float32)  # type: ignore[arg-type]
        segmenting = [mujoco.mjtRndFlag.mjRND_SEGMENT.value, mujoco.mjtRndFlag.mjRND_IDCOLOR.value]
        self._scene.flags[segmenting] = 1
        numbers = self._read(depth).astype(int) @ [1, 2**8, 2**16]
        self._scene.flags[segmenting] = 0
        meters = (numbers > 0) * NEAR / (1 - depth[::-1] * (1 - NEAR / FAR))
        geoms = np.append(-1, self._geoms)[numbers].astype(np.int16)
        return Picture(np.where(numbers[..., None] > 0, color, backdrop), meters.astype(np.float32), geoms)

    def _read(self, depth: Array | None) -> Array:
        color = np.empty((self._rectangle.height, self._rectangle.width, 3), np.uint8)
        mujoco.mjr_render(self._rectangle, self._scene, self._context)
        mujoco.mjr_readPixels(color, depth, self._rectangle, self._context)
        return color[::-1]

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()
