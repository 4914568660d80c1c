"""Change values in a TOML text, and leave the rest as it was typed."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.items import AoT

from groundtrip.errors import GroundtripError

Tables = Mapping[str, Any]


def edited(text: str, before: Tables, after: Tables, read: Callable[[Tables], Tables]) -> str:
    """`read` gives the tables that a parsed text stands for.

    A table that is added among dotted keys would swallow the keys after it, so that one is written anew.
    """
    for edit in (_in_place, _anew):
        changed = edit(text, before, after)
        with suppress(GroundtripError, tomllib.TOMLDecodeError):
            if read(tomllib.loads(changed)) == after:
                return changed
    raise GroundtripError("The corrections are laid out in a way that the viewer cannot add to. Type the change in.")


def _in_place(text: str, before: Tables, after: Tables) -> str:
    document = tomlkit.parse(text)
    _update(document, before, after)
    return tomlkit.dumps(document)


def _anew(text: str, before: Tables, after: Tables) -> str:
    kept = {key: value for key, value in before.items() if after.get(key) == value}
    return _in_place(_in_place(text, before, kept), kept, after)


def _update(table: Any, before: Tables, after: Tables) -> None:
    for key in before.keys() - after.keys():
        del table[key]
    for key, value in after.items():
        if isinstance(value, dict) and key in before:
            _update(table[key], before[key], value)
        elif key in before and isinstance(table[key], AoT):
            _update_entries(table[key], before[key], value)
        elif value != before.get(key):
            table[key] = value


def _update_entries(entries: AoT, before: list[Any], after: list[Any]) -> None:
    matcher = SequenceMatcher(a=list(map(repr, before)), b=list(map(repr, after)), autojunk=False)
    for _, first, stop, new_first, new_stop in reversed(matcher.get_opcodes()):
        shared = min(stop - first, new_stop - new_first)
        for k in range(shared):
            _update(entries[first + k], before[first + k], after[new_first + k])
        for number in reversed(range(first + shared, stop)):
            del entries[number]
        for k in range(shared, new_stop - new_first):
            entries.insert(first + k, tomlkit.item(after[new_first + k]))
