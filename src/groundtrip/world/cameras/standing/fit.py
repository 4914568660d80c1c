"""The steps of the fixed cameras' fit: search on tracks, settle the wrists and lenses, then refine on contours."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.silhouettes import Silhouettes
from groundtrip.world.cameras.standing.bundle import explain
from groundtrip.world.cameras.standing.contours import contour_pull
from groundtrip.world.cameras.standing.foreground import log_odds
from groundtrip.world.cameras.standing.links import DISTORTION, FOCAL, LATENCY, Links
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.search import SLACKS, adjusted, explained, guesses
from groundtrip.world.cameras.standing.solution import Freedom, Solution, stepped

ZERO_PRIOR = np.radians(15)
FLIP_COST = 0.02  # A reversed joint must improve the match by this share.
SOURCE_SHAPES = (16 / 9, 4 / 3)  # Pictures are often resized from one of these, which stretches them.
STRETCH_COST = 0.01
ROUGH, FINE = (12, 12, 9, 9, 6, 6), (5, 5, 4, 4, 3, 3, 3, 2.5, 2.5, 2.5)  # Each step's reach, in pixels.
LEVEL = 0.35  # How much more the fingers' closing direction may slope than it does at the most level roll.
TRACKS = 800


class FixedFit:
    """`by_hand` says that the joints were calibrated by their owner, so their signs and zeros are in doubt."""

    def __init__(self, robot: Robot, by_hand: bool, held: Collection[str], seed: int) -> None:
        self.links = Links.of(robot)
        self.silhouettes = Silhouettes(robot)
        self._robot = robot
        self._by_hand = by_hand
        self._rng = stream(seed, "cameras")
        zero_priors = ZERO_PRIOR * by_hand * np.isin(range(len(robot.joints)), robot.scored) * ~robot.slides
        self._freedom = Freedom(zero_priors, held)
        self._settled = replace(self._freedom, lens=(FOCAL, DISTORTION, LATENCY))

    def start(self) -> Solution:
        """The joints as recorded, and no camera."""
        count = len(self._robot.joints)
        return Solution(np.ones(count), np.zeros(count), (), (), np.zeros(count))

    def with_placement(self, solution: Solution, placement: Placement, given: Camera | None) -> Solution | None:
        """The solution with one more camera. The first camera also decides the joints' signs."""
        known = solution.only([])
        freedom = replace(self._freedom, zero_priors=self._freedom.zero_priors * (not solution.placements))
        options = [known] if solution.placements else list(self._sign_choices(known))
        tries, kept = (300_000, 16) if len(options) == 1 else (40_000, 3)
        found = [one for option in options for one in self._rough(option, placement, given, freedom, tries, kept)]
        best = self._best(found, freedom)
        if best is None or not solution.placements:
            return best
        return solution.with_camera(placement, self._with_known_lens(solution, best, freedom))

    def _sign_choices(self, known: Solution) -> Iterator[Solution]:
        """Every sign of the first arm's first four joints. Further arms of the same kind get the same."""
        arms = [arm.joints[:-1][:4] for arm in self._robot.arms] if self._by_hand else [[]]
        for chosen in itertools.product((1.0, -1.0), repeat=len(arms[0])):
            signs = known.signs.copy()
            for joints in arms:
                signs[joints[: len(chosen)]] = chosen[: len(joints)]
            yield replace(known, signs=signs)

    def _rough(
        self, known: Solution, placement: Placement, given: Camera | None, freedom: Freedom, tries: int, kept: int
    ) -> list[Solution]:
        if given:
            cameras = [given.resized(placement.size)]
        else:
            latency = placement.likely_latency(self._robot.scored)
            cameras = guesses(self.links, known, placement, latency, tries, self._rng)[:kept]
        return [adjusted(self.links, known.with_camera(placement, one), freedom, 120, SLACKS) for one in cameras]

    def _best(self, found: list[Solution], freedom: Freedom) -> Solution | None:
        finalists = sorted(found, key=lambda one: -self._merit(one, 300, 2))[:5]
        finalists = [adjusted(self.links, one, freedom, TRACKS, [2] * 4 + [1] * 6) for one in finalists]
        return max(finalists, key=lambda one: self._merit(one, 2 * TRACKS, 1), default=None)

    def _merit(self, solution: Solution, count: int, slack: float) -> float:
        return explained(self.links, solution, count, slack) * (1 - FLIP_COST * np.count_nonzero(solution.signs < 0))

    def _with_known_lens(self, solution: Solution, alone: Solution, freedom: Freedom) -> Camera:
        """A camera that was moved keeps the lens that it had in its first place."""
        [placement], [camera] = alone.placements, alone.cameras
        earlier = [
            own for at, own in zip(solution.placements, solution.cameras, strict=True) if at.name == placement.name
        ]
        if not earlier:
            return camera
        start = replace(alone, cameras=(replace(earlier[0], position=camera.position, rotation=camera.rotation),))
        return adjusted(self.links, start, replace(freedom, lens=()), TRACKS, (8, 6, 4, 2, 2, 2, 1, 1)).cameras[0]

    def refined(self, solution: Solution) -> Solution:
        """All cameras and zeros together, on tracks and contours."""
        solution = adjusted(self.links, solution, self._freedom, TRACKS, [1] * 4)
        odds = self.odds(solution, 8)
        solution = self._aligned(solution, self._freedom, odds, ROUGH, np.s_[::2])
        odds = self.odds(solution, 5)
        if self._by_hand:
            for arm in self._robot.arms:
                solution = self._with_best_roll(solution, arm, odds)
        solution = self._aligned(solution, self._freedom, odds, FINE[:4], np.s_[1::2])
        solution = self._with_usual_stretch(solution)
        return self._aligned(solution, self._settled, self.odds(solution, 4), FINE, np.s_[:])

    def odds(self, solution: Solution, margin: int) -> list[Array]:
        """For each placement, the log odds that each pixel of its stills shows the robot."""
        return [log_odds(at.stills, self.masks(solution, k), margin) for k, at in enumerate(solution.placements)]

    def masks(self, solution: Solution, k: int, stills: slice = np.s_[:]) -> Array:
        angles = solution.angles(k, solution.placements[k].still_rows[stills])
        return self.silhouettes.masks(solution.cameras[k], angles)

    def _aligned(
        self, solution: Solution, freedom: Freedom, odds: Sequence[Array], reaches: Sequence[float], stills: slice
    ) -> Solution:
        for reach in reaches:
            normals = [
                explain(self.links, solution, k, placement.tracks[:TRACKS]).normal
                + contour_pull(self.links, self.silhouettes, solution, k, odds[k], reach, stills)
                for k, placement in enumerate(solution.placements)
            ]
            solution = stepped(solution, normals, freedom, gain=1.5)
        return solution

    def _with_best_roll(self, solution: Solution, arm: Arm, odds: Sequence[Array]) -> Solution:
        """A wrist's zero can be anywhere. Its sign shows in the tracks, and its zero in the contours.

        A hidden jaw contradicts no pixel, so contours alone may favor it. Things on a table are pinched from the sides.
        """
        roll = arm.joints[-1]
        options = []
        for sign, zero in itertools.product((1, -1), np.pi / 4 * np.arange(-3, 5)):
            signs, zeros, usual = solution.signs.copy(), solution.zeros.copy(), solution.usual_zeros.copy()
            signs[roll], zeros[roll], usual[roll] = sign, zero, zero
            options.append(replace(solution, signs=signs, zeros=zeros, usual_zeros=usual))
        tilts = np.array([_tilt(arm, option) for option in options])

        def merit(option: Solution) -> float:
            return self._merit(option, TRACKS, 1) * self._coverage(option, odds)

        level = sorted(itertools.compress(options, tilts < tilts.min() + LEVEL), key=merit)[-4:]
        return max((self._aligned(one, self._freedom, odds, (6, 6, 5, 4), np.s_[::3]) for one in level), key=merit)

    def _coverage(self, solution: Solution, odds: Sequence[Array]) -> float:
        """The odds within the outlines, as a share of all that speak for the robot."""
        shares = [
            own[::2][self.masks(solution, k, np.s_[::2])].sum() / max(np.maximum(own[::2], 0).sum(), 1)
            for k, own in enumerate(odds)
        ]
        return max(float(np.mean(shares)), 0.0)

    def _with_usual_stretch(self, solution: Solution) -> Solution:
        """Pixels are square, unless the pictures were resized from another shape."""
        cameras = []
        for placement, camera in zip(solution.placements, solution.cameras, strict=True):
            stretches = np.array([1, *np.multiply(SOURCE_SHAPES, camera.size[1] / camera.size[0])])
            misses = np.abs(np.log(stretches / camera.stretch)) + STRETCH_COST * (stretches != 1)
            stretch = float(stretches[np.argmin(misses)])
            usual = replace(camera, stretch=stretch, focal=camera.focal * (camera.stretch / stretch) ** 0.5)
            cameras.append(camera if placement.name in self._freedom.held or misses.min() > 0.12 else usual)
        return replace(solution, cameras=tuple(cameras))


def _tilt(arm: Arm, solution: Solution) -> float:
    """The sine of the closing direction's slope, at each episode's lowest point."""
    episodes = [episode for placement in solution.placements for episode in placement.sample]
    poses = [arm.poses(episode.state * solution.signs + solution.zeros) for episode in episodes]
    return float(np.mean([abs(axes[np.argmin(at[:, 2]), 2, 2]) for at, axes in poses]))
