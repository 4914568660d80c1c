"""Bring a fixed camera's fit from a pixel to a fraction of one, by matching rendered colors to recorded ones.

An outline leaves distance and focal length to trade off. Edges within the arm, and where between two pixels each
edge lies, tell them apart. Each step moves the rendered edges along their gradients, as optical flow does.
"""

from dataclasses import dataclass, replace

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter, minimum_filter

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Lighting, Surfaces, render
from groundtrip.sim.render.shapes import Triangles
from groundtrip.sim.robots.outlines import HULL_GROUP
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras import evidence
from groundtrip.world.cameras.fixed import FixedFit, Solution

FRAMES, PIXELS = 36, 1200  # For each station, and of each frame.
BLURS = (1.6,) * 5 + (0.8,) * 9  # In pixels, step by step.
OUTLIER = 20.0  # Levels of 255.
MOST_FACES = 30_000
CLOSE = 0.85  # The least overlap of outlines. A model that is less like the arm is led astray by finer detail.


@dataclass(frozen=True, eq=False)
class _Frame:
    """The pixels of one picture that lie on edges, each with the nearest point of the arm."""

    misses: Array  # (P, 3)
    slopes: Array  # (P, 3, 2) of the rendered colors, across and down.
    points: Array  # (P, 3) with every joint at zero.
    links: Array


class _Model:
    """The robot's triangles with every joint at zero. Each is drawn as a geom of its own, to tell which one shows."""

    def __init__(self, robot: Robot, fit: FixedFit) -> None:
        model, data, self._outline = robot.model, mujoco.MjData(robot.model), fit.outline()
        data.qpos[:] = 0
        mujoco.mj_kinematics(model, data)
        drawn = np.flatnonzero(model.geom_group != HULL_GROUP)
        parts = Triangles.of(model, drawn.tolist())
        turns = data.geom_xmat[parts.owners].reshape(-1, 3, 3)
        corners = (data.geom_xpos[parts.owners] + np.einsum("vij,vj->vi", turns, parts.vertices))[parts.faces]
        self.geoms, count = parts.owners[parts.faces[:, 0]], len(corners)
        self.links = self._outline.links[self._outline.edges[self._outline.pieces[:-1], 0]][
            drawn.searchsorted(self.geoms)
        ]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        self.normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)
        self._shapes = Triangles(
            corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3), np.repeat(range(count), 3)
        )

    def poses(self, angles: Array) -> tuple[Array, Array]:
        """(N, links, 3) shifts and (N, links, 3, 3) rotations."""
        count = angles.shape[1] + 1
        axes = np.tile(np.eye(4, 3, -1), (count, 1))
        placed = self._outline.place(axes, np.repeat(range(count), 4), angles).reshape(len(angles), count, 4, 3)
        return placed[:, :, 0], (placed[:, :, 1:] - placed[:, :, :1]).swapaxes(2, 3)

    def draw(self, camera: Camera, shifts: Array, turns: Array) -> tuple[Array, Array]:
        """Each pixel's triangle and depth."""
        blank = Surfaces(np.zeros((len(self.links), 3)), np.zeros((*camera.size[::-1], 3), np.uint8), -1.0)
        poses = (shifts[self.links], turns[self.links].reshape(-1, 9))
        picture = render(camera, self._shapes, *poses, blank, Lighting(shadow=0.0))
        return picture.geoms, picture.depth


def polished(robot: Robot, fit: FixedFit, rough: Solution) -> Solution:
    """The solution, with each zero within half a turn of the readings."""
    close = all(fit.overlap(rough, k) > CLOSE for k in range(len(fit.stations)))
    model = _Model(robot, fit)
    best = _best(model, fit, rough) if close and len(model.links) <= MOST_FACES else rough
    turns = np.round(fit.angles(best, 0).mean(axis=0) / (2 * np.pi))
    return replace(best, zeros=best.zeros - 2 * np.pi * turns)


def _best(model: _Model, fit: FixedFit, rough: Solution) -> Solution:
    backdrops = []
    for k, station in enumerate(fit.stations):
        empties, known = map(np.array, zip(*(fit.background(rough, k, take) for take in station.takes), strict=True))
        backdrops.append(evidence.filled(*evidence.uncovered(empties, ~known)).astype(np.float32))
    starts, usual = [rough], fit.stations[0].angles(0).mean(axis=0)
    if reversed_rolls := [j for j in fit.rolls if rough.signs[j] < 0]:  # A wrist that hardly turns hides its sign.
        signs = np.where(np.isin(range(len(usual)), reversed_rolls), 1.0, rough.signs)
        starts.append(replace(rough, signs=signs, zeros=rough.zeros + (rough.signs - signs) * usual))
    found = [_descend(model, fit, start, backdrops) for start in starts]
    return min(found, key=lambda solution: solution.cost * (1 + 0.02 * (solution.signs < 0).sum()))


