"""Write reference.md from the source: python docs/reference.py"""

import inspect
from pathlib import Path

import groundtrip as gt
from groundtrip.cli import COMMANDS, app
from groundtrip.tasks import rules

PARTS_OF_A_TASK = {
    "At the top": rules.FILE_RULES,
    "In each entity": rules.ENTITY_RULES,
    "In each stage": rules.STAGE_RULES,
    "In a file of overrides, which has no version": rules.OVERRIDE_RULES,
}


def table(titles, rows):
    lines = [titles, ["---"] * len(titles), *rows]
    return [*("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines), ""]


def flag_row(argument):
    name = next((name for name in argument.names if name.startswith("-")), argument.names[0])
    default = argument.field_info.default
    is_plain = type(default) in (int, float, str) or isinstance(default, Path)
    return [f"`{name}`", "required" if argument.required else f"`{default}`" * is_plain, argument.parameter.help or ""]


def commands():
    shared = {}
    for command in COMMANDS:
        name, own, groups = command.__name__.replace("_", "-"), [], {}
        for argument in app[name].assemble_argument_collection(default_parameter=app.default_parameter):
            group = argument.parameter.group[0].name
            if not argument.children:
                (own if group in ("Arguments", "Parameters") else groups.setdefault(group, [])).append(
                    flag_row(argument)
                )
        links = ", ".join(f"[{group.lower()}](#{group.lower().replace(' ', '-')})" for group in groups)
        yield from [
            f"### `{name}`",
            "",
            inspect.getdoc(command) + f" It also takes the flags for {links}." * bool(links),
            "",
        ]
        yield from table(["Argument", "Default", "Means"], own)
        shared |= groups
    yield from ["## Shared flags", ""]
    for group, rows in shared.items():
        yield from [f"### {group}", "", *table(["Flag", "Default", "Means"], rows)]


def public_row(name):
    value = getattr(gt, name)
    takes_arguments = not (
        inspect.isclass(value) and ("__init__" not in vars(value) or getattr(value, "_is_protocol", 0))
    )
    names = [name for name in inspect.signature(value).parameters if name[0] != "_"] if takes_arguments else []
    summary = " ".join(inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0].split())
    summary = "" if summary.startswith(f"{name}(") else summary  # What a dataclass writes for itself.
    return [f"`{name}`", ", ".join(f"`{one}`" for one in names), summary]


def reference():
    lines = ["# Reference", "", "This page is made from the source. [Concepts](concepts.md) explains the terms.", ""]
    lines += ["## Commands", "", *commands(), "## The task file", "", "[Tasks](tasks.md) says what each key does.", ""]
    for title, keys in PARTS_OF_A_TASK.items():
        lines += [f"### {title}", "", *table(["Key", "Takes"], [[f"`{key}`", rule[1]] for key, rule in keys.items()])]
    lines += ["## Python", "", "Each is a name in `groundtrip`. `help()` gives the types and the defaults.", ""]
    return "\n".join(
        [*lines, *table(["Name", "Arguments", "Summary"], map(public_row, sorted(gt.__all__, key=str.lower)))]
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(reference(), encoding="utf-8")
