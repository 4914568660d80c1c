"""Find a wrist camera's mount from the object, which the arm's pose locates, and from the fingers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter, label, maximum_filter, minimum_filter
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, thinned
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.scene import Carry
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.surroundings import FLOOR_EXTENT
from groundtrip.sim.render.views import ITEM, View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras import evidence
from groundtrip.world.cameras.fixed import minimize
from groundtrip.world.cameras.outline import Outline
from groundtrip.world.cameras.surfaces import with_surfaces

WIDTH = 160
MOST_EPISODES = 12
MAX_MISS = 0.15  # The object's median reprojection error, in picture widths, above which the mount is not trusted.
CELLS = 96


@dataclass(frozen=True, eq=False)
class _Reel:
    """Every third frame of one carry's episode."""

    episode: Episode
    carry: Carry
    frames: Array
    pictures: Array

    def during(self, start: float, stop: float) -> Array:
        return self.pictures[(self.frames >= start) & (self.frames <= max(stop, start + 3))]


def fit_wrist(
    twin: Twin,
    name: str,
    size: tuple[int, int],
    carries: Sequence[tuple[Episode, Carry]],
    given: Camera | None,
    seed: int,
) -> tuple[View | None, float | None]:
    """The view, if the mount can be found, and the object's reprojection error in picture widths."""
    small, reels = (WIDTH, round(WIDTH * size[1] / size[0])), []
    for episode, carry in thinned(carries, MOST_EPISODES):
        frames = np.arange(0, len(episode), 3)
        reels.append(_Reel(episode, carry, frames, read_frames(episode, name, small, frames.tolist())))
    thirds = [(r, (r.carry.release - r.carry.grasp) / 3) for r in reels]
    held = np.array([np.median(r.during(r.carry.grasp + t, r.carry.grasp + 2 * t), axis=0) for r, t in thirds]).astype(
        np.uint8
    )
    empty = np.array([reel.pictures[0] for reel in reels])
    # In every carry the hand adds the same two things to the picture: the object, and beside it the moving finger.
    holding, bare = (np.median(stack, axis=0).astype(np.uint8) for stack in (held, empty))
    added, table = minimum_filter(evidence.changed(holding, bare), 3), np.median(bare, axis=(0, 1))
    if added.mean() < 0.003:
        return None, None
    bins, is_item = (
        evidence.color_bins(np.concatenate([held, empty])),
        evidence.like(np.median(holding[added], axis=0), table),
    )
    finger = added & ~maximum_filter(is_item[evidence.color_bins(holding)], 9)
    is_finger = evidence.like(np.median(holding[finger], axis=0), table) if finger.any() else np.zeros_like(is_item)
    fingers = np.where(is_finger[bins], 1.0, -0.3 * ~is_item[bins])

    mount = _Mount(twin, reels, is_item, fingers, small)
    if given is None and len(mount.blobs) < 10:
        return None, None
    camera = given.resized(small) if given else mount.search(seed)
    miss = float(np.median(np.linalg.norm(mount.misses(camera)[:, :2], axis=1))) if len(mount.blobs) else None
    if given is None and (miss or 1) > MAX_MISS:
        return None, miss
    view = View(name, camera, tuple(episode.index for episode, _ in carries), _floor(twin, camera, reels, is_item))
    things = {ITEM: np.median(holding[added], axis=0)}
    view = with_surfaces(twin, view, empty, np.array([reel.episode.state[0] for reel in reels]), things)
    if finger.any():
        tint = np.median(holding[finger], axis=0)
        view = replace(view, colors={key: color if key in things else tint for key, color in view.colors.items()})
    return replace(view, camera=given or camera.resized(size)), miss


