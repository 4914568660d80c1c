"""What a key of a typed file may hold, for the fields that `read_typed` fills and for tables of keys."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from groundtrip.errors import GroundtripError
from groundtrip.storage.typed import read_toml

Rule = tuple[Callable[[Any], bool], str]  # A check, and the words for what passes it.

BOOLEAN: Rule = (lambda value: isinstance(value, bool), "true or false")
TEXT: Rule = (lambda value: isinstance(value, str) and bool(value), "text in quotes")


def number(low: float, high: float, unit: str = "") -> Rule:
    wanted = f"a number from {low:g} to {high:g} {unit}".strip()
    return lambda value: type(value) in (int, float) and low <= value <= high, wanted


def whole(low: int, high: int) -> Rule:
    return lambda value: type(value) is int and low <= value <= high, f"a whole number from {low} to {high}"


def one_of(*choices: str) -> Rule:
    return lambda value: value in choices, " or ".join(f'"{choice}"' for choice in choices)


def list_of(counts: range, rule: Rule, wanted: str = "") -> Rule:
    wanted = wanted or f"a list of {counts.start} to {counts.stop - 1} values, each {rule[1]}"
    return lambda value: isinstance(value, list) and len(value) in counts and all(map(rule[0], value)), wanted


def check_table(
    path: Path, where: str, table: Mapping[str, Any], rules: Mapping[str, Rule], required: tuple[str, ...] = ()
) -> None:
    """`where` is what the table's keys begin with in messages."""
    for key, value in table.items():
        if key not in rules:
            raise GroundtripError(f"{path} sets {where + key!r}, which is no setting. Choose from {', '.join(rules)}.")
        check, wanted = rules[key]
        if not check(value):
            raise GroundtripError(f"{path} sets {where}{key} to {value!r:.80}. Give {wanted}.")
    for key in required:
        if key not in table:
            raise GroundtripError(f"{path} does not set {where}{key}. Give {rules[key][1]}.")


def read_settings(path: Path, rules: Mapping[str, Rule]) -> dict[str, Any]:
    """The values by dotted key."""
    values: dict[str, Any] = {}
    for name, value in read_toml(path).items():
        values |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    if not values:
        raise GroundtripError(f"{path} sets nothing. Set one of {', '.join(rules)}.")
    check_table(path, "", values, rules)
    return values
