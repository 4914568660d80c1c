"""The light's direction, and the color and texture of each geom under it."""

from collections.abc import Mapping

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.sim.render.rasterizer import Lighting
from groundtrip.sim.render.shading import LEAST_GAIN, MOST_GAIN
from groundtrip.world.cameras.look.samples import UNLIKE, Samples, squared_distance

FEWEST_SAMPLES = 30  # For a geom to have a color of its own.
STRONGEST_LIGHT = 0.75  # Over the ambient light.
STEEPEST = 0.25  # The light's gradient, over the spread of the robot's points.
PATCHES = 3  # Along each side of a geom. Each has a color of its own while the light is fitted.
OUTLIER = 25.0  # Levels of 255.
MOST_TEXELS = 48  # Along a texture's side.
PRIOR_SAMPLES = 1.5  # What a coarser texture's color counts for in a finer one's texel.


def fit_lighting(samples: Samples, is_fixed: bool) -> Lighting:
    """The light that explains how a patch of the robot changes in brightness as it turns and as it moves.

    A camera that rides along changes its exposure as it moves, which would pass for a gradient of the light.
    """
    samples = samples[:: 1 + len(samples) // 40_000]
    cells = (samples.places * PATCHES).astype(int) @ [PATCHES, 1]
    patches = np.unique((6 * samples.geoms.astype(int) + samples.sides) * PATCHES**2 + cells, return_inverse=True)[1]
    middle, extent = samples.points.mean(axis=0), max(float(samples.points.std(axis=0).max()), 0.1)
    offsets, levels = samples.points - middle, samples.colors.mean(axis=1)
    trusted = weights = samples.weights * (0.1 + samples.stands_out)
    lighting = Lighting(np.zeros(3), 1.0)
    for _ in range(6):
        turned, moved = _brightness_factors(samples, lighting)
        lit = turned * moved
        albedos = (np.bincount(patches, weights * levels * lit) / np.bincount(patches, weights * lit**2))[patches]
        misses = levels - albedos * lit
        weights = trusted / np.sqrt(1 + (misses / OUTLIER) ** 2)
        # A patch's own color absorbs any constant, so only what varies within a patch tells of the light.
        features = np.hstack([samples.normals / turned[:, None], is_fixed * offsets / moved[:, None]])
        slopes = (albedos * lit)[:, None] * _less_means(features, patches, weights)
        prior = 1e-3 * (weights @ albedos**2 + 1) * np.repeat([1, extent**2], 3)
        values = np.append(lighting.light, lighting.gradient[:3])
        weighted = slopes.T * weights
        values += np.linalg.solve(weighted @ slopes + np.diag(prior), weighted @ misses - prior * values)
        light, gradient = _shortened(values[:3], STRONGEST_LIGHT), _shortened(values[3:], STEEPEST / extent)
        lighting = Lighting(light, 1.0, gradient=np.append(gradient, -gradient @ middle))
    return lighting


def _shortened(vector: Array, longest: float) -> Array:
    return vector * longest / max(float(np.linalg.norm(vector)), longest)


def _less_means(values: Array, groups: Array, weights: Array) -> Array:
    totals = np.bincount(groups, weights)
    means = np.column_stack([np.bincount(groups, weights * column) / totals for column in values.T])
    return values - means[groups]


def _brightness_factors(samples: Samples, lighting: Lighting) -> tuple[Array, Array]:
    """As the renderer has them: from each sample's normal, and from its place."""
    light, gradient = lighting.light.astype(np.float32), lighting.gradient.astype(np.float32)
    turned = np.maximum(1 + samples.normals @ light, 1 - STRONGEST_LIGHT)
    return turned, np.clip(1 + gradient[3] + samples.points @ gradient[:3], LEAST_GAIN, MOST_GAIN)


def brightness(samples: Samples, light: Lighting) -> Array:
    return np.multiply(*_brightness_factors(samples, light))


def plain_colors(samples: Samples, light: Lighting) -> dict[int, Array]:
    """Each geom's median color, with the shading taken out. Pixels that may show the background count little."""
    albedos = samples.colors / brightness(samples, light)[:, None]
    weights = samples.weights * (0.1 + samples.stands_out)
    rows_of = {geom: rows[:: 1 + len(rows) // 2000] for geom, rows in samples.by_geom().items()}
    return {
        geom: _median(albedos[rows], weights[rows]) for geom, rows in rows_of.items() if len(rows) >= FEWEST_SAMPLES
    }


def _median(colors: Array, weights: Array) -> Array:
    return np.array([np.quantile(channel, 0.5, weights=weights, method="inverted_cdf") for channel in colors.T], float)


def with_unseen(colors: Mapping[int, Array], samples: Samples, model_colors: Array, geoms: Array) -> dict[int, Array]:
    """A color for each of `geoms`. One that was not seen takes that of the geoms which the model paints alike."""
    seen = np.array(list(colors))
    seen_colors, counts = np.array(list(colors.values())), np.bincount(samples.geoms)[seen]
    gain = _median(seen_colors, counts).sum() / max(_median(model_colors[seen], counts).sum(), 1.0)
    completed = dict(colors)
    for geom in np.setdiff1d(geoms, seen).tolist():
        alike = np.abs(model_colors[seen] - model_colors[geom]).max(axis=1) < 30
        completed[geom] = (
            _median(seen_colors[alike], counts[alike]) if alike.any() else min(gain, 1) * model_colors[geom]
        )
    return completed


def fit_texture(samples: Samples, light: Lighting, plain: Array, size: int) -> Array:
    """(6, size, size, 3) one geom's colors. Where it was seldom seen, they fade to its `plain` color."""
    lit = brightness(samples, light)[:, None]
    albedos = samples.colors / lit
    # A pixel that looks like the background, where the geom would not, is where the outline is off.
    contrast = np.minimum(squared_distance(plain * lit, samples.behind) / UNLIKE**2, 1.0)
    weights = samples.weights * (1 - 0.9 * contrast * (1 - samples.stands_out))
    texels, shares = _footprints(samples, size)
    texture = _smooth_means(_sums(texels, shares * weights[:, None], albedos, size), plain)
    # Each round sharpens it, and moves it toward the median, which ignores what only passes before the geom.
    for _ in range(3):
        misses = albedos - np.einsum("sc,sck->sk", shares, texture.reshape(-1, 3).take(texels, axis=0))
        trust = 1 / np.sqrt(1 + squared_distance(misses * lit, 0 * plain) / OUTLIER**2)
        sums = _sums(texels, shares * (weights * trust)[:, None], misses, size)
        texture = np.maximum(texture + sums[..., :3] / (sums[..., 3:] + 2 * PRIOR_SAMPLES), 0)
    return texture


def _footprints(samples: Samples, size: int) -> tuple[Array, Array]:
    """(S, 4) the texels that each sample is drawn from, and their shares."""
    scaled = samples.places * (size - 1)
    corners = scaled.astype(int)
    down, across = (scaled - corners).T
    first = (samples.sides.astype(int) * size + corners[:, 0]) * size + corners[:, 1]
    shares = np.column_stack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across])
    return first[:, None] + [0, 1, size, size + 1], shares


def _sums(texels: Array, weights: Array, colors: Array, size: int) -> Array:
    """(6, size, size, 4) at each texel, the weighted sum of the colors and the sum of the weights."""
    layers = [weights * channel[:, None] for channel in colors.T] + [weights]
    sums = [np.bincount(texels.ravel(), layer.ravel(), 6 * size * size) for layer in layers]
    return np.stack(sums, axis=1).reshape(6, size, size, 4)


def _smooth_means(sums: Array, plain: Array) -> Array:
    """The mean at each texel, drawn toward the means of ever wider surroundings."""
    texture = np.empty_like(sums[..., :3])
    for side, own in enumerate(sums):
        estimate = plain
        for reach in (4.0, 1.5):
            around = cv2.GaussianBlur(own, (0, 0), reach, borderType=cv2.BORDER_REPLICATE) * reach
            estimate = (around[..., :3] + PRIOR_SAMPLES * estimate) / (around[..., 3:] + PRIOR_SAMPLES)
        texture[side] = (own[..., :3] + PRIOR_SAMPLES * estimate) / (own[..., 3:] + PRIOR_SAMPLES)
    return texture


def texture_size(pixels: float) -> int:
    """For a geom that spans this many pixels."""
    return int(np.clip(round(pixels), 2, MOST_TEXELS))


def as_bytes(texture: Array) -> tuple[Array, Array]:
    """The texture as it is stored, and its mean color, by which the renderer scales it."""
    stored = np.round(texture * 255 / max(texture.max(), 255.0)).astype(np.uint8)
    return stored, texture.mean(axis=(0, 1, 2))
