"""Decode and encode the videos of episodes."""

import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Literal

import av
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Clip, Episode, Finding, Recording
from groundtrip.errors import GroundtripError
from groundtrip.parallel import scheduling_kept

Codec = Literal["h264", "av1"]
ENCODERS = {
    "h264": ("libx264", {"crf": "23", "preset": "veryfast", "g": "10"}),
    "av1": ("libsvtav1", {"crf": "30", "preset": "12", "g": "2"}),
}
_SOUND: set[tuple[Clip, int, int, int]] = set()  # Clips that have been checked, with their files' times and sizes.


def read_frames(
    episode: Episode, camera: str, size: tuple[int, int] | None = None, wanted: Sequence[int] | None = None
) -> Array:
    """(T, H, W, 3) pictures of every frame or of the `wanted` ones, scaled to a (width, height)."""
    clip, numbers = episode.videos[camera], range(len(episode)) if wanted is None else wanted
    chosen, pictures = set(map(int, numbers)), {}
    width, height = size or (None, None)
    try:
        with av.open(str(clip.path), format="mp4") as file:
            video = file.streams.video[0]
            video.thread_count = 1
            file.seek(int(clip.start / (video.time_base or 1)), stream=video)
            for frame in file.decode(video):
                if frame.time > clip.stop - 0.5 / clip.fps:
                    break
                if (number := round((frame.time - clip.start) * clip.fps)) in chosen:
                    pictures[number] = frame.to_ndarray(
                        format="rgb24", width=width, height=height, interpolation="AREA"
                    )
                if number >= max(chosen):
                    break
    except (av.FFmpegError, IndexError) as error:
        raise _bad_video(episode, camera, f"is damaged ({error})") from error
    if missing := chosen - set(pictures):
        raise _bad_video(episode, camera, f"is too short: it lacks frame {min(missing)} of {len(episode)}")
    return np.stack([pictures[int(number)] for number in numbers])


def _bad_video(episode: Episode, camera: str, fault: str) -> GroundtripError:
    return GroundtripError(
        f"The video of episode {episode.index}, camera {camera}, {fault}. Restore {episode.videos[camera].path}, "
        "leave the episode out with --episodes, or pass --no-cameras."
    )


def video_findings(recording: Recording) -> list[Finding]:
    """Clips that are missing, or that do not lie where the episode table says. Only headers are read."""
    findings, ends = [], cache(_seconds)
    for camera in recording.filmed:
        faults: dict[str, list[int]] = defaultdict(list)
        for episode in recording.episodes:
            clip = episode.videos[camera]
            if (end := ends(clip.path)) is None:
                faults["are missing or damaged"].append(episode.index)
            elif clip.start < 0 or clip.start + (len(episode) - 0.5) / clip.fps > end + 0.5 / clip.fps:
                faults["pass the end of their file"].append(episode.index)
            elif abs((min(clip.stop, end) - clip.start) * clip.fps - len(episode)) > (
                1.5 if clip.stop < np.inf else 3.5
            ):
                faults["are not as long as their rows, so their offsets drift"].append(episode.index)
        remedy = "Restore them, leave them out with --episodes, or pass --no-cameras."
        for fault, numbers in faults.items():
            findings.append(
                Finding(
                    "video_offsets", "error", f"The videos of {camera} in episodes {numbers[:20]} {fault}. {remedy}"
                )
            )
    return findings


def _seconds(path: Path) -> float | None:
    try:
        with av.open(str(path), format="mp4") as file:
            return (file.duration or 0) / av.time_base
    except (av.FFmpegError, OSError):
        return None


def check_videos(recording: Recording) -> None:
    """Decode every recorded frame once, which is quick beside what follows."""
    for episode in recording.episodes if recording.origin != "twin" else ():
        for camera in recording.filmed:
            if not (clip := episode.videos[camera]).path.is_file():
                raise _bad_video(episode, camera, "is missing")
            if (key := (clip, len(episode), clip.path.stat().st_mtime_ns, clip.path.stat().st_size)) not in _SOUND:
                read_frames(episode, camera, (16, 16))
                _SOUND.add(key)
    for finding in video_findings(recording) if recording.origin != "twin" else ():
        raise GroundtripError(finding.message)


def pixel_format(width: int, height: int, codec: str) -> str:
    """H.264 cannot halve the colors of an odd size."""
    return "yuv444p" if codec == "h264" and (width % 2 or height % 2) else "yuv420p"


def encode(pictures: Iterable[Array], fps: int, codec: Codec) -> bytes:
    """An MP4 file of (H, W, 3) pictures."""
    with av.open(buffer := io.BytesIO(), "w", format="mp4") as file:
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
            file.mux(video.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        file.mux(video.encode())
    return buffer.getvalue()
