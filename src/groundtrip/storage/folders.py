"""Stored folders: each has a manifest that states its format, its files and the checksums of its arrays."""

import hashlib
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.numpy import load_file

from groundtrip.errors import GroundtripError
from groundtrip.storage.codec import require
from groundtrip.storage.files import STAGING_SUFFIX, check_apart, clear_staging, is_staging, read_json, write_json
from groundtrip.storage.versions import Manifest, current_version, upgraded

MANIFEST = "groundtrip.json"
LOCK = ".lock"
_CLUTTER = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", ".directory"}
_CHECKSUMMED = (".safetensors", ".png")

# Datasets share a format, but one kind never replaces another. Each kind's manifest has a key that the others lack.
Contents = Literal["rollouts", "a mix", "generated demos"]
_CONTENTS_BY_KEY: dict[str, Contents] = {"outcomes": "rollouts", "mix": "a mix", "generate": "generated demos"}


def kind_of(folder: Path) -> str | None:
    """What Groundtrip stored in `folder`, or None if it stored nothing there."""
    try:
        return read_json(folder / MANIFEST).get("format")
    except GroundtripError:
        return None


def is_clutter(path: Path) -> bool:
    """Whether a file manager left this file. Such files neither count as a change nor need keeping."""
    return path.name.lower() in _CLUTTER or path.name.startswith("._")


def digest(path: Path) -> str | None:
    """A hash of a file, or of all files in a folder. None if there is none."""
    if not path.exists():
        return None
    files = [path] if path.is_file() else [path / name for name in (*_files(path), MANIFEST) if (path / name).exists()]
    total = hashlib.sha256()
    for file in files:
        total.update(bytes.fromhex(_checksum(file)))
    return total.hexdigest()


def write_manifest(folder: Path, kind: str, **content: Any) -> None:
    write_json(folder / MANIFEST, {"format": kind, "format_version": current_version(kind), **content})


@contextmanager
def opened(folder: Path, kind: str) -> Iterator[Manifest]:
    """The manifest of a stored folder, in the current version.

    Missing or malformed content that is read in the block is reported as damage to the folder.
    """
    if not (folder / MANIFEST).is_file():
        raise GroundtripError(f"{folder} holds no Groundtrip {kind}. Pass the folder that --out wrote.")
    manifest = read_json(folder / MANIFEST)
    if manifest.get("format") != kind:
        raise GroundtripError(f"{folder} holds a {manifest.get('format')}. Pass the folder of a {kind}.")
    version = manifest.get("format_version")
    if type(version) is int and version > current_version(kind):
        raise GroundtripError(
            f"{folder} has {kind} format {version}, and this release reads formats up to {current_version(kind)}. "
            "Upgrade Groundtrip."
        )
    try:
        require(type(version) is int and version >= 1, f"its format_version is {version!r}")
        for name, checksum in manifest.get("checksums", {}).items():
            require(name == Path(name).name, f"it lists the file {name}, which lies elsewhere")
            require(_checksum(folder / name) == checksum, f"{name} does not match its checksum")
        yield upgraded(manifest)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, OSError, SafetensorError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise GroundtripError(
            f"The {kind} in {folder} is damaged: {cause:.300}. Restore it from a copy, or make it again."
        ) from error


def read_arrays(path: Path, kind: str) -> dict[str, np.ndarray]:
    """The arrays of a safetensors file in a stored folder, checked against the folder's checksums."""
    with opened(path.parent, kind):
        return load_file(path)


def check_output(folder: Path, kind: str, *inputs: Path | None, contents: Contents | None = None) -> None:
    """Refuse a bad --out before any long work."""
    check_apart(folder, *inputs)
    check_replaceable(folder, kind, contents)


