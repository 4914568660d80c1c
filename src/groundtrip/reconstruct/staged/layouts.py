"""Lay a task's entities out as one demo's contacts imply."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from groundtrip.arrays import Array, about_z, wrap
from groundtrip.data.episode import Episode
from groundtrip.reconstruct.carries import STAND_OFF
from groundtrip.reconstruct.scene import Carry, Demo
from groundtrip.reconstruct.staged.contacts import LEAST_PUSH, UP, Contact, holds_of, press_of, push_of
from groundtrip.rig.scenario import Item
from groundtrip.sim.robots.fingertip_heights import CLEARANCE
from groundtrip.sim.twin import Twin
from groundtrip.tasks.entities import Entity
from groundtrip.tasks.loose_goals import Folded
from groundtrip.tasks.probe import ROBOT
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

WAITING = 0.004  # Between a finger that has come down and what it is about to push.
ON_THE_LID = 0.12  # How far in from its edge a lid is pressed, over its travel.


class Layouts:
    def __init__(self, task: StagedTask, twin: Twin) -> None:
        self._task, self._twin = task, twin
        upright = {entity.name: entity.pose_at(np.zeros(2), 0.0, task.table) for entity in task.entities}
        self._items = task.scenario_of(upright).items  # With every entity on the origin, unturned.

    def contacts_in(self, episode: Episode, copied: bool) -> list[Contact] | str:
        """One for each stage, or why there is not."""
        stages = self._task.stages
        wanted = sum(stage.by == "grasp" for stage in stages)
        holds = holds_of(self._twin, episode, copied)
        lifts = (np.ptp(hold.points[:, 2]) > LEAST_PUSH and hold.released for hold in holds)
        if not wanted and not copied and any(lifts):
            return "it lifts something, where the task only pushes"
        while len(holds) > wanted:
            fumbles = [hold for hold, following in pairwise(holds) if following.retries(hold)]
            holds.remove(fumbles[0] if fumbles else min(holds, key=lambda hold: np.ptp(hold.points, axis=0).max()))
        if len(holds) < wanted:
            return f"it has {len(holds)} of the task's {wanted} grasps"
        contacts: list[Contact] = []
        for number, (stage, item) in enumerate(zip(stages, self._items, strict=True)):
            frames = range(contacts[-1].last if contacts else 0, holds[0].first if holds else len(episode))
            find = press_of if _goes_down(stage, item) else push_of
            contact = holds.pop(0) if stage.by == "grasp" else find(self._twin, episode, frames)
            if contact is None:
                return f"it has no push for stage {number + 1}"
            if stage.arm not in (None, contact.arm):
                return f"stage {number + 1} is done by the other arm"
            contacts.append(contact)
        return contacts

    def table_under(self, contacts: Sequence[Contact]) -> float:
        """Its height, as the first contact implies it. No fingertip goes through it."""
        stage, item, contact = self._task.stages[0], self._items[0], contacts[0]
        highest = min(one.lowest for one in contacts) - CLEARANCE / 2
        if stage.lead or stage.is_free_push:
            return highest - CLEARANCE * (stage.by == "push")
        if _goes_down(stage, item):
            return self._task.table + contact.lowest - item.goal[2]
        grip = item.position + (item.grip_offset if stage.is_carry else 0)
        return min(self._task.table + float(contact.points[0, 2] - grip[2]), highest)

    def poses(self, episode: Episode, contacts: Sequence[Contact]) -> dict[str, Array]:
        """An entity that no contact tells of stands in the middle of its start."""
        placed: dict[str, tuple[Array, float]] = {}
        for number, (stage, contact) in enumerate(zip(self._task.stages, contacts, strict=True)):
            assert stage.entity is not None
            yaw = self._heading(number, contact)
            centre = self._centre(number, episode, contacts, yaw)
            standing = centre + (0 if stage.joint or stage.by == "push" else self._stand_off(episode, contact))
            placed.setdefault(stage.entity.name, (standing - about_z(yaw) @ self._items[number].position, yaw))
            for other in stage.others:
                entity = self._entity(other.name)
                if entity.name not in placed and (stage.place or stage.pour):
                    point, yaw = self._over(stage, contact, centre), float(np.mean(entity.yaw))
                    placed[entity.name] = (point - about_z(yaw) @ (entity.origin + other.centre), yaw)
        return {
            entity.name: entity.pose_at(point[:2], yaw, self._task.table)
            for entity in self._task.entities
            for point, yaw in [placed.get(entity.name, (entity.start.mean(axis=0), float(np.mean(entity.yaw))))]
        }

    def demo(self, episode: Episode, contacts: Sequence[Contact], poses: dict[str, Array]) -> Demo:
        scenario = self._task.scenario_of(poses)
        carries = tuple(
            Carry(
                replace(item, arm=contact.arm), contact.start, contact.first, contact.last, len(episode), contact.first
            )
            for item, contact in zip(scenario.items, contacts, strict=True)
        )
        return Demo(episode.index, episode.state[0], len(episode), carries, values=scenario.values)

    def _entity(self, part: str) -> Entity:
        return next(entity for entity in self._task.entities if entity.name == part.partition("/")[0])

    def _heading(self, number: int, contact: Contact) -> float:
        """Of those that the contact allows, the nearest to the task's own."""
        stage, item = self._task.stages[number], self._items[number]
        assert stage.entity is not None
        usual = float(np.mean(stage.entity.yaw))
        if stage.joint or isinstance(stage.lead, Folded):
            return usual + float(wrap(_bearing(contact.chord) - _bearing(item.goal - item.position) - usual))
        if stage.by == "push" or not stage.part.symmetry or stage.entity.matter in ("cloth", "grains"):
            return usual
        across = _bearing(contact.rotations[0, :, 2]) - np.pi / 2 - item.yaw
        return usual + float(wrap(across - usual, 2 * np.pi / max(stage.part.symmetry, 2)))

    def _centre(self, number: int, episode: Episode, contacts: Sequence[Contact], yaw: float) -> Array:
        """Of the stage's part, as the contact begins."""
        stage, item, contact = self._task.stages[number], self._items[number], contacts[number]
        if _goes_down(stage, item):
            travel = about_z(yaw) @ (item.goal - item.position)
            onward = ON_THE_LID * np.linalg.norm(travel) * contact.chord / contact.travel
            return np.asarray(contact.points[-1] + onward - travel)
        if stage.by == "push":
            return self._ahead_of_finger(number, episode, contact, yaw)
        if self._task.is_handed_on(number):
            meeting = np.clip(contacts[number + 1].first - contact.first, 0, len(contact.points) - 1)
            between = (contacts[number + 1].points[0] - contact.points[meeting]) / 2
            return np.asarray(contact.points[0] + between @ contact.turns[meeting])
        return np.asarray(contact.points[0])

    def _stand_off(self, episode: Episode, contact: Contact) -> Array:
        """A thing stands between open fingers, and a single jaw then pushes it against the fixed one."""
        arm = self._twin.robot.arms[contact.arm]
        spare = max(
            float(arm.gap(episode.state[contact.start : contact.first + 1, arm.gripper].max())) - contact.gap, 0
        )
        return np.asarray(contact.rotations[0, :, 2] * min(STAND_OFF * spare, 0.01) * (not arm.centring))

    def _ahead_of_finger(self, number: int, episode: Episode, contact: Contact, yaw: float) -> Array:
        stage, item, probe = self._task.stages[number], self._items[number], self._task.probe()
        assert stage.entity is not None
        way = contact.chord * [1, 1, 0] / contact.travel
        probe.set_robot(episode.state[contact.first])
        for distance in np.arange(item.size[:2].min() / 2, item.size.max() + 0.06, 0.002):
            centre = contact.points[0] + distance * way
            point = (centre - about_z(yaw) @ item.position)[:2]
            probe.set_pose(stage.entity, stage.entity.pose_at(point, yaw, self._task.table))
            if probe.gaps().get(frozenset([ROBOT, stage.entity.name]), 1.0) > WAITING:
                break
        return np.asarray(centre)

    @staticmethod
    def _over(stage: Stage, contact: Contact, centre: Array) -> Array:
        """Where the part is put down, or where a cup's mouth is while it is tipped the most."""
        if stage.pour:
            return np.asarray(contact.carried(centre + stage.part.half_size[2] * UP)[np.argmax(contact.tilts)])
        return np.asarray(contact.carried(centre)[-1])


def _goes_down(stage: Stage, item: Item) -> bool:
    travel = item.goal - item.position
    return bool(stage.by == "push" and stage.joint and -travel[2] > np.linalg.norm(travel[:2]) / 2)


def _bearing(vector: Array) -> float:
    return float(np.arctan2(vector[1], vector[0]))
