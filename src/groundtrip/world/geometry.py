"""What grasps say about geometry: where the jaws meet, the wrist's zero, the table and the joint zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.grasps import copies_state, empty_angle
from groundtrip.data.units import JointMap
from groundtrip.sim.robots.events import events_of
from groundtrip.sim.robots.fingertip_heights import CLEARANCE, fingertip_heights
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.robots.outlines import is_solid
from groundtrip.sim.robots.robot import Robot
from groundtrip.world.gripper_range import with_gripper_ranges

ZERO_PRIOR = np.radians(3.0)  # How far from the model's zero a careful calibration sweep leaves a joint.
SEEN_PRIOR = np.radians(1.5)  # Assumed of a zero that the arm's outline in a video has set.
FACTORY_PRIOR = np.radians(0.1)  # The same for an arm that its maker calibrated.
FACTORY_JOINTS = 6  # An arm with this many joints that reports radians is taken for such a one.
MOST_SUNK = 0.05  # How deep in the table even the shallowest commands may lie.
GRASP_HEIGHT_NOISE = 0.004


@dataclass(frozen=True, eq=False)
class Geometry:
    joint_map: JointMap
    table: float | None = None
    record: dict[str, Any] = field(default_factory=dict)


def ground_geometry(
    robot: Robot, joint_map: JointMap, recording: Recording, seen: Mapping[int, float] | None = None
) -> Geometry:
    """`seen` holds the joints whose zeros cameras have already set, with how far they shifted them."""
    seen = seen or {}
    if robot.command == "torque":  # A grasp shows as a command that the jaw does not reach.
        return Geometry(joint_map)
    joint_map = with_jaws_closed(robot, with_gripper_ranges(robot, joint_map, recording), recording)
    episodes = joint_map.episodes(recording)
    copied = copies_state(episodes)
    carries = [
        (episode, number, event)
        for episode in episodes
        for number, event in events_of(robot, episode, copied)
        if event.kind == "carry"
    ]
    if not carries:
        return Geometry(joint_map)

    zeros, unknown_at_tool = {}, []
    for number, arm in enumerate(robot.arms):
        grasps = np.array([episode.state[event.grasp] for episode, owner, event in carries if owner == number])
        if not len(grasps):
            continue
        by_hand = len(arm.joints) < FACTORY_JOINTS or joint_map.units != "radians"
        prior = np.array([SEEN_PRIOR if j in seen else ZERO_PRIOR for j in arm.joints]) if by_hand else FACTORY_PRIOR
        wrist = arm.joints[-1]
        roll = _roll_zero(arm, grasps) if by_hand and wrist not in seen else 0.0
        shift = np.zeros(len(robot.joints))
        shift[wrist] = roll
        levelling, deviations, at_tool = _zeros_from_table(arm, grasps + shift, prior)
        levelling[np.isin(arm.joints, list(seen))] = 0
        shift[arm.joints] += levelling
        joint_map = joint_map.shifted(shift)
        unknown_at_tool.append(at_tool)
        for j, deviation in zip(arm.joints, deviations, strict=True):
            zeros[robot.joints[j]] = {
                "shift_deg": np.degrees(shift[j] + seen.get(j, 0.0)),
                "sd_deg": np.degrees(deviation),
                "status": _status(deviation, j == wrist and roll != 0) if by_hand else "assumed",
            }
    carrying = {episode.index for episode, _, _ in carries}
    commanded = copied and _has_coarse_encoders(robot) and not joint_map.state_step.any()
    table = _table_height(robot, joint_map.episodes(recording), carrying, commanded)
    record = {"joint_zeros": zeros, "unknown_at_tool_mm": 1000 * max(unknown_at_tool)}
    return Geometry(joint_map, table, record | ({"states_are_commands": True} if commanded else {}))


def _has_coarse_encoders(robot: Robot) -> bool:
    """Hobby servos read on a grid, so states that lie on none were never measured."""
    return all(len(arm.joints) < FACTORY_JOINTS for arm in robot.arms)


def with_jaws_closed(robot: Robot, joint_map: JointMap, recording: Recording) -> JointMap:
    """The map with each single jaw's zero shifted, so that it is closed where the empty fingers meet."""
    episodes = joint_map.episodes(recording)
    shift = np.zeros(len(robot.joints))
    for arm in robot.arms:
        if not arm.centring:
            shift[arm.gripper] = arm.closed - empty_angle(episodes, arm.gripper, arm.jaw_scale)
    return joint_map.shifted(shift)


