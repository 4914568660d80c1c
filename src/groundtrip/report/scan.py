"""A page for a scan: held-out photos beside their renders, and the result from all around."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from groundtrip.arrays import Array
from groundtrip.report.figures import data_uri
from groundtrip.report.pages import page
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import draw

SIZE = (400, 300)
OUTLINE = (224, 102, 43)
AROUND = ((0.0, 0.15), (1.57, 0.15), (2.4, 0.6), (4.71, 1.45))  # Bearings and elevations.


def scan_report(
    summary: Mapping[str, Any], checks: Sequence[tuple[str, Array, Array]], splats: Splats, vertices: Array
) -> str:
    """`checks` are names with photos and renders. An object has the `vertices` of its collision shape."""
    pairs = [(name, _jpeg(np.hstack([photo, render]))) for name, photo, render in checks]
    views = [_view(splats, vertices, *angles) for angles in AROUND]
    return page(
        "scan.html", scan=summary, pairs=pairs, around=_jpeg(np.vstack([np.hstack(views[:2]), np.hstack(views[2:])]))
    )


def _view(splats: Splats, vertices: Array, bearing: float, elevation: float) -> Array:
    is_object = bool(len(vertices))
    target, distance = (
        (vertices.mean(axis=0), 1.5 * np.ptp(vertices, axis=0).max()) if is_object else (np.zeros(3), 1.0)
    )
    elevation = elevation if is_object else max(elevation, 0.7)
    way = np.array([np.cos(bearing), np.sin(bearing), np.tan(elevation)]) * np.cos(elevation)
    camera = Camera.looking(target + distance * way, target, SIZE[0] * (1.1 if is_object else 0.7), SIZE)
    picture = np.ascontiguousarray(draw(splats, camera).over(255.0).clip(0, 255), np.uint8)
    if is_object:
        hull = cv2.convexHull(camera.project(vertices)[:, :2].round().astype(np.int32))
        cv2.polylines(picture, [hull], True, OUTLINE, 1, cv2.LINE_AA)
    return picture


def _jpeg(picture: Array) -> str:
    Image.fromarray(picture.astype(np.uint8)).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return data_uri(buffer.getvalue(), "jpeg")
