"""Try stored policies on a named rig, and store the trials."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import STATE, Recording
from groundtrip.data.lerobot_writer import write_lerobot
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import MARKER, Evaluation, evaluate_policies
from groundtrip.policy.network import ChunkPolicy
from groundtrip.rig.loop import Rollout
from groundtrip.rig.protocols import RGB, Rig
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.rigs import rig_named


def try_policies(
    folders: Sequence[Path],
    on: str,
    out: Path | None,
    settings: Evaluation,
    task_file: Path | None,
    executor: Executor | None,
) -> dict[str, Any]:
    make_rig, task = rig_named(on, task_file)
    policies = {name: ChunkPolicy.load(folder) for name, folder in zip(_names(folders), folders, strict=True)}
    if out:
        storage.check_file(out, MARKER)
    datasets = {name: out.with_name(f"{out.stem}-rollouts") / name for name in policies} if out else {}
    for folder in datasets.values():
        storage.check_output(folder, "dataset")
    trials = evaluate_policies(policies, make_rig, task, settings, executor=executor)
    for name, folder in datasets.items():
        _save_rollouts(folder, make_rig(), trials.rollouts[name])
    if out:
        trials.save(out)
    return {**trials.summary(), "spread_m": settings.spread, "rollouts": datasets}


def _names(folders: Sequence[Path]) -> list[str]:
    """The shortest ends of their paths that tell the folders apart."""
    paths = [folder.resolve().parts[1:] for folder in folders]
    for depth in range(1, 1 + max(map(len, paths), default=0)):
        if len(set(names := ["-".join(parts[-depth:]) for parts in paths])) == len(paths):
            return names
    raise GroundtripError("Name at least one policy, and each only once.")


def _save_rollouts(folder: Path, rig: Rig, rollouts: Sequence[Rollout]) -> None:
    like = Recording((), rig.joint_map.names, rig.fps, units=rig.joint_map.units, origin=rig.evidence)
    names = {key: list(value) for key, value in rig.channels.items() if key != STATE and tuple(value) != RGB}
    with storage.new_folder(folder, "dataset") as (staged, manifest):
        manifest |= write_lerobot(staged, (rig.joint_map.recorded(done.episode) for done in rollouts), like, names)
        manifest["outcomes"] = [done.outcome for done in rollouts]
        if isinstance(rig, TwinRig):
            rig.twin.save(staged / "meta" / "twin")
