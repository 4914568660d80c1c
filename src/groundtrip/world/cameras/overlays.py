"""Pictures to check a camera by: recorded frames under the twin's outline, and below them the twin's own."""

import io
import textwrap

import cv2
import numpy as np
from PIL import Image, ImageDraw

from groundtrip.arrays import Array

PASSED, FAILED = (60, 255, 90), (255, 50, 200)
LINE = 16  # Pixels of the caption.


def overlay(caption: str, passed: bool, real: Array, masks: Array | None = None, twin: Array | None = None) -> bytes:
    """A PNG file, from (N, H, W, 3) pictures and the (N, H, W) pixels that the twin's things cover in them."""
    color = PASSED if passed else FAILED
    outlined = real.copy()
    for picture, mask in zip(outlined, () if masks is None else masks, strict=False):
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(picture, contours, -1, color)
    sheet = np.vstack([np.hstack(list(row)) for row in (outlined, twin) if row is not None])
    lines = textwrap.wrap(caption, max(sheet.shape[1] // 7, 10))
    image = Image.fromarray(np.pad(sheet, ((LINE * len(lines) + 8, 0), (0, 0), (0, 0))))
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((4, 3 + LINE * number), line, color, font_size=13)
    image.save(file := io.BytesIO(), "png")
    return file.getvalue()
