"""Open a finished run, and the rollouts of its deployment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.behavior import BehaviorName
from groundtrip.behavior.generate import Generation
from groundtrip.behavior.videos import Videos
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.data.formats.sheets import SheetColumns, read_sheet
from groundtrip.data.formats.video import Codec
from groundtrip.data.reading import read_again
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.settings import Training
from groundtrip.reconstruct.scene import Scene
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.workflows.deploy.rollouts import identity
from groundtrip.workflows.rigs import twin_and_task
from groundtrip.workflows.runs.run_folder import Stage, stages_in
from groundtrip.workflows.runs.stages import POLICY, REAL_ONLY_POLICY
from groundtrip.workflows.tasks import TaskFile


@dataclass(frozen=True)
class VideoChoices:
    """The part of `Videos` that is stored. Unlike `Videos`, it can be opened where OpenGL does not work."""

    codec: Codec = "h264"
    variation: float = 1.0
    masks: bool = False
    opengl: bool = False
    width: int | None = None
    roam: float = Videos.roam
    restyler: str = Videos.restyler
    restyle_minutes: float = Videos.restyle_minutes

    def settings(self) -> Videos:
        return Videos(**vars(self))


@dataclass(frozen=True)
class GenerationChoices:
    """What a generated dataset's manifest says about how it was made."""

    settings: Generation
    behavior: str
    videos: VideoChoices = VideoChoices()

    @property
    def name(self) -> BehaviorName:
        return "mpc" if self.behavior.endswith("mpc") else "human" if self.behavior == "human" else "planner"


@dataclass(frozen=True, eq=False)
class FinishedRun:
    path: Path
    stages: Mapping[str, Stage]
    rounds: Sequence[Mapping[str, Any]]  # The provenance of the rollouts of each round of `improve` so far.
    twin: Twin
    scene: Scene | None  # None where the task was described, not demonstrated.
    task_file: TaskFile
    task: Task
    real: Recording  # The episodes that the run saw.
    sim: Recording
    generation: GenerationChoices
    training: Training
    policy: ChunkPolicy
    control: ChunkPolicy | None  # Trained on the real demos alone.
    given_task: Path | None = None  # A task file that replaces the run's own.
    corrections: Mapping[str, Any] | None = None  # As the run noted them.

    @staticmethod
    def open(path: Path, dataset: Path | None = None, task_file: Path | None = None) -> "FinishedRun":
        with storage.opened(path, "run") as manifest:
            stages = stages_in(manifest)
            if "train" not in stages:
                raise GroundtripError(f"The run in {path} is not finished. Start its command again.")
            inspection = stages["inspect"].summary
            units = inspection["units"]
            source = path / "dataset" if "record" in stages else Path(manifest["source"]["name"])
            rounds = storage.decode(manifest.get("rounds", []), list[dict[str, Any]])
            corrections = manifest.get("corrections")
            stored_task = storage.decode(manifest["task"], TaskFile)
        twin, task = twin_and_task(path, task_file)
        real = _demos_of(twin, dataset or source, units, inspection.get("read_with", {}))
        with storage.opened(path / "sim", "dataset") as manifest:
            generation = storage.decode(manifest, GenerationChoices)
        with storage.opened(path / POLICY, "policy") as manifest:
            training = storage.decode(manifest["record"]["saw"]["settings"], Training)
        has_scene = "reconstruct" in stages
        return FinishedRun(
            path=path,
            stages=stages,
            rounds=rounds,
            twin=twin,
            scene=Scene.load(path / "scene") if has_scene else None,
            task_file=TaskFile.read(task_file) if task_file else stored_task,
            task=task,
            real=twin.converted(real),
            sim=twin.converted(read_lerobot(path / "sim")),
            generation=generation,
            training=training,
            policy=ChunkPolicy.load(path / POLICY),
            control=ChunkPolicy.load(path / REAL_ONLY_POLICY) if has_scene else None,
            given_task=task_file,
            corrections=corrections,
        )

    def as_deployed(self, rollouts: Recording) -> Recording:
        """Refuse another policy's rollouts. Those of the other arm of a pair are taken for this one's."""
        maker = _noted(rollouts, "policy")
        if str(maker).startswith("sha256:") and maker != identity(str(self.path)):
            raise GroundtripError(
                f"{rollouts.path} holds rollouts of another policy than {self.path}'s. Pass that one's own."
            )
        names = self.twin.joint_map.names
        if not set(names) <= set(rollouts.names) and _without_sides(rollouts.names) == _without_sides(names):
            return replace(rollouts, names=names)
        return rollouts


def _demos_of(twin: Twin, dataset: Path, units: str, read_with: dict[str, Any]) -> Recording:
    """The episodes of `dataset` that the twin was fitted to."""
    if not dataset.exists():
        raise GroundtripError(f"The run's demos are no longer in {dataset}. Name their place with --dataset.")
    real = read_again(dataset, read_with, twin.fps, units).only_channels(twin.joint_map.names)
    fitted = set(twin.measured.episode_digests)
    episodes = tuple(episode for episode in real.episodes if episode.digest() in fitted)
    if not episodes:
        raise GroundtripError(f"{real.path} holds none of the run's demos. Name their place with --dataset.")
    return replace(real, episodes=episodes, filmed=real.filmed if twin.views else {})


def _without_sides(names: Sequence[str]) -> list[str]:
    return [name.removeprefix("left_").removeprefix("right_") for name in names]


def _noted(rollouts: Recording, key: str) -> Any:
    """What `evaluate` stored with the rollouts, if it wrote them."""
    folder = Path(rollouts.path)
    return storage.read_json(folder / storage.MANIFEST).get(key) if storage.kind_of(folder) == "dataset" else None


def outcomes_of(rollouts: Recording, trials: Path | None, policy: str | None = None) -> list[bool] | None:
    """From a sheet with a row for each episode, in order; or else those that `evaluate` stored with the rollouts."""
    folder = Path(rollouts.path)
    if trials is None:
        stored = _noted(rollouts, "outcomes")
        if not stored:
            return None
        with storage.opened(folder, "dataset"):
            return [bool(stored[episode.index]["success"]) for episode in rollouts.episodes]
    tallies = read_sheet(trials, SheetColumns()).tallies
    names = list(dict.fromkeys(tally.policy for tally in tallies))
    name = policy or (names[0] if len(names) == 1 else folder.resolve().name)
    if name not in names:
        raise GroundtripError(f"{trials} holds trials of {names[:10]}. Say which made these rollouts with --policy.")
    rows = [tally for tally in tallies if tally.policy == name]
    episode_count = max(1 + max(episode.index for episode in rollouts.episodes), rollouts.declared)
    if any(row.trials > 1 for row in rows) or len(rows) != episode_count:
        raise GroundtripError(
            f"{trials} has {len(rows)} rows for {name}, and {folder} has {episode_count} episodes. "
            "Give one row for each episode, in their order."
        )
    return [bool(rows[episode.index].successes) for episode in rollouts.episodes]
