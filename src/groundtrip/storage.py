"""Outputs that appear whole or not at all, carry a format version and never replace a stranger's files."""

import hashlib
import json
import math
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from groundtrip.errors import GroundtripError

MANIFEST = "groundtrip.json"
FORMAT_VERSIONS = {"twin": 1, "object": 1, "scene": 1, "dataset": 1, "policy": 1, "run": 1, "study": 1, "session": 1}


def plain(value: Any) -> Any:
    """`value` in JSON's types. Numbers that are not finite become None."""
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=1) + "\n")


def write_text(path: Path, text: str) -> None:
    with _staged_file(path) as staged:
        staged.write_text(text, encoding="utf-8", errors="replace")


def read_json(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > 256 * 2**20:
            raise ValueError("it is larger than the limit of 256 MB")
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise GroundtripError(f"Cannot read {path}: {error}. Restore the file or make it again.") from error
    if not isinstance(value, dict):
        raise GroundtripError(f"{path} should hold a JSON object. Restore the file or make it again.")
    return value


def kind_of(folder: Path) -> str | None:
    """What Groundtrip stored in `folder`, or None if it stored nothing there."""
    try:
        return read_json(folder / MANIFEST).get("format")
    except GroundtripError:
        return None


def digest(path: Path) -> str | None:
    """A hash of a file, or of all files in a folder. None if there is none."""
    if not path.exists():
        return None
    files = [path] if path.is_file() else [path / name for name in (*_files(path), MANIFEST) if (path / name).exists()]
    total = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            total.update(hashlib.file_digest(content, "sha256").digest())
    return total.hexdigest()


def write_manifest(folder: Path, kind: str, **content: Any) -> None:
    write_json(folder / MANIFEST, {"format": kind, "format_version": FORMAT_VERSIONS[kind], **content})


@contextmanager
def opened(folder: Path, kind: str) -> Iterator[dict[str, Any]]:
    """The manifest of a stored folder. Missing or malformed content read in the block is a user's error."""
    if not (folder / MANIFEST).is_file():
        raise GroundtripError(f"{folder} holds no Groundtrip {kind}. Pass the folder that --out wrote.")
    manifest = read_json(folder / MANIFEST)
    if manifest.get("format") != kind:
        raise GroundtripError(f"{folder} holds a {manifest.get('format')}. Pass the folder of a {kind}.")
    if manifest.get("format_version") != FORMAT_VERSIONS[kind]:
        raise GroundtripError(
            f"{folder} has {kind} format {manifest.get('format_version')}, and this release reads format "
            f"{FORMAT_VERSIONS[kind]}. Upgrade Groundtrip."
        )
    try:
        yield manifest
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise GroundtripError(f"The {kind} in {folder} is damaged ({error!r}). Make it again.") from error


def check_apart(out: Path, *inputs: Path | None) -> None:
    """Refuse an output that would change one of the inputs."""
    target = out.resolve()
    for source in (path.resolve() for path in inputs if path):
        if target.is_relative_to(source) or source.is_relative_to(target):
            raise GroundtripError(f"Writing {out} would change the input {source}. Choose another --out.")


def check_output(folder: Path, kind: str, *inputs: Path | None) -> None:
    """Refuse a bad --out before any long work."""
    check_apart(folder, *inputs)
    check_replaceable(folder, kind)


def check_replaceable(folder: Path, kind: str) -> None:
    """Refuse unless `folder` is absent, empty, or holds only what Groundtrip wrote there as a `kind`."""
    if Path.cwd().is_relative_to(folder.resolve()):
        raise GroundtripError(f"{folder} holds the working directory, which cannot be replaced. Name a new folder.")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if kind_of(folder) != kind:
        raise GroundtripError(f"{folder} exists and is not a Groundtrip {kind}. Choose another --out.")
    ours = read_json(folder / MANIFEST).get("files")
    if ours is not None and (added := sorted(set(_files(folder)) - set(ours))):
        raise GroundtripError(
            f"{folder} holds {added[0]}, which Groundtrip did not write. Move it, or choose another --out."
        )


@contextmanager
def new_folder(folder: Path, kind: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A staging folder and a manifest to fill. They become `folder` when the block ends well.

    Whatever a killed process left is cleared away, and what it was replacing is put back.
    """
    check_replaceable(folder, kind)
    folder = folder.resolve()
    yard = folder.with_name(f".{folder.name}.groundtrip-partial")
    staged, retired, lock = yard / "new", yard / "old", FileLock(yard / "lock")
    yard.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise GroundtripError(f"Another command is writing {folder}. Wait for it, or choose another --out.") from None

    def tidy() -> None:
        if retired.exists() and not folder.exists():
            retired.rename(folder)
        for leftover in (staged, retired):
            shutil.rmtree(leftover, ignore_errors=True)

    manifest: dict[str, Any] = {}
    try:
        tidy()
        staged.mkdir()
        yield staged, manifest
        write_manifest(staged, kind, **manifest, files=_files(staged))
        check_replaceable(folder, kind)
        if folder.exists():
            folder.rename(retired)
        staged.rename(folder)
    finally:
        tidy()
        shutil.rmtree(yard, ignore_errors=True)
        lock.release()


def check_file(path: Path, marker: bytes) -> None:
    """Refuse an existing file unless it holds `marker`, which only our own output of that kind does."""
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or marker in path.read_bytes())):
        raise GroundtripError(f"{path} exists and was not written by this command. Choose another --out.")


@contextmanager
def new_file(path: Path, marker: bytes) -> Iterator[Path]:
    """A staging file that becomes `path` when the block ends well."""
    check_file(path, marker)
    with _staged_file(path) as staged:
        yield staged


@contextmanager
def _staged_file(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = _sibling(path)
    try:
        yield staged
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def clear_staging(folder: Path) -> None:
    """Remove what a killed process left half-written in `folder`. The caller must hold its lock."""
    for path in filter(is_staging, list(folder.iterdir())):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def is_staging(path: Path) -> bool:
    return path.name.endswith(".groundtrip-partial")


def _sibling(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.groundtrip-partial")


def _files(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".DS_Store")
    return sorted({path.relative_to(folder).as_posix() for path in files} - {MANIFEST})


def short_names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart, as far as they can be."""
    parts, names = [path.resolve().parts[1:] for path in paths], []
    for depth in range(1, 1 + max(map(len, parts), default=0)):
        if len(set(names := ["-".join(own[-depth:]) for own in parts])) == len(set(parts)):
            break
    return names
