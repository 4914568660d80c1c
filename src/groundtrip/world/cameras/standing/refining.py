"""Refine all fixed cameras and the joints' zeros together, on tracks and contours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, overlap, wrap
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.silhouettes import Silhouettes
from groundtrip.world.cameras.standing.bracket import with_bracket
from groundtrip.world.cameras.standing.bundle import TRACKS, adjusted, explain, explained
from groundtrip.world.cameras.standing.by_hand import click_pull
from groundtrip.world.cameras.standing.contours import contour_pull
from groundtrip.world.cameras.standing.foreground import Sighting, log_odds
from groundtrip.world.cameras.standing.links import DISTORTION, FOCAL, LATENCY, Links
from groundtrip.world.cameras.standing.solution import Freedom, Solution, stepped
from groundtrip.world.cameras.standing.wrists import wrist_shifts

SOURCE_SHAPES = (16 / 9, 4 / 3)  # Pictures are often resized from one of these, which stretches them.
ROUGH, FINE = (12, 12, 9, 9, 6, 6), (5, 5, 4, 4, 3, 3, 3, 2.5, 2.5, 2.5)  # Each step's reach, in pixels.


class Refinement:
    """Holds the pixels' odds and the robot's bracket, which are learned in turns with the solution."""

    def __init__(self, robot: Robot, links: Links, freedom: Freedom, has_bracket: bool) -> None:
        self.robot = robot  # With its bracket, once that is found.
        self.silhouettes = self._bare = Silhouettes(robot)
        self.odds: list[Array] = []  # For each placement's stills.
        self._model = robot
        self._links = links
        self._freedom = replace(freedom, lens=(FOCAL, DISTORTION, LATENCY))
        self._has_bracket = has_bracket

    def run(self, solution: Solution) -> Solution:
        self._learn_odds(solution, margin=8)
        solution = self._with_wrists(solution)
        self._learn_bracket(solution)
        for name in dict.fromkeys(placement.name for placement in solution.placements):
            solution = self._with_usual_stretch(solution, name)
        progress.advance("Fitting the cameras", 1, 3)
        self._learn_odds(solution, margin=6)
        solution = self._with_wrists(solution)
        self._learn_bracket(solution)
        solution = self._aligned(solution, ROUGH[2:] + FINE[:3], np.s_[1::2])
        progress.advance("Fitting the cameras", 2, 3)
        self._learn_odds(solution, margin=4)
        self._learn_bracket(solution)
        solution = self._aligned(solution, FINE, np.s_[:])
        self._learn_bracket(solution, joined=True)
        progress.advance("Fitting the cameras", 3, 3)
        return solution

    def overlap(self, solution: Solution, k: int) -> float:
        return overlap(self.silhouettes.masks(solution.cameras[k], solution.still_angles(k)), self.odds[k] > 0)

    def _learn_odds(self, solution: Solution, margin: int) -> None:
        self.odds = [
            log_odds(placement.stills, self.silhouettes.masks(solution.cameras[k], solution.still_angles(k)), margin)
            for k, placement in enumerate(solution.placements)
        ]

    def _learn_bracket(self, solution: Solution, joined: bool = False) -> None:
        if self._has_bracket:
            beside = [
                replace(sighting, odds=sighting.odds * ~self._bare.masks(sighting.camera, sighting.angles))
                for sighting in self._sightings(solution)
            ]
            self.robot = with_bracket(self._model, self._model.arms[0], beside, joined)
            self.silhouettes = Silhouettes(self.robot)

    def _sightings(self, solution: Solution) -> list[Sighting]:
        return [Sighting(camera, solution.still_angles(k), self.odds[k]) for k, camera in enumerate(solution.cameras)]

    def _aligned(self, solution: Solution, reaches: Sequence[float], stills: slice) -> Solution:
        loose = self._links.loosened()
        for reach in reaches:
            normals = [
                explain(loose, solution, k, placement.tracks[:TRACKS]).normal
                + contour_pull(self._links, self.silhouettes, solution, k, self.odds[k], reach, stills)
                + click_pull(self._links, solution, k)
                for k, placement in enumerate(solution.placements)
            ]
            solution = stepped(solution, normals, self._freedom, gain=1.5)
        return solution

    def _with_usual_stretch(self, solution: Solution, name: str) -> Solution:
        """Pixels are square, unless the pictures were resized from another shape."""
        if name in self._freedom.held:
            return solution
        places = solution.places_of(name)
        found = solution.cameras[places[0]]
        stretches = np.unique(np.round([1, *np.multiply(SOURCE_SHAPES, found.size[1] / found.size[0])], 4))
        options = []
        for stretch in stretches[np.argsort(np.abs(np.log(stretches / found.stretch)))[:2]].tolist():
            focal = found.focal * (found.stretch / stretch) ** 0.5
            cameras = [replace(solution.cameras[k], stretch=stretch, focal=focal) for k in places]
            option = solution.with_cameras(dict(zip(places, cameras, strict=True)))
            option = adjusted(self._links, option, self._freedom, TRACKS, (2, 2, 1, 1))
            options.append(self._aligned(option, ROUGH, np.s_[::3]))
        return max(options, key=lambda option: explained(self._links, option, TRACKS, 1) * self._coverage(option))

    def _coverage(self, solution: Solution) -> float:
        """The odds within the robot's outline, as a share of all that speak for it."""
        shares = []
        for sighting in self._sightings(solution):
            odds, masks = sighting.odds[::2], self.silhouettes.masks(sighting.camera, sighting.angles[::2])
            shares.append(odds[masks].sum() / max(np.maximum(odds, 0).sum(), 1))
        return max(float(np.mean(shares)), 0.01)

    def _with_wrists(self, solution: Solution) -> Solution:
        loose = [arm for arm in self._model.arms if self._freedom.zero_priors[arm.joints[-1]]]
        return reduce(self._with_wrist, loose, solution)

    def _with_wrist(self, solution: Solution, arm: Arm) -> Solution:
        """The roll's sign shows in the tracks, and its zero in the jaw."""
        roll = arm.joints[-1]
        flip = np.where(np.arange(len(solution.signs)) == roll, -1.0, 1.0)
        usual = solution.still_angles(0).mean(axis=0)
        flipped = replace(solution, signs=flip * solution.signs, zeros=usual + flip * (solution.zeros - usual))
        by_hand = bool(self._freedom.zero_priors[arm.joints[:-1]].any())
        options = (solution, flipped) if by_hand and roll not in self._freedom.signed else (solution,)
        solution = max(options, key=lambda option: explained(self._links.loosened(), option, 2 * TRACKS, 1))

        episodes = [episode for placement in solution.placements for episode in placement.sample]
        paths = [episode.state * solution.signs + solution.zeros for episode in episodes]
        lowest = np.array([path[np.argmin(arm.poses(path)[0][:, 2])] for path in paths])
        shifts = wrist_shifts(arm, self._sightings(solution), lowest, by_hand)
        zeros = solution.zeros + shifts * (self._freedom.zero_priors > 0)
        middle = usual[roll] + zeros[roll] - solution.zeros[roll]
        zeros[roll] += wrap(middle) - middle  # So that the roll stays within half a turn of the model's zero.
        shifted = replace(solution, zeros=zeros, usual_zeros=np.where(flip < 0, zeros, solution.usual_zeros))
        # A jaw that opens little is no guide, and may fold the hand onto the arm. The whole outline tells.
        return max((shifted, solution), key=self._coverage_once_aligned) if by_hand else shifted

    def _coverage_once_aligned(self, solution: Solution) -> float:
        return self._coverage(self._aligned(solution, ROUGH[2:], np.s_[::3]))