def _status(deviation: float, levelled: bool) -> str:
    if deviation < 0.3 * ZERO_PRIOR:
        return "measured"
    return "weakly measured" if deviation < 0.8 * ZERO_PRIOR or levelled else "assumed"


def _roll_zero(arm: Arm, grasps: Array) -> float:
    """The wrist's zero is wherever it was held at calibration. Things on a table are pinched from the sides,
    so the zero that levels the closing direction is taken, where it levels it clearly better than none.
    """
    candidates = np.radians(np.arange(-120, 121, 2.0))
    turned = grasps + candidates[:, None, None] * (np.arange(grasps.shape[1]) == arm.joints[-1])
    tilt = np.abs(arm.poses(turned)[1][..., 2, 2]).mean(axis=1)
    best = int(np.argmin(tilt + 0.02 * np.abs(candidates)))
    return float(candidates[best]) if tilt[len(tilt) // 2] - tilt[best] > np.radians(4) else 0.0


def _zeros_from_table(arm: Arm, grasps: Array, prior: Array | float = ZERO_PRIOR) -> tuple[Array, Array, float]:
    """The zeros that bring the grasps nearest one level plane, their deviations, and what is left at the tool."""
    steps = 1e-4 * np.eye(grasps.shape[1])[arm.joints]
    positions = arm.poses(grasps)[0]
    slopes = (arm.poses(grasps[:, None] + steps)[0] - positions[:, None]) / 1e-4
    heights = positions[:, 2]
    on_table = np.abs(heights - np.median(heights)) <= 0.015
    on_table[np.argmin(np.abs(heights - np.median(heights)))] = True
    design = slopes[on_table, :, 2] - slopes[on_table, :, 2].mean(axis=0)
    # Scatter around one spot is the operator's, not the table's: only spread beyond it counts.
    extent = np.sqrt(positions[on_table, :2].var(axis=0).sum())
    weight = max(0.0, 1 - (0.01 / max(extent, 1e-9)) ** 2) / GRASP_HEIGHT_NOISE**2
    covariance = np.linalg.inv(weight * design.T @ design + np.eye(len(steps)) / prior**2)
    shift = -weight * covariance @ design.T @ (heights[on_table] - heights[on_table].mean())
    at_tool = np.sqrt(np.einsum("gjk,jl,glk->g", slopes, covariance, slopes).mean())
    return shift, np.sqrt(np.diag(covariance)), float(at_tool)


def _table_height(robot: Robot, episodes: Sequence[Episode], carrying: set[int], commanded: bool) -> float:
    """Just under the lowest that the fingertips get in nine episodes of ten.

    `commanded` poses may lie well inside it, so it is taken to be the base's level unless all go far below that.
    """
    lowest = [
        min(fingertip_heights(arm, episode.state).min() for arm in robot.arms)
        for episode in episodes
        if episode.index in carrying
    ]
    deep, shallow = np.quantile(lowest, [0.1, 0.9]).tolist()
    height = max(deep, min(shallow + MOST_SUNK, 0.0)) if commanded else deep
    return min(height, under_the_elbow(robot, episodes)) - CLEARANCE


def under_the_elbow(robot: Robot, episodes: Sequence[Episode]) -> float:
    """The twin's table has no edge, so it must pass below the upper arm. Objects on a high shelf get a stand."""
    model = robot.model
    upper_arms = [robot.joint_ids[j] for arm in robot.arms for j in arm.joints[1 : len(arm.joints) // 2 + 1]]
    on_upper_arm = np.isin(model.body_weldid[model.geom_bodyid], model.jnt_bodyid[upper_arms])
    geoms = [geom for geom in np.flatnonzero(on_upper_arm).tolist() if is_solid(model, geom)]
    states = np.concatenate([episode.state for episode in episodes])
    return robot.lowest_point(states[:: 1 + len(states) // 100], geoms)
