"""Fit how the arm looks through a camera: its colors, the light, the shadow and the sensor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from groundtrip.arrays import Array
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.render.rasterizer import Lighting, add_sensor_noise
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin


def with_surfaces(twin: Twin, view: View, pictures: Array, angles: Array, things: Mapping[str, Array]) -> View:
    """Fit the light, each geom's color, the shadow and the sensor to pictures of the arm at the given angles."""
    scenario = Scenario(angles[0], ())
    rig = replay_rig(twin, [Scenario(angles[0], (Item(*np.ones((3, 3))),))])
    studio = SceneRenderer(rig.model, twin.robot, rig.task, scenario, twin.table or 0.0)
    qpos = np.tile(studio.qpos, (len(angles), 1))
    twin.robot.set_pose(qpos, angles)

    def shoot(one: View, white: bool = False) -> tuple[Array, Array]:
        surfaces = studio.surfaces(one)
        surfaces.colors[:] = 255 if white else surfaces.colors
        shots = [studio.picture(one, surfaces, row) for row in qpos]
        return np.array([shot.color for shot in shots]), np.array([shot.geoms for shot in shots])

    # A white arm lit along one axis shows that component of its normals.
    lit = [shoot(replace(view, lighting=Lighting(0.45 * axis, 0.5, 0.0)), white=True) for axis in np.eye(3)]
    geoms = lit[0][1]
    inside = minimum_filter(geoms, (1, 3, 3)) >= 0
    normals, real, owners = (
        np.column_stack([(c[..., 0][inside] / 255 - 0.5) / 0.45 for c, _ in lit]),
        pictures[inside].astype(float),
        geoms[inside],
    )
    dark = studio.model.geom_rgba[:, :3].sum(axis=1) < 0.7
    if (bright := ~dark[owners]).sum() < 100:
        return replace(view, colors=things)
    level, *slopes = np.linalg.lstsq(
        np.column_stack([np.ones(bright.sum()), normals[bright]]), real[bright].mean(axis=1)
    )[0]
    light = np.array(slopes) / np.maximum(level, 1)
    light *= 0.5 / np.maximum(np.linalg.norm(light), 0.5)
    albedo = real / (1 + normals @ light)[:, None]
    colors = dict(things)
    for geom in np.flatnonzero(studio.labels == 1):
        own = owners == geom if (owners == geom).sum() > 10 * len(pictures) else dark[owners] == dark[geom]
        if own.any():  # Where outlines disagree, other things show through: lean away from them.
            ranked = albedo[own][
                np.argsort(np.abs(albedo[own] - (0 if dark[geom] else np.median(albedo[bright], axis=0))).sum(axis=1))
            ]
            colors[studio.names[geom]] = np.median(ranked[: len(ranked) * 2 // 3 + 1], axis=0)
    view = replace(view, colors=colors, lighting=Lighting(light, 1.0, 0.5))

    shaded, plain = shoot(view)[0], shoot(replace(view, lighting=replace(view.lighting, shadow=0.0)))[0]
    away, shadow = maximum_filter(geoms, (1, 7, 7)) < 0, (shaded != plain).any(axis=3)
    ratio = pictures.sum(axis=3) / (plain.sum(axis=3) + 1.0)
    strength = float(np.clip(1 - np.median(ratio[away & shadow]), 0, 0.7)) if (away & shadow).any() else 0.1
    edge = (maximum_filter(geoms, (1, 3, 3)) >= 0) & ~inside

    def edge_error(blur: float) -> float:
        soft = np.array(
            [add_sensor_noise(picture, np.ones(3), blur, np.zeros(picture.size, np.float32)) for picture in plain]
        )
        return float(np.abs(soft[edge] - pictures[edge].astype(float)).mean())

    fine = np.diff(pictures.astype(np.float32) - (plain if view.camera.arm is None else 0), 2, axis=2)[away[:, :, 1:-1]]
    return replace(
        view,
        lighting=replace(view.lighting, shadow=strength),
        blur=min((0.0, 0.4, 0.6, 0.8), key=edge_error),
        noise=float(np.sqrt(np.mean(np.minimum(fine**2, np.quantile(fine**2, 0.9))) / 6)),
        exposure=float(min(np.std([np.median(r[a]) for r, a in zip(ratio, away, strict=True) if a.any()]), 0.1)),
    )
