"""Follow a thing from where it lay to where it comes to rest, by its look where it shows and else by the hand's motion.

All paths are weighed at once, by dynamic programming over a grid: it lies, is carried, and lies again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.footage import MOST_FPS, Footage
from groundtrip.reconstruct.video.looks import alike, bins_of, density_of, look_of
from groundtrip.reconstruct.video.masks import core_of, grown
from groundtrip.reconstruct.video.rests import Rest

STEP = 2  # Pixels to a cell of the grid.
SLIP = 1.5  # The cost of leaving the hand's motion by the thing's own side.
CARRYING = 0.03  # The cost of a frame in the hand.
HASTE = 40.0  # The cost of letting go from a hand that moves by that side in a frame.
EMPTY = 1.0  # The cost of a frame in a place that is seen to be empty.
SEEN = 0.2  # The share of it that must show for a frame to count as seen.
SETTLING_S = 1.0  # For this long before it is first seen whole, a thing lies under the hand.
_LYING = -1


@dataclass(frozen=True, eq=False)
class Trail:
    frames: Array
    pixels: Array  # (N, 2) its centre.
    shares: Array  # How much of it shows.
    flows: Array  # (N, h, w, 2) for each cell, how many cells away it was in the frame before.

    @property
    def seen(self) -> Array:
        return self.shares > SEEN


def follow(footage: Footage, start: Rest, end: Rest | None, frames: range, others: Sequence[Rest]) -> Trail:
    """`end` is where it is known to lie in the last of the frames. The `others` are not this thing."""
    detector = _Detector(footage, start, others)
    flows = backward_flows(footage, frames)
    origin = tuple((start.centre[::-1] // STEP).astype(int))
    carried, rested = np.full((2, *flows.shape[1:3]), -1e9, np.float32)
    came_from, rested_since = np.empty(flows.shape[:3], np.int32), np.zeros(carried.shape, int)
    shares, lying = np.empty(flows.shape[:3], np.float16), 0.0
    for k, frame in enumerate(frames):
        weight = MOST_FPS * (footage.times[frame] - footage.times[max(frame - 1, 0)])
        shares[k], empty = detector.at(frame)
        score = (weight * (shares[k] - EMPTY * empty)).astype(np.float32)
        let_go = carried if end else carried - HASTE * _pace(flows[k : k + 2], start.side) / max(weight, 0.1)
        rested_since[let_go > rested] = k
        rested = np.maximum(rested, let_go) + score
        is_lifted_now = lying > carried[origin]
        carried[origin] = max(lying, carried[origin])
        carried, came_from[k] = _carried_on(carried, flows[k].astype(np.float32), SLIP * STEP / start.side)
        came_from[k][is_lifted_now & (came_from[k] == np.ravel_multi_index(origin, carried.shape))] = _LYING
        carried += score - weight * CARRYING
        lying += score[origin]

    last = (end.centre[::-1] // STEP).astype(int) if end else np.unravel_index(rested.argmax(), rested.shape)
    cells = np.tile(origin, (len(frames), 1))
    k = int(rested_since[tuple(last)])
    cells[max(k - 1, 0) :] = last
    for later in range(k - 1, 0, -1):
        if (earlier := came_from[later, *cells[later]]) == _LYING:
            break
        cells[later - 1] = np.unravel_index(earlier, carried.shape)
    shown = shares[np.arange(len(frames)), *cells.T].astype(float)
    return Trail(np.array(frames), (cells[:, ::-1] + 0.25) * STEP, shown, flows)


def _pace(flows: Array, side: float) -> Array:
    """For each cell, the fastest motion within reach of a thing there, in its sides a frame."""
    speeds = np.linalg.norm(flows.astype(np.float32), axis=-1).mean(axis=0) * STEP / side
    return cv2.dilate(speeds, np.ones((round(3 * side / STEP),) * 2))


def backward_flows(footage: Footage, frames: range) -> Array:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    flows = []
    for frame in frames:
        now, before = (cv2.cvtColor(footage.pictures[k], cv2.COLOR_RGB2GRAY) for k in (frame, max(frame - 1, 0)))
        flow = estimator.calc(now, before, None)  # type: ignore[call-overload]
        flows.append((flow[::STEP, ::STEP] / STEP).astype(np.float16))
    return np.array(flows)


class _Detector:
    """Tells the thing's pixels from the hand's, among those that differ from the scene without it."""

    def __init__(self, footage: Footage, rest: Rest, others: Sequence[Rest]) -> None:
        self._others = [(other, ~grown(other.mask, 3)[::STEP, ::STEP]) for other in others]
        self._footage = footage
        own = grown(rest.mask, 2)[..., None]
        before = np.median([footage.pictures[k] for k in np.linspace(rest.first, rest.last, 7).astype(int)], axis=0)
        self._without = look_of(np.where(own, footage.pictures[rest.bare], before.astype(np.uint8)))
        self._usual = look_of(np.where(own, footage.pictures[rest.bare], footage.usual))
        self._side = max(round(rest.side / STEP), 2)
        inner = core_of(rest.mask)
        thing = np.concatenate([footage.look(k)[inner] for k in (rest.first, rest.shown)])
        thing_density = density_of(thing)
        self._is_thing = thing_density / (thing_density + footage.hand_density + 1e-4)
        self._is_scene = ~footage.is_hand & (self._is_thing < 0.5)
        latest = look_of(np.where(own, footage.pictures[rest.bare], footage.pictures[rest.last]))
        lookalikes = np.maximum(self._is_thing[bins_of(self._without)], self._is_thing[bins_of(latest)]) > 0.3
        self._is_free = ~grown(lookalikes, 2) | own[..., 0]

    def pixels(self, look: Array) -> Array:
        return np.asarray(self._is_thing[bins_of(look)] * (self._is_free & ~alike(look, self._without)), np.float32)

    def at(self, frame: int) -> tuple[Array, Array]:
        """For each cell, how much of the thing shows there, and how surely nothing is there."""
        look = self._footage.look(frame)
        is_as_ever = alike(look, self._without) | alike(look, self._usual)
        bare = (is_as_ever & self._is_scene[bins_of(look)])[::STEP, ::STEP].astype(np.float32)
        own = self.pixels(look)[::STEP, ::STEP]
        for other, elsewhere in self._others:
            if self._footage.times[other.first] - SETTLING_S <= self._footage.times[frame] and frame <= other.last:
                own *= elsewhere
        share = cv2.GaussianBlur(own, (0, 0), self._side / 3) / 0.75
        return share, np.maximum(2 * cv2.blur(bare, (self._side,) * 2) - 1, 0)


@njit(cache=True, nogil=True)
def _carried_on(scores: Array, flow: Array, slip: float) -> tuple[Array, Array]:
    """Each cell's best score a frame later, and the cell that it comes from."""
    height, width = scores.shape
    best, origins = scores.copy(), np.arange(height * width, dtype=np.int32).reshape(height, width)
    for way in (1, -1):
        for y in range(height) if way > 0 else range(height - 1, -1, -1):
            for x in range(width) if way > 0 else range(width - 1, -1, -1):
                for down, across in ((0, 1), (1, -1), (1, 0), (1, 1)):
                    v, u, cost = y - way * down, x - way * across, slip * (1.41 if down and across else 1.0)
                    if 0 <= v < height and 0 <= u < width and best[v, u] - cost > best[y, x]:
                        best[y, x], origins[y, x] = best[v, u] - cost, origins[v, u]
    moved, came_from = np.empty_like(best), np.empty_like(origins)
    for y in range(height):
        for x in range(width):
            v = min(max(round(y + flow[y, x, 1]), 0), height - 1)
            u = min(max(round(x + flow[y, x, 0]), 0), width - 1)
            moved[y, x], came_from[y, x] = best[v, u], origins[v, u]
    return moved, came_from
