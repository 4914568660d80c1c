"""Keep a copy of a task's scene up to date with what a rig reports."""

import numpy as np

from groundtrip.arrays import Array, about_z, wrap
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.sensors.objects import FIELDS, FROM_TOOL, HEADING, RISE, XY
from groundtrip.tasks.entities import Part, quaternion_of
from groundtrip.tasks.goals import heading, rotation
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

TRUST = 0.15  # The share of the hand's unexplained offset that is taken in each frame.


class TrackedScene:
    """A twin gives all of its positions. Any other rig gives its joints and what an object tracker sees."""

    def __init__(self, task: StagedTask, scenario: Scenario) -> None:
        self._task = task
        self.probe = task.probe()
        poses = {}
        for entity in task.entities:  # On the twin's own table.
            given = scenario.values[f"{entity.name}.pose"]
            poses[entity.name] = np.concatenate([given[:2], [task.table + entity.origin[2]], given[3:]])
            self.probe.set_pose(entity, poses[entity.name])
        self.scenario = task.scenario_of(poses)
        self.misreading = np.zeros(len(scenario.start))  # What the joints lack to put the hands where they are seen.
        self._arms = [task.robot.arms[item.arm] for item in scenario.items]
        self._grips: dict[str, Array] = {}  # The rotation of each held part in its hand.

    def update(self, observation: Observation, holding: Part | None, holder: Arm) -> Array:
        """From one trial's observation. Returns the joints' angles."""
        if QPOS in observation:
            self.probe.qpos[:] = observation[QPOS]
            return observation[STATE]
        rows = observation[OBJECTS].reshape(-1, len(FIELDS))
        for arm, row in dict(zip(self._arms, rows, strict=True)).items():
            self._calibrate(arm, observation[STATE], row[XY] - row[FROM_TOOL])
        angles = observation[STATE] + self.misreading
        self.probe.set_robot(angles)
        for stage, item, row in zip(self._task.stages, self.scenario.items, rows, strict=True):
            in_one_hand = holding and holding.name == stage.part.name and not stage.together
            hand = holder.poses(angles)[1] if in_one_hand else None
            self._place(stage, np.append(row[XY], item.position[2] + row[RISE]), row[HEADING], hand)
        return np.asarray(angles)

    def _calibrate(self, arm: Arm, read: Array, seen: Array) -> None:
        point, world_from_tool = arm.poses(read)
        unlimited = np.tile([-10.0, 10.0], (len(arm.joints), 1))
        true = arm.solve(read, np.append(seen, point[2]), world_from_tool, np.zeros(3), unlimited)[0]
        self.misreading[arm.joints] += TRUST * np.clip(true - read - self.misreading, -0.05, 0.05)[arm.joints]

    def _place(self, stage: Stage, centre: Array, doubled_heading: Array, hand: Array | None) -> None:
        """The tracker sees no tilt. A thing stands upright, or keeps the angle at which the hand took it."""
        entity, part = stage.entity, stage.part
        if entity is None or entity.matter != "rigid" or stage.joint:
            raise GroundtripError(f"An object tracker does not tell MPC enough about {part.name}. Run it in a twin.")
        [before] = rotation(self.probe.signals(), part)
        if hand is None:
            self._grips.pop(part.name, None)
        tilted = np.eye(3) if hand is None else hand @ self._grips.setdefault(part.name, hand.T @ before)
        yaw = heading(before) + wrap(np.arctan2(*doubled_heading[::-1]) / 2 - heading(before), np.pi)
        self.probe.set_part_pose(
            entity, part, np.append(centre, quaternion_of(about_z(yaw - heading(tilted)) @ tilted))
        )
