"""Which files of a folder count, and why one cannot be read."""

import re
from collections.abc import Iterable
from pathlib import Path

LFS_POINTER = b"version https://git-lfs"


def natural(name: str) -> list[str | int]:
    """A key that sorts run2 before run10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def visible(paths: Iterable[Path]) -> list[Path]:
    """In natural order, without the companions that macOS and office programs put beside a file."""
    shown = (path for path in paths if not path.name.startswith((".", "~$")))
    return sorted(shown, key=lambda path: natural(path.as_posix()))


def in_natural_order(folder: Path) -> list[Path]:
    """What is not hidden in a folder; nothing, if it is a file."""
    return visible(folder.iterdir()) if folder.is_dir() else []


def is_lfs_pointer(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER


def why_unreadable(path: Path, error: object, remedy: str = "Copy or download it again") -> str:
    """The cause and the remedy, as sentences."""
    if is_lfs_pointer(path):
        return f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its folder."
    if path.is_symlink() and not path.exists():
        return f"{path} is a link to a file that is not here. Copy the dataset with its links followed (cp -L)."
    cause = " ".join(str(error).split())[:200]
    return f"{path} is damaged ({cause}). {remedy}."
