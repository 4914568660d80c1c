"""The command line: flags in, text or JSON out. Commands import what they need only when they run."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter

from groundtrip.cli import (
    advising,
    deployment,
    grounding,
    jobs,
    judging,
    learning,
    objects,
    reinforcing,
    scanning,
    videos,
    viewing,
)
from groundtrip.errors import GroundtripError, Terminated
from groundtrip.installation import check_mujoco

app = App(
    name="groundtrip",
    help="Fit a MuJoCo twin to a few teleoperated demos, generate more, and co-train a policy.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    help_format="plaintext",
)
COMMANDS: tuple[Callable[..., None], ...] = (
    *jobs.COMMANDS,
    *grounding.COMMANDS,
    *videos.COMMANDS,
    *objects.COMMANDS,
    *scanning.COMMANDS,
    *viewing.COMMANDS,
    *learning.COMMANDS,
    *reinforcing.COMMANDS,
    *judging.COMMANDS,
    *advising.COMMANDS,
    *deployment.COMMANDS,
)
NEED_NO_SIMULATOR = ("compare", "--help", "-h", "--version")
for position, command in enumerate(COMMANDS):
    app.command(command, sort_key=position)


def execute(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    try:
        if arguments and arguments[0] not in NEED_NO_SIMULATOR:
            check_mujoco()
        app(list(arguments), exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _refuse(f"{error} See groundtrip --help.")
    except GroundtripError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(f"{error}. Check the path, its permissions and the free disk space.")
    return 0


def _refuse(message: str) -> int:
    from groundtrip.cli.output import printable

    print(f"groundtrip: {printable(' '.join(message.split()))}", file=sys.stderr)
    return 2


def main() -> None:
    app.suppress_keyboard_interrupt = False
    try:
        sys.exit(execute(sys.argv[1:]))
    except KeyboardInterrupt as stop:
        with suppress(OSError):  # The terminal may have hung up.
            message = "groundtrip: interrupted. The same command goes on from what was finished."
            print(message, file=sys.stderr, flush=True)
        code = 128 + (stop.number if isinstance(stop, Terminated) else signal.SIGINT)
        os._exit(code)  # A normal exit would wait for the worker threads.
