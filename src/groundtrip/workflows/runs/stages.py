"""The stages that `run`, `demo` and `improve` share: fit, reconstruct, generate, train, evaluate and report.

Each stage's output is loaded once, from the folder, so that a resumed run equals an unbroken one.
"""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from groundtrip import progress, storage
from groundtrip.behavior.generate import PREVIEW
from groundtrip.corrections.file import Corrections
from groundtrip.corrections.scene import correct
from groundtrip.corrections.wording import set_by_hand
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.evaluate.trials import Evaluation, draw_scenarios, evaluate_policies
from groundtrip.policy.settings import Training
from groundtrip.reconstruct.scene import Scene
from groundtrip.report.animation import animate
from groundtrip.sim.task import Task, with_defaults
from groundtrip.sim.twin import CORRECTED, Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.footage import side_by_side
from groundtrip.workflows.runs.run_folder import RunFolder
from groundtrip.workflows.tasks import TaskFile
from groundtrip.world.fit import fit_summary

if TYPE_CHECKING:  # Torch takes seconds to import, and errors in the input should come first.
    from groundtrip.policy.network import ChunkPolicy

Summary = dict[str, Any]
TAKES = "takes"
POLICY = "policy"
REAL_ONLY_POLICY = "policy_real_only"


@dataclass(frozen=True, eq=False)
class Grounding:
    """What demos are generated in, and what policies are trained for."""

    real: Recording  # Converted to the twin's angles.
    twin: Twin
    scene: Scene | None  # None where the task is described, not demonstrated.
    task: Task


@dataclass(frozen=True, eq=False)
class Products:
    grounding: Grounding
    sim: Recording
    policy: "ChunkPolicy"
    contenders: Mapping[str, "ChunkPolicy"]  # The policies that were compared, by their names in the trials.


class Recipe(Protocol):
    """How a first run, or a round of `improve`, does each stage."""

    real: Recording
    task_file: TaskFile
    has_scene: bool
    evaluation: Evaluation
    fit_inputs: Any  # What the stage's key covers.
    scene_inputs: Any
    generation_inputs: Any
    corrections: Corrections  # Those that the fitted twin still lacks.

    def fit(self) -> Twin: ...

    def reconstruct(self, real: Recording, twin: Twin, out: Path) -> Summary: ...

    def generate(self, grounding: Grounding, out: Path) -> Summary: ...

    def training_for(self, grounding: Grounding) -> Training: ...

    def train(self, grounding: Grounding, sim: Recording) -> tuple[Mapping[str, "ChunkPolicy"], Summary]:
        """The policies are named by their folders."""
        ...

    def contenders(self, policies: Mapping[str, "ChunkPolicy"]) -> Mapping[str, "ChunkPolicy"]:
        """The policies to compare, given the trained ones."""
        ...


def run_stages(folder: RunFolder, recipe: Recipe, executor: Executor | None) -> Products:
    twin = _correct(folder, recipe, _fit(folder, recipe))
    real = twin.converted(recipe.real)
    scene = _reconstruct(folder, recipe, real, twin) if recipe.has_scene else None
    grounding = Grounding(real, twin, scene, recipe.task_file.task(twin, scene))
    sim = _generate(folder, recipe, grounding)
    policies = _train(folder, recipe, grounding, sim)
    contenders = recipe.contenders(policies)
    _evaluate(folder, recipe.evaluation, grounding, contenders, executor)
    return Products(grounding, sim, policies[POLICY], contenders)


def _fit(folder: RunFolder, recipe: Recipe) -> Twin:
    def work() -> Summary:
        twin = recipe.fit()
        twin.save(folder.path / "twin")
        return fit_summary(twin)

    folder.stage("fit", recipe.fit_inputs, ["twin"], work)
    return Twin.load(folder.path / "twin")


def _correct(folder: RunFolder, recipe: Recipe, twin: Twin) -> Twin:
    """A stage of its own, so that a corrected table or grasp needs no new fit."""

    def work() -> Summary:
        correct(twin, recipe.real, recipe.corrections).save(folder.path / CORRECTED)
        return {}

    if not recipe.corrections:
        return twin
    folder.stage("correct", recipe.corrections, [CORRECTED], work)
    return Twin.load(folder.path / CORRECTED)


def _reconstruct(folder: RunFolder, recipe: Recipe, real: Recording, twin: Twin) -> Scene:
    folder.stage(
        "reconstruct", recipe.scene_inputs, ["scene"], lambda: recipe.reconstruct(real, twin, folder.path / "scene")
    )
    return Scene.load(folder.path / "scene")


def _generate(folder: RunFolder, recipe: Recipe, grounding: Grounding) -> Recording:
    def work() -> Summary:
        summary = recipe.generate(grounding, folder.path / "sim")
        folder.note(task=recipe.task_file)  # Only a task that demos were made for may be evaluated on.
        return summary

    folder.stage("generate", recipe.generation_inputs, ["sim"], work)
    sim = replace(read_lerobot(folder.path / "sim"), path=str(folder.home / "sim"))
    return grounding.twin.converted(sim)


def _train(folder: RunFolder, recipe: Recipe, grounding: Grounding, sim: Recording) -> dict[str, "ChunkPolicy"]:
    from groundtrip.policy.network import ChunkPolicy

    def work() -> Summary:
        policies, summary = recipe.train(grounding, sim)
        for name, policy in policies.items():
            policy.save(folder.path / name)
        return summary

    names = [POLICY, REAL_ONLY_POLICY] if recipe.has_scene else [POLICY]
    folder.stage("train", recipe.training_for(grounding), names, work)
    return {name: ChunkPolicy.load(folder.path / name) for name in names}


def _evaluate(
    folder: RunFolder,
    settings: Evaluation,
    grounding: Grounding,
    contenders: Mapping[str, "ChunkPolicy"],
    executor: Executor | None,
) -> None:
    def work() -> Summary:
        make_rig = partial(TwinRig, grounding.twin, grounding.task, poses=True)
        trials = evaluate_policies(contenders, make_rig, grounding.task, settings, executor=executor)
        trials.save(folder.path / "trials.csv")
        trials.takes().save(folder.path / TAKES, make_rig().model)
        return {**trials.summary(), "spread_m": settings.spread}

    folder.stage("evaluate", settings, ["trials.csv", TAKES], work)


def finish(folder: RunFolder, products: Products, evaluation: Evaluation) -> Summary:
    """Write the report and the summary."""
    from groundtrip.report.pages import run_report

    progress.advance("Writing the report", 0, 1)
    twin = products.grounding.twin
    task = products.grounding.task
    scene = products.grounding.scene
    rig = TwinRig(twin, task)
    scenario = draw_scenarios(task, replace(evaluation, trials=1), rig.grippers)[0]
    clip = animate(rig, products.policy, scenario, round(task.seconds * twin.fps))
    real = products.grounding.real
    frames = side_by_side(real, twin, scene.demos) if scene and not scene.described and real.origin != "twin" else []
    has_preview = (folder.path / "sim" / PREVIEW).exists()
    wording = with_defaults(task).text
    if by_hand := set_by_hand(storage.decode(folder.noted("corrections") or {}, Corrections)):
        folder.summary["corrections"] = by_hand
    folder.finish(run_report(folder.summary, twin, scene, products.sim, clip, frames, wording, has_preview))
    progress.advance("Writing the report", 1, 1)
    return folder.summary


def training_summary(policy: "ChunkPolicy") -> Summary:
    return {key: value for key, value in policy.record.items() if key != "saw"}
