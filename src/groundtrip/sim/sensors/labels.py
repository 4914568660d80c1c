"""Exact labels from the simulator: poses, contacts and forces."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from groundtrip.arrays import Array
from groundtrip.sim.robots.robot import Robot

_FOUND_AND_FORCE, _NET_FORCE = 0b11, 3  # The contact sensor's data fields and its reduction.


def _touchers(robot: Robot) -> dict[str, str]:
    """The body behind each thing that an item can touch."""
    model, sites = robot.model, {"fixed_jaw": "tool", "moving_jaw": "jaw_tip"}
    jaws = {
        arm.prefix + jaw: model.body(model.site(arm.prefix + site).bodyid[0]).name
        for arm in robot.arms
        for jaw, site in sites.items()
    }
    return {**jaws, "support": ""}  # All that it touches, less the jaws.


def label_names(robot: Robot, slots: int) -> dict[str, list[str]]:
    pairs = [f"item{slot}.{other}" for slot in range(slots) for other in _touchers(robot)]
    pose = ("x", "y", "z", "qw", "qx", "qy", "qz")
    return {
        "label.poses": [f"item{slot}.{name}" for slot in range(slots) for name in pose],
        "label.contacts": pairs,
        "label.forces": [f"{pair}.{axis}" for pair in pairs for axis in "xyz"],
    }


def add_label_sensors(spec: mujoco.MjSpec, robot: Robot, slots: int) -> None:
    body = mujoco.mjtObj.mjOBJ_BODY
    for slot in range(slots):
        for name, other in _touchers(robot).items():
            sensor = spec.add_sensor(name=f"label.item{slot}.{name}", type=mujoco.mjtSensor.mjSENS_CONTACT)
            sensor.reftype, sensor.refname = body, f"item{slot}"
            if other:
                sensor.objtype, sensor.objname = body, other
            sensor.intprm[:3] = [_FOUND_AND_FORCE, _NET_FORCE, 1]


def read_labels(batch: Batch, robot: Robot, slots: int) -> dict[str, Array]:
    """Forces are those on the item, in newtons in the base's frame."""
    items = [batch.body(f"item{slot}") for slot in range(slots)]
    count = 2 * len(robot.arms) + 1
    touches = batch.bind("sensordata")[:, -4 * slots * count :].reshape(batch.nsim, slots, count, 4).copy()
    touches[:, :, -1] -= touches[:, :, :-1].sum(axis=2)
    return {
        "label.poses": np.concatenate([part for item in items for part in (item.xpos, item.xquat)], axis=1),
        "label.contacts": (touches[..., 0] > 0.5).reshape(batch.nsim, -1).astype(float),
        "label.forces": touches[..., 1:].reshape(batch.nsim, -1),
    }
