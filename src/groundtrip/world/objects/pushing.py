"""Slow pushes on a plane. Nothing accelerates, so the object moves in the way that loses least to friction."""

import numpy as np
from numba import njit

from groundtrip.arrays import Array

COMPILED = {"cache": True, "nogil": True, "error_model": "numpy"}
HALVINGS = 22
FASTEST_TURN = 400.0  # Radians for each meter of the push.
FASTEST_SLIP = 30.0


@njit(**COMPILED)
def pushed(pose: Array, pusher: Array, outline: Array, feet: Array, patch: float, grip: float, radius: float) -> Array:
    """(T, 5) x, y and yaw, and the force on the object over its weight times the table's friction.

    Args:
        pose: At the start.
        pusher: (T, 2) its path.
        outline: (K, 2) convex and counterclockwise, in the object's frame.
        feet: (F, 3) where each lies in that frame, and its share of the weight.
        patch: The radius over which a foot bears.
        grip: The friction between pusher and object.
        radius: The pusher's.
    """
    rows = np.zeros((len(pusher), 5))
    x, y, yaw = pose
    for t in range(len(pusher)):
        c, s = np.cos(yaw), np.sin(yaw)
        px, py = _unturned(pusher[t, 0] - x, pusher[t, 1] - y, c, s)
        depth, nx, ny = _deepest_side(outline, px, py)
        dx, dy = _unturned(pusher[t, 0] - pusher[max(t - 1, 0), 0], pusher[t, 1] - pusher[max(t - 1, 0), 1], c, s)
        if depth + radius > 0 and dx * nx + dy * ny > 0:
            px, py = px + radius * nx, py + radius * ny
            along = min(max((dy * nx - dx * ny) / (dx * nx + dy * ny), -FASTEST_SLIP), FASTEST_SLIP)
            along, turn, fx, fy = _response(feet, patch, grip, px, py, nx, ny, along)
            mx, my, turn = (
                (depth + radius) * (nx - along * ny),
                (depth + radius) * (ny + along * nx),
                (depth + radius) * turn,
            )
            # The point of contact moves so, and the object turns about it.
            cx, cy = x + c * (px + mx) - s * (py + my), y + s * (px + mx) + c * (py + my)
            rows[t, 3], rows[t, 4] = c * fx - s * fy, s * fx + c * fy
            yaw += turn
            x, y = cx - np.cos(yaw) * px + np.sin(yaw) * py, cy - np.sin(yaw) * px - np.cos(yaw) * py
        rows[t, 0], rows[t, 1], rows[t, 2] = x, y, yaw
    return rows


@njit(**COMPILED)
def _unturned(x: float, y: float, c: float, s: float) -> tuple[float, float]:
    return c * x + s * y, c * y - s * x


@njit(**COMPILED)
def _deepest_side(outline: Array, x: float, y: float) -> tuple[float, float, float]:
    """How far inside the outline a point lies, and the inward normal of the nearest side."""
    depth, nx, ny = np.inf, 0.0, 0.0
    for k in range(len(outline)):
        ex, ey = outline[k, 0] - outline[k - 1, 0], outline[k, 1] - outline[k - 1, 1]
        length = np.hypot(ex, ey)
        own = (ex * (y - outline[k, 1]) - ey * (x - outline[k, 0])) / length
        if own < depth:
            depth, nx, ny = own, -ey / length, ex / length
    return depth, nx, ny


@njit(**COMPILED)
def _response(
    feet: Array, patch: float, grip: float, px: float, py: float, nx: float, ny: float, along: float
) -> tuple[float, float, float, float]:
    """For a unit of travel along the normal: the contact's travel along the side, the turn, and the force.

    The contact follows the pusher, unless that takes more than the `grip`. Then it slips, at the edge of that cone.
    """
    turn, fx, fy = _balanced(feet, patch, px, py, nx - along * ny, ny + along * nx)
    sideways = fy * nx - fx * ny
    if abs(sideways) <= grip * (fx * nx + fy * ny):
        return along, turn, fx, fy
    side = np.sign(sideways)
    too_far, short = np.arctan(along), -side * np.arctan(FASTEST_SLIP)
    for _ in range(HALVINGS):
        middle = (too_far + short) / 2
        along = np.tan(middle)
        turn, fx, fy = _balanced(feet, patch, px, py, nx - along * ny, ny + along * nx)
        if side * (fy * nx - fx * ny) > grip * (fx * nx + fy * ny):
            too_far = middle
        else:
            short = middle
    return along, turn, fx, fy


@njit(**COMPILED)
def _balanced(feet: Array, patch: float, px: float, py: float, vx: float, vy: float) -> tuple[float, float, float]:
    """The turn at which friction has no moment about a point that moves so, and the force that it then takes."""
    high = FASTEST_TURN * np.hypot(vx, vy)
    low, turn, fx, fy = -high, 0.0, 0.0, 0.0
    for _ in range(HALVINGS):
        turn, moment, fx, fy = (low + high) / 2, 0.0, 0.0, 0.0
        for foot in range(len(feet)):
            rx, ry = feet[foot, 0] - px, feet[foot, 1] - py
            ux, uy = vx - turn * ry, vy + turn * rx
            share = feet[foot, 2] / np.sqrt(ux**2 + uy**2 + (patch * turn) ** 2 + 1e-12)
            fx, fy, moment = fx + share * ux, fy + share * uy, moment + share * (rx * uy - ry * ux + patch**2 * turn)
        low, high = (low, turn) if moment > 0 else (turn, high)
    return turn, fx, fy
