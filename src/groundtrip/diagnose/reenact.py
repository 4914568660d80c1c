"""Run the policy in the twin, from the starts that its rollouts had: does it fail there too, and is it sturdy?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groundtrip.arrays import Array, stream
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.diagnose.checks import BRITTLENESS, WIDTH, Check
from groundtrip.diagnose.sightings import SEEN_START
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.protocols import Policy
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.rig.translation import for_rig
from groundtrip.sim.physics import servo
from groundtrip.sim.sensors import objects
from groundtrip.sim.sensors.tracker import TrackerModel
from groundtrip.sim.task import Task, with_defaults
from groundtrip.sim.twin import Twin, World
from groundtrip.sim.twin_rig import TwinRig
from groundtrip.stats.intervals import mcnemar
from groundtrip.world.objects.tracking import belt_velocities

BRITTLE = 0.25  # The share of successes that the twin's own uncertainty may cost.
SOUND = 0.85  # Success in the nominal twin below which learning has suffered.
TOO_WIDE = 3.0
FINE_TRIALS = 16
PENETRATION, FORCE = 0.004, 150.0


def starts_of(twin: Twin, task: Task, episodes: Sequence[Episode]) -> list[Scenario]:
    """Each episode's scenario, as far as a tracker or a camera shows it. With neither, they are drawn from the task."""
    scenarios = []
    for number, episode in enumerate(episodes):
        scenario = replace(task.draw(stream(0, "reenact", number), 0.0), seed=number)
        if OBJECTS in episode.extras and episode.extras[OBJECTS].shape[1] == task.slots * len(objects.FIELDS):
            readings = episode.extras[OBJECTS][0].reshape(task.slots, -1)
            items = [
                _as_tracked(item, reading, twin, episode)
                for item, reading in zip(scenario.items, readings, strict=False)
            ]
            scenario = with_defaults(task).with_items(scenario, items)
            scenario = replace(scenario, start=episode.state[0], distractors=())
        elif SEEN_START in episode.extras:
            first, *others = scenario.items
            seen = replace(first, position=np.append(episode.extras[SEEN_START][0], first.position[2]))
            scenario = with_defaults(task).with_items(scenario, [seen, *others])
            scenario = replace(scenario, start=episode.state[0], distractors=())
        scenarios.append(scenario)
    return scenarios


def _as_tracked(item: Item, reading: Array, twin: Twin, episode: Episode) -> Item:
    """A drawn item, moved to where the tracker's first reading truly puts it."""
    tracker = twin.sensor or TrackerModel()
    if twin.belt:
        belt_velocity = np.linalg.solve(tracker.matrix, belt_velocities([episode], twin.fps)[0])
        nearest_bin = int(np.argmin(np.linalg.norm(twin.belt.bins - reading[objects.GOAL], axis=1)))
        item = replace(item, velocity=np.append(belt_velocity, 0), color=nearest_bin)
    place = tracker.actual(reading[objects.XY]) + tracker.latency * item.velocity[:2]
    return replace(
        item,
        position=np.append(place, item.position[2]),
        goal=np.append(reading[objects.GOAL], item.goal[2]),
        size=np.append(item.size[:2] * reading[objects.WIDTH] / item.size[1], item.size[2]),
        yaw=float(np.arctan2(*reading[objects.HEADING][::-1]) / 2),
    )


