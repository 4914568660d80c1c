"""Single files, written whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from groundtrip.errors import GroundtripError
from groundtrip.storage.codec import plain

STAGING_SUFFIX = ".groundtrip-partial"


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(plain(value), indent=1) + "\n")


def write_text(path: Path, text: str) -> None:
    with _staged_file(path) as staged:
        staged.write_text(text, encoding="utf-8", errors="replace")


def read_json(path: Path, remedy: str = "Restore the file or make it again.") -> dict[str, Any]:
    try:
        if path.stat().st_size > 256 * 2**20:
            raise ValueError("it is larger than the limit of 256 MB")
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise GroundtripError(f"Cannot read {path}: {error}. {remedy}") from error
    if not isinstance(value, dict):
        raise GroundtripError(f"{path} should hold a JSON object. {remedy}")
    return value


def check_apart(out: Path, *inputs: Path | None) -> None:
    """Refuse an output that would change one of the inputs."""
    target = out.resolve()
    for source in (path.resolve() for path in inputs if path):
        if target.is_relative_to(source) or source.is_relative_to(target):
            raise GroundtripError(f"Writing {out} would change the input {source}. Choose another --out.")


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
    staged = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{STAGING_SUFFIX}")
    try:
        yield staged
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def clear_staging(folder: Path) -> None:
    """Remove what a killed process left half-written in `folder`. The caller must hold its lock."""
    for path in filter(is_staging, list(folder.iterdir())):
        remove(path)


def remove(path: Path) -> None:
    """Delete a file or a folder, if there is one."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_staging(path: Path) -> bool:
    return path.name.endswith(STAGING_SUFFIX)


def short_names(paths: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart, as far as they can be."""
    all_parts = [path.resolve().parts[1:] for path in paths]
    names: list[str] = []
    for depth in range(1, 1 + max(map(len, all_parts), default=0)):
        names = ["-".join(parts[-depth:]) for parts in all_parts]
        if len(set(names)) == len(set(all_parts)):
            break
    return names
