"""Score named policies on a dataset, with no robot."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from groundtrip.data.checks.footage import check_videos
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.offline import offline_score
from groundtrip.evaluate.trials import as_policies
from groundtrip.rig.recorded import RecordedRig
from groundtrip.workflows.deploy.trials import policies_named


def try_on_dataset(given: Sequence[str], recording: Recording) -> dict[str, Any]:
    rig = RecordedRig(recording)
    with policies_named(given) as named:
        for name, policy in named.items():
            _check_unseen(name, getattr(policy, "record", {}).get("saw", {}).get("real"), recording)
        policies = as_policies(named, rig, recording.task)
        if any(recording.filmed.keys() & policy.needs.keys() for policy in policies.values()):
            check_videos(recording)
        scores = {name: asdict(offline_score(policy, rig, f"Asking {name}")) for name, policy in policies.items()}
    return {"evidence": rig.evidence, "episodes": [episode.index for episode in rig.episodes], "offline": scores}


def _check_unseen(name: str, saw: dict[str, Any] | None, recording: Recording) -> None:
    """A policy's demos are known by their dataset's name, or by their values if all of them are here."""
    if not saw or not (shared := sorted({episode.index for episode in recording.episodes} & set(saw["episodes"]))):
        return
    same_name = Path(saw["dataset"]).name == Path(recording.path).name
    if same_name or recording.only_episodes(shared).provenance()["sha256"] == saw["sha256"]:
        raise GroundtripError(f"{name} learned from episodes {shared[:30]}. Choose others with --episodes.")
