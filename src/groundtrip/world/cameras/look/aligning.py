"""Warp a recorded picture onto the twin's, so that textures stay sharp where a real joint sags or has play."""

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.footage import SMALLEST_SIDE

FARTHEST = 0.025  # Of the picture's width.


def aligned(real: Array, drawn: Array) -> Array:
    height, width = real.shape[:2]
    if min(height, width) < SMALLEST_SIDE:
        return real
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    finder.setVariationalRefinementIterations(2)
    grays = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (drawn, real)]
    flow = np.clip(finder.calc(grays[0], grays[1], None), -FARTHEST * width, FARTHEST * width)  # type: ignore[call-overload]
    columns, rows = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    return cv2.remap(
        real, columns + flow[..., 0], rows + flow[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
