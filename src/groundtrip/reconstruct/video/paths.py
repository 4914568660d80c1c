"""Lift a thing's path from the picture into space."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import lsq_linear

from groundtrip.arrays import Array, arc_length
from groundtrip.reconstruct.video.viewpoints import on_level
from groundtrip.sim.render.camera import Camera

# As shares of the trip's length:
ARCH, ARCH_SPREAD = 0.25, 0.2  # how high people usually carry a thing,
SWERVE = 0.08  # how far they stray from the straight way,
BEND = 0.04  # and how much its height bends from frame to frame.


def lifted_path(camera: Camera, pixels: Array, start: Array, end: Array) -> Array:
    """(N, 3) from `start` to `end`. Each point lies on its pixel's ray, as near to a usual arch as that allows."""
    if len(pixels) < 3:
        return np.linspace(start, end, len(pixels))
    pixels = gaussian_filter1d(pixels, 1.0, axis=0, mode="nearest")
    progress = arc_length(pixels) / max(arc_length(pixels)[-1], 1e-9)
    misses = camera.project(np.array([start, end]))[:, :2] - pixels[[0, -1]]
    pixels = pixels + misses[0] + progress[:, None] * (misses[1] - misses[0])
    length = max(float(np.linalg.norm(end - start)), 0.02)
    across = np.cross(end - start, [0, 0, 1]) / length
    ground = on_level(camera, pixels, 0.0)
    rise = on_level(camera, pixels, 1.0) - ground
    floor = start[2] + progress * (end[2] - start[2])
    usual = floor + ARCH * length * np.sqrt(np.abs(np.sin(np.pi * progress)))

    unit = np.eye(len(pixels))
    rows = [np.diag(rise @ across) / SWERVE, unit / ARCH_SPREAD, np.diff(unit, 2, axis=0) / BEND]
    wanted = [(start - ground) @ across / SWERVE, usual / ARCH_SPREAD, np.diff(usual, 2) / BEND]
    heights = lsq_linear(np.vstack(rows), np.concatenate(wanted), (floor, floor + length)).x
    path = ground + heights[:, None] * rise
    path[[0, -1]] = start, end
    return np.asarray(path)
