"""Frozen dataclasses to JSON's types, and back. A missing key takes its default, and an unknown one is ignored."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import cattrs
import numpy as np

T = TypeVar("T")


def plain(value: Any) -> Any:
    """`value` in JSON's types. Numbers that are not finite become None."""
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def decode(stored: Any, kind: type[T], *, strict: bool = False) -> T:
    """The inverse of `plain`. Raises a ValueError that names the first key whose value does not fit its type.

    `strict` is for files that people type, in which an unknown key is a mistake.
    """
    try:
        return (TYPED if strict else _STORED).structure(stored, kind)
    except cattrs.BaseValidationError as error:
        key, cause = first_fault(error)
        problem = "is missing" if isinstance(cause, KeyError) else f"is wrong: {cause}"
        raise ValueError(f"{key or 'its content'} {problem}") from error


def require(holds: Any, fault: str) -> None:
    """Refuse a value that has the right type and cannot be right. `opened` reports the folder as damaged."""
    if not holds:
        raise ValueError(fault)


def first_fault(error: BaseException) -> tuple[str, BaseException]:
    """The dotted key of the first value that cattrs refused, and the reason."""
    names = []
    while isinstance(error, cattrs.BaseValidationError):
        error = error.exceptions[0]
        for note in getattr(error, "__notes__", ()):
            if isinstance(note, cattrs.AttributeValidationNote):
                names.append(note.name)
            elif isinstance(note, cattrs.IterableValidationNote):
                names.append(str(note.index))
    return ".".join(names), error


def _converter(**options: Any) -> cattrs.Converter:
    """A converter that checks numbers and text where cattrs would coerce them, and that knows arrays."""
    converter = cattrs.Converter(**options)
    converter.register_structure_hook(float, _number)
    converter.register_structure_hook(int, _whole_number)
    converter.register_structure_hook(bool, _exactly)
    converter.register_structure_hook(str, _exactly)
    converter.register_structure_hook(np.ndarray, _array)
    converter.register_structure_hook_func(lambda kind: get_origin(kind) is Literal, _choice)
    return converter


def _choice(value: Any, kind: Any) -> Any:
    require(value in get_args(kind), f"{value!r:.40} is none of {', '.join(map(str, get_args(kind)))}")
    return value


def _exactly(value: Any, kind: type) -> Any:
    require(isinstance(value, kind), f"{value!r:.40} is no {kind.__name__}")
    return value if type(value) is kind else kind(value)


def _number(value: Any, _: type) -> float:
    if value is None:
        return math.nan
    require(isinstance(value, int | float) and not isinstance(value, bool), f"{value!r:.40} is no number")
    return value


def _whole_number(value: Any, _: type) -> int:
    if isinstance(value, str) and value.isdecimal():  # JSON's keys are always text.
        return int(value)
    require(type(value) is int, f"{value!r:.40} is no whole number")
    return value


def _array(value: Any, _: type) -> np.ndarray:
    if not isinstance(value, list | tuple | np.ndarray):
        raise ValueError(f"{value!r:.40} is no list of numbers")
    array = np.array(value)
    return array if array.dtype.kind in "biuf" else np.array(value, float)


_STORED = _converter()
TYPED = _converter(forbid_extra_keys=True)
