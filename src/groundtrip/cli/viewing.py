"""The viewer's command, and how other commands point to it."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, fields
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from cyclopts import validators

from groundtrip import storage
from groundtrip.cli.options import Hardware, Json, Reading, TaskPath, flag
from groundtrip.cli.output import show
from groundtrip.corrections.file import Corrections
from groundtrip.corrections.wording import set_by_hand
from groundtrip.errors import CorrectableError, GroundtripError
from groundtrip.installation import INSTALL_VIEWER

CORRECTABLE = ("camera_ungrounded", "geometry_implausible")


def view(
    target: Annotated[Path, flag("A run, a twin or a dataset.")],
    /,
    *,
    corrections: Annotated[
        Path | None, flag("The file that keeps what is set by hand: NAME-corrections.toml here, by default.")
    ] = None,
    dataset: Annotated[Path | None, flag("The demos of a run or a twin, if they have moved or are others.")] = None,
    twin: Annotated[Path | None, flag("To show beside a dataset. By default the stock model, with no cameras.")] = None,
    task: TaskPath = None,
    on: Annotated[Path | None, flag("A robot's TOML file, to line its cameras up. It is never moved.")] = None,
    port: Annotated[
        int, flag("On 127.0.0.1. If it is taken, the next free one.", validator=validators.Number(gte=0, lte=64000))
    ] = 8080,
    json: Json = False,
    reading: Reading = Reading(),
    hardware: Hardware = Hardware(),
) -> None:
    """See the twin beside the real video in a browser, and correct it by hand."""
    if not find_spec("viser"):
        raise GroundtripError(f"The viewer takes viser, which is missing. {INSTALL_VIEWER}")
    file = corrections or Path(f"{target.resolve().name}-corrections.toml")
    Corrections.read(file if file.exists() else None)  # The rest takes seconds to import.
    from groundtrip.viewer.app import serving
    from groundtrip.viewer.opening import Choices, open_target
    from groundtrip.workflows.deploy.onlooking import onlooking

    choices = Choices(dataset, twin, task, reading.read, reading == Reading(), hardware.robot, hardware.calibration)
    opened = open_target(target, choices)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        look = stack.enter_context(onlooking(on, opened.twin)) if on else None
        server = stack.enter_context(serving(opened, file, port, look))
        where = {"address": f"http://127.0.0.1:{server.get_port()}", "corrections": file}
        show(where, json, lambda _: ["Open {address}. Corrections go to {corrections}. Ctrl-C stops.".format(**where)])
        server.sleep_forever()


@dataclass(frozen=True)
class ViewCommand:
    """The command that opens the viewer on what another command worked on, read in the same way."""

    corrections: Path | None
    reading: Reading
    hardware: Hardware = field(default_factory=Hardware)

    def on(self, target: Path) -> str:
        path = f"./{target}" if str(target).startswith("-") else str(target)
        flags = ["--corrections", str(self.corrections)] if self.corrections else []
        if storage.kind_of(target) != "run":  # A run remembers.
            flags += [*_flags(self.reading), *_flags(self.hardware)]
        return shlex.join(["groundtrip", "view", path, *flags])

    @contextmanager
    def named(self, target: Path | None, run: Path | None = None) -> Iterator[None]:
        """Add it to an error that the viewer can help with. It opens the `run`, once that has a twin."""
        try:
            yield
        except CorrectableError as error:
            target = run if run and storage.kind_of(run / "twin") else target
            if target is None:
                raise
            raise GroundtripError(f"{error} To see it, and correct it: {self.on(target)}") from error

    def added_to(self, fit: Mapping[str, Any], out: Path) -> Mapping[str, Any]:
        """A fit's summary, with the command if part of the fit failed."""
        failed = any(finding["code"] in CORRECTABLE for finding in fit["findings"])
        return {**fit, "view": self.on(out)} if failed else fit


def _flags(given: Reading | Hardware) -> Iterator[str]:
    for option in fields(given):
        name, value = "robot" if option.name == "name" else option.name.replace("_", "-"), getattr(given, option.name)
        if value != option.default and name != "hold-out":
            yield f"--{name}" if value is True else f"--{name}={value}"


def with_corrections(summary: Mapping[str, Any], corrections: Corrections) -> Mapping[str, Any]:
    return {**summary, "corrections": set_by_hand(corrections)} if corrections else summary


COMMANDS = (view,)
