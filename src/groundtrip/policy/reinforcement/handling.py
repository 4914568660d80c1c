"""Learn to handle things: as a correction to a cloned policy, or to one that stands still."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from groundtrip.arrays import Array, stream
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.errors import GroundtripError
from groundtrip.policy.correction import HASTE, Correction
from groundtrip.policy.network import ChunkPolicy, Network
from groundtrip.policy.reinforcement.finishing import Finishing
from groundtrip.policy.reinforcement.lesson import Episodes, Explorer
from groundtrip.policy.reinforcement.settings import Reinforcement
from groundtrip.policy.shape import NetworkShape
from groundtrip.rig.inputs import PolicyInputs
from groundtrip.rig.loop import check_channels
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.physics import servo
from groundtrip.sim.sensors.objects import FIELDS, object_names
from groundtrip.sim.task import Task, with_defaults
from groundtrip.sim.twin import MISCALIBRATION, Twin
from groundtrip.sim.twin_rig import TwinRig

SUCCESS, A_SECOND = 5.0, 0.15  # The reward for one, and the cost of the other.
TOP_SPEED = 3.0  # Radians a second, where the fit found no lower limit.
CORRECTING, STARTING = 0.02, 0.06  # Radians that an output of 1 adds to a cloned chunk, and to standing still.
JAW = 3.0  # Times as much for a gripper.


class Handling:
    rounds = 200
    exploration = 0.5
    entropy = 0.0
    discount = 0.99
    score_name = "success, with the noise of exploring"

    def __init__(self, twin: Twin, task: Task, clone: ChunkPolicy | None, settings: Reinforcement) -> None:
        if not task.slots:
            raise GroundtripError("The task moves no item, so nothing tells how far along a try is. Give it one.")
        self._twin, self._task, self._settings = twin, task, settings
        world_of = partial(twin.miscalibrated, deviation=settings.width * MISCALIBRATION)
        self._rig = TwinRig(twin, task, world_of=world_of, physics=settings.physics)
        self._clone = clone or _standing_still(twin, task)
        if text := with_defaults(task).text:
            self._clone = self._clone.told(text)
        check_channels(self._rig, for_rig(self._clone, self._rig))
        if not np.allclose(self._clone.joint_map.zero, twin.joint_map.zero, atol=1e-3):
            raise GroundtripError(
                "The policy was trained in a twin with other joint zeros. Pass that twin, or its run."
            )
        self._style = settings.style if clone else 0.0
        self.outputs = len(twin.robot.joints) + 1
        self._reach = np.full(self.outputs - 1, CORRECTING if clone else STARTING)
        speeds = np.minimum(twin.servos[servo.SPEED], TOP_SPEED)
        for arm in twin.robot.arms:
            self._reach[arm.gripper] *= JAW * arm.jaw_scale
        self._top_step = speeds / twin.fps
        self._top_step[[jaw.joint for jaw in self._clone.network.shape.switched]] = np.pi  # A button has no speed.

    def policy(self, decide: Callable[[Array], Array]) -> ChunkPolicy:
        policy = copy.copy(self._clone)
        policy.correction = Correction(decide, self._reach, self._top_step)
        return policy

    def play(self, explorer: Explorer, seeds: Sequence[int]) -> Episodes:
        rig, policy = self._rig.copy(), self.policy(explorer)
        scenarios = [replace(self._task.draw(stream(n, "practice"), self._settings.spread), seed=n) for n in seeds]
        observation = rig.reset(scenarios)
        policy.reset(scenarios)
        inputs, finishing = PolicyInputs(rig, policy), Finishing(self._twin.robot, scenarios)
        executed = policy.network.shape.executed
        decisions = int(self._task.seconds * rig.fps / executed)
        running, truths, progress = [np.ones(len(seeds), bool)], [], []
        for decision in range(decisions + 1):
            truths.append(_truth(rig, observation, decision / decisions))
            progress.append(_progress(rig, scenarios))
            if not running[-1].any():
                break
            inputs.record(observation)
            for commands in policy.act(inputs.latest()).swapaxes(0, 1):
                observation = rig.step(commands, running[-1])
            running.append(running[-1] & ~finishing(observation) & (decision + 1 < decisions))
        succeeded = np.array([outcome.success for outcome in rig.finish()], float)

        alive = np.array(running)
        costs = A_SECOND * executed / rig.fps * (1 + self._style * _departure(np.array(explorer.outputs)))
        rewards = np.diff(progress, axis=0) - costs + SUCCESS * succeeded * (alive[:-1] & ~alive[1:])
        seen = np.array([*explorer.inputs, explorer.inputs[-1]])
        return Episodes(np.concatenate([seen, truths], axis=2), rewards, alive, succeeded, executed * int(alive.sum()))


def _departure(outputs: Array) -> Array:
    """From the clone, for the stretch of its motion that each decision covers."""
    haste = HASTE * outputs[..., -1]
    return np.asarray(np.exp(haste) * (2 * haste**2 + 0.2 * np.square(outputs[..., :-1]).mean(axis=-1)))


def _progress(rig: TwinRig, scenarios: Sequence[Scenario]) -> Array:
    """The task's own reward, less the way that each item and the hand still have to go."""
    truth, left = rig.watch.latest, np.zeros(len(scenarios))
    for n, scenario in enumerate(scenarios):
        places = truth.positions[n, : len(scenario.items)]
        to_goal = np.linalg.norm(places - [item.goal for item in scenario.items], axis=1)
        slot = int(np.argmax(to_goal > 0.02))
        to_item = np.linalg.norm(places[slot] - truth.tools[n, scenario.items[slot].arm])
        left[n] = np.minimum(to_goal, 0.5).sum() + to_item * min(to_goal[slot] / 0.04, 1)
    return np.asarray(rig.reward() - 5 * left)


def _truth(rig: TwinRig, observation: Observation, elapsed: float) -> Array:
    """For the critic alone."""
    truth, slots = rig.watch.latest, rig.task.slots
    from_tool = truth.positions[:, :slots] - truth.tools[:, :1]
    speeds = rig.simulator.batch.bind("qvel")[:, rig.twin.robot.dofs]
    parts = [from_tool, truth.rotations[:, :slots, 2], truth.tools, truth.gaps, speeds, observation[OBJECTS]]
    parts += [observation[STATE] - rig.simulator.angles, rig.reward(), np.full(len(speeds), elapsed)]
    return np.hstack([part.reshape(len(speeds), -1) for part in parts])


def _standing_still(twin: Twin, task: Task) -> ChunkPolicy:
    joints, frames = len(twin.robot.joints), max(round(0.2 * twin.fps), 1)
    network = Network(NetworkShape(2 * joints + task.slots * len(FIELDS), joints, frames, frames, width=1, depth=1))
    for weights in network.parameters():
        torch.nn.init.zeros_(weights)
    return ChunkPolicy(network, twin.joint_map, twin.fps, object_names(task.slots), twin.command_range([]), {})
