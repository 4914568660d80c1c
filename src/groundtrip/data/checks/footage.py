"""Whether each camera's clips are there, match their rows, move with the arm and show that camera's view."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.checks.signals import arm_columns, degrees_per_unit, longest_run
from groundtrip.data.episode import Clip, Episode, EpisodeFinding, Finding, Recording, episodes_text
from groundtrip.data.formats.video import BadVideo, header_of, stream_frames, why_unopened
from groundtrip.data.limits import OverLimit, check_picture
from groundtrip.errors import GroundtripError

THUMBNAIL = (64, 48)
SAME_LEVEL = 3  # Of 255: how far coding alone moves a thumbnail's pixel.
FROZEN_S = 1.5
FROZEN_DEG = 25.0  # How far a joint must move meanwhile.
SWAPPED = 0.5  # Two cameras traded places if that leaves at most this share of the change in their views.
LONGER = "are longer than their rows"


@dataclass(frozen=True, eq=False)
class _Viewing:
    """What decoding one clip showed."""

    view: Array | None = None  # Its median thumbnail, at one brightness and contrast.
    still: slice | None = None  # The longest stretch without any change.
    fault: str | None = None


_VIEWINGS: dict[tuple[Clip, int, int, int], _Viewing] = {}  # By clip, its frames, and its file's time and size.


def check_videos(recording: Recording) -> list[Finding]:
    """Refuse videos that nothing can learn from, and return the doubts about the others."""
    findings = video_findings(recording) if recording.origin != "twin" else []
    for finding in findings:
        if finding.severity == "error":
            raise GroundtripError(finding.message)
    return findings


def video_findings(recording: Recording) -> list[Finding]:
    """Every recorded frame is decoded once in a process. Of the twin's own videos, only the headers are read."""
    findings: list[Finding] = []
    views = {}
    try:
        for camera, size in recording.filmed.items():
            check_picture(camera, *size)
        for camera in recording.filmed:
            faults = _header_faults(recording, camera)
            viewings = {
                episode.index: _viewing(episode, camera)
                for episode in (recording.episodes if recording.origin != "twin" else ())
                if faults.get(episode.index) in (None, LONGER)
            }
            faults |= {index: viewing.fault for index, viewing in viewings.items() if viewing.fault}
            findings += _fault_findings(recording, camera, faults)
            findings += _size_findings(recording, camera)
            findings += _frozen_findings(recording, camera, viewings)
            views[camera] = {index: viewing.view for index, viewing in viewings.items() if viewing.view is not None}
    except OverLimit as error:
        return [Finding("picture_too_large", "error", str(error))]
    return [*findings, *_swap_findings(recording, views)]


def _header_faults(recording: Recording, camera: str) -> dict[int, str]:
    """Clips that are missing, or that do not lie where the episode table says."""
    faults = {}
    starts = defaultdict(list)
    for episode in recording.episodes:
        starts[episode.videos[camera].path].append(episode.videos[camera].start)
    for episode in recording.episodes:
        clip = episode.videos[camera]
        if clip.store:
            continue
        header = header_of(clip.path)
        if header is None:
            faults[episode.index] = why_unopened(clip.path) or "is damaged"
            continue
        spare_frames = (min(clip.stop, header.seconds) - clip.start) * clip.fps - len(episode)
        allowed = 1.5 if clip.stop < np.inf else 3.5
        frames_to_others = (np.array(starts[clip.path]) - clip.start) * clip.fps
        if clip.start < 0:
            faults[episode.index] = "begin before their file does"
        elif clip.start + (len(episode) - 1) / clip.fps > header.seconds:
            faults[episode.index] = "is too short: the episode's rows pass the end of its file"
        elif spare_frames < -allowed:
            faults[episode.index] = "are shorter than their rows, so their offsets drift"
        elif ((frames_to_others > 0.5) & (frames_to_others < len(episode) - 0.5)).any():
            faults[episode.index] = "reach into the next episode's, so their offsets drift"
        elif spare_frames > allowed:
            faults[episode.index] = LONGER
    return faults


def _fault_findings(recording: Recording, camera: str, faults: Mapping[int, str]) -> Iterator[Finding]:
    by_fault = defaultdict(list)
    for episode in recording.episodes:
        if episode.index in faults:
            by_fault[faults[episode.index]].append(episode)
    for fault, episodes in by_fault.items():
        indices = tuple(episode.index for episode in episodes)
        all_episodes = len(indices) == len(recording.episodes)
        leave_out = "" if all_episodes else f"leave them out with {recording.flag_without(indices)}, "
        subject = f"The videos of {camera} in episodes {list(indices[:20])}"
        if fault == LONGER and 2 * len(indices) <= max(len(recording.episodes), recording.declared):
            message = (
                f"{subject} {fault}, as when the end of a discarded take trails the retake. Their first frames are "
                f"used. If the pictures drift from the joints, {leave_out}or pass --no-cameras."
            )
            yield EpisodeFinding("video_offsets", "warning", message, indices)
            continue
        if fault == LONGER:
            statement = f"{subject} {fault}, so their offsets drift"
        elif fault.startswith(("is ", "has ")):
            others = f" So it is in {episodes_text(indices[1:])}" if indices[1:] else ""
            statement = f"The video of episode {indices[0]}, camera {camera}, {fault}.{others}".rstrip(".")
        else:
            statement = f"{subject} {fault}"
        message = f"{statement}. Restore {episodes[0].videos[camera].path}, {leave_out}or pass --no-cameras."
        yield EpisodeFinding("video_offsets", "error", message, indices)


