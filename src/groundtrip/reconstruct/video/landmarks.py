"""The tips of a thumb and a first finger, from a table that the user's own tracker wrote."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.phone import PhoneVideo
from groundtrip.data.formats.tables import Table
from groundtrip.errors import GroundtripError

TIPS = {"thumb": "thumb(?:tip)?|(?:landmark|lm)?4", "index": "index(?:finger)?(?:tip)?|(?:landmark|lm)?8"}
LONGEST_GAP_S = 0.5
OPENED = 0.25  # Of the way from the holding gap to the widest near it.
WANTED = "Give it the columns t (seconds) or frame (from 0), thumb_x, thumb_y, index_x and index_y."


@dataclass(frozen=True, eq=False)
class Landmarks:
    times: Array
    tips: Array  # (N, 2, 2) as shares of the upright picture, or in pixels once they are steadied.

    @staticmethod
    def read(path: Path, video: PhoneVideo) -> "Landmarks":
        if not path.is_file():
            raise GroundtripError(f"The landmarks {path} do not exist. Check the path.")
        table = Table(path)
        names = {re.sub(r"[\W_]", "", name.lower()): name for name in table.names}

        def column(pattern: str) -> Array | None:
            name = next((name for bare, name in names.items() if re.fullmatch(pattern, bare)), None)
            return None if name is None else table.numbers(name, blanks=True)

        times, frames = column("t|times?|timestamp|seconds"), column("frame(?:index|number)?")
        columns = [column(f"(?:{tip}){axis}|{axis}(?:{tip})") for tip in TIPS.values() for axis in "xy"]
        found = [values for values in columns if values is not None]
        times = frames / max(video.fps, 1) if times is None and frames is not None else times
        if times is None or len(found) < len(columns):
            raise GroundtripError(f"{path} lacks {'a fingertip' if times is not None else 'the time'}. {WANTED}")
        rows = np.column_stack([times, *found])
        rows = rows[np.isfinite(rows).all(axis=1) & rows[:, 1:].any(axis=1)]  # Trackers write zeros for a lost hand.
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        if len(rows) < 2:
            raise GroundtripError(f"{path} has fewer than two rows with both fingertips. Is one of its columns empty?")
        if np.median(rows[:, 0]) > (video.seconds or np.inf):
            raise GroundtripError(
                f"The times in {path} run from {rows[0, 0]:g} to {rows[-1, 0]:g}, and {video.path} lasts "
                f"{video.seconds:.0f} s. Give seconds from its start."
            )
        tips = rows[:, 1:].reshape(-1, 2, 2)
        return Landmarks(rows[:, 0], tips / video.size if np.median(tips) > 2 else tips)

    def steadied(self, times: Array, motions: Array, size: tuple[int, ...]) -> "Landmarks":
        """`motions` take the pictures at those times, which have that size, to the first."""
        nearest = np.interp(self.times, times, np.arange(len(times))).round().astype(int)
        moved = np.insert(self.tips * size, 2, 1, axis=2) @ motions[nearest].transpose(0, 2, 1)
        return Landmarks(self.times, moved[..., :2] / moved[..., 2:])

    def between(self, times: Array) -> Array:
        """(N, 2) midway between the tips. NaN where the hand was not tracked."""
        points = np.column_stack([np.interp(times, self.times, axis) for axis in self.tips.mean(axis=1).T])
        points[np.abs(times[:, None] - self.times).min(axis=1) > LONGEST_GAP_S] = np.nan
        return points

    def closed_around(self, lifted: float, landed: float) -> tuple[float, float]:
        """From when to when the fingers were as close as they are at those two times."""
        gaps = np.linalg.norm(self.tips[:, 0] - self.tips[:, 1], axis=1)
        ends = []
        for time, way in ((lifted, -1), (landed, 1)):
            near = np.flatnonzero(np.abs(self.times - time - 0.6 * way) <= 0.6)[::way]
            opened = gaps[near] - np.interp(time, self.times, gaps)
            is_open = opened > OPENED * opened.max(initial=0)
            ends.append(float(self.times[near[max(is_open.argmax() - 1, 0)]] if is_open.any() else time))
        return ends[0], ends[1]
