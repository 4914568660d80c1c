"""The user's word on which parts of a file are the clock, the commands and the positions."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass

from groundtrip.data.episode import Command
from groundtrip.errors import GroundtripError


@dataclass(frozen=True)
class Columns:
    """Which columns of a log are which, where their names do not tell: names or patterns, joined by commas.

    In other formats, `commands` and `states` name features, topics or arrays.
    """

    time: str | None = None
    commands: str | None = None
    states: str | None = None
    command: Command | None = None


def matching(patterns: str, names: Sequence[str], where: str) -> list[str]:
    """The names that the patterns match, in the patterns' order. `where` says what has those names."""
    matches: list[str] = []
    for pattern in (part.strip() for part in patterns.split(",")):
        named = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not named:
            raise GroundtripError(f"Nothing in {where} matches {pattern!r}. Choose from {list(names)[:24]}.")
        matches += named
    return list(dict.fromkeys(matches))
