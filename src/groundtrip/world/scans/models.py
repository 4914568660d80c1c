"""A scanned object as an MJCF that carries its own Gaussians."""

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from groundtrip.arrays import Array
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.layers import SPLATS

DENSITY = 500.0  # Kilograms a cubic meter: about that of wood, and of hollow plastic things with parts inside.
SOLE = 0.0005  # It stands on a box this much lower, since a mesh of many corners rocks on a plane.
MOST_GAUSSIANS = 15_000


def object_spec(vertices: Array, splats: Splats, mass: float | None) -> mujoco.MjSpec:
    """In meters. Its mass is spread evenly."""
    spec = mujoco.MjSpec()
    spec.add_mesh(name="shape", uservert=np.maximum(vertices, [-np.inf, -np.inf, SOLE]).ravel())
    color = np.clip(np.average(splats.colors, axis=0, weights=splats.opacities), 0, 1)
    mass = mass or DENSITY * ConvexHull(vertices).volume
    body = spec.worldbody.add_body(name="object")
    body.add_geom(name="shape", type=mujoco.mjtGeom.mjGEOM_MESH, meshname="shape", mass=mass, rgba=[*color, 1])
    low, high = np.quantile(vertices[vertices[:, 2] < SOLE, :2], [0, 1], axis=0)
    half_size, middle = np.append(0.35 * (high - low) + SOLE, SOLE), np.append((low + high) / 2, SOLE)
    body.add_geom(name="sole", type=mujoco.mjtGeom.mjGEOM_BOX, size=half_size, pos=middle, mass=0, rgba=[*color, 1])
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    spec.add_text(name=SPLATS, data=splats.thinned(MOST_GAUSSIANS).transformed(np.eye(3), -centre).as_text())
    return spec
