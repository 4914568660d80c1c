"""Read a video as a phone writes it: turned by a tag, in HDR, and with frames at uneven times."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from groundtrip.arrays import Array
from groundtrip.data.formats.files import is_lfs_pointer
from groundtrip.data.formats.video import CONTAINERS, UNREADABLE, BadVideo
from groundtrip.data.limits import MOST_PIXELS, OverLimit

LONGEST_S = 30 * 60
PQ, HLG = 16, 18  # Transfer characteristics, as ITU-T H.273 numbers them.
WHITE_NITS = 203  # Diffuse white in HDR, by ITU-R BT.2408.
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
MISSING_S = 0.5  # A stream that ends this much before its header says is cut short.


def is_video(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS and not path.is_dir()


@dataclass(frozen=True)
class PhoneVideo:
    path: Path
    size: tuple[int, int]  # Width and height, once it is turned upright.
    seconds: float  # 0 where the file does not say.
    fps: float  # On average.
    codec: str
    is_hdr: bool
    rotation: int  # Degrees counterclockwise, by which it is turned upright.

    @staticmethod
    def open(path: Path) -> "PhoneVideo":
        if not path.is_file():
            raise BadVideo(f"The video {path} does not exist. Check its path.")
        if is_lfs_pointer(path):
            raise BadVideo(f"{path} is a Git LFS pointer, and no video. Run `git lfs pull`.")
        try:
            with _opened(path) as file:
                if not file.streams.video:
                    raise BadVideo(f"{path} has no pictures. Pass a video.")
                video = file.streams.video[0]
                length = video.duration * video.time_base if video.duration and video.time_base else 0
                seconds = float(length or (file.duration or 0) / av.time_base)
                _check_limits(path, video.width * video.height, seconds)
                first = next(file.decode(video))
                size = (first.height, first.width) if first.rotation % 180 else (first.width, first.height)
                codec, is_hdr = video.codec.canonical_name, video.codec_context.color_trc in (PQ, HLG)
                return PhoneVideo(path, size, seconds, float(video.average_rate or 0), codec, is_hdr, first.rotation)
        except (*UNREADABLE, StopIteration) as error:
            raise _damaged(path, "it cannot be opened") from error

    def size_within(self, longest: int) -> tuple[int, int]:
        scale = min(longest / max(self.size), 1.0)
        return max(round(self.size[0] * scale), 1), max(round(self.size[1] * scale), 1)

    def pictures(self, longest: int, most_fps: float) -> Iterator[tuple[float, Array]]:
        """Each one's time in seconds from the first, and its upright (H, W, 3) bytes, at most `longest` across."""
        width, height = self.size_within(longest)[:: -1 if self.rotation % 180 else 1]
        scaler, began, time, due = VideoReformatter(), None, 0.0, 0.0
        try:
            with _opened(self.path) as file:
                video = file.streams.video[0]
                video.thread_type = "AUTO"
                for number, frame in enumerate(file.decode(video)):
                    stamp = number / self.fps if file.format.name == "avi" else frame.time  # AVI stores no times.
                    began = stamp if began is None else began
                    step, time = stamp - began - time, stamp - began
                    _check_limits(self.path, frame.width * frame.height, time)
                    if frame.is_corrupt:
                        raise _damaged(self.path, f"its picture at {time:.1f} s is broken")
                    if time >= due:
                        due = time + 0.9 / most_fps
                        pixel_format = "rgb48le" if self.is_hdr else "rgb24"
                        picture = scaler.reformat(frame, width, height, pixel_format, interpolation="AREA").to_ndarray()
                        picture = _tone_mapped(picture, video.codec_context.color_trc) if self.is_hdr else picture
                        yield time, np.ascontiguousarray(np.rot90(picture, round(self.rotation / 90)))
        except UNREADABLE as error:
            raise _damaged(self.path, f"it cannot be decoded after {time:.1f} s") from error
        if began is None or time + 2 * step + MISSING_S + 0.05 * self.seconds < self.seconds:
            raise _damaged(self.path, f"it ends after {time:.1f} of its {self.seconds:.1f} s")


def _opened(path: Path) -> "av.container.InputContainer":
    return av.open(str(path), format=CONTAINERS.get(path.suffix.lower(), "mp4"), metadata_errors="ignore")


def _check_limits(path: Path, pixels: int, seconds: float) -> None:
    if pixels > MOST_PIXELS:
        raise OverLimit(f"The pictures of {path} are past the limit of {MOST_PIXELS:,} pixels. Scale it down to 1080p.")
    if seconds > LONGEST_S:
        raise OverLimit(f"{path} is longer than the limit of {LONGEST_S // 60} minutes. Cut it into parts.")


def _damaged(path: Path, how: str) -> BadVideo:
    return BadVideo(f"The video {path} is damaged: {how}. Copy it from the phone again, or film it again.")


def _tone_mapped(picture: Array, transfer: int) -> Array:
    """From 16 bits of BT.2020 to bytes of sRGB. What is brighter than diffuse white is rolled off."""
    light = np.maximum(_linear(transfer)[picture >> 6] @ BT709_FROM_BT2020.T.astype(np.float32), 0)
    brightest = light.max(axis=2, keepdims=True)
    return np.asarray(255 * (light / (1 + brightest**4) ** 0.25) ** (1 / 2.2) + 0.5, np.uint8)


@cache
def _linear(transfer: int) -> Array:
    """For each of 1,024 codes, its light over diffuse white's, by ITU-R BT.2100."""
    code = np.linspace(0, 1, 1024)
    if transfer == HLG:
        light = np.where(code <= 0.5, code**2 / 3, (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return np.asarray(light / np.interp(0.75, code, light), np.float32)
    power = code ** (1 / 78.84375)
    nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    return np.asarray(nits / WHITE_NITS, np.float32)
