"""Fit how the arm looks through a camera: its colors and textures, the light, the shadow and the sensor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, thinned
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.render.rasterizer import Lighting, background
from groundtrip.sim.render.scene_renderer import LABELS, SceneRenderer
from groundtrip.sim.render.textures import Textures
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.look import paint, shadow
from groundtrip.world.cameras.look.samples import Samples, samples_of
from groundtrip.world.cameras.look.sensor import with_sensor

SENSOR_FRAMES = 12


def with_surfaces(twin: Twin, view: View, pictures: Array, angles: Array, things: Mapping[str, Array]) -> View:
    """Fit the look to pictures of the arm at the given angles. `things` are colors of other things, to keep."""
    rig = replay_rig(twin, [Scenario(angles[0], (Item(*np.ones((3, 3))),))])
    renderer = SceneRenderer(rig.model, twin.robot, rig.task, Scenario(angles[0], ()), twin.table or 0.0)
    qpos = np.tile(renderer.qpos, (len(angles), 1))
    twin.robot.set_pose(qpos, angles)

    moments = [_moment(renderer, view, picture, row) for picture, row in zip(pictures, qpos, strict=True)]
    frames = (
        (renderer.surface_points(view, row), moment.picture, moment.background)
        for row, moment in zip(qpos, moments, strict=True)
    )
    samples = samples_of(frames, renderer.labels[:-1] == LABELS.index("arm"))
    view = _with_paint(replace(view, colors=things), renderer, samples, moments)

    some = thinned(moments, shadow.MOST_FRAMES)
    cast = shadow.ShadowFit(renderer.shapes, twin.table or 0.0, some, view.camera.arm is None).best()
    view = replace(view, lighting=replace(cast, light=view.lighting.light, ambient=view.lighting.ambient))

    rows, surfaces = list(thinned(range(len(qpos)), SENSOR_FRAMES)), renderer.surfaces(view)
    clean = [renderer.picture(view, surfaces, qpos[row]) for row in rows]
    colors, geoms = np.array([one.color for one in clean]), np.array([one.geoms for one in clean])
    return with_sensor(view, pictures[rows], colors, geoms >= 0)


def _moment(renderer: SceneRenderer, view: View, picture: Array, qpos: Array) -> shadow.Moment:
    camera, positions, rotations = renderer.staged(view, qpos)
    behind = background(camera, renderer.surfaces(view))
    covered = renderer.surface_points(view, qpos).geoms >= 0
    return shadow.Moment(camera, positions, rotations.copy(), picture, behind, covered)


def _with_paint(view: View, renderer: SceneRenderer, samples: Samples, moments: list[shadow.Moment]) -> View:
    if len(samples) < 10 * paint.FEWEST_SAMPLES:
        return view
    light = paint.fit_light(samples)
    if not (colors := paint.plain_colors(samples, light)):
        return view
    mesh, rows_of, textures = renderer.shapes.mesh, samples.by_geom(), {}
    lengths = dict(zip(mesh.geoms.tolist(), 2 * mesh.half_sizes.max(axis=1), strict=True))
    arm = mesh.geoms[renderer.labels[mesh.geoms] == LABELS.index("arm")]
    completed = paint.with_unseen(colors, samples, 255.0 * renderer.model.geom_rgba[:, :3], arm)
    for geom, plain in colors.items():
        distance = np.median([np.linalg.norm(moment.positions[geom] - moment.camera.position) for moment in moments])
        size = paint.texture_size(lengths[geom] * view.camera.focal / max(distance, 0.01))
        texture = paint.fit_texture(samples[rows_of[geom]], light, plain, size)
        textures[renderer.names[geom]], completed[geom] = paint.as_bytes(texture)
    return replace(
        view,
        colors={**view.colors, **{renderer.names[geom]: color for geom, color in completed.items()}},
        textures=view.textures | Textures(textures),
        lighting=Lighting(light, 1.0),
    )
