"""Open the folder that `scan` wrote."""

from pathlib import Path

import numpy as np

from groundtrip import storage
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.ply import read_ply

WHOLE = "scan.ply"


def load_bench(folder: Path) -> Splats:
    """Levelled, in the unit that `with_scan` takes."""
    with storage.opened(folder, "scan") as stored:
        if stored["summary"]["kind"] != "bench":
            raise GroundtripError(f"{folder} holds an object's scan. Name it as a task's model, or scan with --bench.")
        return read_ply(folder / WHOLE).transformed(np.eye(3), np.zeros(3), 1 / stored["unit"])
