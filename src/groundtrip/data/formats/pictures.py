"""Single pictures as files hold them: PNG or JPEG bytes, or arrays of pixels."""

import io

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.limits import check_picture


def decoded_picture(content: bytes, camera: str) -> Array:
    """(H, W, 3) RGB. Raises ValueError for anything but a picture with 8 bits a color."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "WEBP", "BMP")) as picture:
            check_picture(camera, *picture.size)
            if picture.mode.startswith(("I", "F")):
                raise ValueError("it holds depths, not colors")
            return np.asarray(picture.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"a picture cannot be decoded: {error}") from error


def as_rgb(pixels: Array) -> Array:
    """(H, W, 3) from gray, RGB or RGBA pixels, with the colors first or last."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.shape[0] <= 4 < pixels.shape[2]:
        pixels = pixels.transpose(1, 2, 0)
    colors = [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]
    return np.ascontiguousarray(pixels[..., colors])