def _descend(model: _Model, fit: FixedFit, solution: Solution, backdrops: list[Array]) -> Solution:
    steps = fit.steps(solution, stretch=False)
    free = np.flatnonzero(steps[: len(steps) - len(solution.bracket)])
    for blur in BLURS:
        normal, pull, costs = 1e-2 * np.eye(len(free)), np.zeros(len(free)), []
        nudged = [fit.moved(solution, 0.01 * steps * (np.arange(len(steps)) == i)) for i in free]
        for k, station in enumerate(fit.stations):
            rows = np.unique(np.linspace(0, len(station.pictures) - 1, FRAMES).astype(int))
            frames = _compare(model, fit, solution, k, rows, backdrops[k], blur)
            misses, slopes = (np.concatenate([getattr(f, name) for f in frames]) for name in ("misses", "slopes"))
            now = _pixels(model, fit, solution, k, rows, frames)
            flows = np.stack([_pixels(model, fit, other, k, rows, frames) - now for other in nudged], axis=2) / 0.01
            squared = (misses**2).sum(axis=1) / OUTLIER**2
            weights = 1 / np.sqrt(1 + squared) / OUTLIER
            design = (-(slopes @ flows) * weights[:, None, None]).reshape(-1, len(free))
            normal += design.T @ design
            pull += design.T @ (misses * weights[:, None]).ravel()
            costs.append(np.log1p(squared).mean())
        change = np.zeros(len(steps))
        change[free] = 1.5 * np.linalg.solve(normal + np.eye(len(free)), pull)  # Robust weights shorten each step.
        solution = replace(fit.moved(solution, steps * change / max(1, np.abs(change).max())), cost=np.mean(costs))
        if blur == BLURS[-1] and np.abs(change).max() < 0.01:
            break
    return solution


def _pixels(model: _Model, fit: FixedFit, solution: Solution, k: int, rows: Array, frames: list[_Frame]) -> Array:
    poses = zip(frames, *model.poses(fit.angles(solution, k)[rows]), strict=True)
    points = [shifts[f.links] + np.einsum("pij,pj->pi", turns[f.links], f.points) for f, shifts, turns in poses]
    return fit.camera(solution, k).project(np.concatenate(points))[:, :2]


def _compare(
    model: _Model, fit: FixedFit, solution: Solution, k: int, rows: Array, backdrop: Array, blur: float
) -> list[_Frame]:
    camera, pictures = fit.camera(solution, k), fit.stations[k].pictures[rows]
    (shifts, turns), (width, height) = model.poses(fit.angles(solution, k)[rows]), camera.size
    drawn = [model.draw(camera.resized((2 * width, 2 * height)), *pose) for pose in zip(shifts, turns, strict=True)]
    normals = np.einsum("nfij,fj->nfi", turns[:, model.links], model.normals)
    colors, rays = _colors(model, [faces[::2, ::2] for faces, _ in drawn], normals, pictures), camera.rays()
    frames, behind = [], np.stack(np.gradient(gaussian_filter(backdrop, (blur, blur, 0)), axis=(1, 0)), axis=3)
    for n, (faces, depth) in enumerate(drawn):
        ys, xs = (np.flatnonzero((faces[::2, ::2] >= 0).any(axis=axis)) for axis in (1, 0))
        top, left = (max(ends[0] - 6, 0) if len(ends) else 0 for ends in (ys, xs))
        bottom, right = (ends[-1] + 7 if len(ends) else 3 for ends in (ys, xs))
        box, fine = np.s_[top:bottom, left:right], np.s_[2 * top : 2 * bottom, 2 * left : 2 * right]
        faces, depth = faces[fine], depth[fine][::2, ::2]
        arm = np.mean([colors[n].take(faces[y::2, x::2], axis=0) for y in (0, 1) for x in (0, 1)], axis=0)
        whole = gaussian_filter(arm[..., :3] + (1 - arm[..., 3:]) * backdrop[box], (blur, blur, 0))
        slopes = np.stack(np.gradient(whole, axis=(1, 0)), axis=3)
        slopes -= (1 - gaussian_filter(arm[..., 3], blur))[..., None, None] * behind[box]
        # An edge moves with whatever is nearest the camera there.
        order = np.where(depth > 0, np.round(1e4 * depth.astype(float)), 1e6) * depth.size
        nearest = minimum_filter(order + np.arange(depth.size).reshape(depth.shape), 5).ravel().astype(np.int64)
        strength = (slopes**2).sum(axis=(2, 3)).ravel() * (nearest < 1e6 * depth.size)
        chosen = np.flatnonzero(strength > 25)
        chosen = chosen[:: max(1, len(chosen) // PIXELS)]
        source = nearest[chosen] % depth.size
        links = model.links[faces[::2, ::2].ravel()[source]]
        world = camera.position + (rays[box].reshape(-1, 3)[source] * depth.ravel()[source, None]) @ camera.rotation.T
        misses = gaussian_filter(pictures[n][box].astype(np.float32), (blur, blur, 0)) - whole
        points = np.einsum("pji,pj->pi", turns[n, links], world - shifts[n, links])
        frames.append(_Frame(misses.reshape(-1, 3)[chosen], slopes.reshape(-1, 3, 2)[chosen], points, links))
    return frames


def _colors(model: _Model, faces: list[Array], normals: Array, pictures: Array) -> Array:
    """(N, faces + 1, 4) each triangle's color and cover: its geom's color, under one light. The last is empty."""
    shown = np.array(faces)
    geoms = np.append(model.geoms, -1)[shown]
    inside = (minimum_filter(geoms, (1, 3, 3)) == -minimum_filter(-geoms, (1, 3, 3))) & (shown >= 0)
    real, owners, facing = pictures[inside].astype(float), geoms[inside], normals[np.nonzero(inside)[0], shown[inside]]
    albedo, shade = np.tile(real.mean(axis=0), (model.geoms.max() + 1, 1)), np.ones(len(real))
    for _ in range(2):
        for geom in np.unique(owners):
            albedo[geom] = np.median(real[owners == geom] / shade[owners == geom, None], axis=0)
        design = np.column_stack([np.ones(len(real)), facing]) * albedo[owners].sum(axis=1, keepdims=True)
        light = np.linalg.lstsq(design, real.sum(axis=1))[0]
        shade = np.maximum(light[0] + facing @ light[1:], 0.2)
    colors = np.zeros((len(normals), len(model.geoms) + 1, 4), np.float32)
    colors[:, :-1, :3], colors[:, :-1, 3] = albedo[model.geoms] * (light[0] + normals @ light[1:])[..., None], 1
    return colors
