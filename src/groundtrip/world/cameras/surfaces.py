"""Fit how the arm looks through a camera: its colors and textures, the light, the shadow and the sensor."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, thinned
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.rig.scenario import Item, Scenario
from groundtrip.sim.render.rasterizer import Picture, Surfaces, background, surface_points
from groundtrip.sim.render.scene_renderer import LABELS, SceneRenderer
from groundtrip.sim.render.textures import Textures
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.look import paint, shadow
from groundtrip.world.cameras.look.aligning import aligned
from groundtrip.world.cameras.look.cables import fit_cables
from groundtrip.world.cameras.look.samples import Moment, samples_of
from groundtrip.world.cameras.look.sensor import with_sensor

MOST_FRAMES, SENSOR_FRAMES = 96, 12
ALIGNMENTS = 2


def with_surfaces(
    twin: Twin, view: View, pictures: Array, angles: Array, things: Mapping[str, Array], hidden: Array | None = None
) -> View:
    """Fit the look to pictures of the arm at the given angles.

    `things` are colors of other things, to keep. `hidden` marks the pixels in which those may cover the arm.
    """
    rig = replay_rig(twin, [Scenario(angles[0], (Item(*np.ones((3, 3))),))])
    renderer = SceneRenderer(rig.model, twin.robot, rig.task, Scenario(angles[0], ()), twin.table or 0.0)
    qpos = np.tile(renderer.qpos, (len(angles), 1))
    twin.robot.set_pose(qpos, angles)

    some = list(thinned(range(len(qpos)), MOST_FRAMES))
    pictures, angles, qpos = pictures[some], angles[some], qpos[some]
    surfaces = renderer.surfaces(view)
    moments = [_moment(renderer, view, surfaces, picture, row) for picture, row in zip(pictures, qpos, strict=True)]
    for moment, covered in zip(moments, () if hidden is None else hidden[some], strict=False):
        moment.seen.geoms[covered] = -1

    view = _with_paint(replace(view, colors=things), renderer, moments)
    view = _with_shadow(view, renderer, moments, twin.table or 0.0)
    for _ in range(ALIGNMENTS):
        drawn = _drawn(renderer, view, qpos)
        warped = [
            replace(one, picture=aligned(one.picture, own.color)) for one, own in zip(moments, drawn, strict=True)
        ]
        view = _with_paint(view, renderer, warped)

    drawn = _drawn(renderer, view, qpos)
    if view.camera.arm is None and view.backdrop is not None:
        view = replace(view, cables=fit_cables(twin.robot, view.camera, twin.table or 0.0, angles, pictures, drawn))
    rows = list(thinned(range(len(qpos)), SENSOR_FRAMES))
    clean, geoms = np.array([drawn[row].color for row in rows]), np.array([drawn[row].geoms for row in rows])
    return with_sensor(view, pictures[rows], clean, geoms >= 0)


def _moment(renderer: SceneRenderer, view: View, surfaces: Surfaces, picture: Array, qpos: Array) -> Moment:
    camera, positions, rotations = renderer.staged(view, qpos)
    seen = surface_points(camera, renderer.shapes, positions, rotations)
    return Moment(camera, positions, rotations.copy(), picture, background(camera, surfaces), seen)


def _drawn(renderer: SceneRenderer, view: View, qpos: Array) -> list[Picture]:
    surfaces = renderer.surfaces(view)
    return [renderer.picture(view, surfaces, row) for row in qpos]


def _with_shadow(view: View, renderer: SceneRenderer, moments: list[Moment], floor: float) -> View:
    is_fixed = view.camera.arm is None
    fit = shadow.ShadowFit(renderer.shapes, floor, thinned(moments, shadow.MOST_FRAMES), is_fixed)
    cast = fit.best()
    lighting = replace(view.lighting, shadow=cast.shadow, softness=cast.softness, slant=cast.slant)
    backdrop = fit.unshaded(view.backdrop, lighting) if is_fixed and view.backdrop is not None else view.backdrop
    return replace(view, lighting=lighting, backdrop=backdrop)


def _with_paint(view: View, renderer: SceneRenderer, moments: list[Moment]) -> View:
    samples = samples_of(moments, renderer.labels[:-1] == LABELS.index("arm"))
    if len(samples) < 10 * paint.FEWEST_SAMPLES:
        return view
    light = paint.fit_lighting(samples, view.camera.arm is None)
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
        lighting=replace(view.lighting, light=light.light, ambient=light.ambient, gradient=light.gradient),
    )