def check_replaceable(folder: Path, kind: str, contents: Contents | None = None) -> None:
    """Refuse unless `folder` is absent, empty, or holds only what Groundtrip wrote there as the same kind of thing."""
    if Path.cwd().is_relative_to(folder.resolve()):
        raise GroundtripError(f"{folder} holds the working directory, which cannot be replaced. Name a new folder.")
    if not folder.exists() or (folder.is_dir() and all(map(is_clutter, folder.iterdir()))):
        return
    if kind_of(folder) != kind:
        raise GroundtripError(f"{folder} exists and is not a Groundtrip {kind}. Choose another --out.")
    manifest = read_json(folder / MANIFEST)
    if contents and _contents(manifest) != contents:
        raise GroundtripError(
            f"{folder} holds {_contents(manifest) or 'recorded demos'}, which {contents} would replace. "
            "Choose another --out."
        )
    written = manifest.get("files")
    added = [name for name in _files(folder) if name not in written] if isinstance(written, list) else []
    if added:
        raise GroundtripError(
            f"{folder} holds {added[0]}, which Groundtrip did not write. Move it, or choose another --out."
        )


@contextmanager
def new_folder(folder: Path, kind: str) -> Iterator[tuple[Path, Manifest]]:
    """A staging folder and a manifest to fill. They become `folder` when the block ends well.

    Whatever a killed process left is cleared away, and what it was replacing is put back.
    """
    check_replaceable(folder, kind)
    folder = folder.resolve()
    workspace = folder.with_name(f".{folder.name}{STAGING_SUFFIX}")
    staged = workspace / "new"
    retired = workspace / "old"
    workspace.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise GroundtripError(f"Another command is writing {folder}. Wait for it, or choose another --out.") from None

    def tidy() -> None:
        if retired.exists() and not folder.exists():
            retired.rename(folder)
        for leftover in (staged, retired):
            shutil.rmtree(leftover, ignore_errors=True)

    manifest: Manifest = {}
    try:
        tidy()
        staged.mkdir()
        yield staged, manifest
        _seal(staged, kind, manifest)
        check_replaceable(folder, kind, _contents(manifest))
        if folder.exists():
            folder.rename(retired)
        staged.rename(folder)
    finally:
        tidy()
        shutil.rmtree(workspace, ignore_errors=True)
        lock.release()


@contextmanager
def locked(folder: Path, kind: str) -> Iterator[Manifest]:
    """The manifest of a folder that is created or resumed. Other processes are kept out of it meanwhile."""
    if folder.exists() and kind_of(folder) != kind:
        if (folder / MANIFEST).is_file():
            read_json(folder / MANIFEST)  # Names the damage, if that is the cause.
        if not folder.is_dir() or any(map(_is_content, folder.iterdir())):
            raise GroundtripError(f"{folder} exists and is not a Groundtrip {kind}. Choose another --out.")
    created = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise GroundtripError(f"Another {kind} is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        clear_staging(folder)
        if kind_of(folder) is None:
            write_manifest(folder, kind, stages={})
        with opened(folder, kind) as manifest:
            content = {key: value for key, value in manifest.items() if not key.startswith("format")}
        yield content
    finally:
        lock.release()
        if created and {entry.name for entry in folder.iterdir()} <= {MANIFEST, LOCK}:
            shutil.rmtree(folder)  # Nothing was finished, so nothing is left behind.


def _is_content(path: Path) -> bool:
    return not (path.name == LOCK or is_staging(path) or is_clutter(path))


def _contents(manifest: Mapping[str, Any]) -> Contents | None:
    return next((contents for key, contents in _CONTENTS_BY_KEY.items() if key in manifest), None)


def _seal(folder: Path, kind: str, manifest: Manifest) -> None:
    """Write the manifest, with the list of files and the checksums of the folder's own arrays."""
    files = _files(folder)
    checksums = {name: _checksum(folder / name) for name in files if "/" not in name and name.endswith(_CHECKSUMMED)}
    write_manifest(folder, kind, **manifest, files=files, checksums=checksums)


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _files(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_file() and not is_clutter(path))
    return sorted({path.relative_to(folder).as_posix() for path in files} - {MANIFEST})
