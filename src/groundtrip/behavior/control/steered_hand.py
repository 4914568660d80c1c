"""A hand that searches its way over the last stretch, where things touch."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.control.costs import cost_of, stage_residuals
from groundtrip.behavior.control.foresight import Foresight
from groundtrip.behavior.control.horizon import BLOCK_S, Aim, Horizon
from groundtrip.behavior.planning.hand import CAREFUL, Hand, Motion, Pace
from groundtrip.sim.twin import Twin
from groundtrip.tasks.goals import position
from groundtrip.tasks.probe import SceneProbe
from groundtrip.tasks.stages import Stage

PATIENCE_S, TIGHT_PATIENCE_S = 0.6, 5.0  # It gives up after this long without getting nearer.
NEARER = 0.05  # Of the cost.
SEATED = 0.004  # Above its place, where a thing may be let go.


class SteeredHand(Hand):
    def __init__(self, twin: Twin, probe: SceneProbe, start: Array, pace: Pace, horizon: Horizon, scout: Foresight):
        super().__init__(twin, probe, start, pace)
        self.horizon = horizon
        self.scout = scout  # Has many candidates, in the nominal world alone.

    def arrive(self, stage: Stage, waypoints: Array | Sequence[Array]) -> Motion:
        """A tight fit gets no guide: pressing on along one would only jam it."""
        yield from self.steer(stage, np.array([self.angles] if stage.is_tight else [*self.move(waypoints, CAREFUL)]))

    def steer(self, stage: Stage, guide: Array, velocity: Array | None = None) -> Motion:
        """Along the guide, and on until the stage is well met or no longer gets nearer."""
        within = min(stage.goals[0].within, 0.01)
        arms = self.twin.robot.arms if stage.together else [self.arm]
        aim = Aim(lambda truth, _: stage_residuals(stage, truth.signals), within, arms, 3 - stage.is_free_push)
        patience = round((TIGHT_PATIENCE_S if stage.is_tight else PATIENCE_S + 0.4 * stage.is_free_push) / BLOCK_S)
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
