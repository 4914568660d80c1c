"""Fit one wrist camera: from how the scene moves in its pictures, and from the fingers, which do not."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from groundtrip.arrays import Array, arc_length
from groundtrip.data.episode import Episode
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.footage import SMALLEST_SIDE
from groundtrip.world.cameras.impossible import impossible_mount
from groundtrip.world.cameras.wrist.bursts import Burst, evenly
from groundtrip.world.cameras.wrist.motion.adjustment import (
    FOCAL,
    POSITION,
    ROTATION,
    ZEROS,
    Adjusted,
    Prior,
    adjust,
    step_between,
)
from groundtrip.world.cameras.wrist.motion.hand_eye import HandMotion, Mount, TrackErrors
from groundtrip.world.cameras.wrist.motion.play import adjust_with_play
from groundtrip.world.cameras.wrist.motion.search import faces_ahead, search_mount, usual_mount
from groundtrip.world.cameras.wrist.motion.table import Level, commonest_level
from groundtrip.world.cameras.wrist.motion.tracks import Tracks, track_points
from groundtrip.world.cameras.wrist.motion.verdict import Evidence, evidence_for
from groundtrip.world.cameras.wrist.outline.fingers import (
    FingerView,
    finger_views,
    matched_outlines,
    mean_mismatch,
    search_fingers,
)
from groundtrip.world.cameras.wrist.outline.steady import steady_edges

LEAST_TRACKS, MOST_TRACKS = 40, 2500
LEAST_BURSTS = 3
HOPELESS = 0.08  # The share of the tracks that the search must explain, for its mount to be worth refining.
MOST_MISMATCH = 0.25  # Of the fingers, above which the edges that stay put are taken for something else.
FINGERS_LOST = 0.05  # A rise in that mismatch.
STOPPED_SHORT = 0.008  # Meters.
GIVEN_WITHIN = (0.03, np.radians(8), 0.15)  # Meters, radians and a share of the focal length.
ANY_ROLL = 1.0  # Radians. A hand may be screwed on, or calibrated, at any angle.
WELL_DETERMINED = np.radians(2.0)
SCENE_STEP = 0.01  # Meters by which the scene must go by, at a usual distance, for a picture to count as new.
USUAL_DISTANCE = 0.2


@dataclass(frozen=True, eq=False)
class Unknowns:
    """What the fit may change about the joints."""

    reversible: Sequence[int] = ()
    zeros: Array = field(default_factory=lambda: np.zeros(()))  # (J,) deviations in radians; 0 for one that is known.
    rolls: Sequence[int] = ()  # The last joints whose zeros the fingers may set.


@dataclass(frozen=True, eq=False)
class WristFit:
    mount: Mount | None  # At the bursts' size. None if the camera could not be found.
    doubt: str | None = None  # Why not, or what is wrong with a given one.
    evidence: Evidence | None = None
    finger_mismatch: float | None = None  # From 0 to 1, if the fingers were found.
    measured: Sequence[int] = ()  # The joints whose zeros the mount holds.
    level: Level | None = None
    held_width: float | None = None  # The gap of the fingers while they hold something, if both are in view.


def fit_wrist(
    robot: Robot,
    episodes: Sequence[Episode],
    fps: float,
    bursts: Sequence[Burst],
    unknowns: Unknowns,
    given: Camera | None = None,
    refine: bool = False,
    seed: int = 0,
) -> WristFit:
    """Episodes are in the model's angles. A `given` camera is only judged, unless it is to be refined."""
    size, joints = bursts[0].size, len(robot.joints)
    by_index = {episode.index: episode for episode in episodes}
    motions = [HandMotion.of(arm, fps, by_index, bursts) for arm in robot.arms]
    calibrated = Mount(given.resized(size), np.ones(joints), np.zeros(joints)) if given else None
    if min(size) < SMALLEST_SIDE:
        return WristFit(calibrated, "its pictures are too small to follow points in")
    tracks = track_points(bursts)
    tracks = tracks[evenly(len(tracks), MOST_TRACKS)]
    if len(tracks) < LEAST_TRACKS or len(np.unique(tracks.bursts)) < LEAST_BURSTS:
        return WristFit(calibrated, "too little that moves can be followed in its pictures")

    start = calibrated or _on_some_arm(tracks, motions, size, unknowns)
    number = start.camera.arm or 0
    motion, usual = motions[number], calibrated or usual_mount(size, number, joints)
    evidence = evidence_for(start, tracks, motion, Prior(usual))
    found = WristFit(None, evidence.doubt, evidence)
    if evidence.explained > HOPELESS:
        found = _refined(robot, start, TrackErrors(tracks, motion), bursts, usual, unknowns, seed)
    if calibrated and not (refine and found.mount):
        evidence = evidence_for(calibrated, tracks, motion, None)
        return WristFit(calibrated, evidence.doubt or _disagreement(calibrated, found.mount), evidence)
    return found


