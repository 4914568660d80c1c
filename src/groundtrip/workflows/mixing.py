"""Mix real and simulated demos, having checked that nothing held out leaks in."""

from pathlib import Path
from typing import Any

from groundtrip import storage
from groundtrip.data.episode import Recording
from groundtrip.data.formats.lerobot.writer import Version
from groundtrip.data.mixing import write_mix


def mix(
    real: Recording, sim: Recording, out: Path | str, real_share: float, version: Version = "v3.0"
) -> dict[str, Any]:
    """Write one LeRobot dataset in which `real_share` of the frames are real, with the features that both have."""
    storage.check_output(
        Path(out), "dataset", *(Path(side.path) for side in (real, sim) if side.path), contents="a mix"
    )
    if storage.kind_of(folder := Path(sim.path) / "meta" / "twin") == "twin":
        from groundtrip.sim.twin import Twin  # The simulator takes a second to import.

        Twin.load(folder).check_leak(real, sim.ancestors)
    return write_mix(real, sim, real_share, Path(out), version)
