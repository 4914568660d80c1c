"""The main job from videos of a person: alone, with a clip of the arm waving, or with the robot's own demos."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from groundtrip import storage
from groundtrip.data.description import describe
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.inference import reconstruct_as_carries, scene_in
from groundtrip.reconstruct.scene import Scene
from groundtrip.reconstruct.video.watching import Filmed, Watched, watch
from groundtrip.sim.render.views import ITEM
from groundtrip.sim.robots.models import robot_of, stock_robot
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.stock import stock_twin
from groundtrip.sim.twin import Twin
from groundtrip.workflows.runs.run import FirstRun, RunSettings, run_by
from groundtrip.workflows.runs.run_folder import RunFolder, open_run
from groundtrip.workflows.runs.source import Source, claim
from groundtrip.workflows.runs.stages import Grounding, Summary, finish, run_stages
from groundtrip.workflows.tasks import TaskFile
from groundtrip.workflows.videos.demos import save_demos
from groundtrip.workflows.videos.scenes import DEMOS, save_with_demos, scene_of_demos, scratch_dataset, with_account
from groundtrip.world.examination import with_ranges
from groundtrip.world.fit import fit
from groundtrip.world.wave import WAVING

if TYPE_CHECKING:
    from groundtrip.policy.network import ChunkPolicy

NO_CAMERA = Finding(
    "no_camera",
    "warning",
    "With no video of the robot there is no camera to ground, so this policy reads object positions. For a camera "
    "policy, film the arm with `groundtrip excite --wave`, and pass that clip to run beside the videos. "
    "docs/videos.md has both commands.",
)


def run_videos(
    filmed: Filmed,
    out: Path | str,
    settings: RunSettings | None = None,
    *,
    recording: Recording | None = None,
    robot: Robot | None = None,
    executor: Executor | None = None,
) -> dict[str, Any]:
    """As `run`, with a person's demos. `recording` holds the robot's own, or only the clip of `excite --wave`."""
    settings = settings or RunSettings()
    if not TaskFile.read(settings.task).needs_demos(settings.behavior):
        raise GroundtripError("With this --task and --behavior, the videos would go unused. Leave out --behavior.")
    if settings.training.channels:
        raise GroundtripError("Videos of a person hold no further channels. Leave out --channel, or the videos.")
    if settings.fit.corrections.for_the_fit() and not recording:
        raise GroundtripError("With videos alone nothing is fitted. Take the joints and clicks out of --corrections.")
    if settings.fit.scan and not recording:
        raise GroundtripError("A --scan is placed through the robot's cameras. Add a clip of `excite --wave`.")
    filmed.opened()
    dataset = Path(recording.path) if recording and recording.path else None
    storage.check_apart(Path(out), dataset, *map(Path, (*filmed.videos, *filmed.landmarks)))
    robot = robot or (robot_of(recording) if recording else stock_robot())
    robot.need_arms()
    if recording and recording.task != WAVING:
        return run_by(partial(_Mixed, robot, settings, executor, filmed), recording, Path(out), settings)
    with open_run(Path(out)) as folder:
        claim(folder, Source(str(Path(filmed.videos[0]).resolve()), tuple(_digests(filmed)[: len(filmed.videos)])))
        demos = _record(folder, filmed, recording, robot, settings, executor)
        inspection = {**describe(demos), "findings": [], "run_supported": True, "advice": []}
        demos = settings.fit.corrections.kept(demos)
        folder.stage("inspect", sorted(demos.digests()), [], lambda: inspection)
        folder.note(corrections=settings.fit.corrections.tables())
        recipe = _Alone(demos, robot, replace(settings, restyle=False), executor, folder)
        return finish(folder, run_stages(folder, recipe, executor), settings.evaluation)


def _digests(filmed: Filmed) -> list[str]:
    return [str(storage.digest(Path(path))) for path in (*filmed.videos, *filmed.landmarks)]


def _record(
    folder: RunFolder,
    filmed: Filmed,
    wave: Recording | None,
    robot: Robot,
    settings: RunSettings,
    executor: Executor | None,
) -> Recording:
    fitting = replace(settings.fit, corrections=settings.fit.corrections.for_the_fit())

    def work() -> Summary:
        watched = watch(filmed, executor=executor)
        twin = fit(wave, robot, fitting) if wave else with_ranges(_unfitted(robot), fitting.ranges)
        twin = replace(_painted(twin, watched), table=twin.table or 0.0)
        return {"episodes": save_demos(watched, twin, folder.path / "dataset", executor)["repeated"]}

    inputs = [_digests(filmed), filmed.size, robot, fitting, wave and [sorted(wave.digests()), wave.filmed]]
    folder.stage("record", [*inputs, fitting.scan and storage.digest(fitting.scan)], ["dataset"], work)
    return replace(read_lerobot(folder.path / "dataset"), path=str(folder.home / "dataset"))


def _unfitted(robot: Robot) -> Twin:
    errors = dict.fromkeys(("twin", "stock", "filter"))
    return stock_twin(robot).with_report(stock=True, servos_fitted=False, rmse_deg=errors, parameters=[], findings=[])


def _painted(twin: Twin, watched: Watched) -> Twin:
    """The robot's cameras have not seen the object, so it has the color that the phone saw."""
    color = np.median([shown.things[0].color for shown in watched.shown], axis=0)
    return replace(twin, views=tuple(replace(view, colors={**view.colors, ITEM: color}) for view in twin.views))


