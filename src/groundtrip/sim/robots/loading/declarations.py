"""Effectors that a TOML file beside the model declares, and those that the model's limbs imply."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from groundtrip.errors import GroundtripError
from groundtrip.sim.robots.effectors import EFFECTOR
from groundtrip.sim.robots.loading.sensor_file import SensorEntry, sensor_entries
from groundtrip.sim.robots.outlines import joints_above


@dataclass(frozen=True)
class Declared:
    """A model's declared effectors and sensors."""

    grippers: tuple[str, ...] = ()  # The joints that open them.
    sites: tuple[str, ...] = ()  # Of the effectors with no gripper.
    sensors: tuple[SensorEntry, ...] = ()

    def prefixed(self, prefixes: Sequence[str]) -> "Declared":
        """The same for several copies of the model."""
        return Declared(
            tuple(prefix + joint for prefix in prefixes for joint in self.grippers),
            tuple(prefix + site for prefix in prefixes for site in self.sites),
            self.sensors,
        )


def read_declared(model_path: Path, spec: mujoco.MjSpec) -> Declared:
    """What NAME.toml says of the model NAME.xml or NAME.urdf, if there is such a file."""
    path = model_path.with_suffix(".toml")
    if not path.is_file():
        return Declared()
    example = 'Write it like effectors = [{ gripper = "JOINT" }, { site = "SITE" }].'
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise GroundtripError(f"Cannot read {path}: {error}. {example}") from error
    effectors = tables.get("effectors", [])
    choices = {"gripper": [joint.name for joint in spec.joints], "site": [site.name for site in spec.sites]}
    declared: dict[str, list[str]] = {key: [] for key in choices}
    for effector in effectors if isinstance(effectors, list) else [effectors]:
        if not isinstance(effector, dict) or list(effector) not in (["gripper"], ["site"]):
            raise GroundtripError(f"{path} declares the effector {effector!r}. {example}")
        [(key, name)] = effector.items()
        if name not in choices[key]:
            raise GroundtripError(
                f"{path} names the {key} {name!r}, which the model lacks. Choose from {choices[key]}."
            )
        declared[key].append(name)
    return Declared(tuple(declared["gripper"]), tuple(declared["site"]), sensor_entries(path, tables))


def mark_effectors(
    spec: mujoco.MjSpec, model: mujoco.MjModel, sites: Sequence[str], limb_joints: list[int], jaws: list[int]
) -> None:
    """Add a site for each declared one or, with none declared, at the end of each limb that has no gripper."""
    for name in sites:
        site = model.site(name)
        spec.bodies[site.bodyid[0]].add_site(name=name + EFFECTOR, pos=site.pos, quat=site.quat, group=4)
    if sites or any(site.name.endswith(EFFECTOR) for site in spec.sites):
        return
    chains = [joints_above(model, model.jnt_bodyid[joint]) for joint in (*limb_joints, *jaws)]
    for joint in limb_joints:
        if not any(joint in chain[:-1] for chain in chains):
            _mark_end(spec, model, int(model.jnt_bodyid[joint]))


def _mark_end(spec: mujoco.MjSpec, model: mujoco.MjModel, link: int) -> None:
    """The end of a limb is the site, or else the shape, that lies farthest out on its last link."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    sites = data.site_xpos[model.body_weldid[model.site_bodyid] == link]
    shapes = data.geom_xpos[model.body_weldid[model.geom_bodyid] == link]
    points = np.vstack([sites if len(sites) else shapes, data.xpos[link]]) - data.xpos[link]
    farthest = points[np.argmax(np.linalg.norm(points, axis=1))]
    name = model.body(link).name or f"body{link}"
    spec.bodies[link].add_site(name=name + EFFECTOR, pos=farthest @ data.xmat[link].reshape(3, 3), group=4)
