"""Encode a camera's pictures while the trial runs, so that only a few are ever held raw."""

import threading
from collections import deque
from collections.abc import Iterator
from queue import Queue

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.video import encode
from groundtrip.errors import GroundtripError

MOST_WAITING = 60  # Pictures. An encoder that falls further behind slows the loop, which the trial's timing shows.


class LiveVideo:
    def __init__(self, fps: float) -> None:
        self.frames = 0
        self._samples: list[Array] = []
        self._waiting: Queue[Array | None] = Queue(MOST_WAITING)
        self._result: bytes | Exception = b""
        self._encoder = threading.Thread(target=self._encode, args=(round(fps),), daemon=True)

    def add(self, picture: Array) -> None:
        if self._encoder.ident is None:
            self._encoder.start()
        if self.frames % 10 == 0:
            self._samples.append(picture[::8, ::8].copy())
        self._waiting.put(picture)
        self.frames += 1

    def close(self) -> None:
        if self._encoder.is_alive():
            self._waiting.put(None)
            self._encoder.join()

    def finish(self) -> tuple[bytes, Array]:
        """The MP4 file, and a thin sample of its pixels for a dataset's statistics."""
        self.close()
        if isinstance(self._result, Exception):
            raise GroundtripError(f"The trial's video cannot be encoded ({self._result!r:.200}). Check the camera.")
        return self._result, np.array(self._samples)

    def _encode(self, fps: int) -> None:
        pictures = self._arriving()
        try:
            self._result = encode(pictures, fps, "h264")
        except Exception as error:  # It is raised again in the thread that asks for the video.
            self._result = error
        deque(pictures, maxlen=0)  # The control loop must never wait for an encoder that has failed.

    def _arriving(self) -> Iterator[Array]:
        while (picture := self._waiting.get()) is not None:
            yield picture
