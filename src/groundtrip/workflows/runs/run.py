"""The main job: from a recording to a twin, simulated demos, policies and a report."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from groundtrip import storage
from groundtrip.behavior import BehaviorName
from groundtrip.behavior.generate import Generation
from groundtrip.behavior.videos import Videos
from groundtrip.corrections.scene import check_corrections
from groundtrip.data.episode import Recording
from groundtrip.data.units import JointMap, infer_joint_map
from groundtrip.errors import CorrectableError, GroundtripError
from groundtrip.evaluate.trials import Evaluation
from groundtrip.parallel import ordered
from groundtrip.policy.settings import Training
from groundtrip.reconstruct.inference import check_demos_of
from groundtrip.reconstruct.scene import CARRY
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.sim.robots.models import robot_of
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import PickAndPlace
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.inspection import HOW_TO_RECORD, inspect
from groundtrip.workflows.runs.evidence import judge_on_held_out, with_episodes_held_out
from groundtrip.workflows.runs.run_folder import RunFolder, open_run
from groundtrip.workflows.runs.source import Source, claim
from groundtrip.workflows.runs.stages import (
    POLICY,
    REAL_ONLY_POLICY,
    Grounding,
    Products,
    Summary,
    finish,
    run_stages,
    training_summary,
)
from groundtrip.workflows.scenes import save_scene
from groundtrip.workflows.tasks import TaskFile
from groundtrip.world.cameras.calibrations import read_calibrations
from groundtrip.world.examination import long_enough
from groundtrip.world.fit import FitSettings, fit, ungrounded

if TYPE_CHECKING:
    from groundtrip.policy.network import ChunkPolicy

RECOVERY = 0.25  # Demos that recover from a mishap make a sturdier policy.


@dataclass(frozen=True)
class RunSettings:
    """The settings of every stage of `run`."""

    fit: FitSettings = field(default_factory=FitSettings)
    task: Path | None = None  # A TOML or Python file.
    behavior: BehaviorName = "human"
    generation: Generation = field(default_factory=lambda: Generation(recovery=RECOVERY))
    training: Training = field(default_factory=Training)
    evaluation: Evaluation = field(default_factory=Evaluation)
    videos: Videos = field(default_factory=Videos)
    restyle: bool = True  # Learn to restyle the cameras that `videos` gives no restyler.
    carry_steps: int | None = None  # Of training, in place of its own, to pick and place one object by a tracker.


def run(
    recording: Recording,
    out: Path | str,
    settings: RunSettings | None = None,
    *,
    robot: Robot | None = None,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Do every stage that `out` does not hold yet, and return the summary."""
    chosen = settings or RunSettings()
    return run_by(
        lambda _, real: FirstRun(real, robot or robot_of(real), chosen, executor), recording, Path(out), chosen
    )


def run_by(
    recipe_for: Callable[[RunFolder, Recording], "FirstRun"], recording: Recording, out: Path, settings: RunSettings
) -> dict[str, Any]:
    storage.check_apart(out, Path(recording.path) if recording.path else None)
    with open_run(out) as folder:
        claim(folder, Source.of(recording), frozenset(episode.index for episode in recording.episodes))
        recording = with_episodes_held_out(settings.fit.corrections.kept(recording), settings.fit.hold_out)
        recipe = recipe_for(folder, recording)
        products = first_run(folder, recipe)
        judge_on_held_out(folder, recording, products, recipe.executor)
        return finish(folder, products, settings.evaluation)


def first_run(folder: RunFolder, recipe: "FirstRun") -> Products:
    recording, robot, settings = recipe.real, recipe.robot, recipe.settings
    inspection = _inspect(folder, recording, robot, settings.fit.calibration)
    folder.note(corrections=settings.fit.corrections.tables())
    # Before any long work, and in `inspect`'s own words. It knows nothing of the joints and carries that were set.
    inspected_as_it_is = not (settings.fit.corrections.carries or settings.fit.corrections.joints)
    overrules = recipe.task_file.says_pick_and_place and any(
        t["kind"] != CARRY for t in inspection.get("inferred_tasks", ())
    )
    if overrules:
        recipe.take_for_carries()
    vouched_for = recipe.task_file.description or (overrules and inspection["demos_with_carries"])
    if recipe.has_scene and inspected_as_it_is and not vouched_for and not inspection["run_supported"]:
        obstacles = [finding for finding in inspection["findings"] if finding["code"] == "run_unsupported"]
        refusal = CorrectableError if HOW_TO_RECORD in inspection["advice"] else GroundtripError
        raise refusal(obstacles[0]["message"])
    if recipe.corrections and "fit" not in folder.stages:
        check_corrections(ungrounded(recording, robot, settings.fit.calibration), recording, recipe.corrections)
    if recipe.task_file.description:
        rough = ungrounded(recording, robot, settings.fit.calibration)
        recipe.task_file.check(rough, settings.behavior)
        if recipe.has_scene and inspected_as_it_is and not recording.filmed:  # Videos may yet correct the joints.
            check_demos_of(recipe.task_file.description, recording, rough)
    return run_stages(folder, recipe, recipe.executor)


