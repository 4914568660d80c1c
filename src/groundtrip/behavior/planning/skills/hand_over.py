"""Pass something from one hand to the other. Each holds its own end."""

from dataclasses import replace

import numpy as np

from groundtrip.behavior.planning.hand import TRAVELLING, Hand, Motion
from groundtrip.behavior.planning.skills.carry import grasp_for
from groundtrip.behavior.planning.skills.grasp import let_go, take
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.tasks.entities import Solid
from groundtrip.tasks.stages import Stage

END = 0.25  # The share of its length that a hand has.


def by_its_end(hand: Hand, stage: Stage, own: Arm, other: Arm) -> Stage:
    """The stage, with a part that can only be grasped at the end that is on the `own` arm's side."""
    part = stage.part
    length = np.eye(3)[np.argmax(part.half_size[:2])]
    side = np.sign(hand.pose_of(part)[1] @ length @ (own.base - other.base)) or 1.0
    end = Solid(side * (1 - END) * part.half_size * length, np.eye(3), part.vertices * (1 - (1 - END) * length))
    return replace(stage, part=replace(part, solids=(end,)))


def take_over(hand: Hand, stage: Stage, taker: Arm) -> Motion:
    """The giver lets go only once the taker holds it, and then goes out of the way."""
    giver, hand.arm = hand.arm, taker
    yield from take(hand, stage.part, grasp_for(hand, by_its_end(hand, stage, taker, giver)))
    hand.arm = giver
    yield from let_go(hand, stage.part)
    yield from hand.move(hand.route_to(hand.seed(float(hand.angles[giver.gripper]))), TRAVELLING)
    hand.arm, hand.holding = taker, stage.part
