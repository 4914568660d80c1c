"""Open a finished run, and the rollouts of its deployment."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.reader import read_lerobot
from groundtrip.data.formats.sheets import SheetColumns, read_sheet
from groundtrip.data.reading import read
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import ChunkPolicy
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin
from groundtrip.workflows.deploy.rollouts import identity
from groundtrip.workflows.rigs import twin_and_task


@dataclass(frozen=True, eq=False)
class FinishedRun:
    path: Path
    manifest: dict[str, Any]
    twin: Twin
    task: Task
    real: Recording  # The episodes that the run saw.
    sim: Recording
    generation: dict[str, Any]  # The sim dataset's manifest.
    policy: ChunkPolicy
    control: ChunkPolicy | None
    task_file: Path | None = None

    @staticmethod
    def open(path: Path, dataset: Path | None = None, task_file: Path | None = None) -> "FinishedRun":
        with storage.opened(path, "run") as manifest:
            if "train" not in manifest["stages"]:
                raise GroundtripError(f"The run in {path} is not finished. Start its command again.")
            seen = manifest["stages"]["inspect"]["summary"]
            source = path / "dataset" if "record" in manifest["stages"] else Path(manifest["source"]["name"])
        twin, task = twin_and_task(path, task_file)
        if not (dataset or source).exists():
            raise GroundtripError(
                f"The run's demos are no longer in {dataset or source}. Name their place with --dataset."
            )
        real = read(dataset or source, fps=twin.fps, units=seen["units"]).only_channels(twin.joint_map.names)
        digests = set(twin.measured.episode_digests)
        if not (episodes := tuple(episode for episode in real.episodes if episode.digest() in digests)):
            raise GroundtripError(f"{real.path} holds none of the run's demos. Name their place with --dataset.")
        real = replace(real, episodes=episodes, filmed=real.filmed if twin.views else {})
        control = ChunkPolicy.load(path / "policy_real_only") if "reconstruct" in manifest["stages"] else None
        sim, generation = read_lerobot(path / "sim"), storage.read_json(path / "sim" / storage.MANIFEST)
        return FinishedRun(
            path, manifest, twin, task, real, sim, generation, ChunkPolicy.load(path), control, task_file
        )

    def as_deployed(self, rollouts: Recording) -> Recording:
        """Refuse another policy's rollouts. Those of the other arm of a pair are taken for this one's."""
        folder = Path(rollouts.path)
        maker = (
            storage.read_json(folder / storage.MANIFEST).get("policy") if storage.kind_of(folder) == "dataset" else None
        )
        if str(maker).startswith("sha256:") and maker != identity(str(self.path)):
            raise GroundtripError(f"{folder} holds rollouts of another policy than {self.path}'s. Pass that one's own.")
        names, plain = (
            self.twin.joint_map.names,
            [name.removeprefix("left_").removeprefix("right_") for name in rollouts.names],
        )
        if not set(names) <= set(rollouts.names) and plain == [
            n.removeprefix("left_").removeprefix("right_") for n in names
        ]:
            rollouts = replace(rollouts, names=names)
        return rollouts


def outcomes_of(rollouts: Recording, trials: Path | None, policy: str | None = None) -> list[bool] | None:
    """From a sheet with a row for each episode, in order; or else those that `evaluate` stored with the rollouts."""
    folder, count = Path(rollouts.path), 1 + max(episode.index for episode in rollouts.episodes)
    if trials is None:
        stored = (
            storage.read_json(folder / storage.MANIFEST).get("outcomes")
            if storage.kind_of(folder) == "dataset"
            else None
        )
        return [bool(stored[episode.index]["success"]) for episode in rollouts.episodes] if stored else None
    tallies = read_sheet(trials, SheetColumns()).tallies
    names = list(dict.fromkeys(one.policy for one in tallies))
    name = policy or (names[0] if len(names) == 1 else folder.resolve().name)
    if name not in names:
        raise GroundtripError(f"{trials} holds trials of {names[:10]}. Say which made these rollouts with --policy.")
    own = [one for one in tallies if one.policy == name]
    if any(one.trials > 1 for one in own) or len(own) != max(count, rollouts.declared):
        raise GroundtripError(
            f"{trials} has {len(own)} rows for {name}, and {folder} has {max(count, rollouts.declared)} episodes. "
            "Give one row for each episode, in their order."
        )
    return [bool(own[episode.index].successes) for episode in rollouts.episodes]
