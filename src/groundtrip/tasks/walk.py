"""Walk at a commanded velocity, and do not fall."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array, downward, stream
from groundtrip.rig.scenario import COMMAND, Outcome, Scenario
from groundtrip.sim.robots.legs import feet, stance, trunk
from groundtrip.sim.robots.robot import LINK, Robot
from groundtrip.sim.task import SIGNAL, FullTask, Signals, Trace

FELL, OFF_SPEED = "fell", "at the wrong speed"
WITHIN, TURN_WITHIN = 0.1, 0.2  # Meters and radians a second.
STARTING_S = 2.0  # Speed is not judged before this.
BACKWARD, SIDEWAYS, TURNING = 0.5, 0.3, 0.5  # The widest commands: two shares of the top speed, and radians a second.
_KIND, _OBJECT = mujoco.mjtSensor, mujoco.mjtObj


@dataclass(frozen=True, eq=False)
class Walk(FullTask):
    """Each scenario has one command: ahead, to the left, and a turn.

    Logs of the legs show neither the ground nor the load, so each scenario also draws those.
    """

    robot: Robot
    top_speed: float = 1.0
    ground: tuple[float, float] | None = (0.3, 1.2)  # Its friction. None leaves the model's.
    payload: float = 0.35  # The most, as a share of the robot's own mass.
    duration: float = 20.0

    @property
    def slots(self) -> int:
        return 0

    @property
    def seconds(self) -> float:
        return self.duration

    @property
    def text(self) -> str:
        return "Walk as commanded."

    @cached_property
    def height(self) -> float:
        """Of the trunk over the feet, in the home pose."""
        return -float(stance(self.robot)[:, 2].mean())

    def build(self, spec: mujoco.MjSpec) -> None:
        site = spec.body(trunk(self.robot)).add_site(name=f"{SIGNAL}base")
        kinds = {
            "position": _KIND.mjSENS_FRAMEPOS,
            "orientation": _KIND.mjSENS_FRAMEQUAT,
            "own_velocity": _KIND.mjSENS_VELOCIMETER,
            "spin": _KIND.mjSENS_GYRO,
        }
        for name, kind in kinds.items():
            spec.add_sensor(name=f"{SIGNAL}base.{name}", type=kind, objtype=_OBJECT.mjOBJ_SITE, objname=site.name)
        for name, kind in (("positions", _KIND.mjSENS_FRAMEPOS), ("velocities", _KIND.mjSENS_FRAMELINVEL)):
            for number, foot in enumerate(feet(self.robot)):
                spec.add_sensor(
                    name=f"{SIGNAL}feet.{name}#{number}", type=kind, objtype=_OBJECT.mjOBJ_SITE, objname=foot
                )

    def draw(self, rng: np.random.Generator, spread: float) -> Scenario:
        """One command in ten is to stand, and two are straight ahead at the top speed."""
        command = rng.uniform([-BACKWARD, -SIDEWAYS, -TURNING], [1.0, SIDEWAYS, TURNING])
        command = rng.choice(np.array([command, [0, 0, 0], [1, 0, 0]]), p=[0.7, 0.1, 0.2])
        return Scenario(self.robot.home, (), values={COMMAND: command * [self.top_speed, self.top_speed, 1]})

    def place(self, batch: Batch, scenarios: Sequence[Scenario]) -> None:
        model = batch.model
        body, solids = model.body(trunk(self.robot)).id, model.geom_contype == LINK
        for n, scenario in enumerate(scenarios):
            rng = stream(scenario.seed, "ground and load")
            load, place = rng.uniform(0, self.payload) * model.body_mass.sum(), rng.uniform(-1, 1, 3) * [0.3, 0.1, 0.3]
            batch.expand("body_mass")[n, body] += load
            batch.expand("body_ipos")[n, body] += place * self.height * load / (load + model.body_mass[body])
            if self.ground:
                batch.expand("geom_friction")[n, solids, 0] = rng.uniform(*self.ground)

    def has_fallen(self, signals: Signals) -> Array:
        is_tilted = downward(signals["base.orientation"])[:, 2] > -0.5
        return is_tilted | (signals["base.position"][:, 2] < 0.45 * self.height)

    def reward(self, scenarios: Sequence[Scenario], signals: Signals) -> Array:
        """From 0 to 1. A wide peak draws a beginner in, and a narrow one asks for the tolerance."""
        miss = _velocities(signals) - np.array([scenario.values[COMMAND] for scenario in scenarios])
        squared = np.square(miss[:, :2]).sum(axis=1)
        ahead = np.exp(-squared / (0.5 * self.top_speed) ** 2) + np.exp(-squared / (1.5 * WITHIN) ** 2)
        return np.asarray(0.35 * ahead + 0.3 * np.exp(-np.square(miss[:, 2] / (2 * TURN_WITHIN))))

    def judge(self, scenario: Scenario, trace: Trace) -> Outcome:
        """The error is in meters a second: each second's mean velocity against the command, averaged."""
        signals = {name: values[: trace.end + 1] for name, values in trace.signals.items()}
        if self.has_fallen(signals).any():
            return Outcome(False, FELL)
        velocities = _velocities(signals)[min(round(STARTING_S * trace.fps), trace.end // 2) :]
        seconds = np.array_split(velocities, max(round(len(velocities) / trace.fps), 1))
        miss = np.array([second.mean(axis=0) for second in seconds]) - scenario.values[COMMAND]
        error = float(np.linalg.norm(miss[:, :2], axis=1).mean())
        follows = error <= WITHIN and np.abs(miss[:, 2]).mean() <= TURN_WITHIN
        return Outcome(bool(follows), None if follows else OFF_SPEED, error)


def _velocities(signals: Signals) -> Array:
    return np.column_stack([signals["base.own_velocity"][:, :2], signals["base.spin"][:, 2]])
