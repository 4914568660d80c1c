"""Try named policies on a named rig, and store the trials."""

import logging
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.adapters.foreign import Function, load_function
from groundtrip.adapters.lerobot_policy import Checkpoint, checkpoint_in
from groundtrip.adapters.openpi import Remote
from groundtrip.behavior.control.mpc import Mpc
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.trials import Evaluation, as_policies, check_sheet_replaceable, evaluate_policies
from groundtrip.policy.gait import Gait, holds_gait
from groundtrip.rig.protocols import Policy
from groundtrip.sim.task import with_defaults
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.workflows.deploy.journal import journal_of
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.workflows.deploy.rollouts import identity, rollout_folders, save_rollouts, without_password
from groundtrip.workflows.deploy.session import dry_run, run_session
from groundtrip.workflows.rigs import rig_named, twin_and_task


def try_policies(
    given: Sequence[str],
    on: str,
    out: Path | None,
    settings: Evaluation,
    task_file: Path | None,
    executor: Executor | None,
) -> dict[str, Any]:
    make_rig, task = rig_named(on, task_file)
    rig = make_rig()
    make_rig = partial(TwinRig, rig.twin, task, poses=True) if isinstance(rig, TwinRig) else make_rig
    wording = rig.twin.measured.task if isinstance(rig, TwinRig) else getattr(rig, "wording", "")
    prompt = with_defaults(task).text or wording
    with policies_named(given, task_file) as policies:
        if out:
            check_sheet_replaceable(out)
            if any(journal_of(out).glob("trial-*")):
                raise GroundtripError(f"{journal_of(out)} holds trials on a robot for {out}. Choose another --out.")
        datasets = rollout_folders(out, policies, simulated=True) if out else {}
        trials = evaluate_policies(as_policies(policies, rig, prompt), make_rig, task, settings, executor=executor)
    for (name, folder), text in zip(datasets.items(), given, strict=False):
        episodes = (rig.joint_map.recorded(rollout.episode) for rollout in trials.rollouts[name])
        outcomes = [rollout.outcome for rollout in trials.rollouts[name]]
        takes = trials.takes(name) if isinstance(rig, TwinRig) else None
        save_rollouts(folder, rig, episodes, outcomes, identity(text), prompt, takes=takes)
    if out:
        trials.save(out)
    return {**trials.summary(), "spread_m": settings.spread, "rollouts": datasets}


def try_on_robot(
    given: Sequence[str], setup: RobotSetup, out: Path | None, settings: Evaluation, dry: bool, stop_early: bool
) -> dict[str, Any]:
    with policies_named(given) as policies:
        if dry:
            return dry_run(policies, setup, out)
        if out is None:
            raise GroundtripError("Trials on a robot are saved as they are made. Pass --out FILE.csv.")
        identities = {name: identity(text) for name, text in zip(policies, given, strict=True)}
        paths = {name: without_password(text) for name, text in zip(policies, given, strict=True)}
        return run_session(policies, identities, setup, out, settings, stop_early, paths)


@contextmanager
def policies_named(given: Sequence[str], task_file: Path | None = None) -> Iterator[dict[str, Policy | Function]]:
    """Each is our policy or run, a LeRobot checkpoint, `file.py:function`, or a server's `ws://` address.

    With a task file, a twin stands for MPC in it.
    """
    with ExitStack() as servers:

        def load(text: str) -> Policy | Function:
            if re.match("wss?://", text):
                remote = Remote(text)
                servers.callback(remote.close)
                return remote
            if not Path(text).exists() and re.search(r"\w:\w+$", text):
                return load_function(text)
            if task_file and storage.kind_of(Path(text)) == "twin":
                return Mpc(*twin_and_task(Path(text), task_file))
            if holds_gait(Path(text)):
                return Gait.load(text)
            checkpoint = checkpoint_in(Path(text)) if storage.kind_of(Path(text)) is None else None
            if checkpoint:
                return _load_checkpoint(checkpoint)
            from groundtrip.policy.network import ChunkPolicy

            return ChunkPolicy.load(text)

        yield {name: load(text) for name, text in zip(_names(given), given, strict=True)}


def _load_checkpoint(folder: Path) -> Checkpoint:
    checkpoint = Checkpoint(folder)
    if checkpoint.fps is None:
        logging.getLogger("groundtrip").warning(
            f"The dataset that trained {folder} is not on this machine, so its rate cannot be checked."
        )
    return checkpoint


def _names(given: Sequence[str]) -> list[str]:
    hosts = [re.match(r"wss?://(?:[^/@]*@)?([^?]*)", text) for text in given]
    names = storage.short_names(
        [Path(f"/{host[1]}" if host else text) for host, text in zip(hosts, given, strict=True)]
    )
    if not names or len(set(names)) < len(given):
        raise GroundtripError("Name at least one policy, and each only once.")
    return names
