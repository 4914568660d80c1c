"""MPC for a task file's stages. The planner's skills cross free space, and search takes over where things touch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior import SearchName
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.behavior.control.horizon import Horizon
from groundtrip.behavior.control.steered_hand import SteeredHand
from groundtrip.behavior.control.strokes import STROKES, push_by_search
from groundtrip.behavior.control.tracking import TrackedScene
from groundtrip.behavior.limits import Limits
from groundtrip.behavior.planning.feedforward import lean
from groundtrip.behavior.planning.hand import Hand, Motion, NoPlanError
from groundtrip.behavior.planning.task_planner import TaskPlanner
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.devices import Physics
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.sensors.objects import object_names
from groundtrip.sim.task import Task, unwrapped
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.stages import Stage

MOST_STROKES = 15


class Mpc(TaskPlanner):
    """A policy that reads the joints and the object tracker, so it runs on a stand-in as well as in its twin."""

    batch = 4
    turns_by_pushing = True

    def __init__(
        self,
        twin: Twin,
        task: Task,
        search: SearchName = "auto",
        speed: float = 1.0,
        limits: Limits | None = None,
        physics: Physics = "auto",
    ) -> None:
        staged = unwrapped(task)
        if not isinstance(staged, StagedTask):
            raise GroundtripError("MPC takes its cost from a task's goals. Pass a --task with entities and stages.")
        super().__init__(twin, staged, speed, limits)
        for number, stage in enumerate(staged.stages, 1):
            if stage.is_tight and stage.part.symmetry in (2, 4) and not stage.alignment:
                raise GroundtripError(
                    f"In stage {number} of the task, {stage.part.name} is not round and fits tightly, so it must be "
                    f'turned to go in. Add aligned = "{stage.others[0].name}", or a heading, to that stage.'
                )
        self._search = search
        self._physics = physics
        self._rig = TwinRig(twin, staged, physics=physics)
        self.joint_map = twin.joint_map
        self.fps = twin.fps
        self.needs = {STATE: twin.joint_map.names, OBJECTS: object_names(staged.slots)}

    def paced(self, twin: Twin, speed: float, limits: Limits) -> "Mpc":
        return Mpc(twin, self._task, self._search, speed, limits, self._physics)

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._scenes = [TrackedScene(self._task, scenario) for scenario in scenarios]
        laid_out = zip(scenarios, self._scenes, strict=True)
        super().reset([replace(scenario, values=scene.scenario.values) for scenario, scene in laid_out])

    def _hand_for(self, scenario: Scenario) -> SteeredHand:
        horizon = Horizon(self._rig, scenario, self._search, self._pace.limits)
        pushes = any(stage.is_free_push for stage in self._task.stages)
        scout = Foresight(self._rig, scenario, [self._twin.nominal], STROKES if pushes else 1)
        return SteeredHand(self._twin, self._probe, scenario.start, self._pace, horizon, scout)

    def act(self, observation: Observation) -> Array:
        commands = super().act(observation)
        for hand, scene, [sent] in zip(self._hands, self._scenes, commands, strict=True):
            _steered(hand).horizon.note(hand.angles, sent + scene.misreading)
        return commands

    def _sense(self, trial: int, observation: Observation) -> None:
        hand, scene = _steered(self._hands[trial]), self._scenes[trial]
        hand.measured = scene.update({name: rows[trial] for name, rows in observation.items()}, hand.holding, hand.arm)
        hand.signals = scene.probe.signals()
        hand.horizon.see(scene.probe.qpos)

    def _offsets(self, wanted: Array, steps: Array) -> Array:
        """Against gravity and the calibration. Friction is left to the search, which foresees it."""
        sag = lean(self._twin, wanted, self._twin.robot.holding_torques(wanted), 0 * wanted)
        return np.asarray(sag - np.array([scene.misreading for scene in self._scenes]))

    def _skill_for(self, stage: Stage) -> Callable[[Any, Stage], Motion]:
        return push_by_search if stage.is_free_push else super()._skill_for(stage)

    def _until_met(self, hand: Hand, stage: Stage, tries: int) -> Motion:
        number = next(number for number, own in enumerate(self._task.stages, 1) if own.goals is stage.goals)
        trial = self._hands.index(hand)
        self.gave_up[trial] = f"stage {number}: out of time"  # It stands if the trial ends here.
        try:
            yield from super()._until_met(hand, stage, MOST_STROKES if stage.is_free_push else tries)
        except NoPlanError as reason:
            raise NoPlanError(f"stage {number}: {reason}") from reason
        del self.gave_up[trial]
        shortfall = stage.shortfall(hand.signals)[:, 0]
        if shortfall.max() > 1:
            raise NoPlanError(f"stage {number}: {stage.goals[int(shortfall.argmax())].failure}")


def _steered(hand: Hand) -> SteeredHand:
    assert isinstance(hand, SteeredHand)
    return hand
