"""The stand-in behind the methods of LeRobot's `Robot`, to rehearse a session of trials with no arm."""

from typing import Any

import numpy as np

from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.standin.camera import NAME
from groundtrip.standin.rig import HOME, StandIn


class StandInDevice:
    """Its time passes a frame with each command."""

    evidence, is_calibrated, paced = "stand-in", True, False

    def __init__(self, rig: StandIn, camera: bool = False) -> None:
        self._rig, self._camera = rig, NAME.rpartition(".")[2] if camera else None
        self.action_features: dict[str, Any] = dict.fromkeys(rig.joint_map.names, float)
        self.observation_features = self.action_features | dict.fromkeys(rig.channels[OBJECTS], float)
        self.observation_features |= {self._camera: (*rig.camera.truth.size[::-1], 3)} if self._camera else {}

    def connect(self, calibrate: bool = True) -> None:
        self._seen, self._frame = self._rig.reset([Scenario(HOME, ())]), 0

    def get_observation(self) -> dict[str, Any]:
        values = [*self._rig.joint_map.to_robot(self._seen[STATE][0]), *self._seen[OBJECTS][0]]
        found = dict(zip(self.observation_features, map(float, values), strict=False))
        return found | ({self._camera: next(self._rig.footage(0, [self._frame]))} if self._camera else {})

    def send_action(self, action: dict[str, float]) -> dict[str, float]:
        command = self._rig.joint_map.to_sim(np.array([[action[key] for key in self.action_features]]))
        self._seen, self._frame = self._rig.step(command, np.ones(1, bool)), self._frame + 1
        return action

    def disconnect(self) -> None:
        """There is nothing to let go of."""

    def arrange(self, scenario: Scenario) -> None:
        """What a person would do by hand."""
        self._seen, self._frame = self._rig.reset([self._rig.on_the_table(scenario)]), 0

    def wants_to_end(self) -> bool:
        return bool(self._rig.over()[0])

    def score(self) -> Outcome:
        return self._rig.finish()[0]
