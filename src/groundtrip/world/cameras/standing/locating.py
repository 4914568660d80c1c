"""Locate each fixed camera roughly, and with the first one the joints' signs."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.silhouettes import Silhouettes
from groundtrip.world.cameras.standing.bundle import TRACKS, adjusted, explained
from groundtrip.world.cameras.standing.by_hand import solved_from_clicks
from groundtrip.world.cameras.standing.links import Links
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.search import guesses
from groundtrip.world.cameras.standing.solution import Freedom, Solution

FEWEST_TRACKS = 30
ROUGH_SLACKS = (8, 8, 6, 6, 4, 4, 3, 3, 2, 2)
FINE_SLACKS = (2, 2, 2, 2, 1, 1, 1, 1, 1, 1)
FINALISTS = 5


@dataclass(frozen=True, eq=False)
class Locator:
    robot: Robot
    links: Links
    freedom: Freedom
    rng: np.random.Generator

    def first(self, placement: Placement, given: Camera | None) -> Solution | None:
        """The camera, with the signs and zeros that suit it best."""
        choices = list(self._sign_choices())
        if placement.clicks:
            return self._from_clicks(choices, placement, self.freedom)
        tries, kept = (300_000, 16) if len(choices) == 1 else (50_000, 4)
        starts = [start for joints in choices for start in self._starts(joints, placement, given, tries, kept)]
        return self._best(starts, self.freedom)

    def further(self, solution: Solution, placement: Placement, given: Camera | None) -> Solution | None:
        """One more camera, alone, with the joints held as `solution` has them."""
        freedom = replace(self.freedom, zero_priors=0 * self.freedom.zero_priors)
        if placement.clicks:
            found = self._from_clicks([solution.only([])], placement, freedom)
        else:
            found = self._best(self._starts(solution.only([]), placement, given, 300_000, 16), freedom)
        places = solution.places_of(placement.name)
        if (
            found is None
            or not places
            or placement.name in freedom.held
            or len(found.placements[0].tracks) < FEWEST_TRACKS
        ):
            return found
        [camera] = found.cameras  # It was moved, and keeps the lens that it had in its first place.
        moved = replace(solution.cameras[places[0]], position=camera.position, rotation=camera.rotation)
        slacks = ROUGH_SLACKS + FINE_SLACKS[-2:]
        return adjusted(self.links, replace(found, cameras=(moved,)), replace(freedom, lens=()), TRACKS, slacks)

    def _from_clicks(self, choices: list[Solution], placement: Placement, freedom: Freedom) -> Solution | None:
        """Once it is known where the robot shows, whatever else moves need not be tracked."""
        rough = solved_from_clicks(self.links, choices, placement, freedom)
        if rough is None:
            return None
        silhouettes = Silhouettes(self.robot)

        def on_the_robot(row: int) -> Array:
            return np.asarray(silhouettes.masks(rough.cameras[0], rough.angles(0, np.array([row])))[0])

        solution = replace(rough, placements=(placement.tracked_within(on_the_robot),))
        if len(solution.placements[0].tracks) < FEWEST_TRACKS:
            return solution
        return adjusted(self.links, solution, freedom, TRACKS, ROUGH_SLACKS[4:] + FINE_SLACKS)

    def _sign_choices(self) -> Iterator[Solution]:
        """Every sign of an arm's first four joints, if they are in doubt. Two arms are given the same ones."""
        count = len(self.robot.joints)
        doubtful = {j for j in range(count) if self.freedom.zero_priors[j] and j not in self.freedom.signed}
        arms = [[j for j in arm.joints[:-1][:4] if j in doubtful] for arm in self.robot.arms]
        for chosen in itertools.product((1.0, -1.0), repeat=max(map(len, arms))):
            signs = np.ones(count)
            for joints in arms:
                signs[joints] = chosen[: len(joints)]
            yield replace(Solution.unshifted(count), signs=signs)

    def _starts(
        self, joints: Solution, placement: Placement, given: Camera | None, tries: int, kept: int
    ) -> list[Solution]:
        """A calibration that is to be refined may be rough, or of another place, so it competes with the guesses."""
        if len(placement.tracks) < FEWEST_TRACKS:
            return []
        latency = placement.likely_latency(self.robot.scored)
        cameras = [replace(given.resized(placement.size), latency=given.latency or latency)] if given else []
        if placement.name not in self.freedom.held:
            cameras += guesses(self.links, joints, placement, latency, tries, self.rng)[:kept]
        return [joints.with_camera(placement, camera) for camera in cameras]

    def _best(self, starts: list[Solution], freedom: Freedom) -> Solution | None:
        found = [adjusted(self.links, start, freedom, 120, ROUGH_SLACKS) for start in starts]
        found.sort(key=lambda one: -explained(self.links, one, 300, 2))
        finalists = [adjusted(self.links, one, freedom, TRACKS, FINE_SLACKS) for one in found[:FINALISTS]]
        return max(finalists, key=lambda one: explained(self.links, one, 2 * TRACKS, 1), default=None)
