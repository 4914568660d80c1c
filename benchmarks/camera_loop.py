"""`diagnose` and `improve` from rollouts that have video and no tracker, on a workshop stand-in with planted faults."""

import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
from common import QUICK_FIT, kept, main, show
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.arrays import stream
from groundtrip.data.episode import Clip
from groundtrip.data.formats.video import encode
from groundtrip.diagnose import checks
from groundtrip.parallel import ordered, processes
from groundtrip.rig.loop import rollout
from groundtrip.rig.translation import for_rig
from groundtrip.standin.belt import draw_belt
from groundtrip.standin.camera import NAME
from groundtrip.standin.hidden import draw_hidden
from groundtrip.standin.recorder import record_dataset
from groundtrip.standin.workshop import Workshop, draw_scene
from groundtrip.workflows.runs.finished import FinishedRun

WORLD = 703
ROLLOUTS = 20
SETTINGS = gt.RunSettings(QUICK_FIT, generation=gt.Generation(200), evaluation=gt.Evaluation(2))
# Each fault, the check that names it, and how many sizes of it are planted.
PLANTED = (
    ("moved camera", checks.place_of(NAME), 5),
    ("changed light", checks.light_of(NAME), 5),
    ("far starts", "coverage", 5),
    ("none", None, 10),
)


class Faulty(Workshop):
    """Its fault's `size` runs from 0, slight, to 1."""

    def __init__(self, world, fault, size):
        super().__init__(draw_hidden(world), replace(draw_belt(world), room=0.15), draw_scene(world))
        self._fault, self._size = fault, size
        self._directions = stream(world, fault, round(100 * size)).normal(size=(2, 3))
        self._directions /= np.linalg.norm(self._directions, axis=1, keepdims=True)

    @cached_property
    def camera(self):
        """Moved by 0.5 to 3 cm, and turned by 1° to 6°."""
        usual = super().camera
        if self._fault != "moved camera":
            return usual
        shift = (0.005 + 0.025 * self._size) * self._directions[0]
        turn = Rotation.from_rotvec(np.radians(1 + 5 * self._size) * self._directions[1]).as_matrix()
        seen = usual.ideal.camera
        moved = replace(seen, position=seen.position + shift, rotation=turn @ seen.rotation)
        return replace(usual, ideal=replace(usual.ideal, camera=moved))

    def lamp(self, scenario):
        """Brighter or darker by a factor of 1.25 to 2, and tinted. Any room's light drifts by a few percent."""
        drift = np.exp(0.03 * self._directions[1])
        if self._fault != "changed light":
            return drift
        return (1.25 + 0.75 * self._size) ** np.sign(self._directions[0, 0]) * np.exp(0.12 * self._directions[1])

    def scenario(self, rng):
        """Far starts lie 5 to 9 cm beside the demos' lane, in two trials of three."""
        scenario = replace(self.trials.draw(rng, 0), seed=int(rng.integers(2**31)))
        if self._fault != "far starts" or rng.random() < 1 / 3:
            return scenario
        [item], layout = scenario.items, self.trials.layout
        along = (item.position[:2] @ layout.axes.T)[0]
        across = layout.lane[1, 1] + 0.05 + 0.02 * (self._size + rng.random())
        position = np.append([along, across] @ layout.axes, item.position[2])
        return replace(scenario, items=(replace(item, position=position),))


@cache
def run_of(world):
    real, out = kept(f"workshop-{world}"), kept(f"workshop-run-{world}")
    if not (out / "summary.json").exists():
        if not real.exists():
            record_dataset(gt.workshop_stand_in(world), 15, world, real, True)
        with processes(None) as executor:
            gt.run(gt.read(real), out, SETTINGS, executor=executor)
    return FinishedRun.open(out)


def deploy(policy, rig, count, seed):
    scenarios = [rig.scenario(stream(seed, "deploy", number)) for number in range(count)]
    return rollout(rig, for_rig(policy, rig), scenarios, round(rig.task.seconds * rig.fps))


def filmed(rig, done, folder):
    """What a lab with one camera records: commands, joints and video."""
    episodes = []
    for number, one in enumerate(done):
        video = Path(folder) / f"{number}.mp4"
        video.write_bytes(encode(rig.footage(number, range(len(one.episode))), round(rig.fps), "h264"))
        episode = replace(one.episode, extras={}, videos={NAME: Clip(video, 0.0, rig.fps)})
        episodes.append(rig.joint_map.recorded(episode))
    sizes = {NAME: rig.camera.truth.size}
    recording = gt.Recording(tuple(episodes), rig.joint_map.names, rig.fps, filmed=sizes, origin="stand-in")
    return recording, [one.outcome.success for one in done]


def _case(world, job):
    number, (fault, check, size) = job
    run, rig = run_of(world), Faulty(world, fault, size)
    with tempfile.TemporaryDirectory() as folder:
        rollouts, outcomes = filmed(rig, deploy(run.policy, rig, ROLLOUTS, number), folder)
        found = gt.diagnose_run(run, rollouts, outcomes).summary
    first = found["causes"][0]
    strongest = ", ".join(f"{one['name']} {one['strength']:.1f}" for one in found["checks"][:3])
    print(f"  {fault} {size:.2f}: {sum(outcomes)}/{ROLLOUTS}, {found['causes']}; {strongest}", flush=True)
    named = any(one["fires"] and (one["name"], one["cause"]) == (check, first) for one in found["checks"])
    return fault, named if check else first == "none"


def faults(world=WORLD, planted=PLANTED):
    """A fault is named if its own check fires, and that check's cause comes first."""
    run_of(world)
    rng = stream(world, "sizes")
    cases = [(fault, check, (k + rng.random()) / count) for fault, check, count in planted for k in range(count)]
    with processes(None) as executor:
        results = list(ordered(partial(_case, world), enumerate(cases), executor))
    named = [right for fault, right in results if fault != "none"]
    alarms = [not right for fault, right in results if fault == "none"]
    show("planted faults that are named", np.mean(named), least=0.9, beside=str(dict(Counter(results))))
    show("healthy cases with an alarm", np.mean(alarms), most=0.1, beside=f"{sum(alarms)}/{len(alarms)}")


def _success(policy, rig):
    return np.mean([one.outcome.success for one in deploy(policy, rig, 60, 999)])


def moved(world=WORLD):
    """One round after the camera was moved by 3 cm and 6°, with no new demos."""
    run, rig, out = run_of(world), Faulty(world, "moved camera", 1.0), kept(f"workshop-round-{world}")
    with tempfile.TemporaryDirectory() as folder, processes(None) as executor:
        rollouts, outcomes = filmed(rig, deploy(run.policy, rig, ROLLOUTS, 500), folder)
        summary = gt.improve(run, rollouts, out, outcomes, trials=2, executor=executor)
    before = f"{_success(run.policy, Faulty(world, 'none', 0)):.2f} unmoved, {_success(run.policy, rig):.2f} moved"
    after = _success(gt.ChunkPolicy.load(out), rig)
    show("success after one round", after, beside=f"{before}; {summary['fit']['camera_refits']}")


if __name__ == "__main__":
    main(faults, moved)
