"""Share the making of a dataset among workers. They attempt, film and write; this process only counts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

import numpy as np

from groundtrip import progress, storage
from groundtrip.arrays import Array
from groundtrip.behavior.attempts import Attempt
from groundtrip.behavior.tally import Tally
from groundtrip.data.episode import ACTION, STATE, Episode
from groundtrip.data.formats.lerobot import layouts
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, Start, Writer, Written
from groundtrip.parallel import batches, ordered_near
from groundtrip.rig.scenario import Scenario
from groundtrip.storage.parts import Content, Parts

HOPELESS = 4  # With no success in this many batches, the rest of the budget is not spent.

Attempting = Callable[[Sequence[int]], list[Attempt]]  # From the attempts' numbers.
Filming = Callable[[tuple[Scenario, Episode]], EpisodeWithVideo]


@dataclass(frozen=True, eq=False)
class Kept:
    """A demo, and where among the parts it lies."""

    part: str
    place: int
    scenario: Scenario
    frames: int
    task: str


def successes(
    attempting: Attempting,
    draw: Callable[[int], Scenario],
    budget: int,
    size: int,
    tally: Tally,
    parts: Parts,
    executor: Executor | None,
) -> Iterator[Kept]:
    """Until there are enough, or the budget is spent. Every attempt is added to `tally`.

    `draw` gives an attempt's scenario from its number.
    """

    def enough(pending: int) -> bool:
        share = (tally.kept + 1) / (tally.results.total() + 1)
        return tally.kept + 0.95 * share * size * pending >= tally.wanted

    progress.advance("Generating demos", 0, tally.wanted)
    jobs = ((f"attempts-{numbers[0]}", numbers) for numbers in batches(range(budget), size))
    with closing(parts.made(partial(_attempted, attempting), jobs, executor, enough)) as names:
        for attempt, kept in chain.from_iterable(_attempts_in(parts, name, draw) for name in names):
            tally.add(attempt)
            if kept:
                yield kept
            progress.advance("Generating demos", tally.kept, tally.wanted)
            if tally.kept == tally.wanted or (not tally.kept and tally.results.total() == HOPELESS * size):
                break


def with_videos(filming: Filming, demos: Iterable[Kept], parts: Parts, executor: Executor | None) -> Iterator[Kept]:
    waiting: dict[str, Kept] = {}

    def jobs() -> Iterator[tuple[str, tuple[Scenario, Episode]]]:
        for demo in demos:
            waiting[name := f"videos-{demo.part}-{demo.place}"] = demo
            with parts.opened(demo.part) as (rows, read):
                episode = _episode(rows[demo.place], demo.place, read)
            yield name, (demo.scenario, episode)

    for name in parts.made(partial(_filmed, filming), jobs(), executor):
        yield replace(waiting.pop(name), part=name, place=0)


def written(writer: Writer, demos: Iterable[Kept], parts: Parts, executor: Executor | None) -> Iterator[Written]:
    """Each file of the dataset is one job."""

    def jobs() -> Iterator[_File]:
        start, remaining = Start(), iter(demos)
        while group := list(islice(remaining, layouts.EPISODES_PER_FILE)):
            yield _File(writer, parts, start, [(demo.part, demo.place) for demo in group])
            start = start.after([demo.task for demo in group], sum(demo.frames for demo in group))

    return ordered_near(lambda _: [parts.folder], _File.write, jobs(), executor)


@dataclass(frozen=True, eq=False)
class _File:
    writer: Writer
    parts: Parts
    start: Start
    places: Sequence[tuple[str, int]]

    def write(self) -> Written:
        return self.writer.part(self.start, self._demos())

    def _demos(self) -> Iterator[Episode | EpisodeWithVideo]:
        for name, places in groupby(self.places, lambda place: place[0]):
            with self.parts.opened(name) as (rows, read):
                for _, place in places:
                    episode = _episode(rows[place], place, read)
                    yield _with_video(episode, rows[place], read) if "codec" in rows[place] else episode


def _attempted(attempting: Attempting, numbers: Sequence[int]) -> Content:
    rows = []
    arrays: dict[str, Array] = {}
    for place, attempt in enumerate(attempting(numbers)):
        row, own = _stored(attempt.episode, place) if attempt.episode else ({}, {})
        posed = attempt.poses is not None
        row |= {"number": numbers[place], "posed": posed, "storable": _is_storable(attempt.scenario)}
        rows.append(row | {"attempt": replace(attempt, episode=None, poses=None)})
        arrays |= own | ({} if attempt.poses is None else {f"poses/{place}": attempt.poses})
    return rows, arrays


def _is_storable(scenario: Scenario) -> bool:
    """A user's task may draw types of its own. Drawing again is slower than reading."""
    try:
        storage.decode(storage.plain(scenario), Scenario, strict=True)
    except ValueError:
        return False
    return type(scenario) is Scenario


def _attempts_in(parts: Parts, name: str, draw: Callable[[int], Scenario]) -> list[tuple[Attempt, Kept | None]]:
    """Without their episodes."""
    found = []
    with parts.opened(name) as (rows, read):
        for place, row in enumerate(rows):
            scenario = storage.decode(row["attempt"]["scenario"], Scenario) if row["storable"] else draw(row["number"])
            poses = read(f"poses/{place}") if row["posed"] else None
            attempt = Attempt(**row["attempt"] | {"scenario": scenario, "poses": poses})
            found.append(
                (attempt, None if attempt.failure else Kept(name, place, scenario, row["frames"], row["task"]))
            )
    return found


def _filmed(filming: Filming, job: tuple[Scenario, Episode]) -> Content:
    demo = filming(job)
    row, arrays = _stored(demo.episode, 0)
    for kind, files in (("videos", demo.videos), ("masks", demo.masks)):
        row[kind] = list(files)
        arrays |= {f"{kind}/{camera}": np.frombuffer(content, np.uint8) for camera, content in files.items()}
    arrays |= {f"samples/{camera}": pixels for camera, pixels in demo.samples.items()}
    return [row | {"codec": demo.codec}], arrays


def _with_video(episode: Episode, row: Mapping[str, Any], read: Callable[[str], Array]) -> EpisodeWithVideo:
    videos, masks = ({name: read(f"{kind}/{name}").tobytes() for name in row[kind]} for kind in ("videos", "masks"))
    return EpisodeWithVideo(episode, videos, {name: read(f"samples/{name}") for name in videos}, masks, row["codec"])


def _stored(episode: Episode, place: int) -> tuple[dict[str, Any], dict[str, Array]]:
    channels = {ACTION: episode.action, STATE: episode.state, **episode.extras}
    row = {"extras": list(episode.extras), "source": episode.source, "task": episode.task, "frames": len(episode)}
    return row, {f"{place}/{name}": values for name, values in channels.items()}


def _episode(row: Mapping[str, Any], place: int, read: Callable[[str], Array]) -> Episode:
    extras = {name: read(f"{place}/{name}") for name in row["extras"]}
    return Episode(place, read(f"{place}/{ACTION}"), read(f"{place}/{STATE}"), extras, row["source"], task=row["task"])
