"""Which of a model's joints are driven, which are grippers, and which of them a recording's channels name."""

import re
from collections.abc import Sequence

import mujoco
import numpy as np

from groundtrip.data.units import grippers
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.linkages import followers_of, is_scalar

_FINGER = re.compile("finger|grip|jaw|knuckle|driver|claw", re.IGNORECASE)


def movable_joints(model: mujoco.MjModel) -> list[str]:
    return [model.joint(joint).name for joint in range(model.njnt) if is_scalar(model, joint)]


def joints_of_actuator(model: mujoco.MjModel, actuator: int) -> list[int]:
    """The joint that an actuator turns, or those of the fixed tendon that it pulls."""
    target = int(model.actuator_trnid[actuator, 0])
    if model.actuator_trntype[actuator] == mujoco.mjtTrn.mjTRN_JOINT:
        return [target]
    if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_TENDON:
        return []
    wraps = model.tendon_adr[target] + np.arange(model.tendon_num[target])
    return [int(model.wrap_objid[wrap]) for wrap in wraps if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT]


def driven_joints(model: mujoco.MjModel) -> list[str]:
    """One joint for each motor, in the model's order. Without actuators, each joint that mimics no other."""
    if model.nu:
        candidates = [joints[0] for actuator in range(model.nu) if (joints := joints_of_actuator(model, actuator))]
    else:
        mimics = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
        candidates = [joint for joint in range(model.njnt) if joint not in mimics]
    driven: list[int] = []
    for joint in sorted(set(candidates)):
        twinned = _is_finger(model, joint) and set(followers_of(model, joint, [joint])) & set(driven)
        if is_scalar(model, joint) and not twinned:
            driven.append(joint)
    return [model.joint(joint).name for joint in driven]


def gripper_joints(model: mujoco.MjModel, joints: Sequence[str]) -> list[str]:
    """Those of `joints` that are named as grippers, or that are fingers with another finger in tow."""
    ids = [model.joint(name).id for name in joints]
    named = grippers(tuple(joints))
    return [
        joints[j]
        for j, joint in enumerate(ids)
        if j in named or (_is_finger(model, joint) and followers_of(model, joint, ids))
    ]


def _is_finger(model: mujoco.MjModel, joint: int) -> bool:
    actuators = [model.actuator(a).name for a in range(model.nu) if joint in joints_of_actuator(model, a)]
    return bool(_FINGER.search(" ".join([model.joint(joint).name, *actuators])))


def side_of(name: str) -> str:
    """The prefix `left_` or `right_` for a name that begins with its side, and otherwise nothing."""
    side = re.match(r"(left|right)[\W_]", name)
    return f"{side[1]}_" if side else ""


def match_channels(
    names: Sequence[str], model: mujoco.MjModel, declared_grippers: Sequence[str], built_in: bool
) -> tuple[str, ...]:
    """The joint of each channel: by name where the names agree, and otherwise in order."""
    movable, driven = movable_joints(model), driven_joints(model)
    by_name = {_simplified(joint): joint for joint in movable}
    matched = [name if name in movable else by_name.get(_simplified(name)) for name in names]
    jaws = list(dict.fromkeys([*declared_grippers, *gripper_joints(model, driven)]))
    for j in grippers(tuple(names)):
        same_side = [jaw for jaw in jaws if len(jaws) == 1 or side_of(jaw) == side_of(names[j])]
        if matched[j] is None and len(same_side) == 1 and not built_in:
            matched[j] = same_side[0]
    if len(set(matched) - {None}) == len(names) and not (built_in and len(names) < len(movable)):
        return tuple(str(joint) for joint in matched)

    numbered = all(name[-1:].isdigit() for name in names) and not any(matched)
    for order in (driven, movable):
        in_order = all(joint in (None, other) for joint, other in zip(matched, order, strict=False))
        if len(names) == len(order) and in_order and (numbered or not built_in):
            return tuple(order)
    raise GroundtripError(
        f"The recording moves {list(names)}, but {'the built-in arm' if built_in else 'the model'} has the joints "
        f"{driven}. Pass --robot with the robot's name, or --model with an MJCF or URDF whose joints have the "
        "recording's names or order."
    )


def _simplified(name: str) -> str:
    return re.sub(r"[\W_]|joint", "", name.lower())
