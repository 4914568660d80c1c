"""Store rollouts as a dataset, with their outcomes."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from groundtrip import storage
from groundtrip.adapters.lerobot_policy import checkpoint_in, weight_files
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.errors import GroundtripError
from groundtrip.rig.protocols import Rig
from groundtrip.rig.scenario import Outcome
from groundtrip.sim.sensors.builtin import QPOS
from groundtrip.sim.takes import Takes
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.deploy.journal import CLOCK, journal_of


def rollout_folders(out: Path, names: Iterable[str], simulated: bool = False) -> dict[str, Path]:
    """Beside the trial sheet, one for each policy."""
    folders = {name: out.with_name(f"{out.stem}-rollouts") / re.sub(r"[/\\:?&]+|^\.", "-", name) for name in names}
    if len(set(folders.values())) < len(folders):
        raise GroundtripError("Two policies' names differ only in punctuation. Rename one.")
    for folder in folders.values():
        storage.check_output(folder, "dataset", contents="rollouts")
        # A session writes its rollouts anew from its stored trials. Without those, they cannot be made again.
        if _from_a_robot(folder) and (simulated or not any(journal_of(out).glob("trial-*"))):
            raise GroundtripError(
                f"{folder} holds rollouts of a robot, which cannot be made again. Choose another --out."
            )
    return folders


def _from_a_robot(folder: Path) -> bool:
    """Only a session's rollouts have a wall clock."""
    info = folder / "meta" / "info.json"
    return info.is_file() and CLOCK in storage.read_json(info).get("features", ())


def identity(policy: str) -> str:
    """The hash of a policy's weights; or, where it has none, its name without any password."""
    weights = (
        Path(policy) / name for name in ("weights.safetensors", "policy/weights.safetensors", "model.safetensors")
    )
    if found := next(filter(None, map(storage.digest, weights)), None):
        return f"sha256:{found}"
    checkpoint = checkpoint_in(Path(policy))
    if checkpoint and (files := weight_files(checkpoint)):
        return f"checkpoint:{storage.key_of([storage.digest(file) for file in files])}"
    return without_password(policy)


def without_password(policy: str) -> str:
    return policy.rpartition("@")[2]


def save_rollouts(
    folder: Path,
    rig: Rig,
    episodes: Iterable[Episode | EpisodeWithVideo],
    outcomes: Sequence[Outcome],
    policy: str,
    task: str | None = None,
    filmed: Mapping[str, tuple[int, int]] | None = None,
    takes: Takes | None = None,
) -> None:
    """Episodes are in the robot's units. `policy` is what `identity` gives."""
    like = Recording(
        (), rig.joint_map.names, rig.fps, units=rig.joint_map.units, origin=rig.evidence, filmed=filmed or {}
    )
    first = next(episodes := iter(episodes))
    extras = (first.episode if isinstance(first, EpisodeWithVideo) else first).extras
    names = {key: list(rig.channels.get(key, ["seconds"])) for key in extras if key != QPOS}
    with storage.new_folder(folder, "dataset") as (staged, manifest):
        manifest |= write_lerobot(
            staged, itertools.chain([first], episodes), replace(like, task=task or like.task), names
        )
        manifest["outcomes"], manifest["policy"] = outcomes, policy
        if isinstance(rig, TwinRig):
            rig.twin.save(staged / "meta" / "twin")
            if takes:
                takes.save(staged / "meta" / "takes", rig.model)