@dataclass(frozen=True, eq=False)
class Reenactment:
    twin: Twin
    task: Task
    policy: Policy
    scenarios: Sequence[Scenario]

    def run(self, world_of: Callable[[int], World] | None = None, **options: Any) -> list[Rollout]:
        """In the nominal world, unless told otherwise."""
        rig = TwinRig(self.twin, self.task, world_of=world_of or (lambda _: self.twin.nominal), **options)
        return rollout(rig, for_rig(self.policy, rig), self.scenarios, round(self.task.seconds * rig.fps))

    def randomization_checks(self, nominal: Sequence[Rollout], width: float) -> Iterator[Check]:
        """`width` is that of the worlds that the demos were generated in, over what the deployment bears out."""
        varied = self.run(self.twin.draw)
        usual, drawn = success(nominal), success(varied)
        chance = mcnemar(*([trial.outcome.success for trial in side] for side in (nominal, varied)))
        strength = max(min((usual - drawn) / BRITTLE, np.log(chance + 1e-300) / np.log(0.01)), 0)
        text = f"It succeeds in {usual:.0%} of trials in the nominal twin, and {drawn:.0%} over the twin's own worlds."
        values: dict[str, Any] = {"nominal": usual, "drawn": drawn}
        if strength >= 1:
            costs = {axis: usual - success(self.run(world_of)) for axis, world_of in self._axes().items()}
            values["axis"] = max(costs, key=costs.__getitem__)
            text += f" It is most brittle to {values['axis']}."
        yield Check(BRITTLENESS, "randomization", strength, text, values)
        text = f"Its demos come from worlds {width:.1f} times as far apart as the twin's error calls for."
        yield Check(WIDTH, "randomization", min(width / TOO_WIDE, (1 - usual) / (1 - SOUND)), text, {"width": width})

    def _axes(self) -> dict[str, Callable[[int], World]]:
        twin = self.twin

        def servos(rows: list[int]) -> Callable[[int], World]:
            drawn = np.isin(range(len(twin.servos)), rows)[:, None]
            return lambda seed: replace(
                twin.nominal, servos=np.where(drawn, twin.draw(seed).servos, twin.nominal.servos)
            )

        return {
            "the joints' offsets": servos([servo.OFFSET]),
            "the delay": servos([servo.DELAY]),
            "the servos' strength": servos(
                [row for row in range(len(twin.servos)) if row not in (servo.OFFSET, servo.DELAY)]
            ),
            "the object's friction and mass": lambda seed: replace(
                twin.draw(seed), servos=twin.nominal.servos, sensor=twin.sensor
            ),
            "the tracker": lambda seed: replace(twin.nominal, sensor=twin.draw(seed).sensor),
        }

    def exploits(self, nominal: Sequence[Rollout]) -> list[str]:
        """Signs that successes lean on the simulator's flaws. `nominal` must have been run with labels."""
        successes = [trial for trial in nominal if trial.outcome.success]
        if not successes:
            return []
        sinking = sum(self._sinking(trial) > PENETRATION for trial in successes)
        crushing = sum(_peak_force(trial) > FORCE for trial in successes)
        counts = {
            f"the fingers sink more than {1000 * PENETRATION:.0f} mm into the object": sinking,
            f"the object feels more than {FORCE:.0f} N": crushing,
        }
        flags = [
            f"In {count} of {len(successes)} successes in the twin, {flaw}."
            for flaw, count in counts.items()
            if count > len(successes) / 4
        ]
        repeated = replace(self, scenarios=[trial.scenario for trial in successes[:FINE_TRIALS]])
        surviving = success(repeated.run(finer=2))
        if surviving < 0.7:
            flags.append(f"Only {surviving:.0%} of its successes in the twin survive half the time step.")
        return flags

    def _sinking(self, trial: Rollout) -> float:
        """How far the jaws close past the first item's thinnest side, while both touch it."""
        if not trial.scenario.items:
            return 0.0
        item = trial.scenario.items[0]
        arm = self.twin.robot.arms[item.arm]
        touching = trial.episode.extras["label.contacts"][:, 2 * item.arm : 2 * item.arm + 2].all(axis=1)
        if not touching.any():
            return 0.0
        return float(item.size.min() - np.median(arm.gap(trial.episode.state[touching, arm.gripper])))


def _peak_force(trial: Rollout) -> float:
    return float(np.linalg.norm(trial.episode.extras["label.forces"].reshape(-1, 3), axis=1).max(initial=0))


def success(rollouts: Sequence[Rollout]) -> float:
    return float(np.mean([trial.outcome.success for trial in rollouts]))
