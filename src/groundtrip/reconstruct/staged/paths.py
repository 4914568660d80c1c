"""Where a task's parts were during a demo, if each moved with the hand that touched it."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.sensors.objects import ObjectChannel
from groundtrip.tasks.staged import StagedTask


def part_paths(task: StagedTask, episode: Episode, demo: Demo) -> tuple[Array, Array]:
    """(T, stages, 3) positions, and their rotations. Only what is rigid and held turns with the hand."""
    frames = np.arange(len(episode))
    positions = np.tile([carry.item.position for carry in demo.carries], (len(frames), 1, 1))
    rotations = np.tile([about_z(carry.item.yaw) for carry in demo.carries], (len(frames), 1, 1, 1))
    for number, (stage, carry) in enumerate(zip(task.stages, demo.carries, strict=True)):
        arm = task.robot.arms[carry.item.arm]
        tools, axes = arm.poses(episode.state[np.clip(frames[carry.grasp :], carry.grasp, carry.release)])
        turns = axes @ axes[0].T
        offset = positions[carry.grasp, number] - tools[0]
        if stage.by == "push":
            turns = np.broadcast_to(np.eye(3), turns.shape)
        elif not (stage.joint or arm.centring):  # The jaw has pushed it against the fixed finger.
            offset -= axes[0, :, 2] * np.clip(offset @ axes[0, :, 2] - carry.item.size[1] / 2, 0, 0.01)
        for slot, other in enumerate(task.stages):
            if other.part.name == stage.part.name:
                positions[carry.grasp :, slot] = tools + turns @ offset
                if stage.is_carry or stage.pour:
                    rotations[carry.grasp :, slot] = turns @ rotations[carry.grasp, slot]
    return positions, rotations


def with_parts(task: StagedTask, episode: Episode, demo: Demo) -> Episode:
    """The episode with the object channel that a tracker would have given, from after any fumble."""
    tools = np.stack([arm.poses(episode.state)[0] for arm in task.robot.arms], axis=1)
    objects = ObjectChannel([demo.scenario.items] * len(episode), task.slots)(*part_paths(task, episode, demo), tools)
    return replace(episode, extras={**episode.extras, OBJECTS: objects}).cut(demo.carries[0].start, len(episode))
