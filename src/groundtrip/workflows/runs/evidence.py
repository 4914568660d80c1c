"""What a run can show about a camera policy before the arm is touched."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace

from groundtrip.data.attributes import held_out
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.evaluate.readiness import readiness
from groundtrip.sim.measured import RUNS_CHOICE
from groundtrip.workflows.deploy.offline import score_on
from groundtrip.workflows.runs.run_folder import RunFolder
from groundtrip.workflows.runs.stages import Products, Summary
from groundtrip.world.fit import held_back

FEWEST_EPISODES = 8  # With fewer, all are needed to learn from.
MOST_HELD_OUT = 5


def with_episodes_held_out(recording: Recording, share: float) -> Recording:
    """Evenly spaced ones, if it has video and no slice of the user's own is held out."""
    count = len(recording.episodes)
    if recording.held_out or not recording.filmed or not share or count < FEWEST_EPISODES:
        return recording
    places = held_back(count, min(share, MOST_HELD_OUT / count))
    indices = (str(recording.episodes[place].index) for place in sorted(places))
    with suppress(GroundtripError):  # Where they are copies of others, they would show nothing.
        return replace(held_out(recording, f"episode={','.join(indices)}"), held_by=RUNS_CHOICE)
    return recording


def judge_on_held_out(folder: RunFolder, recording: Recording, products: Products, executor: Executor | None) -> None:
    """Add the stage `offline`, where there are a camera policy and held-out episodes."""
    cameras = products.policy.network.shape.cameras
    twin = products.grounding.twin
    if not (cameras and recording.held_out):
        return

    def work() -> Summary:
        scores = score_on(recording.only_held_out(), products.contenders, twin, executor)
        name = next(iter(products.contenders))
        trials = folder.summary["evaluate"]["policies"][name]
        inside = trials["slices"].get("inside", trials)
        untrusted = [camera for camera in cameras if camera in twin.measured.untrusted_cameras]
        verdict = readiness(scores["offline"][name], inside["successes"] / inside["trials"], untrusted)
        return {**scores, "verdict": verdict}

    folder.stage("offline", None, [], work)
