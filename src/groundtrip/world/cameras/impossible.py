"""Cameras that cannot be, however well they match. Each function gives the reason, or None."""

import numpy as np

from groundtrip.sim.render.camera import Camera

FOCALS = (0.15, 5.0)  # In picture widths: from a fisheye to a field of 11°.
STRETCHES = (0.55, 1.8)
FARTHEST = 10  # Reaches of the robot, from its base.
LONGEST_BRACKET = 0.35  # Meters from the fingertips.


def impossible_lens(camera: Camera) -> str | None:
    if not FOCALS[0] < camera.focal / camera.size[0] < FOCALS[1]:
        return f"no lens has a focal length of {camera.focal:.3g} pixels in a picture {camera.size[0]} wide"
    if not STRETCHES[0] < camera.stretch < STRETCHES[1]:
        return f"its pixels would be {camera.stretch:.2f} times as wide as they are high"
    return None


def impossible_mount(camera: Camera) -> str | None:
    if (distance := np.linalg.norm(camera.position)) > LONGEST_BRACKET:
        return f"it would ride {distance:.2f} m from the fingers"
    return impossible_lens(camera)


def impossible_stand(camera: Camera, reach: float) -> str | None:
    if (distance := np.linalg.norm(camera.position)) > FARTHEST * reach:
        return f"it would stand {distance:.1f} m from the robot"
    return impossible_lens(camera)


def impossible_in_scene(camera: Camera, table: float | None) -> str | None:
    if camera.arm is not None:
        return impossible_mount(camera)
    if table is not None and camera.position[2] < table:
        return f"it would stand {100 * (table - camera.position[2]):.0f} cm under the table"
    return impossible_lens(camera)
