"""The step of a fit that finds the cameras on the hands, with what they say of the joints and the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip import progress
from groundtrip.corrections.joints import KnownJoints
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import JointMap
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.robots.fingertip_heights import fingertip_heights
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.cameras.wrist.bursts import Burst, evenly, read_bursts
from groundtrip.world.cameras.wrist.motion.hand_eye import HandMotion, Mount
from groundtrip.world.cameras.wrist.mount import Unknowns, WristFit, fit_wrist
from groundtrip.world.geometry import FACTORY_JOINTS, ZERO_PRIOR, ground_geometry, under_the_elbow

MOST_STILLS = 120
TABLE_DEVIATION = 0.005  # Meters, up to which a triangulated table is believed.
TABLE_SHARE = 0.4  # Of the points, that must lie on it.
SINKING = 0.012  # Meters by which fingertips may seem to pass through a table, since links bend.


@dataclass(frozen=True, eq=False)
class Still:
    """A picture, and where the camera truly was for it."""

    episode: int
    frame: int
    camera: Camera  # In the base's frame.


@dataclass(frozen=True, eq=False)
class Wrists:
    joint_map: JointMap
    zeros: Mapping[int, float]  # The shift of each joint whose zero any camera has set.
    fits: Mapping[str, WristFit] = field(default_factory=dict)
    stills: Mapping[str, Sequence[Still]] = field(default_factory=dict)
    table: float | None = None


def locate_wrists(
    robot: Robot,
    joint_map: JointMap,
    recording: Recording,
    names: Sequence[str],
    zeros: Mapping[int, float],
    given: Mapping[str, Camera],
    refine: bool = False,
    seed: int = 0,
    known: KnownJoints = KnownJoints(),  # noqa: B008
) -> Wrists:
    """`zeros` holds the joints that fixed cameras have settled. Of those, only a hand's roll is set again."""
    found = Wrists(joint_map, zeros)
    settled = {j for arm in robot.arms for j in arm.joints if zeros.keys() & set(arm.joints)}
    rolls = {arm.joints[-1] for arm in robot.arms} - known.zeros.keys()
    for number, name in enumerate(names):
        progress.advance("Finding the wrist cameras", number, len(names))
        episodes = _episodes(robot, found.joint_map, recording)
        bursts = read_bursts(episodes, name, recording.filmed[name], recording.fps)
        unknowns = Unknowns() if name in given else _unknowns(robot, joint_map, settled, rolls, known)
        fit = fit_wrist(robot, episodes, recording.fps, bursts, unknowns, given.get(name), refine, seed)
        found = replace(found, fits={**found.fits, name: fit})
        if fit.mount:
            stills = _stills(robot, episodes, recording.fps, bursts, fit.mount)
            found = replace(_with_joints(found, fit.mount, fit.measured), stills={**found.stills, name: stills})
            moving_it = set(robot.arms[fit.mount.camera.arm or 0].joints)  # A second camera must not turn the first.
            settled, rolls = settled | moving_it, rolls - moving_it
        progress.advance("Finding the wrist cameras", number + 1, len(names))
    return replace(found, table=_table(robot, found, recording))


def _episodes(robot: Robot, joint_map: JointMap, recording: Recording) -> list[Episode]:
    """With the jaws in the model's angles, and the arms' zeros as they are."""
    geometry = ground_geometry(robot, joint_map, recording, dict.fromkeys(robot.scored, 0.0))
    return geometry.joint_map.episodes(recording)


def _unknowns(robot: Robot, joint_map: JointMap, settled: set[int], rolls: set[int], known: KnownJoints) -> Unknowns:
    by_hand = [arm for arm in robot.arms if len(arm.joints) < FACTORY_JOINTS or joint_map.units != "radians"]
    loose = [j for arm in by_hand for j in arm.joints if j not in settled and j not in known.zeros]
    reversible = [j for j in loose if j not in known.signs]
    return Unknowns(reversible, ZERO_PRIOR * np.isin(range(len(robot.joints)), loose), sorted(rolls))


def _with_joints(found: Wrists, mount: Mount, measured: Sequence[int]) -> Wrists:
    old = found.joint_map
    joint_map = replace(old, scale=old.scale * mount.signs, zero=old.zero * mount.signs + mount.zeros)
    shifts = {j: found.zeros.get(j, 0.0) + float(mount.zeros[j]) for j in measured}
    return replace(found, joint_map=joint_map, zeros={**found.zeros, **shifts})


def _stills(
    robot: Robot, episodes: Sequence[Episode], fps: float, bursts: Sequence[Burst], mount: Mount
) -> list[Still]:
    motion = HandMotion.of(robot.arms[mount.camera.arm or 0], fps, {one.index: one for one in episodes}, bursts)
    positions, rotations = motion.camera_poses(mount)
    moments = [(burst.episode, int(frame)) for burst in bursts for frame in burst.frames]
    return [
        Still(*moments[k], replace(mount.camera, position=positions[k], rotation=rotations[k], arm=None))
        for k in evenly(len(moments), MOST_STILLS)
    ]


def _table(robot: Robot, found: Wrists, recording: Recording) -> float | None:
    """The level of most points, if it is sure and the arms stay above it. Otherwise it is a lid, or a heap."""
    levels = [fit.level for fit in found.fits.values() if fit.level]
    sure = [level for level in levels if level.deviation < TABLE_DEVIATION and level.share > TABLE_SHARE]
    if not sure:
        return None
    height = min(sure, key=lambda level: level.deviation).height
    episodes = _episodes(robot, found.joint_map, recording)
    lowest = [min(fingertip_heights(arm, episode.state).min() for arm in robot.arms) for episode in episodes]
    highest = min(float(np.median(lowest)), under_the_elbow(robot, episodes))
    return min(height, highest) if height < highest + SINKING else None