class FirstRun:
    """The recipe that makes everything from a recording."""

    def __init__(self, real: Recording, robot: Robot, settings: RunSettings, executor: Executor | None) -> None:
        self.real = real
        corrections = settings.fit.corrections
        self.corrections = corrections.for_the_scene()
        self.task_file = TaskFile.read(settings.task).with_regions(corrections)
        self._fit_settings = replace(settings.fit, corrections=corrections.for_the_fit())
        self.has_scene = self.task_file.needs_demos(settings.behavior)
        self.evaluation = settings.evaluation
        cameras = read_calibrations(settings.fit.camera_calibration, real, len(robot.arms))
        self.fit_inputs = [
            self._fit_settings,
            real.filmed,
            cameras,
            *filter(None, [settings.fit.scan and storage.digest(settings.fit.scan)]),
        ]
        self.scene_inputs: Any = self.task_file.description
        self.generation_inputs = [
            self.task_file.overrides,
            self.task_file.program.read_bytes().hex() if self.task_file.program else None,
            settings.behavior,
            settings.generation,
            replace(settings.videos, restyle={}),
            list(settings.videos.restyle),
            settings.restyle,
            *([self.task_file.description] if self.task_file.description else []),
        ]
        self.robot = robot
        self.settings = settings
        self.executor = executor

    def take_for_carries(self) -> None:
        """Whatever the demos seem to be."""
        self.scene_inputs = CARRY

    def fit(self) -> Twin:
        return fit(self.real, self.robot, self._fit_settings, executor=self.executor)

    def reconstruct(self, real: Recording, twin: Twin, out: Path) -> Summary:
        return save_scene(self.task_file.scene(real, twin, self.executor), real, twin, out)

    def generate(self, grounding: Grounding, out: Path, sources: Recording | None = None) -> Summary:
        return generate_demos(
            grounding.real,
            grounding.twin,
            grounding.task,
            grounding.scene,
            out,
            self.settings.behavior,
            self.settings.generation,
            replace(self.settings.videos, width=self.settings.videos.width or FINE_WIDTH),
            self.settings.restyle,
            self.executor,
            sources,
        )

    def training_for(self, grounding: Grounding) -> Training:
        task, steps = grounding.task, self.settings.carry_steps
        is_easy = isinstance(task, PickAndPlace) and task.slots == 1 and not grounding.twin.views
        return replace(self.settings.training, steps=steps) if steps and is_easy else self.settings.training

    def train(
        self, grounding: Grounding, sim: Recording, *more: Recording
    ) -> tuple[Mapping[str, "ChunkPolicy"], Summary]:
        from groundtrip.workflows.training import co_train

        real = None
        simulated_for = {POLICY: [sim, *more]}
        if grounding.scene:
            real = grounding.real if grounding.twin.views else grounding.real.without_cameras()
            simulated_for[REAL_ONLY_POLICY] = []
        train_with = partial(
            co_train,
            real,
            settings=self.training_for(grounding),
            twin=grounding.twin,
            slots=grounding.task.slots,
            task=grounding.task,
            scene=grounding.scene,
        )
        trained = ordered(train_with, list(simulated_for.values()), self.executor)
        policies = dict(zip(simulated_for, trained, strict=True))
        summary = training_summary(policies[POLICY])
        if "held_out" in summary:
            real_only_error = policies[REAL_ONLY_POLICY].record["held_out"]["action_error_deg"]
            summary["held_out"] = {**summary["held_out"], "real_only_error_deg": real_only_error}
        return policies, summary

    def contenders(self, policies: Mapping[str, "ChunkPolicy"]) -> Mapping[str, "ChunkPolicy"]:
        if not self.has_scene:
            return {"sim_only": policies[POLICY]}
        return {"co_trained": policies[POLICY], "real_only": policies[REAL_ONLY_POLICY]}


def _inspect(folder: RunFolder, recording: Recording, robot: Robot, calibration: Path | None) -> Summary:
    joint_map = infer_joint_map(recording, calibration)
    content = {key: value for key, value in recording.provenance().items() if key not in ("dataset", "license")}
    inputs = [content, robot, joint_map]
    folder.rekey("inspect", inputs, lambda: _was_fitted_to(folder, recording, robot, joint_map))
    summary = folder.stage("inspect", inputs, [], lambda: inspect(recording, robot, calibration))
    summary["dataset"] = recording.path  # It may have moved.
    return summary


def _was_fitted_to(folder: RunFolder, recording: Recording, robot: Robot, joint_map: JointMap) -> bool:
    """Whether the folder's twin was fitted to these episodes, in these units, with a model of this robot."""
    if "fit" not in folder.stages or not (folder.path / "twin").exists():
        return False
    saw = folder.stages["fit"].summary["saw"]
    provenance = long_enough(recording).provenance()
    if any(saw.get(key) != provenance.get(key) for key in ("sha256", "episodes", "origin", "held_out")):
        return False
    twin = Twin.load(folder.path / "twin")
    if (twin.robot.joints, twin.robot.command) != (robot.joints, robot.command):
        return False
    same_units = np.allclose(np.abs(twin.joint_map.scale), np.abs(joint_map.scale), rtol=1e-6, atol=0)
    return same_units and np.allclose(_mechanics(twin.robot), _mechanics(robot), rtol=1e-3, atol=1e-5)


def _mechanics(robot: Robot) -> np.ndarray:
    """Each driven joint's place, axis, load and gain: what stays the same however a model file is written."""
    model = robot.model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    joints = [model.joint(name).id for name in robot.joints]
    loads = model.body_subtreemass[model.jnt_bodyid[joints]]
    gains = model.actuator_gainprm[: len(joints), 0]
    return np.column_stack([data.xanchor[joints], data.xaxis[joints], loads, gains])
