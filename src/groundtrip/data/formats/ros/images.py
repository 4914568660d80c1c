"""Cameras whose pictures are a bag's `Image` or `CompressedImage` messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.pictures import decoded_picture
from groundtrip.data.formats.ros.topics import BadBag, opened
from groundtrip.data.limits import check_picture

# The bytes in a pixel, and FFmpeg's name for the encoding.
ENCODINGS = {
    "rgb8": (3, "rgb24"), "bgr8": (3, "bgr24"), "8uc3": (3, "bgr24"), "rgba8": (4, "rgba"), "bgra8": (4, "bgra"),
    "mono8": (1, "gray"), "yuv422": (2, "uyvy422"), "uyvy": (2, "uyvy422"), "yuv422_yuy2": (2, "yuyv422"),
    "yuyv": (2, "yuyv422"),
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class BagPictures:
    bag: Path
    topic: str
    moments: Array  # (T,) when the recorder got each frame's picture, in nanoseconds.

    def pictures(self, frames: Sequence[int]) -> Iterator[Array]:
        moments = self.moments[list(frames)].tolist()
        count = 0
        try:
            with opened(self.bag) as reader:
                sources = [source for source in reader.connections if source.topic == self.topic]
                for source, moment, raw in reader.messages(sources, start=moments[0], stop=moments[-1] + 1):
                    if count < len(moments) and moment == moments[count]:
                        picture = _picture(reader.deserialize(raw, source.msgtype), self.topic)
                    while count < len(moments) and moment == moments[count]:  # A slow camera's serves several frames.
                        yield picture
                        count += 1
        except BadBag as error:
            raise ValueError(str(error)) from error


def _picture(message: Any, topic: str) -> Array:
    if hasattr(message, "format"):
        return decoded_picture(message.data.tobytes(), topic)
    check_picture(topic, message.width, message.height)
    pixel_bytes, pixel_format = ENCODINGS[message.encoding.lower()]
    rows = message.data.reshape(message.height, -1)[:, : message.width * pixel_bytes]
    frame = av.VideoFrame(message.width, message.height, pixel_format)
    plane = frame.planes[0]
    plane.update(np.pad(rows, ((0, 0), (0, plane.line_size - rows.shape[1]))).tobytes())
    return frame.to_ndarray(format="rgb24")
