"""What grounded fixed cameras show at points in the world, as an episode begins and as it ends."""

from functools import cached_property

import numpy as np
from scipy.ndimage import binary_dilation, uniform_filter

from groundtrip.arrays import Array, about_z
from groundtrip.data.episode import Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode
from groundtrip.reconstruct.staged.contacts import UP, Contact
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.twin import Twin

UNLIKE = 0.45  # Between the logarithms of two colors. A shadow changes them less.
AROUND_THE_ARM = 0.03  # Of a picture's width.
LEAST_FOLD = 0.08


class BeforeAndAfter:
    """Each answer is None where no camera can tell."""

    def __init__(self, twin: Twin, episode: Episode) -> None:
        self._twin, self._episode = twin, episode

    @cached_property
    def _shots(self) -> list[tuple[Camera, Array]]:
        """Each camera with its (2, H, W, 3) logarithms of color, which are NaN where the arm is."""
        episode, shots = self._episode, []
        views = [
            view
            for view in self._twin.views
            if view.camera.arm is None and episode.index in view.episodes and view.name in episode.videos
        ]
        if not views:
            return []
        posed, ends = PosedEpisode(self._twin, episode), [0, len(episode) - 1]
        for view in views:
            colors = np.log(
                uniform_filter(read_frames(episode, view.name, view.camera.size, ends) + 20.0, (0, 3, 3, 0))
            )
            for shot, picture in zip(colors, posed.pictures(view, ends), strict=True):
                is_arm = posed.renderer.labels[picture.geoms] == LABELS.index("arm")
                shot[binary_dilation(is_arm, iterations=1 + int(AROUND_THE_ARM * shot.shape[1]))] = np.nan
            shots.append((view.camera, colors))
        return shots

    def _colors(self, points: Array) -> list[Array]:
        """For each camera, (2, points, 3)."""
        found = []
        for camera, colors in self._shots:
            pixels = camera.project(points)
            columns, rows = np.floor(pixels[:, :2]).astype(int).T
            inside = (pixels[:, 2] > 0) & (pixels[:, :2] >= 0).all(axis=1) & (pixels[:, :2] < camera.size).all(axis=1)
            found.append(np.where(inside[:, None], colors[:, rows * inside, columns * inside], np.nan))
        return found

    def changed(self, points: Array) -> bool | None:
        """Whether a third of the points look different in the end."""
        shares = [_share_unlike(*colors) for colors in self._colors(points)]
        return None if np.isnan(shares).all() else bool(np.nanmax(shares) > 1 / 3)

    def shows_a_lid(self, press: Contact) -> bool | None:
        """Whether something has gone that stood beside the hand's way down, on any one side."""
        heights = press.points[0] + np.outer(np.linspace(0.2, 0.6, 5), press.chord)
        sides = [np.outer(np.linspace(0.06, 0.12, 4), about_z(turn)[:, 0]) for turn in np.arange(8) * np.pi / 4]
        answers = [self.changed((heights[:, None] + side).reshape(-1, 3)) for side in sides]
        return None if set(answers) == {None} else answers.count(True) >= 2

    def color_of(self, point: Array) -> str | None:
        """Of what lay there, and has left."""
        for before, after in self._colors(point[None]):
            if _share_unlike(before, after) > 0:
                return "#" + bytes(np.clip(np.exp(before[0]) - 20, 0, 255).astype(np.uint8)).hex()
        return None

    def shows_a_fold(self, hold: Contact) -> bool | None:
        """Whether one thing lay all the way from the grasp to the release, and then left only the first half."""
        if hold.travel < LEAST_FOLD:
            return None
        votes = []
        for before, after in self._colors(_under(hold, np.linspace(0.1, 0.9, 17))):
            own = np.median(before[:4], axis=0)
            shares = [_share_unlike(colors, own) for colors in (before, after[:5], after[9:15])]
            if not np.isnan(shares).any():
                votes.append(shares[0] < 0.3 and shares[1] > 0.6 and shares[2] < 0.5)
        return any(votes) if votes else None

    def breadth(self, hold: Contact) -> float | None:
        """Of a cloth, across the way that it is folded."""
        [middle], steps = _under(hold, np.array([0.4])), np.linspace(-0.4, 0.4, 161)
        breadths = []
        for before, _ in self._colors(middle + np.outer(steps, np.cross(UP, hold.chord)) / hold.travel):
            edges = np.flatnonzero(np.abs(before - before[80]).max(axis=1) > UNLIKE)
            if (edges < 80).any() and (edges > 80).any():
                breadths.append(steps[edges[edges > 80][0]] - steps[edges[edges < 80][-1]])
        return float(np.median(breadths)) if breadths else None


def _under(hold: Contact, shares: Array) -> Array:
    """Points on the level of the grasp, at those shares of the way to the release."""
    return np.append(hold.points[0, :2], hold.lowest) + np.outer(shares, hold.chord * [1, 1, 0])


def _share_unlike(colors: Array, others: Array) -> float:
    """NaN if most of them are out of sight."""
    differences = np.abs(colors - others).max(axis=1)
    seen = np.isfinite(differences)
    return float(np.mean(differences[seen] > UNLIKE)) if 2 * seen.sum() > len(seen) else np.nan
