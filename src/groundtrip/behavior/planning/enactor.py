"""Repeat with a robot one demo that a person showed."""

from collections.abc import Sequence

from groundtrip.behavior.limits import Limits
from groundtrip.behavior.planning.hand import TRAVELLING, Hand, Motion, NoPlanError, SurpriseError
from groundtrip.behavior.planning.skills.grasp import let_go
from groundtrip.behavior.planning.skills.imitate import carry_as_shown, take_as_shown
from groundtrip.behavior.planning.task_planner import TaskPlanner
from groundtrip.reconstruct.video.shown import Shown
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.twin import Twin
from groundtrip.tasks.staged import StagedTask

LONGEST_WAIT_S = 2.5  # Between two moves. A policy could not tell when a longer pause ends.


class Enactor(TaskPlanner):
    """For one trial of that demo's own task. Nothing is tried twice, since a second try would be no part of it."""

    def __init__(self, twin: Twin, task: StagedTask, shown: Shown, careful: bool) -> None:
        super().__init__(twin, task, 0.8 if careful else 1.0)
        self._shown, self._careful = shown, careful
        self.carried: list[slice] = []  # The frames of each move so far.

    def paced(self, twin: Twin, speed: float, limits: Limits) -> "Enactor":
        return self

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self.carried = []
        super().reset(scenarios)

    def _stages(self, hand: Hand, scenario: Scenario) -> Motion:
        yield from hand.wait()
        released = self._shown.moves[0].grasp
        for stage, item, move in zip(self._task.stages, scenario.items, self._shown.moves, strict=True):
            hand.arm = self._twin.robot.arms[item.arm]
            try:
                yield from take_as_shown(hand, stage, move, min(move.grasp - released, LONGEST_WAIT_S))
                lifted = self._frame
                yield from carry_as_shown(hand, stage, move, self._task.table, self._careful)
            except SurpriseError:
                raise NoPlanError(f"{stage.part.name} slips from the fingers") from None
            self.carried.append(slice(lifted, self._frame))
            yield from hand.wait()
            yield from let_go(hand, stage.part)
            released = move.release
        hand.look()
        yield from hand.move(hand.route_to(hand.with_jaw(scenario.start, hand.angles[hand.arm.gripper])), TRAVELLING)