class _Mount:
    def __init__(
        self, twin: Twin, reels: Sequence[_Reel], is_item: Array, fingers: Array, size: tuple[int, int]
    ) -> None:
        self._twin, self._size, self._outline, self._reels = twin, size, Outline.of(twin.robot), reels
        self._number = reels[0].carry.item.arm
        self._arm = twin.robot.arms[self._number]
        found = [
            (k, frame, *blob)
            for k, reel in enumerate(reels)
            for frame, picture in zip(reel.frames, reel.pictures, strict=True)
            if reel.carry.start <= frame <= reel.carry.first_try
            for blob in _whole_patch(is_item[evidence.color_bins(picture)])
        ]
        self.blobs = np.reshape(found, (-1, 5))  # Reel, frame, column, row, diameter.
        self._angles = np.zeros((2 * len(reels), len(twin.robot.joints)))
        jaws = [self._arm.angle(r.carry.item.size[1]) for r in reels] + [
            r.episode.state[0, self._arm.gripper] for r in reels
        ]
        self._angles[:, self._arm.gripper] = jaws
        self._sums = np.pad(np.cumsum(fingers, axis=2, dtype=np.float32), ((0, 0), (0, 0), (1, 0)))
        self._most, self._rest = max(np.maximum(fingers, 0).sum(), 1), self._arm.poses(self._angles[0])
        self._latencies = np.linspace(-0.1, 0.5, 19)
        self._in_hand = np.array([self._item_in_hand(latency) for latency in self._latencies])

    def _item_in_hand(self, latency: float) -> Array:
        rows = []
        for k, reel in enumerate(self._reels):
            at, axes = self._arm.poses(
                reel.episode.state_at(self.blobs[self.blobs[:, 0] == k, 1] - latency * self._twin.fps)
            )
            rows.append(np.einsum("nij,ni->nj", axes, reel.carry.item.position - at))
        return np.concatenate(rows)

    def misses(self, camera: Camera) -> Array:
        """(N, 3) of the object's column, row and diameter, in picture widths."""
        k, share = divmod(float(np.interp(camera.latency, self._latencies, np.arange(19) * 0.9999)), 1)
        seen = camera.project((1 - share) * self._in_hand[int(k)] + share * self._in_hand[int(k) + 1])
        seen[:, 2] = (
            1.25 * self._reels[0].carry.item.size[1] * camera.focal * camera.stretch**0.5 / np.maximum(seen[:, 2], 0.01)
        )
        return (seen - self.blobs[:, 2:]) / self._size[0]

    def search(self, seed: int) -> Camera:
        """From each side of the hand, and either way up."""
        found = []
        for side, flip in ((side, flip) for side in np.radians([0, 90, 180, 270]) for flip in (1, -1)):
            out = np.array([0, np.cos(side), np.sin(side)])
            ahead = (np.array([1, 0, 0]) - 0.5 * out) / np.hypot(1, 0.5)
            right = flip * np.cross(ahead, out) / np.linalg.norm(np.cross(ahead, out))
            rotation = np.column_stack([right, np.cross(ahead, right), ahead])
            start = Camera(0.05 * out - [0.07, 0, 0], rotation, 0.8 * self._size[0], self._size, 0.0, 0.1, self._number)
            found.append(self._refined(start, 25, seed))
        return self._refined(min(found, key=self._cost), 80, seed)

    def _cost(self, camera: Camera) -> float:
        outline = 1 - self._outline.covered(camera.carried(*self._rest), self._angles, self._sums) / self._most
        return (
            outline
            + float(np.log1p((self.misses(camera) / 0.07) ** 2).sum(axis=1).mean()) / 2
            + np.log(camera.stretch) ** 2
        )

    def _refined(self, start: Camera, generations: int, seed: int) -> Camera:
        def camera(x: Array) -> Camera:
            rotation = start.rotation @ Rotation.from_rotvec(0.15 * x[3:6]).as_matrix()
            focal, stretch = np.array([start.focal, start.stretch]) * np.exp([0.15 * x[6], 0.1 * x[8]])
            latency = float(np.clip(start.latency + 0.05 * x[7], -0.1, 0.5))
            return Camera(start.position + 0.015 * x[:3], rotation, focal, start.size, 0.0, latency, start.arm, stretch)

        return camera(minimize(lambda x: self._cost(camera(x)), 9, 1.0, generations, seed))


def _whole_patch(mask: Array) -> list[tuple[float, float, float]]:
    """The column, row and diameter of the largest patch, unless it is tiny or cut by the picture's edge."""
    patches, count = label(mask)
    pixels = (
        np.argwhere(patches == 1 + np.argmax(np.bincount(patches.ravel(), minlength=2)[1:]))
        if count
        else np.empty((0, 2))
    )
    if len(pixels) < 15 or pixels.min() == 0 or (pixels.max(axis=0) == np.array(mask.shape) - 1).any():
        return []
    return [(pixels[:, 1].mean() + 0.5, pixels[:, 0].mean() + 0.5, 2 * np.sqrt(len(pixels) / np.pi))]


def _floor(twin: Twin, camera: Camera, reels: Sequence[_Reel], is_item: Array) -> Array:
    """Each cell's median color over the pictures' pixels that fall on it. The first cell is for all beyond."""
    arm, outline, cells, colors = twin.robot.arms[camera.arm or 0], Outline.of(twin.robot), [], []
    around_goal = 1.6 * (twin.measured.seen.container_m or 0.0)  # A container is no part of the table.
    for reel in reels:
        for frame, picture in list(zip(reel.frames, reel.during(0, reel.carry.grasp), strict=False))[::3]:
            angles = reel.episode.state_at(np.array([frame - camera.latency * twin.fps]))
            placed = camera.carried(*arm.poses(angles[0]))
            usable = ~maximum_filter(outline.masks(placed, angles)[0] | is_item[evidence.color_bins(picture)], 13)[
                ::2, ::2
            ]
            rays = placed.rays()[::2, ::2][usable] @ placed.rotation.T
            spots = placed.position + rays * ((twin.table or 0.0) - placed.position[2]) / np.minimum(rays[:, 2:], -1e-6)
            index = np.floor((spots[:, :2] / FLOOR_EXTENT + 1) * CELLS / 2).clip(-1, CELLS).astype(int)
            away = np.linalg.norm((spots - reel.carry.item.goal)[:, :2], axis=1) > around_goal
            cells.append(np.where(((index >= 0) & (index < CELLS)).all(axis=1), index @ [CELLS, 1], 0)[away])
            colors.append(picture[::2, ::2][usable][away])
    cell, color = np.concatenate(cells), np.concatenate(colors)
    order, counts = np.lexsort((color.sum(axis=1), cell)), np.bincount(cell, minlength=CELLS**2)
    texture = color[order[np.minimum(np.cumsum(counts) - (counts + 1) // 2, len(order) - 1)]].reshape(CELLS, CELLS, 3)
    smooth = gaussian_filter(evidence.filled(texture, counts.reshape(CELLS, CELLS) > 5), (1.2, 1.2, 0))
    smooth[0, 0] = texture[0, 0]
    return smooth
