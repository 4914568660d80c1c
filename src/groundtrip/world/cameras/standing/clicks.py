"""Solve a fixed camera from a few points of the arm that a person has clicked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.corrections.file import Click
from groundtrip.data.episode import Episode, Recording
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import NEAR, Camera
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.footage import fitting_size
from groundtrip.world.cameras.landmarks import landmarks_of
from groundtrip.world.cameras.standing.links import Links

FEWEST_CLICKS = 4
MOST_SLIPS = 24  # The latest clicks, of which each is suspected.
NOISE = 3.0  # Pixels of the fit's pictures, each way.
FOCALS = np.geomspace(0.4, 2.5, 12)  # In picture widths.
LEAST_SPREAD = 0.02  # Of the picture's width, across the clicks' longest direction.


@dataclass(frozen=True, eq=False)
class Clicks:
    """Those of one camera in one place, at the size of the fit's pictures."""

    episodes: tuple[Episode, ...]  # With `frames`, when each was seen.
    frames: Array
    links: Array  # With `points`, what was clicked.
    points: Array
    pixels: Array
    size: tuple[int, int]
    fps: float

    @staticmethod
    def of(clicks: Sequence[Click], robot: Robot, episodes: Sequence[Episode], recording: Recording) -> "Clicks":
        """`episodes` are in the model's angles, and the clicks have passed `check_clicks`."""
        landmarks, by_index = landmarks_of(robot), {episode.index: episode for episode in episodes}
        full = recording.filmed[clicks[0].camera]
        size = fitting_size(full)
        return Clicks(
            tuple(by_index[click.episode] for click in clicks),
            np.array([click.frame for click in clicks]),
            np.array([landmarks[click.point].link for click in clicks]),
            np.array([landmarks[click.point].point for click in clicks]),
            np.array([click.pixel for click in clicks]) * size[0] / full[0],
            size,
            recording.fps,
        )

    def readings(self, latency: float) -> Array:
        """(N, J) the joints at the moments that the clicked pictures show."""
        moments = self.frames - latency * self.fps
        return np.concatenate([one.state_at(at[None]) for one, at in zip(self.episodes, moments, strict=True)])

    def placed(self, poses: Array) -> Array:
        """(N, 3) the clicked points, given the links' (N, L, 3, 4) poses."""
        own = poses[np.arange(len(poses)), self.links]
        return np.asarray(np.einsum("nij,nj->ni", own[..., :3], self.points) + own[..., 3])

    def misses(self, camera: Camera, world: Array) -> Array:
        """(N, 2) pixels. A point behind the camera misses by the picture's width."""
        seen = camera.project(world)
        return np.where(seen[:, 2:] > NEAR, self.pixels - seen[:, :2], self.size[0])

    def rough_cameras(self, links: Links, signs: Array, zeros: Array, latency: float) -> list[Camera]:
        """The best pose for each of several focal lengths, and without each click, since one may be a slip."""
        world = self.placed(links.poses(self.readings(latency) * signs + zeros))
        every = np.arange(len(world))
        slips = every[-MOST_SLIPS:] if len(every) > FEWEST_CLICKS + 1 else ()
        cameras = []
        for focal, used in (*((focal, every) for focal in FOCALS), *((1.0, every != slip) for slip in slips)):
            bare = Camera(np.zeros(3), np.eye(3), float(focal * self.size[0]), self.size, latency=latency)
            rays = np.ascontiguousarray(bare.unproject(self.pixels[used])[:, :2])
            try:
                found, turn, shift = cv2.solvePnP(world[used], rays, np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
            except cv2.error:  # The points coincide, or lie on a line.
                continue
            if found:
                rotation = cv2.Rodrigues(turn)[0].T
                cameras.append(replace(bare, position=-rotation @ shift[:, 0], rotation=rotation))
        return cameras


def check_clicks(clicks: Sequence[Click], robot: Robot, recording: Recording) -> None:
    """Refuse a click that names what the recording or the robot lacks."""
    lengths = {episode.index: len(episode) for episode in (*recording.episodes, *recording.held_out)}
    landmarks = landmarks_of(robot) if clicks else {}
    for click in clicks:
        if click.camera not in recording.filmed:
            fault = f"in {click.camera!r}, which has no video. Choose from {list(recording.filmed)}"
        elif click.point not in landmarks:
            fault = f"a point {click.point!r}. Choose from {', '.join(landmarks)}"
        elif click.episode not in lengths:
            fault = f"in episode {click.episode}, which is left out or not among --episodes. Click in another"
        elif click.frame >= lengths[click.episode]:
            fault = f"in frame {click.frame} of episode {click.episode}. Choose one below {lengths[click.episode]}"
        elif (np.array(click.pixel) > recording.filmed[click.camera]).any():
            fault = "at {}. Stay within the picture's {}x{}".format(list(click.pixel), *recording.filmed[click.camera])
        else:
            continue
        raise GroundtripError(f"The corrections click {fault}.")


def why_too_few(clicks: Sequence[Click], width: int) -> str | None:
    if len(clicks) < FEWEST_CLICKS:
        return f"it has {len(clicks)} of the {FEWEST_CLICKS} clicked points that it needs"
    pixels = np.array([click.pixel for click in clicks])
    if np.linalg.svd(pixels - pixels.mean(axis=0), compute_uv=False)[1] < LEAST_SPREAD * width:
        return "its clicked points lie on one line"
    return None


def by_place(places: Sequence[Sequence[int]], clicks: Sequence[Click]) -> list[tuple[list[int], list[Click]]]:
    """One camera's places, as episode numbers, each with its clicks. Places that share too few are taken for one."""

    def nearest(click: Click) -> int:
        return min(range(len(places)), key=lambda k: min(abs(index - click.episode) for index in places[k]))

    groups = [(list(place), [click for click in clicks if nearest(click) == k]) for k, place in enumerate(places)]
    if all(len(own) >= FEWEST_CLICKS for _, own in groups if own):
        return groups
    joined = sorted(index for place, own in groups if own for index in place)
    return [(joined, list(clicks)), *((place, own) for place, own in groups if not own)]
