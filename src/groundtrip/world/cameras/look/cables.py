"""Cables that hang from the arm, found as thin lines that the twin's pictures lack and that move with a link."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import mujoco
import numpy as np
from scipy.optimize import differential_evolution

from groundtrip.arrays import Array, stream
from groundtrip.sim.render.cables import WORLD, Cable, chain_length
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Picture
from groundtrip.sim.robots.robot import Robot

MOST_CABLES = 2
SEARCHED_FRAMES = 20
WANDER = 0.012  # Of the picture's width: how far a real cable strays from where its ties would put it.
THICKEST = 0.022  # Of the picture's width.
CONTRAST = 40.0  # Levels of 255, at which a line counts in full.
FAINTEST = 0.3  # The share of a cable's length that must lie on a line for it to gain anything.
LEAST_GAIN = 0.04  # In picture widths of line, in each frame that the search did not see.
_SHARES = (np.arange(16, dtype=np.float32) + 0.5) / 16


@dataclass(frozen=True, eq=False)
class _Evidence:
    camera: Camera
    floor: float
    lines: Array  # (N, H, W) from 0 to 1.
    clear: Array  # (N, H, W) away from the robot, whose own dark lines would mislead.
    positions: Array  # (N, bodies, 3)
    rotations: Array  # (N, bodies, 3, 3)

    def frames(self, rows: Array) -> "_Evidence":
        columns = (self.lines, self.clear, self.positions, self.rotations)
        return _Evidence(self.camera, self.floor, *(column[rows] for column in columns))

    def blurred(self, pixels: float) -> "_Evidence":
        """With each line widened, and as strong in its middle as before."""
        wide = [cv2.GaussianBlur(lines, (0, 0), pixels) for lines in self.lines]
        return replace(self, lines=np.minimum(np.array(wide) * np.hypot(1, pixels), 1))

    def trace(self, bodies: Sequence[int], values: Array) -> tuple[tuple[Array, Array, Array], Array]:
        """For (C, 7) pairs of ties with a sag: the (N, C, P) pixels along each cable, and the length seen at each."""
        start, end = (
            self.positions[:, None, body] + ties @ self.rotations[:, body].swapaxes(1, 2)
            for body, ties in zip(bodies, (values[:, :3], values[:, 3:6]), strict=True)
        )
        points = start[:, :, None] + _SHARES[:, None] * (end - start)[:, :, None]
        drops = (values[:, 6] * np.linalg.norm(end - start, axis=2))[..., None] * 4 * _SHARES * (1 - _SHARES)
        points[..., 2] = np.maximum(points[..., 2] - drops, np.minimum(points[..., 2], self.floor))
        columns, rows, depths = np.moveaxis(self.camera.project(points), -1, 0)
        width, height = self.camera.size
        lengths = np.minimum(np.hypot(np.gradient(columns, axis=2), np.gradient(rows, axis=2)) / width, 0.1)
        lengths *= (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height) & (depths > 0.05)
        frames = np.arange(len(points))[:, None, None]
        pixels = (frames, np.clip(rows, 0, height - 1).astype(int), np.clip(columns, 0, width - 1).astype(int))
        return pixels, lengths * self.clear[pixels]

    def gain(self, bodies: Sequence[int], values: Array) -> Array:
        pixels, lengths = self.trace(bodies, values)
        return np.asarray(((self.lines[pixels] - FAINTEST) * lengths).sum(axis=2).mean(axis=0))


def fit_cables(
    robot: Robot, camera: Camera, floor: float, angles: Array, pictures: Array, drawn: Sequence[Picture]
) -> tuple[Cable, ...]:
    """From a fixed camera's pictures and the twin's, at the same (N, J) angles. Only dark cables are looked for."""
    spans = _spans(robot, floor)
    if len(pictures) < 8 or not spans:
        return ()
    lines = np.array([_lines(real, own.color) for real, own in zip(pictures, drawn, strict=True)])
    clear = np.array([cv2.dilate((own.geoms >= 0).astype(np.uint8), np.ones((3, 3))) == 0 for own in drawn])
    moving = np.maximum(lines - np.sort(lines, axis=0)[len(lines) // 4], 0) * clear
    evidence = _Evidence(camera, floor, moving, clear, *_body_poses(robot, angles))
    cables = []
    for _ in range(MOST_CABLES):
        rough = evidence.blurred(WANDER * camera.size[0])
        is_searched = stream(0, "cables").permutation(len(pictures)) < min(len(pictures) // 2, SEARCHED_FRAMES)
        searched, unseen = rough.frames(is_searched), rough.frames(~is_searched)
        options = [(bodies, _search(searched, bodies, bounds), bounds) for bodies, bounds in spans]
        gains = [unseen.gain(bodies, values[None])[0] for bodies, values, _ in options]
        if max(gains) < LEAST_GAIN:
            break
        bodies, values, bounds = options[np.argmax(gains)]
        values = _search(evidence.blurred(WANDER * camera.size[0] / 2), bodies, bounds, values)
        cables.append(_cable(robot.model, evidence, pictures, bodies, values))
        evidence = _without(evidence, bodies, values)
    return tuple(cables)


def _lines(real: Array, drawn: Array) -> Array:
    """How much darker than both its sides each pixel is, beyond what the twin draws there."""
    side = round(THICKEST * real.shape[1]) // 2 * 2 + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(side, 3),) * 2)
    real_gray, drawn_gray = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (real, drawn))
    dips, known = (cv2.morphologyEx(gray, cv2.MORPH_BLACKHAT, kernel) for gray in (real_gray, drawn_gray))
    new = np.minimum(cv2.subtract(dips, cv2.dilate(known, np.ones((3, 3)))), cv2.subtract(drawn_gray, real_gray))
    return np.clip(new.astype(np.float32) / CONTRAST - 0.25, 0, 1)


def _body_poses(robot: Robot, angles: Array) -> tuple[Array, Array]:
    data, positions, rotations = mujoco.MjData(robot.model), [], []
    for row in angles:
        robot.set_pose(data.qpos, row)
        mujoco.mj_kinematics(robot.model, data)
        positions.append(data.xpos.copy())
        rotations.append(data.xmat.reshape(-1, 3, 3).copy())
    return np.array(positions), np.array(rotations)


def _spans(robot: Robot, floor: float) -> list[tuple[tuple[int, int], Array]]:
    """The pairs of bodies that a cable may join, each with the (7, 2) bounds of its ties and its sag."""
    model, spans = robot.model, []
    for arm, links in zip(robot.arms, robot.arm_links, strict=True):
        reach = chain_length(model, links)
        near = np.array([-0.15, 0.15]) * reach
        on_table = np.vstack([arm.base[:2, None] + [-reach, reach], [floor, floor + 0.3 * reach]])
        for place in range(max(len(links) - 4, 1), len(links) if all(model.body(k).name for k in links) else 0):
            link, earlier = links[place], links[max(place - 2, 0)]
            for other, box in ((0, on_table), (earlier, model.body_ipos[earlier, :, None] + near)):
                spans.append(((link, other), np.vstack([model.body_ipos[link, :, None] + near, box, [0, 0.5]])))
    return spans


def _search(evidence: _Evidence, bodies: Sequence[int], bounds: Array, start: Array | None = None) -> Array:
    if start is not None:
        bounds = np.clip(start[:, None] + 0.15 * np.diff(bounds) * [-1, 1], bounds[:, :1], bounds[:, 1:])
    found = differential_evolution(
        lambda values: -evidence.gain(bodies, values.T),
        bounds,
        popsize=6,
        maxiter=25,
        tol=0,
        seed=0,
        polish=False,
        updating="deferred",
        vectorized=True,
    )
    return np.asarray(found.x)


def _cable(model: mujoco.MjModel, evidence: _Evidence, pictures: Array, bodies: Sequence[int], values: Array) -> Cable:
    """With the color and the thickness of the lines along it."""
    (frames, rows, columns), lengths = evidence.trace(bodies, values[None])
    on_line = (evidence.lines[frames, rows, columns] > 0.5) & (lengths > 0)
    colors = pictures[frames, rows, columns][on_line]
    share = np.array([cv2.blur(lines, (9, 9)) for lines in evidence.lines])[frames, rows, columns][on_line]
    tie = evidence.positions[:, bodies[0]].mean(axis=0)
    meters_per_pixel = np.linalg.norm(tie - evidence.camera.position) / evidence.camera.focal
    return Cable(
        bodies=tuple(model.body(body).name or WORLD for body in bodies),
        ties=values[:6].reshape(2, 3),
        sag=float(values[6]),
        radius=float(np.clip(9 * np.median(share) * meters_per_pixel / 2, 0.001, 0.01)) if len(share) else 0.002,
        color=np.quantile(colors, 0.2, axis=0) if len(colors) else np.full(3, 20.0),
    )


def _without(evidence: _Evidence, bodies: Sequence[int], values: Array) -> _Evidence:
    """With the lines near a cable erased."""
    (_, rows, columns), lengths = evidence.trace(bodies, values[None])
    lines = evidence.lines.copy()
    for own, path, seen in zip(lines, np.stack([columns, rows], axis=-1)[:, 0], lengths[:, 0] > 0, strict=True):
        cv2.polylines(own, [path[seen].astype(np.int32)], False, (0,), max(round(2 * THICKEST * own.shape[1]), 1))
    return replace(evidence, lines=lines)
