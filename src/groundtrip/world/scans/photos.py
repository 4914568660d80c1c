"""The pictures of a scan: a folder of photos, or the sharpest frames of a video."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from groundtrip.arrays import Array, thinned
from groundtrip.data.formats.phone import PhoneVideo, is_video
from groundtrip.errors import GroundtripError

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
FEWEST, MOST, MOST_USED = 12, 2000, 120
FROM_A_VIDEO = 60
LONGEST_SIDE = 1920
HOW_TO_SCAN = (
    "Take 40 to 100 sharp photos in even light, walking twice around at two heights, so that neighbors overlap by "
    "most of the picture. Move nothing meanwhile, and lay printed paper on a bare table."
)


def photo_files(folder: Path) -> list[Path]:
    """In the folder or in its `images`, by name."""
    folder = folder / "images" if (folder / "images").is_dir() else folder
    everything = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    files = [path for path in everything if path.suffix.lower() in SUFFIXES]
    if len(files) < FEWEST and any(path.suffix.lower() in (".heic", ".heif") for path in everything):
        raise GroundtripError(f"{folder} holds HEIC photos, which cannot be read. Export them as JPEG.")
    if len(files) < FEWEST:
        raise GroundtripError(f"{folder} holds {len(files)} photos, and a scan takes at least {FEWEST}. {HOW_TO_SCAN}")
    if len(files) > MOST:
        raise GroundtripError(f"{folder} holds {len(files)} photos, past the limit of {MOST}. Keep about 100.")
    return files


def read_photo(path: Path, upright: bool = True) -> Array:
    try:
        with Image.open(path) as image:
            image.draft("RGB", (LONGEST_SIDE // 2,) * 2)
            photo = (ImageOps.exif_transpose(image) if upright else image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise GroundtripError(f"Cannot read the photo {path}: {error}. Remove it, or copy it again.") from error
    photo.thumbnail((LONGEST_SIDE,) * 2, Image.Resampling.BOX)
    return np.array(photo)


def pictures_in(source: Path) -> Iterator[tuple[str, Array]]:
    """Each with its name."""
    if not is_video(source):
        yield from ((path.name, read_photo(path)) for path in thinned(photo_files(source), MOST_USED))
        return
    video = PhoneVideo.open(source)
    span = max(video.seconds / FROM_A_VIDEO, 0.05) if video.seconds else 0.5
    for _, frames in groupby(video.pictures(LONGEST_SIDE, 5 / span), lambda frame: int(frame[0] / span)):
        time, picture = max(frames, key=lambda frame: _sharpness(frame[1]))
        yield f"{time:07.2f} s", picture


def _sharpness(picture: Array) -> float:
    return float(cv2.Laplacian(picture[::2, ::2, 1], cv2.CV_32F).var())
