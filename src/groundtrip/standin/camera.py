"""The stand-in's camera. It shares the twin's rasterizer, under a lens, light, textures and noise of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, stream
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting, Surfaces
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.surroundings import paint_floor
from groundtrip.sim.render.views import View

NAME = "observation.images.front"
SIZE = (320, 240)
FINER = 2  # Each pixel averages this many samples each way, taken from a wider, ideal picture.
SORTED = ((235, 40, 130), (40, 215, 200))
ARMS = ((235, 120, 30), (60, 110, 220), (225, 60, 60), (150, 90, 200), (240, 205, 60), (70, 180, 110))


@dataclass(frozen=True, eq=False)
class HiddenCamera:
    truth: Camera
    ideal: View
    samples: Array  # (FINER^2, H, W) where in the ideal picture each pixel looks.
    shading: Array  # (H, W, 1) vignetting, and light that falls off across the scene.
    table: Array
    grain: Array
    arm: Array
    noise: float
    sorted_colors: Array = field(default_factory=lambda: np.array(SORTED))

    def picture(
        self, studio: SceneRenderer, floor: float, backdrop: Array, qpos: Array, lamp: Array, rng: np.random.Generator
    ) -> Array:
        surfaces = Surfaces(_colors(self, studio), backdrop, floor, self.truth.arm is not None, grain=self.grain)
        ideal = studio.picture(self.ideal, surfaces, qpos).color
        light = ideal.reshape(-1, 3).take(self.samples, axis=0).mean(axis=0, dtype=np.float32)
        light *= self.shading * (lamp * rng.normal(1, 0.01)).astype(np.float32)
        light = 255 * (light / 255) ** 0.9
        return (
            (light + self.noise * np.sqrt(light / 128) * rng.standard_normal(light.shape, np.float32))
            .clip(0, 255)
            .astype(np.uint8)
        )


@lru_cache(maxsize=64)
def _colors(camera: HiddenCamera, studio: SceneRenderer) -> Array:
    colors = studio.surfaces(camera.ideal).colors
    colors[(studio.labels[:-1] == 1) & (colors.sum(axis=1) > 200)] = camera.arm
    colors[studio.labels[:-1] == 2] = (30, 200, 210)
    for name, color in studio.sorted.items():
        colors[studio.names.index(name)] = camera.sorted_colors[color]
    return colors


@lru_cache(maxsize=4)
def empty_scene(camera: HiddenCamera, floor: float) -> Array:
    return paint_floor(camera.ideal.camera, floor, camera.table)


def draw_camera(
    seed: int, size: tuple[int, int] = SIZE, target: Sequence[float] = (0.13, 0.0, 0.08), around: float = 2.0,
    half_width: float = 160 / 520, focals: tuple[float, float] = (270, 380),
) -> HiddenCamera:  # fmt: skip
    """It stands up to `around` radians from the front, and sees `half_width` meters to each side of `target`."""
    rng = stream(seed, "stand-in camera")
    azimuth, elevation, focal = rng.uniform(-around, around), rng.uniform(0.45, 0.9), rng.uniform(*focals)
    aim, distance, focal = target + rng.normal(0, 0.015, 3), focal * half_width / 160, focal * size[0] / 320
    eye = aim + distance * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    rotation = (
        Camera.looking(eye, aim, focal, size).rotation @ Rotation.from_rotvec([0, 0, rng.normal(0, 0.06)]).as_matrix()
    )
    truth = Camera(eye, rotation, focal, size, latency=rng.uniform(0.03, 0.15))
    wide = (int(1.2 * FINER * size[0]), int(1.2 * FINER * size[1]))
    sun = Lighting(np.append(rng.normal(0, 0.15, 2), 0.3), 0.62, rng.uniform(0.15, 0.3))

    barrel, fourth, skew = rng.uniform(0.02, 0.2), rng.uniform(-0.05, 0.05), rng.normal(0, 0.002, 2)
    pixels = np.dstack(np.meshgrid(*map(np.arange, size))) - np.array(size) / 2
    flat = (pixels + (np.indices((FINER, FINER)).reshape(2, -1, 1, 1).transpose(1, 2, 3, 0) + 0.5) / FINER) / focal
    radius = (flat**2).sum(axis=-1, keepdims=True)
    spots = FINER * focal * (flat * (1 + barrel * radius + fourth * radius**2) + skew * radius) + np.array(wide) / 2
    samples = np.clip(spots.astype(int), 0, np.array(wide) - 1) @ [1, wide[0]]
    shading = (1 - 0.5 * radius[0]) * (1 + flat[0] @ rng.normal(0, 0.2, (2, 1)))

    wood = 1 + 2.5 * gaussian_filter(rng.normal(0, 0.2, (400, 400)), (6, 0.7))
    table = wood[..., None] * rng.uniform(0.7, 1.1) * np.array([185, 170, 150])
    for x, y in rng.integers(110, 290, (14, 2)):  # Papers and stains.
        table[x : x + rng.integers(5, 30), y : y + rng.integers(5, 30)] = rng.uniform(50, 220) + rng.normal(0, 8, 3)
    return HiddenCamera(
        truth,
        View(NAME, Camera(eye, rotation, FINER * focal, wide), (), lighting=sun),
        samples,
        shading.astype(np.float32),
        table.clip(0, 255).astype(np.uint8),
        rng.uniform(0.88, 1.08, (32, 32)),
        np.array(ARMS[rng.integers(len(ARMS))]),
        rng.uniform(2, 4),
    )
