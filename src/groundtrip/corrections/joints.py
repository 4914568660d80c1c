"""Signs and zeros that are set by hand, and that a fit therefore leaves alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip.corrections.file import JointSetting
from groundtrip.data.units import JointMap, joint_name
from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.robot import Robot


@dataclass(frozen=True)
class KnownJoints:
    """By the joints' numbers. Each that has a zero has a sign too."""

    signs: Mapping[int, int] = field(default_factory=dict)
    zeros: Mapping[int, float] = field(default_factory=dict)

    @staticmethod
    def of(settings: Mapping[str, JointSetting], robot: Robot, joint_map: JointMap) -> "KnownJoints":
        """A joint goes by its name in the model or in the recording."""
        numbers = {
            name: j
            for j in settable_joints(robot)
            for name in (joint_map.names[j], joint_name(joint_map.names[j]), robot.joints[j])
        }
        if unknown := settings.keys() - numbers.keys():
            choices = ", ".join(robot.joints[j] for j in settable_joints(robot))
            raise GroundtripError(f"The corrections set a joint {min(unknown)!r}. Choose from {choices}.")
        zeros = {numbers[name]: np.radians(one.zero_deg) for name, one in settings.items() if one.zero_deg is not None}
        return KnownJoints({numbers[name]: one.sign for name, one in settings.items()}, zeros)

    def applied(self, as_recorded: JointMap) -> JointMap:
        joints = range(len(as_recorded.names))
        signs, zeros = np.array([(self.signs.get(j, 1), self.zeros.get(j, 0.0)) for j in joints]).T
        return replace(as_recorded, scale=signs * as_recorded.scale, zero=signs * as_recorded.zero + zeros)

    def in_place_of(self, fitted: JointMap, as_recorded: JointMap) -> JointMap:
        """A fitted map, with what is known put in."""
        scale, zero = fitted.scale.copy(), fitted.zero.copy()
        for j, sign in self.signs.items():
            found = setting_of(fitted, as_recorded, j)
            scale[j] *= sign * found.sign
            zero[j] = sign * as_recorded.zero[j] + self.zeros.get(j, np.radians(found.zero_deg or 0.0))
        return replace(fitted, scale=scale, zero=zero)


def setting_of(fitted: JointMap, as_recorded: JointMap, joint: int) -> JointSetting:
    sign = 1 if fitted.scale[joint] * as_recorded.scale[joint] > 0 else -1
    return JointSetting(sign, float(np.degrees(fitted.zero[joint] - sign * as_recorded.zero[joint])))


def settable_joints(robot: Robot) -> list[int]:
    """A gripper's zero is where its fingers meet, and a sliding joint has no angle."""
    return [j for j in robot.scored if not robot.slides[j]]
