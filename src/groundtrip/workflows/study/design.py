"""What a study compares."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from groundtrip import storage
from groundtrip.behavior import BehaviorName
from groundtrip.errors import GroundtripError
from groundtrip.policy.settings import Training
from groundtrip.storage.rules import Rule, list_of, number, one_of, whole

# Whether the world is grounded, and whose behavior it is.
SIMULATED: dict[str, tuple[bool, BehaviorName]] = {
    "ungrounded": (False, "planner"),
    "behavior": (False, "human"),
    "world": (True, "planner"),
    "both": (True, "human"),
}
CONDITIONS = ("real_only", *SIMULATED)
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {"domain_label": False},
    "label": {"domain_label": True},
    "aligned": {"domain_label": True, "alignment": 0.1},
    "fine_tuned": {"domain_label": False, "fine_tune": 0.1},
    "flow": {"head": "flow"},
}
EXTRAS = ("sim_only", "other_mixing", "few_real", "second_question")
NETWORK_WIDTH = 128
FEW, MANY = 10, 100
_SOME = range(0, 21)
_TABLE: Rule = (lambda value: isinstance(value, dict), "a [sweep] table")


@dataclass(frozen=True)
class _SweepTable:
    real_demos: Annotated[list[int] | None, list_of(_SOME, whole(5, 1000))] = None
    real_share: Annotated[list[float] | None, list_of(_SOME, number(0, 1))] = None
    width: Annotated[list[float] | None, list_of(_SOME, number(0, 30))] = None
    recipe: Annotated[list[str] | None, list_of(_SOME, one_of(*RECIPES))] = None


@dataclass(frozen=True)
class _StudyFile:
    """What a study's TOML file may set. Whatever it leaves out comes from the preset."""

    world_seeds: Annotated[list[int] | None, list_of(range(1, 21), whole(0, 10**9 - 1))] = None
    training_seeds: Annotated[int | None, whole(1, 20)] = None
    real_demos: Annotated[int | None, whole(5, 1000)] = None
    sim_demos: Annotated[int | None, whole(1, 100_000)] = None
    trials: Annotated[int | None, whole(2, 10_000)] = None
    steps: Annotated[int | None, whole(1, 10**6)] = None
    real_share: Annotated[float | None, number(0.01, 0.99)] = None
    conditions: Annotated[list[str] | None, list_of(range(1, 6), one_of(*CONDITIONS))] = None
    extras: Annotated[list[str] | None, list_of(_SOME, one_of(*EXTRAS))] = None
    restyler: Annotated[str | None, one_of("auto", "filter", "flow")] = None
    sweep: Annotated[_SweepTable, _TABLE] = _SweepTable()


def _given(table: _StudyFile | _SweepTable) -> dict[str, Any]:
    return {name: value for name, value in vars(table).items() if value is not None}


@dataclass(frozen=True)
class Cell:
    """One way to make a policy."""

    real: int  # Demos that fit the twin, and that the policy learns from unless `real_share` is 0.
    sim: int = 0
    grounded: bool = False
    behavior: BehaviorName = "human"
    width: float = 1.0
    real_share: float | None = None  # None chooses it.
    recipe: str | None = None

    def twin_part(self) -> "Cell":
        """Only what its twin depends on."""
        return Cell(self.real, grounded=self.grounded)

    def demo_part(self) -> "Cell":
        """Only what its generated demos depend on."""
        return replace(self, real_share=None, recipe=None)


@dataclass(frozen=True)
class Study:
    """The sizes and the conditions of `study`."""

    world_seeds: tuple[int, ...] = (0,)
    training_seeds: int = 3
    real_demos: int = 10
    sim_demos: int = 500
    trials: int = 200  # For each cell, world and training seed.
    steps: int = 3000
    real_share: float | None = None
    pixels: bool = False
    conditions: tuple[str, ...] = CONDITIONS
    extras: tuple[str, ...] = EXTRAS
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    restyler: str = "auto"

    def __post_init__(self) -> None:
        if not self.world_seeds or not all(0 <= seed < 10**9 for seed in self.world_seeds):
            raise GroundtripError("--world-seed takes whole numbers from 0 to 999999999.")

    @staticmethod
    def preset(quick: bool = False, pixels: bool = False) -> "Study":
        study = (
            Study((0,), 1, real_demos=25, sim_demos=300, steps=6000, real_share=0.25, pixels=True)
            if pixels
            else Study()
        )
        share = study.real_share or Training.real_share
        small = replace(study, training_seeds=1, sim_demos=150, trials=50, steps=2000, real_share=share, extras=())
        return small if quick else study

    def with_file(self, path: Path) -> "Study":
        values = _given(storage.read_typed(path, _StudyFile))
        sweep = _given(values.pop("sweep"))
        given: dict[str, Any] = {
            name: tuple(dict.fromkeys(value)) if isinstance(value, list) else value for name, value in values.items()
        }
        if "extras" in given and any((name == "second_question") != self.pixels for name in given["extras"]):
            raise GroundtripError(
                f"{path} asks for extras of another study: second_question goes with --pixels, the rest without."
            )
        return replace(self, **given, sweep=sweep)

    def training(self, cell: Cell, seed: int) -> Training:
        usual = Training(steps=self.steps, width=NETWORK_WIDTH, seed=seed, choose_share=cell.real_share is None)
        return replace(usual, real_share=cell.real_share or 0.0, **RECIPES.get(cell.recipe or "", {}))

    def twin_of(self, cell: Cell) -> Cell:
        """The twin that a cell needs. Real demos alone get the fitted one too, to label their pictures."""
        return cell.twin_part() if cell.sim else Cell(min(cell.real, self.real_demos), grounded=True)

    def cells(self) -> dict[str, dict[str, Cell]]:
        """By the part of the report that they go into, and their name there."""

        def alone(count: int) -> Cell:
            return Cell(count, real_share=1.0)

        mixed = {
            name: Cell(self.real_demos, self.sim_demos, *kind, real_share=self.real_share)
            for name, kind in SIMULATED.items()
        }
        both, chosen = mixed["both"], {name: cell for name, cell in mixed.items() if name in self.conditions}
        real_only = {"real_only": alone(self.real_demos)} if "real_only" in self.conditions else {}
        groups = {"conditions": real_only | chosen}
        if self.pixels:
            few = {f"{name}_25_75": Cell(25, 75, True, name, real_share=0.25) for name in ("human", "planner")}
            extras = {"second_question": {**few, f"real_{MANY}": alone(MANY)}}
        else:
            other = "plain" if Training.domain_label else "label"
            extras = {
                "sim_only": {name: replace(cell, real_share=0.0) for name, cell in chosen.items()},
                "other_mixing": {name: replace(cell, recipe=other) for name, cell in chosen.items()},
                "few_real": {f"both_{FEW}": replace(both, real=FEW), f"real_{MANY}": alone(MANY)},
            }
        groups |= {name: cells for name, cells in extras.items() if name in self.extras and cells}
        for key, values in self.sweep.items():
            changed = "real" if key == "real_demos" else key
            groups[f"sweep.{key}"] = {str(value): replace(both, **{changed: value}) for value in values}
            if key == "real_demos":
                groups["sweep.real_demos_alone"] = {str(value): alone(value) for value in values}
        return {name: cells for name, cells in groups.items() if cells}
