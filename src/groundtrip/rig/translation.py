"""Run a policy that was trained in one twin's angles on a rig that has its own."""

import copy
from collections.abc import Sequence

from groundtrip.arrays import Array
from groundtrip.data.episode import STATE
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import declared_inputs
from groundtrip.rig.protocols import Observation, Policy, Remembers, Rig
from groundtrip.rig.scenario import Scenario


class _Translated:
    """Both sides agree on the robot's own units, so angles pass through those."""

    def __init__(self, policy: Policy, own: JointMap, rigs: JointMap) -> None:
        self._policy = policy
        self._own = own
        self._rigs = rigs
        self.needs = policy.needs
        self.inputs = declared_inputs(policy)
        self.remembered = policy.remembered if isinstance(policy, Remembers) else ()

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._policy.reset(scenarios)

    def note(self, observation: Observation) -> None:
        if isinstance(self._policy, Remembers):
            self._policy.note(self._in_own_angles(observation))

    def act(self, observation: Observation) -> Array:
        return self._rigs.to_sim(self._own.to_robot(self._policy.act(self._in_own_angles(observation))))

    def _in_own_angles(self, observation: Observation) -> Observation:
        return {**observation, STATE: self._own.to_sim(self._rigs.to_robot(observation[STATE]))}


def for_rig(policy: Policy, rig: Rig) -> Policy:
    """A shallow copy of the policy, in the rig's angles. One with no `joint_map` is taken to speak them already."""
    own, fps = getattr(policy, "joint_map", None), getattr(policy, "fps", rig.fps)
    if own is not None and own.units != rig.joint_map.units:
        raise GroundtripError(
            f"The policy speaks {own.units} units and the rig {rig.joint_map.units}. "
            "Evaluate it on the robot that its demos came from, or on that robot's twin."
        )
    if abs(fps / rig.fps - 1) > 0.02:
        raise GroundtripError(f"The policy runs at {fps:g} fps and the rig at {rig.fps:g}. Train it at the rig's rate.")
    return copy.copy(policy) if own is None else _Translated(copy.copy(policy), own, rig.joint_map)
