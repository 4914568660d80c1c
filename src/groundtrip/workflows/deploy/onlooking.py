"""Watch the robot that a TOML file names, and never move it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from groundtrip.adapters.onlooker import Glimpse, watched
from groundtrip.adapters.robot_file import RobotFile
from groundtrip.adapters.wiring import Wiring
from groundtrip.errors import GroundtripError
from groundtrip.sim.twin import Twin
from groundtrip.standin.device import StandInDevice
from groundtrip.workflows.deploy.robots import device_of


@contextmanager
def onlooking(path: Path, twin: Twin) -> Iterator[Callable[[], Glimpse]]:
    device = device_of(RobotFile.read(path))
    wiring = Wiring.of(device, twin)
    if not isinstance(device, StandInDevice):
        with watched(device, wiring) as look:
            yield look
        return
    device.connect()
    if not Glimpse.of(device.get_observation(), device, wiring).pictures:
        raise GroundtripError(f"The stand-in of {path} has no camera. Add camera = true under [robot].")
    yield lambda: Glimpse.of(device.get_observation(), device, wiring)
