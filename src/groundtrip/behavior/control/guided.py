"""MPC that starts from a plan, such as a retargeted human demo, and keeps its items on their way to their goals."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from groundtrip.arrays import Array, arc_length, stream
from groundtrip.behavior import SearchName
from groundtrip.behavior.control.costs import softened
from groundtrip.behavior.control.horizon import Aim, Horizon
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.pacing import PacedBehavior
from groundtrip.behavior.plan import Behavior, Plan
from groundtrip.devices import Physics
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.task import Task
from groundtrip.sim.trace_log import Truth
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig

WITHIN = 0.004  # Of an item from its path.
LOYALTY = 0.015  # Of a hand from the plan's.


class GuidedMpc:
    """It reads the twin's true positions, so it only makes demos."""

    batch = 4

    def __init__(
        self, twin: Twin, task: Task, guide: Behavior, search: SearchName = "auto", physics: Physics = "auto"
    ) -> None:
        if not task.slots:
            raise GroundtripError("MPC steers a task's items, and this task has none. Use another --behavior.")
        self._rig = TwinRig(twin, task, physics=physics)
        self._guide = PacedBehavior(twin, guide, 1.0, Limits())
        self._search = search
        self._physics = physics
        self.needs: Mapping[str, Sequence[str]] = {}
        self.gave_up: dict[int, str] = {}
        self.sources: dict[int, int | None] = {}

    def paced(self, twin: Twin, speed: float, limits: Limits) -> "GuidedMpc":
        paced = GuidedMpc(twin, self._rig.task, self._guide.behavior, self._search, self._physics)
        paced._guide = PacedBehavior(twin, self._guide.behavior, speed, limits)
        return paced

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._horizons = [Horizon(self._rig, scenario, self._search, self._guide.limits) for scenario in scenarios]
        self._commands = np.array([scenario.start for scenario in scenarios], float)
        plans = [self._guide.plan(scenario, stream(scenario.seed, "behavior")) for scenario in scenarios]
        self.gave_up = {n: plan for n, plan in enumerate(plans) if isinstance(plan, str)}
        self.sources = {n: plan.source for n, plan in enumerate(plans) if isinstance(plan, Plan)}
        self._lengths = np.array([len(plan.commands) if isinstance(plan, Plan) else 1 for plan in plans])
        self._motions = {
            n: self._motion(self._horizons[n], scenarios[n], plan)
            for n, plan in enumerate(plans)
            if isinstance(plan, Plan)
        }

    def lengths(self) -> Array:
        return self._lengths

    def act(self, observation: Observation) -> Array:
        for n, motion in self._motions.items():
            self._horizons[n].see(observation[QPOS][n])
            self._commands[n] = command = next(motion, self._commands[n].copy())
            self._horizons[n].note(command, command)
        return self._commands[:, None].copy()

    def _motion(self, horizon: Horizon, scenario: Scenario, plan: Plan) -> Iterator[Array]:
        items, tools = _paths(horizon, scenario, plan)

        def residuals(truth: Truth, frame: int) -> Array:
            frame = min(plan.approach + frame, len(items)) - 1
            off_path = (truth.positions[:, : len(scenario.items)] - items[frame]).swapaxes(0, 1) / WITHIN
            return np.hstack(
                [softened(*off_path), (truth.tools - tools[frame]).reshape(len(truth.tools), -1) / LOYALTY]
            )

        yield from plan.commands[: plan.approach]
        arms = [self._rig.twin.robot.arms[arm] for arm in sorted({item.arm for item in scenario.items})]
        rest = plan.commands[plan.approach :]
        for _, block in zip(
            range(0, len(rest), horizon.frames), horizon.follow(rest, Aim(residuals, WITHIN, arms)), strict=False
        ):
            yield from block


def _paths(horizon: Horizon, scenario: Scenario, plan: Plan) -> tuple[Array, Array]:
    """Of the items and the tools as the plan goes in the nominal world. The items' are bent to end over their goals."""
    sight = horizon.foresight
    sight.simulator.resume(horizon.qpos, sight.batch.bind("qvel")[0].copy(), scenario.start[None, None])
    truths = [sight.run(command[None, None]) for command in plan.commands]
    items = np.array([truth.positions[0, : len(scenario.items)] for truth in truths])
    for path, item in zip(items.swapaxes(0, 1), scenario.items, strict=True):
        travel = arc_length(path)
        path[:, :2] += np.outer(travel / max(travel[-1], 0.01), (item.goal - path[-1])[:2])
    return items, np.array([truth.tools[0] for truth in truths])
