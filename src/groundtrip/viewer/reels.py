"""The lists of things that can be played: recorded episodes, generated demos, failed attempts and trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from groundtrip.data.episode import Episode, Recording
from groundtrip.sim.takes import StoredTakes
from groundtrip.sim.task import Task
from groundtrip.sim.twin import Twin

TaskIn = Callable[[Twin], Task | None]  # None where the task is not known.


@dataclass(frozen=True, eq=False)
class Entry:
    label: str
    outcome: str = ""
    episode: Episode | None = None  # In the robot's units.
    take: int | None = None  # Its place among the reel's stored takes.


@dataclass(frozen=True, eq=False)
class Reel:
    entries: Sequence[Entry]
    recording: Recording | None = None
    world: Twin | None = None  # Where they were simulated. Corrections do not change what happened there.
    task: Task | None = None
    takes: StoredTakes | None = None

    def simulated(self, world: Twin, task_in: TaskIn, stored: StoredTakes | None) -> "Reel":
        """With the exact poses of those episodes that have a take. A generator's failures are no episodes."""
        takes = enumerate(stored.takes if stored else ())
        places = {take.number: place for place, take in takes if take.maker or not take.failure}
        entries = [replace(one, take=places.get(one.episode.index)) for one in self.entries if one.episode]
        return Reel(entries, self.recording, world, task_in(world), stored)


def recorded_reel(recording: Recording, outcomes: Mapping[int, str]) -> Reel:
    episodes = sorted((*recording.episodes, *recording.held_out), key=lambda episode: episode.index)
    return Reel([Entry(episode_label(one.index), outcomes.get(one.index, ""), one) for one in episodes], recording)


def episode_label(index: int) -> str:
    return f"Episode {index}"


def simulated_reels(stored: StoredTakes, world: Callable[[], Twin], task_in: TaskIn) -> dict[str, Callable[[], Reel]]:
    """A reel for each policy's trials, and one for a generator's failures."""
    entries: dict[str, list[Entry]] = {}
    for place, take in enumerate(stored.takes):
        if take.maker or take.failure:
            title, noun = (f"Trials of {take.maker}", "Trial") if take.maker else ("Failed attempts", "Attempt")
            entries.setdefault(title, []).append(
                Entry(f"{noun} {take.number}", take.failure or "succeeded", take=place)
            )

    def reel(own: list[Entry]) -> Reel:
        twin = world()
        return Reel(own, None, twin, task_in(twin), stored)

    return {title: partial(reel, own) for title, own in entries.items()}
