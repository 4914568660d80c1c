"""Lay Gaussians and a picture of meshes over each other, by depth."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

import mujoco
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.rasterizer import Picture
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import Layer, draw

SPLATS = "groundtrip.splats"  # A model's text that holds its Gaussians, around the middle of its bounding box.
RAISED = 0.02  # Only what a scan shows this far above the table can hide the robot,
BEFORE = 0.02  # and only if it is this much nearer.
SOLIDIFIED = 4.0  # A fit leaves plain surfaces half clear. Within its shape, an object is made this much denser.


def hidden_behind(picture: Picture, layer: Layer, backdrop: Array) -> None:
    """Put back the `backdrop`, which was drawn from `layer`, where that stands before the meshes."""
    hides = (layer.solid > 0.6) & (layer.depth < picture.depth - BEFORE)
    picture.color[hides], picture.depth[hides], picture.geoms[hides] = backdrop[hides], 0, -1


@dataclass(frozen=True, eq=False)
class ScannedBody:
    body: int
    geoms: Collection[int]
    splats: Splats

    def draw_over(self, picture: Picture, camera: Camera, position: Array, rotation: Array) -> None:
        """Its collision shape is in the picture already, and gives the labels, the depth and the shadow."""
        own = replace(camera, position=(camera.position - position) @ rotation, rotation=rotation.T @ camera.rotation)
        layer = draw(self.splats, own)
        is_own = np.isin(picture.geoms, list(self.geoms))
        shows = ((picture.geoms < 0) | (picture.depth > layer.depth) | is_own) & (layer.cover > 0.02)
        color, cover = layer.color[shows], layer.cover[shows][:, None]
        denser = np.where(is_own[shows][:, None], np.minimum(SOLIDIFIED, 1 / cover), 1)
        picture.color[shows] = np.minimum(denser * color + (1 - denser * cover) * picture.color[shows] + 0.5, 255)


def scanned_bodies(model: mujoco.MjModel, root: str) -> list[ScannedBody]:
    """Each entity's body of that name which comes with Gaussians."""
    found = []
    for text in range(model.ntext):
        prefix, is_scan, _ = mujoco.mj_id2name(model, mujoco.mjtObj.mjOBJ_TEXT, text).rpartition(SPLATS)
        body = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, prefix + root)
        if is_scan and body >= 0:
            content = model.text_data[model.text_adr[text] :][: model.text_size[text] - 1]
            geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] == body).tolist()
            found.append(ScannedBody(body, geoms, _decoded(bytes(content))))
    return found


@lru_cache(maxsize=16)
def _decoded(text: bytes) -> Splats:
    return Splats.from_text(text)
