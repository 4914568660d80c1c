"""Decode and encode the videos of episodes."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from groundtrip.arrays import Array
from groundtrip.data.episode import Clip, Episode, Recording
from groundtrip.data.formats.files import is_lfs_pointer
from groundtrip.data.limits import check_picture
from groundtrip.errors import GroundtripError
from groundtrip.parallel import scheduling_kept

Codec = Literal["h264", "av1"]
ENCODERS = {
    # Without cpu-independent, x264 makes other bytes of the same pictures from one run to the next.
    "h264": ("libx264", {"crf": "23", "preset": "veryfast", "g": "10", "x264-params": "cpu-independent=1"}),
    "av1": ("libsvtav1", {"crf": "30", "preset": "12", "g": "2"}),
}
# The container is named, not guessed: a playlist in a video's place could lead to any file or address.
CONTAINERS = {".mp4": "mp4", ".mov": "mp4", ".mkv": "matroska", ".webm": "matroska", ".avi": "avi"}
# From release 17, PyAV shares each small picture among threads, which doubles the work. lerobot pins release 15.
_ONE_THREAD: dict[str, Any] = {"threads": 1} if int(av.__version__.split(".")[0]) >= 17 else {}
UNREADABLE = (av.FFmpegError, OSError, ValueError, LookupError, TypeError)


class BadVideo(GroundtripError):
    """One clip cannot be decoded. `fault` says how, to follow "The video"."""

    def __init__(self, message: str, fault: str = "") -> None:
        super().__init__(message)
        self.fault = fault


@dataclass(frozen=True)
class Header:
    size: tuple[int, int]  # Width and height.
    seconds: float
    frames: int
    fps: float


def header_of(path: Path) -> Header | None:
    """None if the file is missing, or is no video."""
    try:
        facts = path.stat()
        return _header(path, facts.st_mtime_ns, facts.st_size)
    except UNREADABLE:
        return None


@lru_cache(maxsize=10_000)
def _header(path: Path, modified: int, size: int) -> Header:
    with _opened(path) as file:
        video = file.streams.video[0]
        seconds = (file.duration or 0) / av.time_base
        return Header((video.width, video.height), seconds, video.frames, float(video.average_rate or 0))


def _opened(path: Path) -> "av.container.InputContainer":
    return av.open(str(path), format=CONTAINERS.get(path.suffix.lower(), "mp4"))


def read_frames(
    episode: Episode, camera: str, size: tuple[int, int] | None = None, wanted: Sequence[int] | None = None
) -> Array:
    """(T, H, W, 3) pictures of every frame or of the `wanted` ones, scaled to a (width, height)."""
    frames = [int(frame) for frame in (range(len(episode)) if wanted is None else wanted)]
    ascending = sorted(set(frames))
    pictures = dict(zip(ascending, stream_frames(episode, camera, size, ascending), strict=True))
    return np.stack([pictures[frame] for frame in frames])


def stream_frames(
    episode: Episode, camera: str, size: tuple[int, int] | None, frames: Sequence[int]
) -> Iterator[Array]:
    """The pictures of ascending frames, one at a time."""
    clip = episode.videos[camera]
    width, height = size or (None, None)
    scaler = VideoReformatter()
    count = 0
    try:
        for picture in _stored(clip, frames) if clip.store else _decoded(clip, camera, frames):
            yield scaler.reformat(picture, width, height, "rgb24", interpolation="AREA", **_ONE_THREAD).to_ndarray()
            count += 1
    except UNREADABLE as error:
        raise _bad_video(episode, camera, why_unopened(clip.path) or f"is damaged ({error})") from error
    if count < len(frames):
        raise _bad_video(episode, camera, f"is too short: it lacks frame {frames[count]} of {len(episode)}")


def _stored(clip: Clip, frames: Sequence[int]) -> Iterator[av.VideoFrame]:
    assert clip.store
    skipped = round(clip.start * clip.fps)
    for picture in clip.store.pictures([skipped + frame for frame in frames]):
        yield av.VideoFrame.from_ndarray(picture, format="rgb24")


def _decoded(clip: Clip, camera: str, frames: Sequence[int]) -> Iterator[av.VideoFrame]:
    """It ends early at a frame that the clip lacks."""
    with _opened(clip.path) as file:
        video = file.streams.video[0]
        check_picture(camera, video.width, video.height)
        video.thread_count = 1
        file.seek(int((clip.start + max(frames[0] - 0.5, 0) / clip.fps) / (video.time_base or 1)), stream=video)
        count = 0
        for picture in file.decode(video):
            frame = round((picture.time - clip.start) * clip.fps)
            if frame > frames[count] or picture.time > clip.stop - 0.5 / clip.fps:
                return
            if frame == frames[count]:
                yield picture
                count += 1
            if count == len(frames):
                return


def why_unopened(path: Path) -> str | None:
    """What is wrong with a video's file, short of damage."""
    if path.is_dir():
        return "has no row in meta/episodes"
    if not path.is_file():
        return "is missing"
    return "is a Git LFS pointer, which `git lfs pull` replaces" if is_lfs_pointer(path) else None


def _bad_video(episode: Episode, camera: str, fault: str) -> BadVideo:
    message = (
        f"The video of episode {episode.index}, camera {camera}, {fault}. Restore {episode.videos[camera].path}, "
        "leave the episode out with --episodes, or pass --no-cameras."
    )
    return BadVideo(message, fault)


def with_stored_camera(recording: Recording, camera: str, clips: Mapping[int, Clip]) -> Recording:
    """The recording with a camera whose pictures are in stores, unless none of them begins with a color picture."""
    for clip in clips.values():
        assert clip.store
        with suppress(*UNREADABLE, StopIteration):
            height, width, _ = next(clip.store.pictures([0])).shape
            break
    else:
        return recording
    absent = Clip(Path(recording.path) / camera.strip("/"), 0.0, recording.fps)
    episodes = tuple(replace(e, videos={**e.videos, camera: clips.get(e.index, absent)}) for e in recording.episodes)
    cameras = tuple(dict.fromkeys([*recording.cameras, camera]))
    return replace(recording, episodes=episodes, cameras=cameras, filmed={**recording.filmed, camera: (width, height)})


def pixel_format(width: int, height: int, codec: str) -> str:
    """H.264 cannot halve the colors of an odd size."""
    return "yuv444p" if codec == "h264" and (width % 2 or height % 2) else "yuv420p"


def encode(pictures: Iterable[Array], fps: int, codec: Codec) -> bytes:
    """An MP4 file of (H, W, 3) pictures."""
    buffer, converter = io.BytesIO(), VideoReformatter()
    with av.open(buffer, "w", format="mp4") as file:
        name, options = ENCODERS[codec]
        video = file.add_stream(name, Fraction(fps), options=options)
        assert isinstance(video, av.VideoStream)
        video.thread_count = 1
        for number, picture in enumerate(pictures):
            if not number:
                video.height, video.width = picture.shape[:2]
                video.pix_fmt = pixel_format(video.width, video.height, codec)
                with scheduling_kept():
                    video.codec_context.open()
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            file.mux(video.encode(converter.reformat(frame, format=video.pix_fmt, **_ONE_THREAD)))
        file.mux(video.encode())
    return buffer.getvalue()
