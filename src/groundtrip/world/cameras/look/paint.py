"""The light's direction, and the color and texture of each geom under it."""

from collections.abc import Mapping

import cv2
import numpy as np

from groundtrip.arrays import Array
from groundtrip.world.cameras.look.samples import UNLIKE, Samples, squared_distance

FEWEST_SAMPLES = 30  # For a geom to have a color of its own.
STRONGEST_LIGHT = 0.7  # Over the ambient light.
OUTLIER = 25.0  # Levels of 255.
MOST_TEXELS = 48  # Along a texture's side.
PRIOR_SAMPLES = 1.5  # What a coarser texture's color counts for in a finer one's texel.


def fit_light(samples: Samples) -> Array:
    """The `light` that explains how each geom's brightness changes with its normal, at an ambient light of one."""
    samples = samples[:: 1 + len(samples) // 40_000]
    levels, light = samples.colors.mean(axis=1), np.zeros(3)
    for _ in range(4):
        albedos = np.zeros(samples.geoms.max() + 1)
        for geom, color in plain_colors(samples, light).items():
            albedos[geom] = color.mean()
        albedo = albedos[samples.geoms]
        misses = levels - albedo * brightness(samples, light)
        weights = samples.weights * (0.1 + samples.stands_out) / np.sqrt(1 + (misses / OUTLIER) ** 2)
        # A geom's own color can absorb any constant, so only what varies within a geom tells of the light.
        slopes = albedo[:, None] * _less_geom_means(samples.normals, samples.geoms, weights)
        normal = (slopes.T * weights) @ slopes + 0.003 * (weights @ albedo**2 + 1) * np.eye(3)
        light = light + np.linalg.solve(normal, (slopes.T * weights) @ misses)
        light *= STRONGEST_LIGHT / max(np.linalg.norm(light), STRONGEST_LIGHT)
    return light


def _less_geom_means(values: Array, geoms: Array, weights: Array) -> Array:
    totals = np.bincount(geoms, weights) + 1e-9
    means = np.column_stack([np.bincount(geoms, weights * column) / totals for column in values.T])
    return values - means[geoms]


def brightness(samples: Samples, light: Array) -> Array:
    return np.maximum(1 + samples.normals @ light.astype(np.float32), 1 - STRONGEST_LIGHT)


def plain_colors(samples: Samples, light: Array) -> dict[int, Array]:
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


def fit_texture(samples: Samples, light: Array, plain: Array, size: int) -> Array:
    """(6, size, size, 3) one geom's colors. Where it was seldom seen, they fade to its `plain` color."""
    lit = brightness(samples, light)[:, None]
    albedos = samples.colors / lit
    # A pixel that looks like the background, where the geom would not, is where the outline is off.
    contrast = np.minimum(squared_distance(plain * lit, samples.behind) / UNLIKE**2, 1.0)
    weights = samples.weights * (1 - 0.9 * contrast * (1 - samples.stands_out))
    texels, shares = _footprints(samples, size)
    texture = _spread(texels, shares * weights[:, None], albedos, plain, size)
    for _ in range(2):  # Toward each texel's median, which ignores cables and held things that pass before it.
        drawn = np.einsum("sc,sck->sk", shares, texture.reshape(-1, 3)[texels])
        trust = 1 / np.sqrt(1 + 4 * squared_distance(drawn * lit, samples.colors) / OUTLIER**2)
        texture = _spread(texels, shares * (weights * trust)[:, None], albedos, plain, size)
    return texture


def _footprints(samples: Samples, size: int) -> tuple[Array, Array]:
    """(S, 4) the texels that each sample is drawn from, and their shares."""
    scaled = samples.places * (size - 1)
    corners = scaled.astype(int)
    down, across = (scaled - corners).T
    first = (samples.sides.astype(int) * size + corners[:, 0]) * size + corners[:, 1]
    shares = np.column_stack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across])
    return first[:, None] + [0, 1, size, size + 1], shares


def _spread(texels: Array, weights: Array, albedos: Array, plain: Array, size: int) -> Array:
    """The weighted mean at each texel, drawn toward the means of ever wider surroundings."""
    layers = [weights * channel[:, None] for channel in albedos.T] + [weights]
    sums = np.stack([np.bincount(texels.ravel(), layer.ravel(), 6 * size * size) for layer in layers], axis=1)
    texture = np.empty((6, size, size, 3))
    for side, own in enumerate(sums.reshape(6, size, size, 4)):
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
