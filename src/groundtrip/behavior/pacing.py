"""Fit a behavior's plans to the speed that was asked for, and to each world's servos."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.behavior.limits import Limits
from groundtrip.behavior.plan import Behavior, Plan
from groundtrip.data.units import on_grid
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.twin import Twin


@dataclass(frozen=True, eq=False)
class PacedBehavior:
    """A behavior sped up, slowed again wherever the tool would pass its limit, and aimed for the scenario's world."""

    twin: Twin
    behavior: Behavior
    speed: float
    limits: Limits

    def plan(self, scenario: Scenario, rng: np.random.Generator, like: Plan | None = None) -> Plan | str:
        twin = self.twin
        step = np.abs(twin.joint_map.action_step * twin.joint_map.scale)
        pace = 1 / self.speed
        # A moving item is met where it will be at the retimed grasp, which takes a few rounds to settle.
        moving = any(item.velocity.any() for item in scenario.items)
        for _ in range(3 if self.limits.slow_down and moving else 1):
            items = tuple(replace(item, velocity=item.velocity * pace) for item in scenario.items)
            plan = self.behavior.plan(replace(scenario, items=items), copy.deepcopy(rng), like)
            if isinstance(plan, str):
                return plan
            if self.speed != 1 or self.limits.slow_down:
                durations = np.maximum(1 / self.speed, self.limits.slowdown(twin.robot, plan.commands, twin.fps))
                pace = durations[: plan.grasp + 1].mean()
                plan = plan.retimed(durations)
                plan = replace(plan, commands=plan.commands[0] + on_grid(plan.commands - plan.commands[0], step))
        assert isinstance(plan, Plan)
        aimed = plan.commands - on_grid(twin.bias(scenario.seed), step)
        low, high = twin.command_range([]).T
        low = np.minimum(low, plan.commands.min(axis=0))
        high = np.maximum(high, plan.commands.max(axis=0))
        return replace(plan, commands=np.clip(aimed, low, high))
