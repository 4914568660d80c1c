"""The shadow's direction, softness and strength, from how the background darkens as the robot moves."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.rasterizer import Lighting, cast_shadows
from groundtrip.sim.render.shadows import table_cover
from groundtrip.sim.render.shapes import Triangles
from groundtrip.world.cameras.look.samples import Moment

WIDTH = 64  # Pictures are shrunk to this.
MOST_FRAMES = 24
STRONGEST = 0.75
LEAST_EXPLAINED = 0.01  # Of the variance. A shadow that explains less is taken to be faint and from above.
UNSEEN = Lighting(shadow=0.08, softness=0.25, slant=np.zeros(2))
_SLANTS = [np.array([x, y]) for x in np.arange(-1.8, 1.9, 0.6) for y in np.arange(-1.8, 1.9, 0.6) if np.hypot(x, y) < 2]
_MOVES = np.vstack([np.eye(3), -np.eye(3)])


class ShadowFit:
    def __init__(self, shapes: Triangles, floor: float, moments: Sequence[Moment], is_fixed: bool) -> None:
        self._shapes, self._floor, self._moments, self._is_fixed = shapes, floor, moments, is_fixed
        width, height = moments[0].camera.size
        self._size = (WIDTH, max(round(WIDTH * height / width), 2))
        self._cameras = [moment.camera.resized(self._size) for moment in moments]
        real = np.array([self._shrunk(moment.picture).mean(axis=2) for moment in moments])
        self._lit = np.array([self._shrunk(moment.background).mean(axis=2) for moment in moments])
        near = [cv2.dilate(self._shrunk(moment.seen.geoms >= 0), np.ones((3, 3))) for moment in moments]
        self._open = (np.array(near) == 0).astype(np.float32)
        # Whatever is much darker or brighter than a shadow leaves the table is a cable, an object or a person.
        gains = [
            np.median(r[o > 0] / (b[o > 0] + 1)) if o.any() else 1
            for r, b, o in zip(real, self._lit, self._open, strict=True)
        ]
        self._real = real / np.maximum(gains, 0.1).astype(np.float32)[:, None, None]
        change = self._real - self._lit
        self._open *= (change > -STRONGEST * self._lit) & (change < 0.4 * self._lit + 10)
        self._darkening = self._centred(-change)

    def _shrunk(self, picture: Array) -> Array:
        return cv2.resize(picture.astype(np.float32), self._size, interpolation=cv2.INTER_AREA)

    def _centred(self, values: Array) -> Array:
        """Without what a fixed camera always sees at a pixel, or a moving one all over a picture."""
        axes = 0 if self._is_fixed else (1, 2)
        means = (values * self._open).sum(axes, keepdims=True) / (self._open.sum(axes, keepdims=True) + 1e-3)
        return (values - means) * self._open

    def _covers(self, lighting: Lighting) -> Array:
        covers = np.empty_like(self._lit)
        for cover, camera, moment in zip(covers, self._cameras, self._moments, strict=True):
            shadows = cast_shadows(self._shapes, moment.positions, moment.rotations, self._floor, lighting)
            cover[:] = table_cover(shadows, camera.rays(), camera.pose, self._floor, 1)[:-1, :-1]
        return covers

    def unshaded(self, backdrop: Array, lighting: Lighting) -> Array:
        """A fixed camera's background, made as much brighter as it takes for the drawn shadow not to fall twice."""
        expected = self._lit * (1 - lighting.shadow * self._covers(lighting))
        wanted = ((self._real - expected) * self._open).sum(axis=0), (expected * self._open).sum(axis=0)
        missing, total = (cv2.GaussianBlur(part, (0, 0), 1.5) for part in wanted)
        most = 1 / (1 - lighting.shadow * self._covers(lighting).mean(axis=0)) - 1
        gains = 1 + np.clip((missing + 20 * most) / (total + 20), 0, most)
        gains = cv2.resize(gains, backdrop.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return np.clip(backdrop * gains[..., None] + 0.5, 0, 255).astype(np.uint8)

    def _explained(self, lighting: Lighting) -> tuple[float, float]:
        """The share of the darkening's variance that this shadow explains, and the strength at which it does."""
        covers = self._covers(lighting)
        predicted, seen = self._centred(covers * self._lit).ravel(), self._darkening.ravel()
        strength = float(np.clip(predicted @ seen / (predicted @ predicted + 1e3), 0, STRONGEST))
        return float(1 - ((seen - strength * predicted) ** 2).sum() / (seen @ seen + 1e-6)), strength

    def best(self) -> Lighting:
        """A search over slants, then a pattern search over the slant and the logarithm of the softness."""

        def lighting_at(point: Array) -> Lighting:
            return Lighting(slant=point[:2], softness=float(np.clip(np.exp(point[2]), 0.02, 0.6)))

        def score(point: Array) -> float:
            return self._explained(lighting_at(point))[0]

        point = max((np.append(slant, np.log(0.2)) for slant in _SLANTS), key=score)
        best = score(point)
        for step in (0.3, 0.3, 0.15, 0.15, 0.07):
            for move in step * _MOVES * [1, 1, 2]:
                if (tried := score(point + move)) > best:
                    point, best = point + move, tried
        if best < LEAST_EXPLAINED:
            return UNSEEN
        return replace(lighting_at(point), shadow=self._explained(lighting_at(point))[1])
