"""What was reconstructed from a recording: each demo's carries, and the task that they define."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import Recording
from groundtrip.errors import CorrectableError, GroundtripError
from groundtrip.reconstruct.seen_things import distractors_of
from groundtrip.rig.scenario import Item, Outcome, Scenario
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.conveyor import Conveyor
from groundtrip.tasks.carry.pick_place import PickAndPlace
from groundtrip.tasks.staged import StagedTask
from groundtrip.tasks.task_file import TaskDescription

CARRY, UNKNOWN = "carry", "unknown"  # Kinds of task. The others have a task file.
VIDEOS = "videos"  # In its record, the account of the demos that came from videos of a person.
RELIABLE = 0.8
ENOUGH = 8  # Fewer sources than this would show too little of the operator's variety.


@dataclass(frozen=True, eq=False)
class Carry:
    """One item's trip, or in a task file one stage's contact. Its replay runs from frame `start` to `stop`."""

    item: Item
    start: int
    grasp: int
    release: int
    stop: int
    first_try: int  # The frame of the first attempt at this grasp, missed ones included.
    inferred: Outcome | None = None  # Of the replay with the item where the gripper's pose alone puts it.
    outcome: Outcome | None = None  # Of the replay after refining that place by simulation.
    miss: Array | None = None  # In a task file, from its goal to where replays typically leave it.

    def met(self, fps: float) -> Array:
        """Where the item is at the grasp."""
        return self.item.position + self.item.velocity * self.grasp / fps


@dataclass(frozen=True, eq=False)
class Demo:
    episode: int
    start: Array
    frames: int
    carries: tuple[Carry, ...]
    outcome: Outcome | None = None  # Of the whole episode, with all its items on the table.
    reliability: float = 0.0  # The share of such replays that succeed in drawn worlds, with the items nudged.
    text: str | None = None  # Its task, where the recording has several.
    values: Mapping[str, Array] = field(default_factory=dict)  # Its entities' poses, in a task file.

    @property
    def scenario(self) -> Scenario:
        return Scenario(self.start, tuple(carry.item for carry in self.carries), values=self.values)

    @property
    def verified(self) -> bool:
        return self.outcome is not None and self.outcome.success


@dataclass(frozen=True, eq=False)
class Group:
    """The episodes with one text, and the task that was inferred from them."""

    text: str
    kind: str  # Its steps, such as "slide, carry".
    episodes: tuple[int, ...]
    evidence: tuple[str, ...]  # Of joints, video and text.
    demos: tuple[Demo, ...] = ()
    toml: str = ""  # Its task file.
    doubt: str = ""  # Why its kind is unknown.
    chosen: bool = False  # Whether its demos are the scene's.

    def file_name(self, number: int) -> str | None:
        words = re.findall("[a-z0-9]+", self.text.lower())[:8]
        return f"tasks/{'-'.join([str(number + 1), *words])[:60]}.toml" if self.toml else None

    def summary(self, number: int) -> dict[str, Any]:
        return {
            **{key: storage.plain(getattr(self, key)) for key in ("text", "kind", "episodes", "evidence", "chosen")},
            "reconstructed": len(self.demos),
            "replay_successes": sum(demo.verified for demo in self.demos),
            "file": self.file_name(number),
            "doubt": self.doubt or None,
        }


@dataclass(frozen=True, eq=False)
class Scene:
    """Its demos are of one task: pick and place, unless it is `described`."""

    demos: tuple[Demo, ...]
    skipped: Mapping[int, str]  # The reason, by episode.
    table: float
    record: Mapping[str, Any] = field(default_factory=dict)
    described: TaskDescription | None = None
    groups: tuple[Group, ...] = ()  # Every task that the recording shows, where they were inferred.

    @property
    def all_demos(self) -> list[Demo]:
        """With those of the recording's other tasks."""
        others = (demo for group in self.groups if not group.chosen for demo in group.demos)
        return sorted([*self.demos, *others], key=lambda demo: demo.episode)

    def of(self, recording: Recording, twin: Twin) -> "Scene":
        """The part of this scene that lies in `recording`, having checked that it was made from it in `twin`."""
        starts = {episode.index: (len(episode), episode.state[0]) for episode in twin.performed(recording)}
        demos = tuple(demo for demo in self.demos if demo.episode in starts)
        same = (starts[d.episode][0] == d.frames and np.array_equal(starts[d.episode][1], d.start) for d in demos)
        if not demos or not all(same):
            raise GroundtripError("The scene was made from another dataset or twin. Leave out --scene.")
        if self.record.get("corrections", "") != twin.measured.scene_corrections:
            raise GroundtripError("The scene was made with other --corrections. Pass the same, or leave out --scene.")
        return replace(self, demos=demos)

    def grounding(self, task: TaskDescription) -> TaskDescription:
        """The task with what these demos showed of it. One that was changed since takes only their table."""
        if self.described and self.record.get("task") == storage.key_of(task):
            return self.described
        return replace(task, table=self.table) if self.described and task.table is None else task

    def sources(self) -> list[Demo]:
        """The demos that define the task: they replay reliably, and none only picks up again what it dropped."""
        verified = [demo for demo in self.demos if demo.verified]
        holding = [demo for demo in self.demos if demo.verified or demo.reliability]
        if self.described and holding:  # Retargeting steers them to the goal, so it may mend those that just miss it.
            enough = min(RELIABLE, float(np.median([demo.reliability for demo in holding])))
            return [demo for demo in holding if demo.reliability >= enough]
        if not verified:
            raise CorrectableError(
                "No demo succeeds when replayed in the twin, so there is no motion to carry over. "
                "A wrong table, object or container can be in the way. "
                "Run `groundtrip reconstruct` to see why, or describe the task with --task and use --behavior planner."
            )
        enough = min(
            RELIABLE, float(np.sort([demo.reliability for demo in verified])[-max(ENOUGH, len(verified) // 2) :][0])
        )
        verified = [demo for demo in verified if demo.reliability >= enough]
        trips = [min(np.linalg.norm(c.item.goal - c.item.position) for c in demo.carries) for demo in verified]
        return [demo for demo, trip in zip(verified, trips, strict=True) if trip > 0.4 * np.median(trips)]

    def task(self, twin: Twin) -> PickAndPlace | Conveyor | StagedTask:
        """As demonstrated. In pick and place, grasp heights scatter, so all items get the typical one."""
        if self.described:
            return StagedTask(self.described, twin)
        sources = self.sources()
        seconds = 1.5 * float(np.quantile([demo.carries[-1].release for demo in sources], 0.9)) / twin.fps + 2
        if twin.belt:
            return Conveyor(twin.belt, self.table, twin.home, seconds)
        items = [carry.item for demo in sources for carry in demo.carries]
        floor = np.median([item.position[2] - item.size[2] / 2 for item in items])
        upright = bool(np.mean([item.upright for item in items]) > 0.5)

        def typical(item: Item) -> Item:
            height = np.median([other.size[2] for other in items if other.look == item.look])
            position, size = np.append(item.position[:2], floor + height / 2), np.append(item.size[:2], height)
            level = max(position[2] + item.goal[2] - item.position[2], self.table + height / 2)
            goal = np.append(item.goal[:2], item.goal[2] + (height - item.size[2]) / 2 if item.container else level)
            return replace(item, position=position, goal=goal, size=size, upright=upright)

        def example(demo: Demo) -> Scenario:
            carried = tuple(typical(carry.item) for carry in demo.carries)
            return Scenario(demo.start, carried, distractors_of(twin, demo.episode, carried), text=demo.text)

        return pick_and_place(twin, tuple(map(example, sources)), self.table, seconds)

    def summary(self) -> dict[str, Any]:
        """The counts of episodes cover every task, and those of carries the scene's own."""
        carries, demos = [carry for demo in self.demos for carry in demo.carries], self.all_demos
        failed = {d.episode: d.outcome.failure for d in demos if d.outcome and not d.outcome.success}
        return {
            "episodes": len(demos) + len(self.skipped),
            "reconstructed": len(demos),
            "replay_successes": sum(demo.verified for demo in demos),
            "tasks": [group.summary(number) for number, group in enumerate(self.groups)],
            "pick_and_place": self.described is None,
            "skipped": [{"episode": number, "reason": reason} for number, reason in self.skipped.items()],
            "replay_failures": [{"episode": number, "reason": reason} for number, reason in failed.items()],
            "carries": {
                "detected": len(carries),
                "refined": tally([carry.outcome for carry in carries]),
                "unrefined": tally([carry.inferred for carry in carries]),
                "stock_unrefined": tally([]),
                **self.record.get("stock", {}),
            },
            "table_height_m": self.table,
            "object_width_m": float(np.median([carry.item.size[1] for carry in carries])),
            **({VIDEOS: self.record[VIDEOS]} if VIDEOS in self.record else {}),
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Scene":
        scene = storage.decode(stored, Scene)
        storage.require(abs(scene.table) < 10, f"its table lies at {scene.table} m")
        storage.require(isinstance(scene.record.get("stock", {}), dict), "its scores with stock servos are no table")
        for demo in scene.all_demos:
            _check_stored(demo)
        return scene

    @staticmethod
    def load(folder: Path | str) -> "Scene":
        with storage.opened(Path(folder), "scene") as stored:
            return Scene.from_json(stored["scene"])


def _check_stored(demo: Demo) -> None:
    storage.require(demo.start.ndim == 1 and np.isfinite(demo.start).all(), f"demo {demo.episode} has no start pose")
    storage.require(demo.carries, f"demo {demo.episode} carries nothing")
    for carry in demo.carries:
        ordered = 0 <= carry.start <= carry.grasp <= carry.release <= demo.frames
        storage.require(ordered, f"a carry lies outside the frames of demo {demo.episode}")
        item = carry.item
        vectors = (item.position, item.goal, item.size, item.velocity)
        possible = all(vector.shape == (3,) and (np.abs(vector) < 100).all() for vector in vectors)
        storage.require(possible and item.size.min() > 0, f"an item of demo {demo.episode} is impossible")
        if item.container:
            pose = item.container.pose
            possible = item.container.number >= 0 and pose.shape == (3,) and (np.abs(pose) < 100).all()
            storage.require(possible, f"a container of demo {demo.episode} is impossible")


def pick_and_place(twin: Twin, examples: tuple[Scenario, ...], table: float, seconds: float) -> PickAndPlace:
    """The task of those examples, with the containers that the twin's cameras showed."""
    seen = twin.measured.scene.containers
    return PickAndPlace(examples, table, seconds, pivots_of(twin), container=container_of(twin), seen_containers=seen)


def container_of(twin: Twin) -> Array | None:
    """The inner size of a container of which the twin knows only the width. Its height is assumed."""
    side = twin.measured.seen.container_m
    return side * np.array([1, 1, 0.45]) if side and not twin.measured.scene.containers else None


def pivots_of(twin: Twin) -> Array:
    return np.array([arm.base[:2] for arm in twin.robot.need_arms()])


def tally(outcomes: list[Outcome | None]) -> dict[str, Any]:
    done = [outcome for outcome in outcomes if outcome]
    error = 1000 * float(np.median([outcome.error for outcome in done])) if done else None
    return {"successes": sum(outcome.success for outcome in done), "median_placing_error_mm": error}
