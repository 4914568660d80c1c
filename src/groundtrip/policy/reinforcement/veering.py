"""Make pushed things veer. How a real one bears on the table is unknown, and that decides where it goes."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import stream
from groundtrip.sim.task import ItemBody, with_defaults
from groundtrip.sim.twin_rig import TwinRig

MOST = 0.5  # Meters sideways for each meter that it slides.


class Veering:
    """Call it after each frame. Each episode has its own leaning, which only steering by sight makes up for."""

    def __init__(self, rig: TwinRig, seeds: Sequence[int], width: float) -> None:
        model, self._qpos = rig.model, rig.simulator.batch.bind("qpos")
        items = with_defaults(rig.task).item_bodies
        pushed = {model.body(item.name).id for item in items if isinstance(item, ItemBody) and item.off_balance}
        roots = sorted({int(model.body_rootid[body]) for body in pushed})
        self._columns = np.add.outer(model.jnt_qposadr[model.body_jntadr[roots]], np.arange(2))
        self._leanings = min(width, 2) * np.array([stream(n, "veer").uniform(-MOST, MOST, len(roots)) for n in seeds])
        self._places = self._qpos[:, self._columns]

    def __call__(self) -> None:
        slid = self._qpos[:, self._columns] - self._places
        self._qpos[:, self._columns] += self._leanings[..., None] * slid[..., ::-1] * [-1, 1]
        self._places = self._qpos[:, self._columns]
