"""Fit the servos of a position-commanded robot."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, stream
from groundtrip.data.audit import stuck_joints
from groundtrip.data.episode import Episode
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.events import free_joints
from groundtrip.sim.twin import Twin
from groundtrip.world.servos import spread
from groundtrip.world.servos.search import (
    BY_INERTIA,
    CORE,
    PRIORS,
    Space,
    descend,
    least_gain,
    noise_of,
    peak_torque,
    select,
)
from groundtrip.world.servos.stops import ends_of_travel, with_hard_stops
from groundtrip.world.servos.surrogate import JointTrack, errors, make_track
from groundtrip.world.table import table_by_contact

FOLDS = 4
PIECE_S = 40.0
LEAD_S = 1.5  # A piece starts at rest, so it runs this long before its errors count.
SELECTION_S = 200.0  # Of motion: enough to choose terms and widths. The final values see everything.


def fit_servos(twin: Twin, episodes: Sequence[Episode], seed: int, label: str, with_spread: bool) -> Twin:
    """`twin` with fitted servos, the table's height refined by them, and if asked the worlds around them."""
    robot = twin.robot
    faulty = stuck_joints(episodes, robot.slides)
    groups = [tracks_of(twin, episode, faulty, max(1, -(-FOLDS // len(episodes)))) for episode in episodes]
    tracks = [track for group in groups for track in group]
    folds = _folds(groups if len(groups) >= FOLDS - 1 else [[track] for track in tracks], SELECTION_S * twin.fps)
    scored = [j for j in robot.scored if j not in faulty]
    start = _better_start(twin, _space(twin, tracks), [fold[0] for fold in folds], scored)
    selection = select(with_hard_stops(start, tracks), folds, scored, label)
    if sum(map(len, folds)) < len(tracks):
        selection = replace(selection, point=descend(selection.space, selection.point, tracks, 6))
    space = selection.space
    space.fixed[servo.TORQUE] = _torque_bound(twin, space.values(selection.point), tracks)
    plain = replace(space, names=CORE, per_motor=True)
    plain_point = descend(plain, plain.centre(), [track for fold in folds for track in fold], 15)
    plain_servos = plain.values(plain_point)
    space.fixed[servo.STRENGTH] = _strength(twin, space.values(selection.point), tracks)
    twin = twin.with_servos(space.values(selection.point))
    twin = replace(twin, record={**twin.record, "plain_servos": plain_servos})
    twin = replace(twin, table=table_by_contact(twin, episodes))
    if with_spread:
        precision = spread.evidence(space, selection.point, tracks)
        samples, covered = spread.draw_worlds(selection, precision, folds, twin.joint_map, stream(seed, "spread"))
        terms = [
            {"term": term, "gain": gain, "kept": gain > least_gain(term)} for term, gain in selection.gains.items()
        ]
        record = {
            "terms": terms,
            "parameters": spread.describe(space, precision, twin.servos, samples, robot.joints),
            "cross_validated_coverage": covered[robot.scored].mean(),
            "search": {"names": space.names, "per_motor": space.per_motor, "scales": space.scales},
        }
        twin = replace(twin, samples=samples, record={**twin.record, **record})
    progress.advance(label, 1, 1)
    return twin


def tracks_of(twin: Twin, episode: Episode, faulty: Sequence[int] = (), least: int = 1) -> list[JointTrack]:
    """The episode in at least `least` pieces, none very long."""
    free = free_joints(twin.robot, episode)
    free[:, list(faulty)] = False
    count = max(min(max(least, round(len(episode) / (PIECE_S * twin.fps))), len(episode) // 5), 1)
    tracks = []
    for start, stop in pairwise(np.linspace(0, len(episode), count + 1).astype(int)):
        first = max(start - round(LEAD_S * twin.fps), 0)
        tracks.append(
            make_track(
                twin.robot, episode.cut(first, stop), free[first:stop], twin.fps, first / twin.fps, start - first
            )
        )
    return tracks


def _torque_bound(twin: Twin, values: Array, tracks: Sequence[JointTrack]) -> Array:
    """Where no limit shows, the stated one stands, raised until it never binds in the recorded motion."""
    lead = np.concatenate([np.abs(track.action - track.state) for track in tracks]).max(axis=0)
    needed = values[servo.KP] * lead
    jaws = [arm.gripper for arm in twin.robot.arms]  # Their lead is mostly squeeze, which the limit should bound.
    needed[jaws] = peak_torque(values, tracks)[jaws]
    return np.maximum(twin.servos[servo.TORQUE], needed)


def _strength(twin: Twin, values: Array, tracks: Sequence[JointTrack]) -> Array:
    """What each motor can put into a load: the model's limit, unless the recorded motion took more than that."""
    needed = []
    for track in tracks:
        acceleration = np.gradient(np.gradient(track.state, axis=0), axis=0) * track.fps**2
        inertial = (track.inertia + values[servo.ARMATURE]) * acceleration
        friction = values[servo.FRICTION] + values[servo.FRICTION_LOAD] * np.abs(track.load)
        needed.append(track.free * (np.abs(inertial + track.load + track.coupling) + friction))
    at_the_shaft = np.maximum(twin.servos[servo.TORQUE], np.quantile(np.concatenate(needed), 0.999, axis=0))
    return np.asarray(at_the_shaft / (1 - values[servo.FRICTION_MOTOR]))  # The gears take their share on the way.


def _folds(groups: list[list[JointTrack]], frames: float) -> list[list[JointTrack]]:
    """Whole groups go to one fold. Past the budget of frames, tracks are thinned evenly."""
    count = min(FOLDS, len(groups))
    folds = [[track for group in groups[k::count] for track in group] for k in range(count)]
    share = min(1.0, frames / sum(len(track) for fold in folds for track in fold))
    picks = (np.linspace(0, len(fold), int(np.ceil(share * len(fold))), endpoint=False) for fold in folds)
    return [[fold[int(i)] for i in pick] for fold, pick in zip(folds, picks, strict=True)]


def _space(twin: Twin, tracks: Sequence[JointTrack]) -> Space:
    joints = len(twin.robot.joints)
    fixed = servo.ideal(joints)
    fixed[servo.CENTRE] = np.concatenate([track.state for track in tracks]).mean(axis=0)
    fixed[[servo.LOW, servo.HIGH]] = ends_of_travel(tracks, twin.robot.scored)
    # Geared motors feel mostly their own rotor, so joints of one robot start from one inertia.
    inertia = np.concatenate([track.inertia for track in tracks]).mean() + twin.servos[servo.ARMATURE].mean()
    fastest = max(np.abs(np.diff(track.state, axis=0)).max() for track in tracks) * twin.fps
    scales = {name: np.full(joints, max(inertia, 0.03)) for name in BY_INERTIA}
    fingers = [arm.gripper for arm in twin.robot.arms if arm.centring]  # Their motors are unlike the arm's.
    for name, stated in _stated_scales(twin, tracks).items():
        scales[name][fingers] = stated[fingers]
    return Space(fixed, {**scales, "speed": np.full(joints, max(fastest, 0.1))})


def _stated_scales(twin: Twin, tracks: Sequence[JointTrack]) -> dict[str, Array]:
    """The scales that centre the priors on the model file's own values."""
    stated = twin.servos
    inertia = np.concatenate([track.inertia for track in tracks]).mean(axis=0)
    kp = stated[servo.KP]
    centres = {
        "kp": kp,
        "damping": np.maximum(stated[servo.DAMPING] + stated[servo.KV], 0.002 * kp),
        "armature": np.maximum(stated[servo.ARMATURE], 0.02 * inertia),
        "friction": np.maximum(stated[servo.FRICTION], 0.001 * kp),
    }
    return {name: centre / PRIORS[name].centre for name, centre in centres.items()}


def _better_start(twin: Twin, usual: Space, tracks: Sequence[JointTrack], scored: list[int]) -> Space:
    """Priors around the file's own values, if they lead to a better fit. A hobby servo's stated gain is far off."""
    scales = _stated_scales(twin, tracks)
    if min(scale.min() for scale in scales.values()) <= 0:
        return usual
    stated = replace(usual, scales={**usual.scales, **scales})

    def error(values: Array) -> float:
        return float(noise_of(errors(tracks, values))[scored].mean())

    def fitted_error(space: Space) -> float:
        return error(space.values(descend(space, space.centre(), tracks, 15)))

    usual_error = fitted_error(usual)
    return stated if fitted_error(stated) < 0.8 * usual_error or error(twin.servos) < 1.5 * usual_error else usual
