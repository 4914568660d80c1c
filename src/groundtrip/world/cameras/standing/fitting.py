"""Fit all fixed cameras, and keep those that pass their checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, stream
from groundtrip.corrections.joints import KnownJoints
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.impossible import impossible_stand
from groundtrip.world.cameras.silhouettes import Silhouettes
from groundtrip.world.cameras.standing.by_hand import click_misses, solved_from_clicks
from groundtrip.world.cameras.standing.checking import Check, check
from groundtrip.world.cameras.standing.links import Links
from groundtrip.world.cameras.standing.locating import FEWEST_TRACKS, Locator
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.refining import Refinement
from groundtrip.world.cameras.standing.solution import Freedom, Solution

ZERO_PRIOR = np.radians(15)
PROMISING = 0.04  # The agreement at which a rough camera is worth refining.
STRAYED = 10.0  # Pixels by which a refined camera misses the typical click.


@dataclass(frozen=True, eq=False)
class Attempt:
    """What became of one placement."""

    placement: Placement
    camera: Camera | None
    check: Check | None
    doubt: str | None  # Why it is not grounded.
    overlap: float = 0.0  # Of its outline with the pixels that are taken for the robot, in the fitted frames.


@dataclass(frozen=True, eq=False)
class FixedFit:
    robot: Robot  # With a bracket on its hand, if the pictures show one.
    solution: Solution | None  # Of the cameras that passed, if any did.
    attempts: list[Attempt]


def freedom_of(robot: Robot, by_hand: bool, held: Mapping[str, Camera], known: KnownJoints) -> Freedom:
    """A maker's calibration leaves in doubt only how the gripper is bolted on, which acts as the last joint's zero."""
    loose = [j for arm in robot.arms for j in (arm.joints if by_hand else arm.joints[-1:]) if j not in known.zeros]
    zero_priors = ZERO_PRIOR * np.isin(range(len(robot.joints)), loose) * ~robot.slides
    untimed = tuple(name for name, camera in held.items() if not camera.latency)
    return Freedom(zero_priors, tuple(held), untimed, signed=tuple(known.signs))


def fit_fixed(
    robot: Robot,
    placements: Sequence[Placement],
    given: Mapping[str, Camera],
    freedom: Freedom,
    has_bracket: bool,
    seed: int,
) -> FixedFit:
    links = Links.of(robot)
    solution, failed = _located(Locator(robot, links, freedom, stream(seed, "cameras")), placements, given)
    return _refined(robot, links, solution, failed, freedom, has_bracket)


def with_rolls(fit: FixedFit, robot: Robot, shifts: Array, freedom: Freedom, has_bracket: bool) -> FixedFit:
    """Refine again, with the zeros shifted and the shifted ones held. `robot` has no bracket yet."""
    assert fit.solution
    solution = replace(fit.solution, zeros=fit.solution.zeros + shifts, usual_zeros=fit.solution.usual_zeros + shifts)
    freedom = replace(freedom, zero_priors=freedom.zero_priors * (shifts == 0))
    failed = [attempt for attempt in fit.attempts if attempt.doubt]
    return _refined(robot, Links.of(robot), solution, failed, freedom, has_bracket)


def _refined(
    robot: Robot, links: Links, solution: Solution | None, failed: list[Attempt], freedom: Freedom, has_bracket: bool
) -> FixedFit:
    while solution:
        refinement = Refinement(robot, links, freedom, has_bracket)
        refined = refinement.run(solution)
        attempts = [_judged(links, refinement.silhouettes, refined, k) for k in range(len(refined.cameras))]
        if not (doubted := [k for k, attempt in enumerate(attempts) if attempt.doubt]):
            attempts = [replace(attempt, overlap=refinement.overlap(refined, k)) for k, attempt in enumerate(attempts)]
            return FixedFit(refinement.robot, refined, attempts + _as_clicked(failed, links, refined, freedom))
        worst = min(doubted, key=lambda k: _agreement(attempts[k]))  # It may have dragged the others' joints along.
        failed.append(attempts[worst])
        rest = [k for k in range(len(attempts)) if k != worst]
        solution = solution.only(rest) if rest else None
    return FixedFit(robot, None, _as_clicked(failed, links, Solution.unshifted(len(robot.joints)), freedom))


def _as_clicked(failed: Sequence[Attempt], links: Links, joints: Solution, freedom: Freedom) -> list[Attempt]:
    """Where the video does not bear a clicked camera out, the clicks alone place it."""
    held = replace(freedom, zero_priors=0 * freedom.zero_priors)

    def as_clicked(attempt: Attempt) -> Attempt:
        solved = solved_from_clicks(links, [joints.only([])], attempt.placement, held)
        return replace(attempt, camera=solved.cameras[0] if solved else None)

    return [as_clicked(attempt) if attempt.placement.clicks else attempt for attempt in failed]


def _located(
    locator: Locator, placements: Sequence[Placement], given: Mapping[str, Camera]
) -> tuple[Solution | None, list[Attempt]]:
    """The rough cameras that are worth refining, and the others. The one with most tracks decides the signs.

    A clicked one comes last, since what moves in its picture may not be the robot.
    """
    silhouettes = Silhouettes(locator.robot)
    solution: Solution | None = None
    failed = []
    for number, placement in enumerate(sorted(placements, key=lambda one: 1 if one.clicks else -len(one.tracks))):
        progress.advance("Finding the cameras", number, len(placements))
        start = given.get(placement.name)
        found = locator.further(solution, placement, start) if solution else locator.first(placement, start)
        if found is None or len(found.placements[0].tracks) < FEWEST_TRACKS:
            failed.append(Attempt(placement, None, None, "nothing in its picture moves as a link of the robot would"))
        elif not placement.clicks and _agreement(attempt := _judged(locator.links, silhouettes, found, 0)) < PROMISING:
            failed.append(attempt)
        else:
            solution = solution.with_camera(found.placements[0], found.cameras[0]) if solution else found
    progress.advance("Finding the cameras", 1, 1)
    return solution, failed


def _judged(links: Links, silhouettes: Silhouettes, solution: Solution, k: int) -> Attempt:
    camera = solution.cameras[k]
    attempt = Attempt(solution.placements[k], camera, checked := check(silhouettes, solution, k), checked.doubt)
    return replace(
        attempt, doubt=attempt.doubt or impossible_stand(camera, links.reach) or _strayed(links, solution, k)
    )


def _strayed(links: Links, solution: Solution, k: int) -> str | None:
    if solution.placements[k].clicks and np.median(np.hypot(*click_misses(links, solution, k).T)) > STRAYED:
        return "its video puts the arm elsewhere than the clicks do"
    return None


def _agreement(attempt: Attempt) -> float:
    return attempt.check.agreement if attempt.check else 0.0
