"""Which recording a run was made from, so that a run of one never turns into a run of another."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.workflows.runs.run_folder import RunFolder

SAMPLED_BYTES = 2**14
MOST_FILES = 2000


@dataclass(frozen=True)
class Source:
    name: str  # The dataset's resolved path.
    episodes: tuple[str, ...] = ()  # The digests of the episodes that the run saw.
    fingerprint: str | None = None  # Of the dataset's files. No flag that reads or selects episodes changes it.

    @staticmethod
    def of(recording: Recording) -> "Source":
        path = Path(recording.path).resolve()
        digests = tuple(episode.digest() for episode in recording.episodes)
        return Source(str(path), digests, _fingerprint(path) if recording.path and path.exists() else None)


def claim(folder: RunFolder, source: Source, indices: frozenset[int] = frozenset()) -> None:
    """Refuse a folder that holds other work. `indices` are the numbers of the source's episodes."""
    if folder.noted("improves") and folder.stages:
        raise GroundtripError(f"{folder.home} holds a round of `improve`. Choose another --out.")
    if folder.stages and folder.noted("source"):
        with storage.opened(folder.home, "run"):
            earlier = storage.decode(folder.noted("source"), Source)
            fit = folder.stages.get("fit")
            earlier_indices = frozenset(fit.summary["saw"]["episodes"] if fit else ())
        if not _same_recording(earlier, source, bool(indices & earlier_indices)):
            other = "another recording that lay in " if earlier.name == source.name else ""
            raise GroundtripError(
                f"{folder.home} holds a run of {other}{earlier.name}. Choose another --out, or delete it."
            )
    folder.note(source=source, improves=None)


def _same_recording(earlier: Source, source: Source, shared_indices: bool) -> bool:
    if set(earlier.episodes) & set(source.episodes):
        return True
    if earlier.name != source.name:
        return False
    if earlier.fingerprint:
        return earlier.fingerprint == source.fingerprint
    return not shared_indices  # Episodes of the same number would have had the same digest.


def _fingerprint(path: Path) -> str:
    """A hash of the size and the middle of each file, which is quick even where videos take gigabytes."""
    files = [path] if path.is_file() else sorted(path.rglob("*"))
    total = hashlib.sha256()
    for file in [file for file in files if file.is_file() and not storage.is_clutter(file)][:MOST_FILES]:
        size = file.stat().st_size
        with file.open("rb") as content:
            content.seek(max(size - SAMPLED_BYTES, 0) // 2)
            total.update(f"{size}:".encode() + content.read(SAMPLED_BYTES))
    return total.hexdigest()
