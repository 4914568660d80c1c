"""A hand that searches its way over the last stretch, where things touch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.behavior.control.costs import cost_of, stage_residuals
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.behavior.control.horizon import BLOCK_S, Aim, Horizon
from groundtrip.behavior.planning.hand import CAREFUL, Hand, Motion, Pace
from groundtrip.sim.twin import Twin
from groundtrip.tasks.goals import position
from groundtrip.tasks.probe import SceneProbe
from groundtrip.tasks.stages import Stage

PATIENCE_S = 0.6  # It gives up after this long without getting nearer.
NEARER = 0.05  # Of the cost.
RUBS, RUB_S, RUB_GAIN, RUB_SPEED = 3, 4.0, 12.0, 0.005
UNSURE = 0.0006  # Of where a tip is. A tracker sees no tilt.
PRESS, SLIPPED_IN = 0.003, 0.002
SEATED = 0.004  # Above its place, where a thing may be let go.


class SteeredHand(Hand):
    def __init__(self, twin: Twin, probe: SceneProbe, start: Array, pace: Pace, horizon: Horizon, scout: Foresight):
        super().__init__(twin, probe, start, pace)
        self.horizon = horizon
        self.scout = scout  # Has many candidates, in the nominal world alone.

    def arrive(self, stage: Stage, waypoints: Array | Sequence[Array]) -> Motion:
        if stage.is_tight:
            yield from self._insert(stage)
        else:
            yield from self.steer(stage, np.array([*self.move(waypoints, CAREFUL)]))

    def _insert(self, stage: Stage) -> Motion:
        """With no guide downward, since pressing on would only jam it."""
        for _ in range(RUBS):
            yield from self.steer(stage, self.angles[None])
            if self._is_well_met(stage):
                return
            yield from self._rub(stage)
        yield from self.steer(stage, self.angles[None])

    def _rub(self, stage: Stage) -> Motion:
        """Press lightly, and hunt to and fro across the opening until the thing slips in.

        The search cannot tell where dry friction will leave the joints to a tenth of a millimeter. Feedback can.
        """
        assert stage.place is not None
        start, caught_at, shift = self.angles, self.pose_of(stage.part)[0][2], np.zeros(3)
        for seconds in np.arange(0, RUB_S, 1 / self.twin.fps):
            place = self.pose_of(stage.part)[0]
            if place[2] < caught_at - SLIPPED_IN:
                return
            guess = stage.place.target(self.signals)[0] + UNSURE * seconds / RUB_S * about_z(4 * seconds)[:, 0]
            shift += np.clip(RUB_GAIN * (guess - place), -RUB_SPEED, RUB_SPEED) / self.twin.fps
            shift = np.clip(shift, -PRESS * np.array([3, 3, 1]), 3 * PRESS)
            way = self.shifted(start, shift, steps=1)
            yield self.angles if way is None else way[0]

    def steer(self, stage: Stage, guide: Array, velocity: Array | None = None) -> Motion:
        """Along the guide, and on until the stage is well met or no longer gets nearer."""
        within = min(stage.goals[0].within, 0.01)
        arms = self.twin.robot.arms if stage.together else [self.arm]
        aim = Aim(lambda truth, _: stage_residuals(stage, truth.signals), within, arms, 3 - stage.is_free_push)
        aim = replace(aim, search="ilqg") if stage.is_tight else aim
        patience = round((PATIENCE_S + 0.4 * stage.is_free_push) / BLOCK_S)
        least, waited, frame = np.inf, 0, 0
        for block in self.horizon.follow(guide, aim, velocity):
            yield from block
            frame += len(block)
            [cost] = cost_of(stage_residuals(stage, self.signals))
            least, waited = (cost, 0) if cost < least - NEARER or frame < len(guide) else (least, waited + 1)
            if waited >= patience or (frame >= len(guide) and self._is_well_met(stage)):
                return

    def _is_well_met(self, stage: Stage) -> bool:
        height = (position(self.signals, stage.part) - stage.place.target(self.signals))[0, 2] if stage.place else 0.0
        return bool(stage.shortfall(self.signals).max() <= 0.5 and height < SEATED)
