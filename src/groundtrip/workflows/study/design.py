"""What a study compares."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from groundtrip.errors import GroundtripError
from groundtrip.policy.settings import Training
from groundtrip.settings_file import list_of, number, one_of, read_settings, whole
from groundtrip.workflows.tasks import BehaviorName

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
RULES = {
    "world_seeds": list_of(range(1, 21), whole(0, 10**9 - 1)),
    "training_seeds": whole(1, 20),
    "real_demos": whole(5, 1000),
    "sim_demos": whole(1, 100_000),
    "trials": whole(2, 10_000),
    "steps": whole(1, 10**6),
    "real_share": number(0.01, 0.99),
    "conditions": list_of(range(1, 6), one_of(*CONDITIONS)),
    "extras": list_of(_SOME, one_of(*EXTRAS)),
    "sweep.real_demos": list_of(_SOME, whole(5, 1000)),
    "sweep.real_share": list_of(_SOME, number(0, 1)),
    "sweep.width": list_of(_SOME, number(0, 30)),
    "sweep.recipe": list_of(_SOME, one_of(*RECIPES)),
}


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


@dataclass(frozen=True)
class Study:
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
        values = read_settings(path, RULES)
        sweep = {key.removeprefix("sweep."): values.pop(key) for key in list(values) if key.startswith("sweep.")}
        given: dict[str, Any] = {k: tuple(dict.fromkeys(v)) if isinstance(v, list) else v for k, v in values.items()}
        if "extras" in given and any((name == "second_question") != self.pixels for name in given["extras"]):
            raise GroundtripError(
                f"{path} asks for extras of another study: second_question goes with --pixels, the rest without."
            )
        return replace(self, **given, sweep=sweep)

    def training(self, cell: Cell, seed: int) -> Training:
        usual = Training(steps=self.steps, width=NETWORK_WIDTH, seed=seed, choose_share=cell.real_share is None)
        return replace(usual, real_share=cell.real_share or 0.0, **RECIPES.get(cell.recipe or "", {}))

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
