"""Everything that a release promises by name: the Python API, the flags, and the keys of `--json`.

To record a new release, run `python tests/released/surface.py` and commit the lines that it adds.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import shutil
import tempfile
from pathlib import Path

import groundtrip as gt
from groundtrip.cli import COMMANDS, app, execute

HERE = Path(__file__).parent
STORED = HERE.parent / "stored" / "1"
RUN_SETTINGS = gt.RunSettings(  # Those of the stored run.
    generation=gt.Generation(2), training=gt.Training(steps=300, width=16, depth=2), evaluation=gt.Evaluation(2)
)
# The keys of these objects are data: names of policies, failures, slices and the like.
KEYED_BY_DATA = {"policies", "failures", "slices", "rollouts", "first_commands", "by_source", "kept_by_speed", "fixes"}
# What these hold depends on how the trials went.
OPAQUE = {"values", "collection_plan", "exits", "exploits", "replay_failures"}
COMMAND_LINES = {
    "inspect": "inspect demos",
    "fit an object": "fit tosses.csv --model cube.xml --out fitted",
    "replay": "replay demos --twin run",
    "reconstruct": "reconstruct demos --twin run --episodes 0",
    "generate": "generate demos --twin run --scene run/scene --count 2 --out sim",
    "mix": "mix demos run/sim --real-share 0.5 --out mixed",
    "train": "train --real demos --sim run/sim --steps 2 --out trained",
    "run": "run demos --count 2 --steps 2 --trials 2 --out run",
    "evaluate": "evaluate run/policy run/policy_real_only --on standin:3 --trials 5 --out trials.csv",
    "evaluate on a robot": "evaluate run --on session/robot.toml --trials 1 --out robot.csv",
    "evaluate with --dry-run": "evaluate run --on session/robot.toml --dry-run",
    "compare": "compare trials.csv",
    "style": "style run/sim demos",
    "excite": "excite demos --twin run --seconds 5 --out excite.csv",
    "export": "export run --out plain.xml",
    "diagnose": "diagnose run --rollouts trials-rollouts/policy",
    "improve": "improve run --rollouts trials-rollouts/policy --count 2 --steps 2 --twin-trials 2 --out next",
    "study": "study study.toml --out study --workers 1",
}


def python_names() -> set[str]:
    """Each public name, with its fields and methods, and each argument with its place and whether it is optional."""
    lines = set()
    for name in gt.__all__:
        value = getattr(gt, name)
        lines.add(name)
        if not inspect.isclass(value):
            lines |= _arguments(name, value)
            continue
        if "__init__" in vars(value) and not getattr(value, "_is_protocol", False):
            lines |= _arguments(name, value)
        fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        lines |= {f"{name}.{field}" for field in fields}
        for owner in value.__mro__:
            if not owner.__module__.startswith("groundtrip"):
                continue
            for member in (member for member in vars(owner) if not member.startswith("_")):
                lines.add(f"{name}.{member}")
                if inspect.isfunction(getattr(value, member)) and member not in fields:
                    lines |= _arguments(f"{name}.{member}", getattr(value, member))
    return lines


def _arguments(name, function) -> set[str]:
    lines = set()
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        lines.add(f"{name}({argument.name})")
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            lines.add(f"{name}({argument.name}) at {place}")
        if argument.default is not argument.empty:
            lines.add(f"{name}({argument.name}) optional")
    return lines


def flags() -> set[str]:
    lines = set()
    for command in COMMANDS:
        name = command.__name__.replace("_", "-")
        lines.add(name)
        for argument in app[name].assemble_argument_collection(default_parameter=app.default_parameter):
            if argument.children:
                continue
            names = [flag for flag in argument.names if flag.startswith("-")] or [f"argument {argument.index}"]
            lines |= {f"{name} {flag}" for flag in names}
            if not argument.required:
                lines.add(f"{name} {names[0]} optional")
    return lines


def json_keys(folder: Path) -> set[str]:
    """Run each command on a copy in `folder` of the stored work. `run` prints what `fit` and `demo` do."""
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    lines = set()
    with contextlib.chdir(folder):
        for name, line in COMMAND_LINES.items():
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert execute([*line.split(), "--json"]) == 0, line
            lines |= {f"{name}: {path}" for path in _paths(json.loads(printed.getvalue()))}
    return lines


def _paths(value, parent=""):
    if isinstance(value, list):
        for entry in value:
            yield from _paths(entry, parent)
    elif isinstance(value, dict):
        keyed_by_data = parent.rpartition(".")[2] in KEYED_BY_DATA
        for key, entry in value.items():
            path = f"{parent}.{'*' if keyed_by_data else key}".lstrip(".")
            if not keyed_by_data:
                yield path
            if key not in OPAQUE:
                yield from _paths(entry, path)


def promised(name: str) -> set[str]:
    return set((HERE / f"{name}.txt").read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in (("python", python_names()), ("flags", flags()), ("json", json_keys(Path(scratch)))):
            (HERE / f"{name}.txt").touch()
            (HERE / f"{name}.txt").write_text("\n".join(sorted(lines | promised(name))) + "\n", encoding="utf-8")