def _disagreement(given: Mount, fitted: Mount | None) -> str | None:
    """A camera that is well off still predicts roughly how its pictures move."""
    if fitted is None:
        return None
    step = step_between(given, fitted)
    meters, radians, focal = np.linalg.norm(step[POSITION]), np.linalg.norm(step[ROTATION]), abs(step[FOCAL])
    if (np.array([meters, radians, focal]) < GIVEN_WITHIN).all():
        return None
    return f"its video puts it {100 * meters:.0f} cm, {np.degrees(radians):.0f}° and {focal:.0%} in focal length off"


def _on_some_arm(tracks: Tracks, motions: Sequence[HandMotion], size: tuple[int, int], unknowns: Unknowns) -> Mount:
    found = []
    for number, motion in enumerate(motions):
        reversible = [joint for joint in unknowns.reversible if joint in motion.arm.joints]
        found.append(search_mount(tracks, motion, usual_mount(size, number, motion.states.shape[1]), reversible))
    return min(found, key=lambda adjusted: adjusted.cost).mount


def _refined(
    robot: Robot,
    start: Mount,
    errors: TrackErrors,
    bursts: Sequence[Burst],
    usual: Mount,
    unknowns: Unknowns,
    seed: int,
) -> WristFit:
    arm = errors.motion.arm
    roll = arm.joints[-1]
    # Tracks say little of where along its axis the camera sits, so it stays near the hand until the fingers are found.
    mount = adjust_with_play(start, errors, Prior(usual, position=0.015), 8, lambda _: []).mount
    mount, fingers, mismatch = _with_fingers(robot, mount, errors.motion, bursts, roll in unknowns.rolls, seed)

    zeros = np.where(np.isin(range(len(mount.zeros)), arm.joints[1:-1]), unknowns.zeros, 0.0)
    zeros[roll] = ANY_ROLL if fingers and roll in unknowns.rolls else 0.0

    def adjusted(prior: Prior) -> Adjusted:
        return adjust_with_play(
            mount, errors, prior, 10, lambda now: [matched_outlines(now.camera, fingers)] if fingers else []
        )

    prior = Prior(usual, position=0.1 if fingers else 0.03, zeros=zeros)
    final = adjusted(prior)
    vague = (final.deviations[ZEROS] > WELL_DETERMINED) & (np.arange(len(zeros)) != roll)
    if vague.any():
        zeros[vague] = 0
        final = adjusted(prior)
    measured = np.flatnonzero(zeros).tolist()
    if _keeps_fingers(final.mount, fingers, mismatch):
        mount = final.mount
    else:
        measured = [joint for joint in measured if joint == roll]
    evidence = evidence_for(mount, errors.tracks, errors.motion, Prior(mount, position=0.02))
    facing_away = None if faces_ahead(mount.camera) else "its motion has it facing away from the fingers"
    if doubt := evidence.doubt or impossible_mount(mount.camera) or facing_away:
        return WristFit(None, doubt, evidence)
    level, held_width = commonest_level(errors, mount), _held_width(arm, mount, fingers)
    return WristFit(mount, None, evidence, mismatch, measured, level, held_width)


def _held_width(arm: Arm, mount: Mount, fingers: Sequence[FingerView]) -> float | None:
    """A jaw that is seen well short of its recorded angle has stopped on something."""
    if len(fingers) < 2:
        return None
    seen, recorded = arm.gap(np.array([fingers[1].best_hand(mount.camera).jaw, fingers[1].edges.jaw]))
    return float(seen) if seen > max(recorded, 0) + STOPPED_SHORT else None


def _keeps_fingers(mount: Mount, fingers: Sequence[FingerView], mismatch: float | None) -> bool:
    """Tracks far outnumber the fingers' edges, and an arm that strays from its readings pulls the camera off them."""
    return mismatch is None or mean_mismatch(mount.camera, fingers) < mismatch + FINGERS_LOST


def _with_fingers(
    robot: Robot, mount: Mount, motion: HandMotion, bursts: Sequence[Burst], any_roll: bool, seed: int
) -> tuple[Mount, list[FingerView], float | None]:
    """The mount moved to where it sees the fingers rightly, if they can be found."""
    arm = motion.arm
    positions, rotations = motion.camera_poses(mount)
    looked_at = positions + USUAL_DISTANCE * rotations[:, :, 2]
    travelled = arc_length(looked_at) / SCENE_STEP
    pictures = [picture for burst in bursts for picture in burst.pictures]
    jaws = motion.angles(mount.camera.latency)[:, arm.gripper]
    edges = steady_edges(pictures, jaws, arm.open - arm.closed, travelled)
    if not (fingers := finger_views(robot, arm, edges, mount.camera.size)):
        return mount, [], None
    placed = search_fingers(mount, arm, fingers, any_roll, seed)
    prior = Prior(placed, rotation=0.03, focal=0.0, fisheye=0.0, stretch=0.0, latency=0.0)
    steps = [placed]
    for _ in range(4):
        steps.append(adjust(steps[-1], [matched_outlines(steps[-1].camera, fingers)], prior, 2).mount)
    placed = min(steps, key=lambda step: mean_mismatch(step.camera, fingers))
    mismatch = mean_mismatch(placed.camera, fingers)
    return (placed, fingers, mismatch) if mismatch < MOST_MISMATCH else (mount, [], None)