class _Alone(FirstRun):
    """The twin's repetitions of the person's demos stand where a robot's recorded ones would."""

    def __init__(
        self, demos: Recording, robot: Robot, settings: RunSettings, executor: Executor | None, folder: RunFolder
    ) -> None:
        super().__init__(demos, robot, replace(settings, fit=replace(settings.fit, camera_calibration=None)), executor)
        self._folder = folder

    def fit(self) -> Twin:
        twin = Twin.load(self._folder.path / "dataset" / "meta" / "twin")
        commands = np.concatenate([episode.action for episode in twin.episodes_of(self.real)])
        twin = twin.with_measured(
            episode_digests=tuple(episode.digest() for episode in self.real.episodes),
            command_range=np.column_stack([commands.min(axis=0), commands.max(axis=0)]),
            task=self.real.task,
        )
        findings = [*twin.record["findings"], *([] if twin.views else [NO_CAMERA])]
        return twin.with_report(saw=twin.record.get("saw") or self.real.provenance(), findings=findings)

    def reconstruct(self, real: Recording, twin: Twin, out: Path) -> Summary:
        dataset = self._folder.path / "dataset"
        scene = scene_of_demos(real, dataset, twin, self.executor, self.task_file.description)
        return save_with_demos(scene, real, twin, dataset, out)


class _Mixed(FirstRun):
    """The robot's own demos say which kind of task it is, and where it lies."""

    def __init__(
        self,
        robot: Robot,
        settings: RunSettings,
        executor: Executor | None,
        filmed: Filmed,
        folder: RunFolder,
        real: Recording,
    ) -> None:
        super().__init__(real, robot, settings, executor)
        self._filmed, self._folder = filmed, folder
        self._first = 1000 * (1 + max(episode.index for episode in (*real.episodes, *real.held_out)) // 1000)
        self.scene_inputs = [self.scene_inputs, _digests(filmed), filmed.size]

    def take_for_carries(self) -> None:
        self.scene_inputs = [*self.scene_inputs, "carry"]

    def reconstruct(self, real: Recording, twin: Twin, out: Path) -> Summary:
        watched, own = watch(self._filmed, executor=self.executor), self.task_file.scene(real, twin, self.executor)
        items = [demo.carries[0].item for demo in own.demos]
        usual = np.mean([(item.position[:2], item.goal[:2]) for item in items], axis=0)
        with scratch_dataset() as dataset:
            save_demos(watched, replace(twin, table=own.table), dataset, self.executor, usual, real.task)
            demos = self._numbered(dataset)
            if own.described:
                added = scene_in(own.described, demos, twin, twin.performed(demos), self.executor)
            else:
                added = reconstruct_as_carries(demos, twin, self.executor)
            scene = with_account(_joined(own, added), dataset, self._first)
            return save_with_demos(scene, self._with(demos, twin), twin, dataset, out)

    def generate(self, grounding: Grounding, out: Path, sources: Recording | None = None) -> Summary:
        return super().generate(grounding, out, self._with(self._demos(), grounding.twin))

    def train(
        self, grounding: Grounding, sim: Recording, *more: Recording
    ) -> tuple[Mapping[str, "ChunkPolicy"], Summary]:
        """They count as simulated: their joints and their pictures are the twin's."""
        assert grounding.scene
        demos, known = self._demos(), {demo.episode for demo in grounding.scene.demos if demo.verified}
        usable = tuple(episode for episode in demos.episodes if episode.index in known)
        return super().train(grounding, sim, *([replace(demos, episodes=usable)] if usable else []))

    def _demos(self) -> Recording:
        return replace(
            self._numbered(self._folder.path / "scene" / DEMOS), path=str(self._folder.home / "scene" / DEMOS)
        )

    def _numbered(self, dataset: Path) -> Recording:
        demos = read_lerobot(dataset)
        return replace(demos, episodes=tuple(replace(e, index=self._first + e.index) for e in demos.episodes))

    def _with(self, demos: Recording, twin: Twin) -> Recording:
        own = self.real.only_channels(twin.joint_map.names)
        return replace(own, episodes=(*own.episodes, *demos.episodes), units=twin.joint_map.units)


def _joined(own: Scene, added: Scene) -> Scene:
    """Only demos with as many carries as the robot's own have serve the same policy."""
    most = max(len(demo.carries) for demo in own.demos)
    fitting = tuple(demo for demo in added.demos if len(demo.carries) <= most)
    longer = {demo.episode: "it has more moves than the robot's demos" for demo in added.demos if demo not in fitting}
    return replace(own, demos=own.demos + fitting, skipped={**own.skipped, **added.skipped, **longer})
