"""What a fit begins with. Plain things share no points, so a table, a room and a visual hull are added."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array, stream
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.world.scans.poses import Photo, Survey

ON_THE_TABLE, IN_THE_ROOM, IN_THE_HULL, MOST_POINTS = 2500, 1200, 3000, 10_000
TABLE, ROOM, MIDDLE = 2.0, 2.0, 0.55  # Radii, in a levelled survey's unit.
UNLIKE = 14  # Levels by which a pixel differs from all of its picture's rim, if it shows a thing.


def seeded(survey: Survey) -> Splats:
    """The first `ON_THE_TABLE` lie in the table."""
    rng = stream(0, "seeds")
    radii, heights = TABLE * np.linspace(0.02, 1, ON_THE_TABLE), np.linspace(0, 0.95, IN_THE_ROOM)
    table, room = _spiral(radii, 0 * radii), ROOM * _spiral(np.sqrt(1 - heights**2), heights)
    hull = _visual_hull(survey, rng)
    shared = rng.permutation(np.flatnonzero(np.linalg.norm(survey.points, axis=1) < 10))[:MOST_POINTS]
    things = np.vstack([hull, survey.points[shared]])
    means = np.vstack([table, room, things])
    widths = np.concatenate([_spacing(table), _spacing(room), np.minimum(_spacing(things), 0.02)])
    scales = np.repeat(widths[:, None], 3, axis=1)
    scales[:ON_THE_TABLE, 2] = 1e-3
    colors = np.vstack([_usual_colors(np.vstack([table, room, hull]), survey), survey.colors[shared]]) / 255
    logits = np.concatenate([np.full(len(table) + len(room), 2.0), np.zeros(len(things))])
    upright = Rotation.identity(len(means)).as_quat(scalar_first=True)
    return Splats(means, np.log(scales), upright, logits, colors, np.zeros((len(means), 3, 3)))


def _spiral(radii: Array, heights: Array) -> Array:
    turns = np.pi * (3 - np.sqrt(5)) * np.arange(len(radii))
    return np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])


def _spacing(points: Array) -> Array:
    return np.asarray(0.7 * KDTree(points).query(points, 4)[0][:, 1:].mean(axis=1) + 1e-4)


def _visual_hull(survey: Survey, rng: np.random.Generator) -> Array:
    """Points in the middle that nearly no photo shows in the colors of its rim."""
    points, misses = rng.uniform([-MIDDLE, -MIDDLE, 0], MIDDLE, (120_000, 3)), np.zeros(120_000)
    photos = survey.photos[:: max(len(survey.photos) // 24, 1)]
    for photo in photos:
        rim = np.concatenate([photo.picture[[0, -1], ::6].reshape(-1, 3), photo.picture[::6, [0, -1]].reshape(-1, 3)])
        shaded = np.concatenate([rim * shade for shade in (1.1, 1, 0.85, 0.7, 0.55)])
        misses += ~(KDTree(shaded).query(np.nan_to_num(_colors(points, photo), nan=rim[0, 0]))[0] > UNLIKE)
        points, misses = points[misses < 0.25 * len(photos)], misses[misses < 0.25 * len(photos)]
    return points[:IN_THE_HULL]


def _colors(points: Array, photo: Photo) -> Array:
    """NaN for those out of its view."""
    seen, colors = photo.camera.project(points), np.full((len(points), 3), np.nan)
    inside = (seen > 0).all(axis=1) & (seen[:, :2] < photo.camera.size).all(axis=1)
    colors[inside] = photo.picture[*seen[inside, 1::-1].astype(int).T]
    return colors


def _usual_colors(points: Array, survey: Survey) -> Array:
    samples = np.array([_colors(points, photo) for photo in survey.photos])
    samples[0, np.isnan(samples).all(axis=(0, 2))] = np.nanmedian(samples, axis=(0, 1))
    return np.asarray(np.nanmedian(samples, axis=0))