def _size_findings(recording: Recording, camera: str) -> Iterator[Finding]:
    sizes = defaultdict(list)
    for episode in recording.episodes:
        clip = episode.videos[camera]
        header = None if clip.store else header_of(clip.path)
        if header:
            sizes[header.size].append(episode.index)
    for (width, height), indices in sorted(sizes.items(), key=lambda item: -len(item[1]))[1:]:
        message = (
            f"The pictures of {camera} are {width}x{height} in {episodes_text(indices)}, unlike the rest, and are "
            f"scaled to one size. If that is another camera or crop, {recording.flag_without(indices)} leaves them out."
        )
        yield EpisodeFinding("size_mismatch", "warning", message, tuple(indices))


def _viewing(episode: Episode, camera: str) -> _Viewing:
    clip = episode.videos[camera]
    facts = clip.path.stat()
    key = (clip, len(episode), facts.st_mtime_ns, facts.st_size)
    if key not in _VIEWINGS:
        try:
            _VIEWINGS[key] = _viewed(stream_frames(episode, camera, THUMBNAIL, range(len(episode))), len(episode))
        except BadVideo as error:
            _VIEWINGS[key] = _Viewing(fault=error.fault)
    return _VIEWINGS[key]


def _viewed(thumbnails: Iterator[Array], frames: int) -> _Viewing:
    unchanged = np.zeros(frames, bool)
    samples = []
    reference = None
    for frame, thumbnail in enumerate(thumbnails):
        green = thumbnail[..., 1].astype(np.int16)
        unchanged[frame] = reference is not None and np.abs(green - reference).max() <= SAME_LEVEL
        if not unchanged[frame]:
            reference = green
        if frame % (1 + frames // 15) == 0:
            samples.append(thumbnail[::4, ::4].copy())
    view = np.median(samples, axis=0).astype(np.float32)
    return _Viewing((view - view.mean()) / (view.std() + 10), longest_run(unchanged))


def _frozen_findings(recording: Recording, camera: str, viewings: Mapping[int, _Viewing]) -> Iterator[Finding]:
    if not viewings:
        return
    degrees = degrees_per_unit(recording)
    frozen = {}  # The frame from which it is, by episode.
    for episode in recording.episodes:
        still = viewings.get(episode.index, _Viewing()).still
        if still is None or still.stop - still.start < min(FROZEN_S * recording.fps, len(episode) - 1):
            continue
        travel = np.ptp(episode.state[still], axis=0) * degrees
        moved = [travel[columns].max(initial=0) > FROZEN_DEG for columns in _arms(recording, camera)]
        whole_episode = still.stop - still.start == len(episode) - 1
        if all(moved) or (whole_episode and any(moved)):
            frozen[episode.index] = int(still.start)
    if frozen:
        all_episodes = len(frozen) == len(recording.episodes)
        remedy = "Pass --no-cameras" if all_episodes else f"Leave them out with {recording.flag_without(frozen)}"
        message = (
            f"{camera} shows the same picture while the arm moves, in {episodes_text(frozen)}: the camera froze, or "
            f"it does not see the arm. {remedy}, unless that is meant."
        )
        yield EpisodeFinding("camera_frozen", "warning", message, tuple(frozen), tuple(frozen.values()))


def _arms(recording: Recording, camera: str) -> list[list[int]]:
    """The columns of each arm that the camera may ride on or look at."""
    arm = arm_columns(recording)
    sides = {side: [j for j in arm if recording.names[j].startswith(side)] for side in ("left", "right")}
    if not all(sides.values()):
        return [arm]
    return [columns for side, columns in sides.items() if side in camera] or list(sides.values())


def _swap_findings(recording: Recording, views: Mapping[str, Mapping[int, Array]]) -> Iterator[Finding]:
    for first, second in itertools.combinations(views, 2):
        indices = [index for index in views[first] if index in views[second]]
        swapped = _swapped([(views[first][index], views[second][index]) for index in indices])
        odd = tuple(index for index, is_swapped in zip(indices, swapped, strict=True) if is_swapped)
        if odd:
            message = (
                f"{first} and {second} have swapped views in {episodes_text(odd)}, as when cameras are plugged "
                f"in again. Exchange those videos, leave them out with {recording.flag_without(odd)}, "
                "or pass --no-cameras."
            )
            yield EpisodeFinding("cameras_swapped", "error", message, odd)


def _swapped(views: Sequence[tuple[Array, Array]]) -> Array:
    """For each episode, whether its two views lie the other way round than in most.

    Each is compared with the episode before it, so that a camera that is merely moved is no swap.
    """

    def distance(first: Array, second: Array) -> float:
        return float(np.abs(first - second).mean())

    swapped = np.zeros(len(views), bool)
    for k, (before, after) in enumerate(itertools.pairwise(views), 1):
        as_named = distance(before[0], after[0]) + distance(before[1], after[1])
        exchanged = distance(before[0], after[1]) + distance(before[1], after[0])
        swapped[k] = swapped[k - 1] ^ (exchanged < SWAPPED * as_named and as_named > 0.3)
    return ~swapped if swapped.sum() > len(views) / 2 else swapped
