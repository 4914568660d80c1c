"""From videos of a person to what they showed."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.data.formats.phone import PhoneVideo
from groundtrip.errors import GroundtripError
from groundtrip.parallel import ordered
from groundtrip.reconstruct.video.landmarks import Landmarks
from groundtrip.reconstruct.video.repetitions import repetitions_of
from groundtrip.reconstruct.video.sheets import Marks, find_board, find_sheet
from groundtrip.reconstruct.video.shown import Shown, shown_in
from groundtrip.reconstruct.video.sightings import Take, sight
from groundtrip.reconstruct.video.solids import shape_and_size
from groundtrip.reconstruct.video.viewpoints import angles_from_lines, camera_at, camera_from_marks, registered
from groundtrip.sim.render.camera import Camera

MOST_VIDEOS = 200
BOARD_SIDE = 1600  # Pixels. Its markers need more than things do.
AGREEMENT = 0.25  # Between --size and a sheet. Beyond it, the sheet is taken for something else that is white.
NO_MOVE = (
    "no object is seen to be moved. Film one that stands out from the table, and keep the hand away from it "
    "for a second before and after"
)
STRAY_LANDMARKS = (
    "the landmarks are not at the object while it moves, and are ignored there. Check that they are one hand's, "
    "in this video's pixels or shares"
)
NO_SCALE = (
    "nothing gives the scale. Pass --size with the width of the first object moved, in meters; or film with "
    "a sheet of A4 or Letter paper wholly in view on a darker table, or with the print of `groundtrip board`"
)


@dataclass(frozen=True)
class Filmed:
    """Videos of a person who does the task."""

    videos: Sequence[Path]
    size: float | None = None  # The width of the first object moved, in meters.
    landmarks: Sequence[Path] = ()  # A table for each video.

    def __post_init__(self) -> None:
        if self.size is not None and not 0.005 <= self.size <= 0.5:
            raise GroundtripError(f"--size is {self.size:g}. Give meters, from 0.005 to 0.5: 0.03 for 3 cm.")
        if not 0 < len(self.videos) <= MOST_VIDEOS:
            raise GroundtripError(f"Pass 1 to {MOST_VIDEOS} videos, not {len(self.videos)}.")
        if self.landmarks and len(self.landmarks) != len(self.videos):
            raise GroundtripError(
                f"There are {len(self.videos)} videos and {len(self.landmarks)} files of --landmarks. "
                "Pass one for each, in the same order; a folder's videos go by name."
            )

    def opened(self) -> list[tuple[PhoneVideo, Landmarks | None]]:
        videos = [PhoneVideo.open(Path(path)) for path in self.videos]
        tables = [Landmarks.read(Path(path), video) for path, video in zip(self.landmarks, videos, strict=False)]
        return list(zip_longest(videos, tables))


@dataclass(frozen=True, eq=False)
class Place:
    """Videos of one table, all in the first one's pixels."""

    takes: list[Take]
    camera: Camera
    scale: str  # What gave it: "A4", "Letter", "board" or "size".
    marks: Array  # (N, 2) the pixels of that sheet or board.
    doubt: str = ""  # Why a sheet was overruled.


@dataclass(frozen=True, eq=False)
class Watched:
    shown: list[Shown]
    places: list[Place]
    unused: dict[str, str]  # Why, by video.

    @property
    def doubts(self) -> dict[str, str]:
        """By video, what the user gave that was not borne out."""
        doubts = {str(place.takes[0].video.path): place.doubt for place in self.places if place.doubt}
        takes = (take for place in self.places for take in place.takes)
        return doubts | {str(take.video.path): STRAY_LANDMARKS for take in takes if take.has_stray_landmarks}


def watch(filmed: Filmed, *, executor: Executor | None = None, seconds: float = np.inf) -> Watched:
    """Find every repetition in the first `seconds` of each video. Each table has a frame of its own."""
    takes = []
    for take in ordered(_sight, [(*opened, seconds) for opened in filmed.opened()], executor):
        takes.append(take)
        progress.advance("Watching videos", len(takes), len(filmed.videos))
    watched = measure(takes, filmed.size)
    if not watched.shown:
        video, reason = next(iter(watched.unused.items()))
        raise GroundtripError(f"In {video}, {reason}.")
    return watched


def _sight(work: tuple[PhoneVideo, Landmarks | None, float]) -> Take:
    return sight(*work)


def measure(takes: Sequence[Take], size: float | None) -> Watched:
    watched = Watched([], [], {})
    for group in _by_table([take for take in takes if take.sightings]):
        if not (found := _place(group, size)):
            watched.unused.update({str(take.video.path): NO_SCALE for take, _ in group})
            continue
        place, first = found
        for take in place.takes:
            for steps in repetitions_of(take.sightings):
                watched.shown.append(shown_in(steps, place.camera, str(take.video.path), len(watched.places), first))
        watched.places.append(place)
    watched.unused.update({str(take.video.path): NO_MOVE for take in takes if not take.sightings})
    return watched


def _by_table(takes: Sequence[Take]) -> list[list[tuple[Take, Array]]]:
    """Each take with the homography to the first of its table."""
    groups: list[list[tuple[Take, Array]]] = []
    for take in takes:
        for group in groups[::-1][:4]:
            if (homography := registered(take.background, group[0][0].background)) is not None:
                group.append((take, homography))
                break
        else:
            groups.append([(take, np.eye(3))])
    return groups


def _place(group: Sequence[tuple[Take, Array]], size: float | None) -> tuple[Place, tuple[str, Array]] | None:
    """With the shape and the size of the first thing moved."""
    takes = [replace(take, sightings=[one.warped(onto) for one in take.sightings]) for take, onto in group]
    moves = [steps[0].sighting for take in takes for steps in repetitions_of(take.sightings)]
    ends = [move.end for move in moves if move.end and not move.support and len(moves) > 1]
    firsts = [*thinned([move.start for move in moves], 6), *thinned(ends, 3)]
    background, doubt = takes[0].background, ""
    if found := next(filter(None, (sheet_in(take, onto, background) for take, onto in group[:5])), None):
        camera, marks = found
        shape, measured = shape_and_size(firsts, camera)
        if size is None or abs(np.log(measured[1] / size)) < AGREEMENT:
            exact = measured * (size or measured[1]) / measured[1]
            return Place(takes, camera, marks.name, marks.pixels), (shape, exact)
        doubt = (
            f"what looks like a sheet makes the first object {1000 * measured[1]:.0f} mm wide, and --size says "
            f"{1000 * size:.0f}. The sheet is ignored. If it is one, leave out --size"
        )
    if size is None:
        return None
    camera = camera_at(angles_from_lines(background), 1.0, background.shape[1::-1])
    shape, measured = shape_and_size(firsts, camera)
    camera = replace(camera, position=camera.position * size / measured[1])
    return Place(takes, camera, "size", np.empty((0, 2)), doubt), (shape, measured * size / measured[1])


def sheet_in(take: Take, homography: Array, reference: Array) -> tuple[Camera, Marks] | None:
    """The camera of the `reference` picture, by a board or a sheet in the take."""
    _, first = next(take.video.pictures(BOARD_SIDE, 1.0))
    options = find_board(first, take.background.shape[1] / first.shape[1]) or find_sheet(take.background)
    moved = [np.insert(marks.pixels, 2, 1, axis=1) @ homography.T for marks in options]
    options = [replace(marks, pixels=at[:, :2] / at[:, 2:]) for marks, at in zip(options, moved, strict=True)]
    return camera_from_marks(options, reference.shape[1::-1])
