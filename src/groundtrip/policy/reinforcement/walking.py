"""Learn a gait. The task rewards its velocity; the rest of the reward asks for steps that a real robot survives."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, downward, stream
from groundtrip.devices import Physics
from groundtrip.policy.gait import BEAT, PLAIN, Gait, GaitShape
from groundtrip.policy.reinforcement.lesson import Episodes, Explorer
from groundtrip.policy.reinforcement.stepping import bearing, beats, best_stepping, stepping_parts
from groundtrip.rig.loop import rollout
from groundtrip.rig.scenario import COMMAND, Scenario
from groundtrip.sim.physics import servo
from groundtrip.sim.task import Signals
from groundtrip.sim.twin import Twin, stock_servos
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.tasks.walk import Walk

EPISODE_S = 3.0
STRIDE = 0.2  # A step lifts the foot by this share of the trunk's height.
TRYOUT = ((0.8, 0.0, 0.0), (0.4, 0.15, 0.3), (-0.4, 0.0, 0.0))  # Commands that the first steps are chosen on.
SHOVE = 0.3  # Meters a second that the trunk is knocked by, once in an episode.


class Walking:
    rounds = 300
    exploration = 0.35
    entropy = 0.0
    discount = 0.97
    score_name = "reward for following the command"

    def __init__(self, twin: Twin, task: Walk, command: Array, physics: Physics) -> None:
        self._twin, self._task = twin, task
        self._rig = TwinRig(twin, task, physics=physics)
        robot, stated = twin.robot, stock_servos(twin.robot)
        self.outputs = len(robot.joints)
        cycle_s = round(2.4 * np.sqrt(task.height / 9.81), 2)  # Longer legs swing more slowly.
        gains = stated[servo.KP], stated[servo.KV]
        lag_s = np.mean(twin.servos[servo.DELAY] + twin.servos[servo.DAMPING] / twin.servos[servo.KP])
        self._beats = beats(robot) - 2 * np.pi * lag_s / cycle_s
        parts = stepping_parts(robot, twin.servos[servo.KP], STRIDE * task.height, cycle_s)
        rest = robot.home + bearing(robot, twin.servos[servo.KP]).sum(axis=0)
        self._shape = GaitShape(
            twin.joint_map,
            twin.fps,
            rest,
            twin.command_range([]),
            *gains,
            cycle_s,
            0 * parts[0],
            command=(*command,),
        )
        self._shape = replace(self._shape, stepping=best_stepping(parts, self._merit))

    def _merit(self, steppings: Array) -> Array:
        """How well each follows a few commands by itself."""
        each = np.repeat(steppings, len(TRYOUT), axis=0) / self._shape.reach

        def decide(inputs: Array) -> Array:
            return np.asarray(np.einsum("nb,nbj->nj", inputs[:, :PLAIN], each))

        commands = np.array(TRYOUT) * [self._task.top_speed, self._task.top_speed, 1]
        tries = [
            Scenario(self._twin.robot.home, (), seed=n + 1, values={COMMAND: one}) for n, one in enumerate(commands)
        ]
        rig = self._rig.copy()
        rollouts = rollout(rig, self.policy(decide), tries * len(steppings), round(EPISODE_S * rig.fps))
        errors = np.nan_to_num([one.outcome.error for one in rollouts], nan=2 * self._task.top_speed)
        return np.asarray(-errors.reshape(len(steppings), -1).mean(axis=1))

    def policy(self, decide: Callable[[Array], Array]) -> Gait:
        return Gait(decide, self._shape, {})

    def play(self, explorer: Explorer, seeds: Sequence[int]) -> Episodes:
        scenarios = [replace(self._task.draw(stream(n, "walk"), 0.0), seed=n) for n in seeds]
        rig, gait, rng = self._rig.copy(), self.policy(explorer), stream(scenarios[0].seed, "shoves")
        observation = rig.reset(scenarios)
        gait.reset(scenarios)
        frames = round(EPISODE_S * rig.fps)
        shoved_at = rng.integers(frames // 4, frames, len(scenarios))
        speed = rig.simulator.batch.joint(self._twin.robot.free_base).qvel[:, :2]
        running, phases = [np.ones(len(scenarios), bool)], [gait.phase]
        for frame in range(frames):
            speed[shoved_at == frame] += rng.uniform(-SHOVE, SHOVE, 2)
            observation = rig.step(gait.act(observation)[:, 0], running[-1])
            running.append(running[-1] & ~self._task.has_fallen(rig.watch.latest.signals))
            phases.append(gait.phase)
        seen = np.array([*explorer.inputs, gait.read(observation)])

        signals = rig.watch.signals()
        rows = {name: values.reshape(-1, values.shape[-1]) for name, values in signals.items()}
        following = self._task.reward(scenarios * (frames + 1), rows).reshape(frames + 1, -1)
        is_moving = np.asarray(gait.commands.any(axis=1))
        faults = self._faults(signals, np.array(phases), is_moving)[1:] + _restlessness(np.array(explorer.outputs))
        rewards = 0.1 * (0.1 + following[1:]) * np.exp(-0.6 * faults)
        latest_look, command_and_clock = seen[..., len(BEAT) : PLAIN + 3 * self.outputs], seen[..., -5:]
        truths = np.concatenate([latest_look, command_and_clock, *self._privileged(rig, signals)], axis=2)
        alive = np.array(running)
        return Episodes(truths, rewards, alive, (following * alive).mean(axis=0), int(alive[:-1].sum()))

    def _faults(self, signals: Signals, phases: Array, is_moving: Array) -> Array:
        """(T, N) how far the trunk is from level and the feet from their beat."""
        shape, height = signals["joints"].shape[:2], self._task.height
        feet, foot_speeds = (signals[f"feet.{name}"].reshape(*shape, -1, 3) for name in ("positions", "velocities"))
        lifted = (feet[..., 2] - feet[0, ..., 2]) / (STRIDE * height)
        wanted = np.maximum(np.sin(phases[:, None, None] + self._beats), 0) * is_moving[:, None]
        sliding = (lifted < 0.1) * np.square(foot_speeds[..., :2]).sum(axis=3)
        tilt = downward(signals["base.orientation"].reshape(-1, 4))[:, :2].reshape(*shape, 2)
        return np.asarray(
            1.5 * np.square(np.maximum(lifted, 0) - wanted).mean(axis=2)
            + 0.3 * sliding.mean(axis=2)
            + 8.0 * np.square(tilt).sum(axis=2)
            + 5.0 * np.square(signals["base.position"][..., 2] / height - 0.95)
            + 0.5 * np.square(signals["base.own_velocity"][..., 2])
            + 0.03 * np.square(signals["base.spin"][..., :2]).sum(axis=2)
            + 0.5 * np.square(signals["joints"] - self._twin.robot.home).mean(axis=2)
        )

    def _privileged(self, rig: TwinRig, signals: Signals) -> list[Array]:
        """For the critic alone: the true speed, the heights, the load and the ground."""
        batch = rig.simulator.batch
        world = np.column_stack([batch.expand("body_mass").sum(axis=1), batch.expand("geom_friction")[..., 0].mean(1)])
        heights = [signals["base.position"][..., 2:], signals["feet.positions"][..., 2::3]]
        return [signals["base.own_velocity"], *heights, np.broadcast_to(world, (len(heights[0]), *world.shape))]


def _restlessness(outputs: Array) -> Array:
    return np.asarray(0.15 * np.square(np.diff(outputs, axis=0, prepend=0.0)).mean(axis=2))
