"""Draw what was made out in a video."""

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.sightings import Take

WIDTH = 900
START, END, SUPPORT, PATH, MARK = (235, 90, 30), (20, 170, 80), (40, 110, 235), (250, 215, 0), (230, 40, 200)


def annotated(take: Take, background: Array, marks: Array) -> Array:
    """Its moves, on the picture whose pixels they are in. Rings stand where the thing was hidden."""
    scale = WIDTH / max(background.shape)
    picture = cv2.resize(background, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)

    def at(pixels: Array) -> Array:
        return np.round(scale * pixels).astype(np.int32)

    for mark in at(marks).tolist():
        cv2.drawMarker(picture, mark, MARK, cv2.MARKER_CROSS, 12, 2)
    for number, sighting in enumerate(take.sightings):
        for outline, color in ((sighting.support, SUPPORT), (sighting.start, START), (sighting.end, END)):
            if outline:
                cv2.polylines(picture, [at(outline.corners)], True, color, 2, cv2.LINE_AA)
        for pixel, seen in zip(at(sighting.pixels).tolist(), sighting.seen, strict=True):
            cv2.circle(picture, pixel, 4, PATH, -1 if seen else 1, cv2.LINE_AA)
        _label(picture, str(number + 1), at(sighting.start.corners.min(axis=0)).tolist())
    _label(picture, take.video.path.name, [10, 26])
    return picture


def _label(picture: Array, text: str, pixel: list[int]) -> None:
    (width, height), below = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1)
    cv2.rectangle(picture, (pixel[0] - 2, pixel[1] - height), (pixel[0] + width + 2, pixel[1] + below), (0, 0, 0), -1)
    cv2.putText(picture, text, pixel, cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA)
