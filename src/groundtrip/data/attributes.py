"""What is known of each episode besides its motion, and holding out a slice by it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip.data.episode import Recording
from groundtrip.data.formats.files import visible
from groundtrip.data.formats.tables import Table
from groundtrip.errors import GroundtripError

INDEX = ("episode_index", "episode")


def held_out(recording: Recording, text: str, sheet: Path | None = None) -> Recording:
    """The recording without the episodes that `text`, such as `site=lab2,lab3`, names. It keeps them aside."""
    name, _, values = (part.strip() for part in text.partition("="))
    known = _from_sheet(sheet, name) if sheet else _from_dataset(Path(recording.path), name)
    known = known or ({e.index: str(e.index) for e in recording.episodes} if name in INDEX else {})
    if missing := [episode.index for episode in recording.episodes if not known.get(episode.index)]:
        raise GroundtripError(
            f"Episodes {missing[:10]} have no attribute {name!r}. Hold out by task or by episode, "
            "or pass --attributes with a CSV file that has the columns episode_index and that one."
        )
    have = {known[episode.index] for episode in recording.episodes}
    wanted = {values} if values in have else {value.strip() for value in values.split(",")}
    if wanted - have or wanted == have:
        raise GroundtripError(f"--hold-out {text!r} must name some, and not all, of these values: {sorted(have)[:20]}.")
    kept, held = (tuple(e for e in recording.episodes if (known[e.index] in wanted) == side) for side in (False, True))
    if twice := {episode.digest() for episode in held} & {episode.digest() for episode in kept}:
        copies = [episode.index for episode in recording.episodes if episode.digest() in twice]
        raise GroundtripError(f"Episodes {copies[:10]} are copies on both sides of --hold-out. Leave one side's out.")
    return replace(recording, episodes=kept, held_out=held, held_by=text)


def _from_sheet(path: Path, name: str) -> dict[int, str]:
    table = Table(path)
    index = next((column for column in table.names if column.lower() in INDEX), None)
    if not index or name not in table.names:
        raise GroundtripError(f"{path} needs the columns episode_index and {name}. It has {table.names[:16]}.")
    numbers = table.numbers(index).astype(int).tolist()
    if len(set(numbers)) < len(numbers):
        raise GroundtripError(f"{path} lists an episode twice. Keep one row for each.")
    return dict(zip(numbers, table.labels(name).tolist(), strict=True))


def _from_dataset(root: Path, name: str) -> dict[int, str]:
    """From the episode tables, or else from a column of the rows that is the same throughout each episode."""
    key = "tasks" if name == "task" else name
    try:
        rows = [
            json.loads(line)
            for path in root.glob("meta/episodes.jsonl")
            for line in path.read_bytes().splitlines()
            if line.strip()
        ]
        for pattern in ("meta/episodes/*/*.parquet", "data/*/*.parquet"):
            if not any(key in row for row in rows):
                paths = [path for path in visible(root.glob(pattern)) if key in pq.read_schema(path).names]
                rows = [row for path in paths for row in pq.read_table(path, columns=list({INDEX[0], key})).to_pylist()]
        pairs = {(int(row[INDEX[0]]), _text(row[key])) for row in rows if row.get(key) is not None}
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise GroundtripError(f"Cannot read {name!r} from {root} ({error}). Pass it with --attributes.") from error
    if len(dict(pairs)) < len(pairs):
        raise GroundtripError(f"{name!r} changes within an episode. Hold out by something that does not.")
    return dict(pairs)


def _text(value: Any) -> str:
    return "; ".join(map(str, value)) if isinstance(value, list) else str(value)
