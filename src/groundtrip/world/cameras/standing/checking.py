"""Check a fixed camera on frames that its fit never read: does the picture move as the joints say that it should?

Each pixel of the drawn robot is carried a moment ahead by the joints. If the camera is right, the later picture is
more like the earlier one there than where the pixel was. That needs no color, and ignores whatever else moves.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.formats.video import read_frames
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.world.cameras.footage import held_out
from groundtrip.world.cameras.silhouettes import Silhouettes, surface_points
from groundtrip.world.cameras.standing.solution import Solution

MOMENT_S = 0.2
MOST_PAIRS = 96
LEAST_FLOW = 1.5  # Pixels.
MOST_DIFFERENCE = 40  # Levels of 255. Beyond that a pixel is simply wrong.
ENOUGH_CHANGE = 4000.0  # Summed over an episode's pixels. With less, there is nothing to judge it by.
LEAST_AGREEMENT = 0.12  # Joints that do not belong to a video give less than 0.
LEAST_IN_AN_EPISODE = 0.02


@dataclass(frozen=True, eq=False)
class Check:
    episodes: tuple[int, ...]
    change: Array  # By episode, how much the robot's moving pixels change.
    left: Array  # And how much of that is left once they are moved.
    pictures: Array  # Some of the frames,
    outlines: Array  # with the robot's mask in each.

    @property
    def agreement(self) -> float:
        """The share of the change that the joints' motion accounts for."""
        return float((self.change - self.left).sum() / max(self.change.sum(), ENOUGH_CHANGE))

    @property
    def mismatched(self) -> list[int]:
        """The episodes whose videos do not follow their joints."""
        wrong = (self.change > ENOUGH_CHANGE) & (self.left > (1 - LEAST_IN_AN_EPISODE) * self.change)
        return [index for index, is_wrong in zip(self.episodes, wrong, strict=True) if is_wrong]

    @property
    def doubt(self) -> str | None:
        if self.agreement < LEAST_AGREEMENT:
            share = max(self.agreement, 0)
            return f"the joints explain {share:.0%} of how the robot's pixels change, under {LEAST_AGREEMENT:.0%}"
        if len(self.mismatched) > len(self.episodes) / 3:
            return f"the videos of episodes {self.mismatched} do not move as their joints do"
        return None


def check(silhouettes: Silhouettes, solution: Solution, k: int) -> Check:
    placement, camera = solution.placements[k], solution.cameras[k]
    ahead = max(round(MOMENT_S * placement.fps), 1)
    sums, shown = np.zeros((len(placement.sample), 2)), []
    for number, episode in enumerate(placement.sample):
        unseen = held_out(episode, placement.fps)
        firsts = np.flatnonzero(unseen[:-ahead] & unseen[ahead:])
        firsts = firsts[:: 1 + len(firsts) * len(placement.sample) // MOST_PAIRS]
        frames = np.column_stack([firsts, firsts + ahead]).ravel() if len(firsts) else np.zeros(2, int)
        pictures = read_frames(episode, placement.name, placement.size, frames.tolist())
        angles = solution.angles(k, placement.rows_of(number, frames))
        for first in range(0, len(frames), 2):
            sums[number] += _differences(silhouettes, camera, angles[first : first + 2], pictures[first : first + 2])
        shown += list(zip(pictures[::2], angles[::2], strict=True))
    pictures, angles = map(np.array, zip(*(shown[n * len(shown) // 8] for n in (1, 3, 5, 7)), strict=True))
    episodes = tuple(episode.index for episode in placement.sample)
    return Check(episodes, sums[:, 0], sums[:, 1], pictures, silhouettes.masks(camera, angles))


def _differences(silhouettes: Silhouettes, camera: Camera, angles: Array, pictures: Array) -> tuple[float, float]:
    """Between two pictures, over the robot's moving pixels: in place, and once those are moved."""
    drawn = silhouettes.draw(camera, angles[0])
    lines, columns = (2 * index for index in np.nonzero(drawn.geoms[::2, ::2] >= 0))
    geoms = drawn.geoms[lines, columns]
    (origins, axes), (later_origins, later_axes) = map(silhouettes.geom_poses, angles)
    turns = later_axes.reshape(-1, 3, 3) @ axes.reshape(-1, 3, 3).swapaxes(1, 2)
    offsets = surface_points(camera, drawn, lines, columns) - origins[geoms]
    seen = camera.project(later_origins[geoms] + np.einsum("pij,pj->pi", turns[geoms], offsets))
    there = seen[:, :2].astype(int)
    in_view = (seen[:, 2] > NEAR) & ((there >= 0) & (there < camera.size)).all(axis=1)
    kept = in_view & (np.hypot(seen[:, 0] - 0.5 - columns, seen[:, 1] - 0.5 - lines) > LEAST_FLOW)

    before, after = (cv2.GaussianBlur(picture, (0, 0), 1.2).astype(np.int16) for picture in pictures)
    own = before[lines[kept], columns[kept]]
    in_place, moved = after[lines[kept], columns[kept]], after[there[kept, 1], there[kept, 0]]
    change, left = (np.minimum(np.abs(own - other).mean(axis=1), MOST_DIFFERENCE).sum() for other in (in_place, moved))
    return float(change), float(left)
