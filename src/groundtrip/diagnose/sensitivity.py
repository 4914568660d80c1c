"""Rank a twin's parameters by what an error in each costs a policy."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from groundtrip import progress
from groundtrip.arrays import stream
from groundtrip.diagnose.object_errors import ObjectParameter, object_parameters
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, draw_scenarios
from groundtrip.parallel import ordered
from groundtrip.rig.loop import rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.physics import servo
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin, World
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.stats.intervals import rate

LOSS = 0.1  # The tolerance is the error that costs this share of the trials.
LEVELS = 3


@dataclass(frozen=True)
class _Axis:
    name: str
    unit: str  # With "%", an error of e multiplies or divides the value by 1 + e / 100.
    uncertainty: float  # Half the width of its 90% range.
    largest: float  # The largest error tried.
    of_object: ObjectParameter | None = None


def sensitivity(
    twin: Twin, task: Task, policy: Policy, settings: Evaluation | None = None, *, executor: Executor | None = None
) -> dict[str, Any]:
    """Each parameter is set wrong by growing amounts, alone, on the same scenarios. All of it is simulation."""
    settings = settings or Evaluation(trials=60)
    scenarios = draw_scenarios(task, settings, [arm.gripper for arm in twin.robot.need_arms()])
    trial = partial(_successes, twin, task, policy, scenarios)
    nominal = trial(_Axis("none", "", 0, 0), 0)
    if np.mean(nominal) < 2 * LOSS:
        raise GroundtripError(
            f"The policy succeeds in only {np.mean(nominal):.0%} of trials, too few to lose any. Train a better one."
        )
    axes, rows = _axes(twin), []
    for own in object_parameters(task):
        axes.append(_Axis(f"{own.entity.name} {own.name}", own.unit, own.uncertainty, own.largest, own))
    for row in ordered(partial(_sweep, trial, float(np.mean(nominal))), axes, executor):
        rows.append(row)
        progress.advance("Varying parameters", len(rows), len(axes))
    rows.sort(key=lambda row: (-row["uncertainty"] / (row["tolerance"] or np.inf), -row["loss_at_uncertainty"]))
    return {"evidence": "twin", "nominal": rate(nominal), "parameters": rows}


def _axes(twin: Twin) -> list[_Axis]:
    worlds, joints = [twin.draw(seed) for seed in range(200)], twin.robot.scored
    servos = np.array([world.servos for world in worlds])[..., joints]

    def half_range(values: Any) -> float:
        return float(np.mean(np.diff(np.quantile(values, [0.05, 0.95], axis=0), axis=0)) / 2)

    def percent(values: Any) -> float:
        return 100 * float(np.expm1(half_range(np.log(values))))

    zeros = [zero.sd_deg for zero in twin.measured.joint_zeros.values()]
    axes = [
        _Axis("joint zeros", "deg", 1.645 * float(np.mean(zeros or [3.0])), 10),
        _Axis("object friction", "%", percent([world.friction for world in worlds]), 900),
        _Axis("object mass", "%", percent([world.mass or world.mass_factor for world in worlds]), 4000),
        _Axis("delay", "ms", 1000 * half_range(servos[:, servo.DELAY]), 400),
        _Axis("offset", "deg", np.degrees(half_range(servos[:, servo.OFFSET])), 10),
    ]
    for name in (
        "kp",
        "damping",
        "armature",
        "friction",
        "friction_load",
        "friction_motor",
        "speed",
        "acceleration",
        "backlash",
        "deadband",
    ):
        values = servos[:, servo.ROW[name]]
        if values.min() > 0 and values.max() < servo.UNLIMITED:
            axes.append(_Axis(name, "%", percent(values), 900))
    return axes


def _sweep(trial: Any, nominal: float, axis: _Axis) -> dict[str, Any]:
    first = min(max(axis.uncertainty, axis.largest / 200), axis.largest)
    errors, losses, tolerance = [0.0], [0.0], None
    for error in np.unique(np.geomspace(first, axis.largest, LEVELS)):
        errors.append(float(error))
        losses.append(nominal - float(np.mean(trial(axis, error))))
        if losses[-1] >= LOSS:
            break
    for _ in range(2 * (losses[-1] >= LOSS)):  # Narrow down the step in which the loss is reached.
        k = int(np.argmax(np.array(losses) >= LOSS))
        errors.insert(k, float(np.sqrt(max(errors[k - 1], errors[k] / 9) * errors[k])))
        losses.insert(k, nominal - float(np.mean(trial(axis, errors[k]))))
    if losses[-1] >= LOSS:
        k = int(np.argmax(np.array(losses) >= LOSS))
        tolerance = float(np.interp(LOSS, losses[k - 1 : k + 1], errors[k - 1 : k + 1]))
    return {
        "name": axis.name,
        "unit": axis.unit,
        "uncertainty": axis.uncertainty,
        "tolerance": tolerance,
        "largest_tried": errors[-1],
        "loss_at_uncertainty": float(np.interp(axis.uncertainty, errors, losses)),
    }


def _successes(
    twin: Twin, task: Task, policy: Policy, scenarios: list[Scenario], axis: _Axis, error: float
) -> list[bool]:
    """In each trial, each joint is off by `error` in a direction of its own."""

    def signs(seed: int) -> Any:
        return stream(seed, "sensitivity").choice([-1.0, 1.0], len(twin.robot.joints))

    def world_of(seed: int) -> World:
        world, factor = twin.nominal, (1 + error / 100) ** signs(seed)
        if axis.of_object:
            return world
        if axis.name.startswith("object"):
            return replace(world, **{"friction" if axis.name == "object friction" else "mass_factor": factor[0]})
        if axis.name == "delay":
            world.servos[servo.DELAY] += error / 1000
        elif axis.name == "offset":
            world.servos[servo.OFFSET, twin.robot.scored] += np.radians(error) * signs(seed)[twin.robot.scored]
        elif axis.name == "joint zeros":
            return replace(
                world, zeros=np.radians(error) * signs(seed) * np.isin(range(len(factor)), twin.robot.scored)
            )
        elif axis.name in servo.ROW:
            world.servos[servo.ROW[axis.name]] *= factor
        return world

    def successes(task: Task, scenarios: list[Scenario]) -> list[bool]:
        rig, frames = TwinRig(twin, task, world_of=world_of), round(task.seconds * twin.fps)
        return [done.outcome.success for done in rollout(rig, for_rig(policy, rig), scenarios, frames)]

    if axis.of_object is None:
        return successes(task, scenarios)
    halves = [(sign, own) for sign, own in ((1, scenarios[::2]), (-1, scenarios[1::2])) if own]
    return [met for sign, own in halves for met in successes(axis.of_object.task_with(error, sign, task, twin), own)]
