"""Cameras that cannot be, however well they match. Each function gives the reason, or None."""

import numpy as np

from groundtrip.sim.render.camera import Camera

FOCALS = (0.15, 5.0)  # In picture widths: from a fisheye to a field of 11°.
FARTHEST = 10  # Reaches of the robot, from its base.
LONGEST_BRACKET = 0.35  # Meters from the fingertips.


def impossible_lens(camera: Camera) -> str | None:
    if not FOCALS[0] < camera.focal / camera.size[0] < FOCALS[1]:
        return f"no lens has a focal length of {camera.focal:.3g} pixels in a picture {camera.size[0]} wide"
    return None


def impossible_stand(camera: Camera, reach: float) -> str | None:
    if (distance := np.linalg.norm(camera.position)) > FARTHEST * reach:
        return f"it would stand {distance:.1f} m from the robot"
    return impossible_lens(camera)


def impossible_in_scene(camera: Camera, table: float | None) -> str | None:
    if camera.arm is not None and (distance := np.linalg.norm(camera.position)) > LONGEST_BRACKET:
        return f"it would ride {distance:.2f} m from the fingers"
    if camera.arm is None and table is not None and camera.position[2] < table:
        return f"it would stand {100 * (table - camera.position[2]):.0f} cm under the table"
    return impossible_lens(camera)
