"""The stand-in behind the methods of LeRobot's `Robot`, to rehearse a session of trials with no arm."""

from typing import Any

import numpy as np

from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.standin.rig import HOME, StandIn


class StandInDevice:
    """Its time passes a frame with each command."""

    evidence = "stand-in"
    is_calibrated = True
    paced = False
    speaks_degrees = True  # As an SO arm does, but with no setting that could change it.

    def __init__(self, rig: StandIn, camera: bool = False) -> None:
        self._rig = rig
        self._camera = rig.camera_name.rpartition(".")[2] if camera else None
        self.action_features: dict[str, Any] = dict.fromkeys(rig.joint_map.names, float)
        self.observation_features = self.action_features | dict.fromkeys(rig.channels[OBJECTS], float)
        self._senses = rig.senses.channels if rig.senses else {}
        self.observation_features |= {name: float for names in self._senses.values() for name in names}
        self.observation_features |= {self._camera: (*rig.camera.truth.size[::-1], 3)} if self._camera else {}

    def connect(self, calibrate: bool = True) -> None:
        self._begin(Scenario(HOME, ()))

    def _begin(self, scenario: Scenario) -> None:
        self._observation = self._rig.reset([scenario])
        self._frame = 0

    def get_observation(self) -> dict[str, Any]:
        values = [*self._rig.joint_map.to_robot(self._observation[STATE][0]), *self._observation[OBJECTS][0]]
        values += [value for sense in self._senses for value in self._observation[sense][0]]
        readings = dict(zip(self.observation_features, map(float, values), strict=False))
        return readings | ({self._camera: next(self._rig.footage(0, [self._frame]))} if self._camera else {})

    def send_action(self, action: dict[str, float]) -> dict[str, float]:
        command = self._rig.joint_map.to_sim(np.array([[action[key] for key in self.action_features]]))
        self._observation = self._rig.step(command, np.ones(1, bool))
        self._frame += 1
        return action

    def disconnect(self) -> None:
        """There is nothing to let go of."""

    def arrange(self, scenario: Scenario) -> None:
        """What a person would do by hand."""
        self._begin(self._rig.on_the_table(scenario))

    def wants_to_end(self) -> bool:
        return bool(self._rig.over()[0])

    def score(self) -> Outcome:
        return self._rig.finish()[0]
