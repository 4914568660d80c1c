"""Score policies on a dataset, with no robot."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.data.checks.footage import check_videos
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.offline import offline_score
from groundtrip.evaluate.reach import reach_test
from groundtrip.evaluate.trials import as_policies
from groundtrip.parallel import ordered
from groundtrip.rig.protocols import Policy
from groundtrip.rig.recorded import RecordedRig
from groundtrip.sim.twin import Twin
from groundtrip.workflows.deploy.trials import policies_named


def try_on_dataset(given: Sequence[str], recording: Recording, twin: Path | None = None) -> dict[str, Any]:
    """All policies reach in one twin: the given one, or else the first that any of them came from."""
    with policies_named(given) as named:
        learned_from = {name: getattr(policy, "record", {}).get("saw", {}) for name, policy in named.items()}
        for name, saw in learned_from.items():
            _check_unseen(name, saw.get("real"), recording)
        policies = as_policies(named, RecordedRig(recording), recording.task)
        if any(recording.filmed.keys() & policy.needs.keys() for policy in policies.values()):
            check_videos(recording)
            own_twin = _twin_behind(given, list(learned_from.values()))
            if own_twin and any(saw.get("sim") for saw in learned_from.values()):
                _check_unfitted(Twin.load(own_twin), recording)
            twin = twin or own_twin
        return score_on(recording, policies, Twin.load(twin) if twin else None)


def score_on(
    recording: Recording, policies: Mapping[str, Policy], twin: Twin | None, executor: Executor | None = None
) -> dict[str, Any]:
    rig = RecordedRig(recording)
    scores = dict(zip(policies, ordered(partial(_score, recording, twin), policies.items(), executor), strict=True))
    return {"evidence": rig.evidence, "episodes": [episode.index for episode in rig.episodes], "offline": scores}


def _score(recording: Recording, twin: Twin | None, named: tuple[str, Policy]) -> dict[str, Any]:
    name, policy = named
    commands = offline_score(policy, RecordedRig(recording), f"Asking {name}")
    reaches = reach_test(policy, twin, recording, f"Reaching with {name}") if twin else {}
    return {
        **asdict(commands),
        "reach_error_mm": float(np.median([reach.error_mm for reach in reaches.values()])) if reaches else None,
        "reach_successes": sum(reach.is_near for reach in reaches.values()),
        "reach_by_episode": {index: asdict(reach) for index, reach in reaches.items()},
    }


def _twin_behind(given: Sequence[str], learned_from: Sequence[Mapping[str, Any]]) -> Path | None:
    """That of the run which holds a policy, or else the one that generated its demos."""
    runs = [folder for text in given for folder in (Path(text), Path(text).resolve().parent)]
    runs = [run for run in runs if storage.kind_of(run) == "run" and storage.kind_of(run / "twin") == "twin"]
    twins = [Path(sim["dataset"]) / "meta" / "twin" for saw in learned_from for sim in saw.get("sim", ())]
    return next(iter([*runs, *(twin for twin in twins if storage.kind_of(twin) == "twin")]), None)


def _check_unfitted(twin: Twin, recording: Recording) -> None:
    """Simulated demos follow the episodes that their twin was fitted to."""
    episodes = recording.only_channels(twin.joint_map.names).episodes
    if shared := [episode.index for episode in episodes if episode.digest() in twin.measured.episode_digests]:
        raise GroundtripError(f"The simulated demos come from episodes {shared[:30]}. Choose others with --episodes.")


def _check_unseen(name: str, saw: dict[str, Any] | None, recording: Recording) -> None:
    """A policy's demos are known by their dataset's name, or by their values if all of them are here."""
    if not saw or not (shared := sorted({episode.index for episode in recording.episodes} & set(saw["episodes"]))):
        return
    same_name = Path(saw["dataset"]).name == Path(recording.path).name
    if same_name or recording.only_episodes(shared).provenance()["sha256"] == saw["sha256"]:
        raise GroundtripError(f"{name} learned from episodes {shared[:30]}. Choose others with --episodes.")
