"""TOML files that people type, read into frozen dataclasses.

A field states what it may hold as `Annotated[float, (check, words for what passes it)]`.
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import cattrs
from cattrs.errors import ForbiddenExtraKeysError

from groundtrip.errors import GroundtripError
from groundtrip.storage.codec import TYPED, first_fault

MOST_BYTES = 2**20
T = TypeVar("T")


class _BrokenRuleError(ValueError):
    """Holds the value, and the words for what is wanted."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError("it is larger than a megabyte")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise GroundtripError(f"Cannot read {path} as TOML: {error}. {_line_to_correct(text, error)}") from error
    except (OSError, ValueError, RecursionError) as error:
        raise GroundtripError(f"Cannot read {path}: {error}. Pass a TOML file saved as UTF-8.") from error


def _line_to_correct(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quotes the line as Python would, so that a character such as a no-break space shows."""
    place = re.search(r"at line (\d+)", str(error))
    if place is None:
        return "Close every quote, bracket and brace."
    line = text.split("\n")[int(place[1]) - 1]
    return f"Correct the line {line!r:.160}."


def read_typed(path: Path, kind: type[T]) -> T:
    """An unknown key, a missing one or a value that breaks its field's rule is named, with what to write."""
    tables = read_toml(path)
    if not tables:
        raise GroundtripError(f"{path} sets nothing. Set one of {_keys_of(kind)}.")
    return from_tables(tables, kind, str(path))


def from_tables(tables: Mapping[str, Any], kind: type[T], source: str) -> T:
    try:
        return TYPED.structure(tables, kind)
    except cattrs.BaseValidationError as error:
        raise GroundtripError(f"{source} {_complaint(*first_fault(error))}") from error


def _complaint(key: str, cause: BaseException) -> str:
    if isinstance(cause, ForbiddenExtraKeysError):
        unknown = f"{key}.{min(cause.extra_fields)}".lstrip(".")
        return f"sets {unknown!r}, which is no setting. Choose from {_keys_of(cause.cl)}."
    if isinstance(cause, _BrokenRuleError):
        value, wanted = cause.args
        return f"sets {key} to {value!r:.80}. Give {wanted}."
    if isinstance(cause, KeyError):
        return f"lacks {key}. Add it."
    return f"sets {key} wrongly: {cause}. Correct it."


def _keys_of(kind: Any) -> str:
    return ", ".join(field.name for field in fields(kind))


def _checked(value: Any, annotated: Any) -> Any:
    kind, (passes, wanted) = get_args(annotated)
    if not passes(value):
        raise _BrokenRuleError(value, wanted)
    return TYPED.structure(value, kind)


TYPED.register_structure_hook_func(lambda kind: get_origin(kind) is Annotated, _checked)
