"""A task in Python: pull a drawer open by its handle.

groundtrip run DATASET --task examples/drawer.py --behavior planner --out drawer
"""

from dataclasses import dataclass

import mujoco
import numpy as np

import groundtrip as gt

HANDLE = np.array([0.03, 0.012, 0.024])  # The fingers close across its y.
TRAVEL = 0.05


@dataclass(frozen=True)
class Drawer:
    home: np.ndarray
    table: float
    slots = 1
    seconds = 8.0

    def build(self, spec):
        box = mujoco.mjtGeom.mjGEOM_BOX
        cabinet = spec.worldbody.add_body(name="cabinet", mocap=True)
        top = cabinet.add_geom(type=box, size=[0.04, 0.05, 0.002], pos=[0.08, 0, 0.014], rgba=[0.55, 0.4, 0.3, 1])
        gt.make_support(top)
        drawer = cabinet.add_body(name="item0")  # An item is a body with this name.
        drawer.add_joint(
            type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[-1, 0, 0], range=[0, 0.07], damping=3, frictionloss=0.2
        )
        tray = drawer.add_geom(
            type=box, size=[0.04, 0.045, 0.01], pos=[0.075, 0, 0], rgba=[0.8, 0.65, 0.45, 1], mass=0.1
        )
        handle = drawer.add_geom(type=box, size=HANDLE / 2, rgba=[0.85, 0.25, 0.2, 1], mass=0.01)
        gt.make_graspable(tray)
        gt.make_graspable(handle)

    def draw(self, rng, spread):
        """The cabinet stands in a 4 cm square in front of the arm, or up to `spread` beyond it."""
        offset = rng.uniform(-0.02 - spread, 0.02 + spread, 2)
        closed = np.array([0.25 + offset[0], offset[1], self.table + 0.025])
        handle = gt.Item(closed, closed - [TRAVEL, 0, 0], HANDLE, slides=True)
        return gt.Scenario(self.home, (handle,), slice="inside" if np.abs(offset).max() <= 0.02 else "outside")

    def place(self, batch, scenarios):
        batch.bind("mocap_pos")[:, 0] = [scenario.items[0].position for scenario in scenarios]

    def judge(self, scenario, trace):
        """The drawer must still be open once the scene has settled."""
        short = max(trace.positions[-1, 0, 0] - scenario.items[0].goal[0], 0.0)
        return gt.Outcome(short < 0.01, None if short < 0.01 else "not opened", short)


def make_task(twin):
    return Drawer(twin.home, twin.table or 0.0)
