"""The planner for a task file's stages. It reads the true scene, and plans each stage from where the last left it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.planning.feedforward import lean, next_heading
from groundtrip.behavior.planning.hand import Hand, Motion, NoPlanError, Pace, SurpriseError
from groundtrip.behavior.planning.skills.carry import carry
from groundtrip.behavior.planning.skills.feeling import keep_grip
from groundtrip.behavior.planning.skills.grasp import let_go
from groundtrip.behavior.planning.skills.hand_over import by_its_end, take_over
from groundtrip.behavior.planning.skills.joints import work_joint
from groundtrip.behavior.planning.skills.lead import lead
from groundtrip.behavior.planning.skills.pour import pour
from groundtrip.behavior.planning.skills.push import push
from groundtrip.behavior.planning.skills.together import carry_together
from groundtrip.data.episode import STATE
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.sensors.labels import signal_channel
from groundtrip.sim.twin import Twin
from groundtrip.tasks.goals import Aligned, To, Velocity
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

TRIES = 3  # At one stage.
RAMP_S = 0.3  # Over which the commands begin to lean.
_UNENDED = 10**9


class TaskPlanner:
    """A policy that does each stage by its skill. It needs a rig with the task's signals, so it only makes demos."""

    turns_by_pushing = False

    def __init__(self, twin: Twin, task: StagedTask, speed: float = 1.0, limits: Limits | None = None) -> None:
        for number, stage in enumerate(task.stages):
            if stage.entity is None or any(isinstance(goal, Velocity) for goal in stage.goals):
                raise GroundtripError(
                    f"The planner moves entities to places, and cannot do stage {number + 1} of the task, which moves "
                    "the base or sets a velocity. Learn it with `groundtrip reinforce`, or evaluate your own policy."
                )
            turns = stage.alignment and not self.turns_by_pushing
            if stage.is_free_push and (turns or not isinstance(stage.place or stage.alignment, To | Aligned)):
                raise GroundtripError(
                    f"Stage {number + 1} of the task is done by a push, which can only slide something to a point or "
                    'work a joint. Set by = "grasp"'
                    + (", or use --behavior mpc, which also turns it." if turns else ".")
                )
            if stage.together and stage.has_height and stage is not task.stages[-1]:
                raise GroundtripError(
                    f"Stage {number + 1} of the task leaves something in the air in both hands, which only the last "
                    "stage can. Set it down, or leave the stage out."
                )
        self._twin = twin
        self._task = task
        self._pace = Pace(speed, limits or Limits())
        self.needs: Mapping[str, Sequence[str]] = {}
        self.gave_up: dict[int, str] = {}  # Why, by trial.
        self.sources: dict[int, int | None] = {}

    def paced(self, twin: Twin, speed: float, limits: Limits) -> "TaskPlanner":
        return TaskPlanner(twin, self._task, speed, limits)

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._probe = self._task.probe()
        self._signals = list(self._probe.signals())
        self._hands = [self._hand_for(scenario) for scenario in scenarios]
        self._motions = [self._stages(hand, scenario) for hand, scenario in zip(self._hands, scenarios, strict=True)]
        self._tremors = [stream(scenario.seed, "tremor") for scenario in scenarios]
        self._biases = np.array([self._twin.bias(scenario.seed) for scenario in scenarios])
        self._headings = np.zeros_like(self._biases)
        self._range = self._twin.command_range([])
        self._lengths = np.full(len(scenarios), _UNENDED)
        self._frame = 0
        self.gave_up = {}

    def lengths(self) -> Array:
        return self._lengths

    def act(self, observation: Observation) -> Array:
        before = np.array([hand.angles for hand in self._hands])
        for n in np.flatnonzero(self._lengths == _UNENDED).tolist():
            self._sense(n, observation)
            self._advance(n)
            keep_grip(self._hands[n], self._tremors[n])
        wanted = np.array([hand.angles for hand in self._hands])

        offsets = self._offsets(wanted, wanted - before) + np.array([hand.trim for hand in self._hands])
        self._frame += 1
        commands = wanted + offsets * min(self._frame / (RAMP_S * self._twin.fps), 1.0)
        low, high = self._range.T
        return np.clip(commands, np.minimum(low, wanted), np.maximum(high, wanted))[:, None]

    def _hand_for(self, scenario: Scenario) -> Hand:
        hand = Hand(self._twin, self._probe, scenario.start, self._pace)
        hand.told = {one.name: scenario.values[f"{one.name}.pose"][:3] for one in self._task.entities if one.unseen}
        return hand

    def _sense(self, trial: int, observation: Observation) -> None:
        if any(signal_channel(name) not in observation for name in self._signals):
            raise GroundtripError("The planner reads the task's signals. Run it on TwinRig(twin, task, signals=True).")
        hand = self._hands[trial]
        hand.measured = observation[STATE][trial]
        hand.signals = {name: observation[signal_channel(name)][trial, None] for name in self._signals}

    def _offsets(self, wanted: Array, steps: Array) -> Array:
        """What the servos need on top of the (N, J) angles, which have just changed by `steps`."""
        self._headings = next_heading(self._headings, steps)
        leaning = lean(self._twin, wanted, self._twin.robot.holding_torques(wanted), self._headings)
        return np.asarray(leaning - self._biases)

    def _advance(self, trial: int) -> None:
        try:
            self._hands[trial].angles = next(self._motions[trial])
        except StopIteration:
            self._lengths[trial] = self._frame
        except NoPlanError as reason:
            self._lengths[trial] = self._frame
            self.gave_up[trial] = str(reason)

    def _stages(self, hand: Hand, scenario: Scenario) -> Motion:
        yield from hand.wait()
        stages, arms = self._task.stages, [self._twin.robot.arms[item.arm] for item in scenario.items]
        for number, (stage, arm) in enumerate(zip(stages, arms, strict=True)):
            if hand.holding and (hand.holding.name != stage.part.name or self._skill_for(stage) is not carry):
                yield from let_go(hand, hand.holding)
            if not hand.holding:
                hand.arm = arm
            elif stage.arm is not None and hand.arm is not arm:
                yield from take_over(hand, stage, arm)
            if self._task.is_handed_on(number):
                stage = by_its_end(hand, stage, arm, arms[number + 1])
            yield from self._until_met(hand, stage, TRIES)
        yield from hand.wait()

    def _skill_for(self, stage: Stage) -> Callable[[Hand, Stage], Motion]:
        if stage.lead or stage.pour:
            return lead if stage.lead else pour
        return (
            work_joint if stage.joint else push if stage.by == "push" else carry_together if stage.together else carry
        )

    def _until_met(self, hand: Hand, stage: Stage, tries: int) -> Motion:
        enough = 1 if stage.lead or stage.pour else 0.8  # Those cannot be touched up.
        for _ in range(tries):
            if stage.shortfall(hand.signals).max() <= enough:
                return
            try:
                yield from self._skill_for(stage)(hand, stage)
            except SurpriseError:
                yield from let_go(hand, stage.part)
            yield from hand.wait()
