"""The main job: from a recording to a twin, simulated demos, policies and a report."""

from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from groundtrip import progress, storage
from groundtrip.behavior.generate import Generation
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.data.formats.video import check_videos
from groundtrip.evaluate.trials import Evaluation, draw_scenarios, evaluate_policies
from groundtrip.parallel import ordered
from groundtrip.policy.settings import Training
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.replay import reconstruct_scene
from groundtrip.reconstruct.scene import Scene
from groundtrip.report.animation import animate
from groundtrip.sim.robots.models import robot_of
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.footage import side_by_side
from groundtrip.workflows.generation import generate_demos
from groundtrip.workflows.inspection import inspect
from groundtrip.workflows.runs.run_folder import RunFolder, open_run
from groundtrip.workflows.scenes import save_scene
from groundtrip.workflows.tasks import BehaviorName, TaskFile
from groundtrip.world.cameras.grounding import read_calibrations
from groundtrip.world.fit import FitSettings, fit, fit_summary, ungrounded

RECOVERY = 0.25  # Demos that recover from a mishap make a sturdier policy.
POLICIES = {"co_trained": "policy", "real_only": "policy_real_only"}  # Each one's folder in a run.


@dataclass(frozen=True)
class RunSettings:
    fit: FitSettings = field(default_factory=FitSettings)
    task: Path | None = None  # A TOML or Python file.
    behavior: BehaviorName = "human"
    generation: Generation = field(default_factory=lambda: Generation(recovery=RECOVERY))
    training: Training = field(default_factory=Training)
    evaluation: Evaluation = field(default_factory=Evaluation)
    videos: Videos = field(default_factory=Videos)
    restyle: bool = True  # Learn to restyle the cameras that `videos` gives no restyler.


def run(
    recording: Recording,
    out: Path | str,
    settings: RunSettings | None = None,
    *,
    robot: Robot | None = None,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """Do every stage that `out` does not hold yet, and return the summary."""
    out, settings = Path(out), settings or RunSettings()
    storage.check_apart(out, Path(recording.path) if recording.path else None)
    with open_run(out) as folder:
        folder.claim(str(Path(recording.path).resolve()), [episode.digest() for episode in recording.episodes])
        task = run_stages(folder, recording, robot or robot_of(recording), settings, executor)
        return finish(folder, recording, task, settings)


def run_stages(
    folder: RunFolder, recording: Recording, robot: Robot, settings: RunSettings, executor: Executor | None
) -> Task:
    out, task_file = folder.path, TaskFile.read(settings.task)
    from_demos = task_file.needs_demos(settings.behavior)
    rough = ungrounded(recording, robot, settings.fit.calibration)
    if from_demos:  # Refuse a dataset with no grasp before any long work.
        find_demos(rough, rough.episodes_of(recording))

    check_videos(recording)
    given = read_calibrations(settings.fit.camera_calibration, recording, len(robot.arms))

    def fit_stage() -> dict[str, Any]:
        fit(recording, robot, settings.fit).save(out / "twin")
        return fit_summary(Twin.load(out / "twin"))

    seen = {key: value for key, value in recording.provenance().items() if key not in ("dataset", "license")}
    folder.stage(
        "inspect", [seen, robot.xml, rough.joint_map], [], lambda: inspect(recording, robot, settings.fit.calibration)
    )
    folder.summary["inspect"]["dataset"] = recording.path  # It may have moved.
    folder.stage("fit", [settings.fit, recording.filmed, given], ["twin"], fit_stage)
    twin, scene = Twin.load(out / "twin"), None
    if from_demos:
        folder.stage(
            "reconstruct",
            None,
            ["scene"],
            lambda: save_scene(reconstruct_scene(recording, twin, executor=executor), recording, twin, out / "scene"),
        )
        scene = Scene.load(out / "scene")
    task = task_file.task(twin, scene)

    def generate_stage() -> dict[str, Any]:
        folder.note(task=task_file)
        choices = (settings.behavior, settings.generation, settings.videos, settings.restyle)
        return generate_demos(recording, twin, task, scene, out / "sim", *choices, executor)

    program = task_file.program.read_bytes().hex() if task_file.program else None
    folder.stage(
        "generate",
        [
            task_file.overrides,
            program,
            settings.behavior,
            settings.generation,
            replace(settings.videos, restyle={}),
            list(settings.videos.restyle),
            settings.restyle,
        ],
        ["sim"],
        generate_stage,
    )
    names = list(POLICIES) if from_demos else ["co_trained"]
    train_stage = partial(
        _train,
        out,
        (recording if twin.views else recording.without_cameras()) if from_demos else None,
        twin,
        task,
        settings.training,
        executor,
    )
    folder.stage("train", settings.training, [POLICIES[name] for name in names], train_stage)

    def evaluate_stage() -> dict[str, Any]:
        trials = evaluate_policies(
            load_policies(folder), partial(TwinRig, twin, task), task, settings.evaluation, executor=executor
        )
        trials.save(out / "trials.csv")
        return {**trials.summary(), "spread_m": settings.evaluation.spread}

    folder.stage("evaluate", settings.evaluation, ["trials.csv"], evaluate_stage)
    return task


def _train(
    out: Path, real: Recording | None, twin: Twin, task: Task, settings: Training, executor: Executor | None
) -> dict[str, Any]:
    from groundtrip.workflows.training import train  # Torch takes seconds to import: input errors come first.

    mixes = [[read_lerobot(out / "sim")], []][: 2 if real else 1]
    policies = list(
        ordered(partial(train, real, settings=settings, twin=twin, slots=task.slots, task=task), mixes, executor)
    )
    for policy, name in zip(policies, POLICIES.values(), strict=False):
        policy.save(out / name)
    summary = {key: value for key, value in policies[0].record.items() if key != "saw"}
    if "held_out" in summary:
        summary["held_out"] = {
            **summary["held_out"],
            "real_only_error_deg": policies[-1].record["held_out"]["action_error_deg"],
        }
    return summary


def load_policies(folder: RunFolder) -> dict[str, Any]:
    from groundtrip.policy.network import ChunkPolicy

    if "reconstruct" not in folder.summary:
        return {"sim_only": ChunkPolicy.load(folder.path / "policy")}
    return {name: ChunkPolicy.load(folder.path / part) for name, part in POLICIES.items()}


def finish(folder: RunFolder, recording: Recording, task: Task, settings: RunSettings) -> dict[str, Any]:
    """Write the report and the summary."""
    from groundtrip.report.pages import run_report

    progress.advance("Writing the report", 0, 1)
    out, twin = folder.path, Twin.load(folder.path / "twin")
    rig, policy = TwinRig(twin, task), next(iter(load_policies(folder).values()))
    scenario = draw_scenarios(task, replace(settings.evaluation, trials=1), rig.grippers)[0]
    scene = Scene.load(out / "scene") if "reconstruct" in folder.summary else None
    clip = animate(rig, policy, scenario, round(task.seconds * twin.fps))
    storage.write_text(
        out / "report.html",
        run_report(
            folder.summary, twin, scene, read_lerobot(out / "sim"), clip, side_by_side(recording, twin) if scene else []
        ),
    )
    storage.write_json(out / "summary.json", folder.summary)
    progress.advance("Writing the report", 1, 1)
    return folder.summary
