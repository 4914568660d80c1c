"""Find what a thing was set down on, where that never moved itself."""

from itertools import product

import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.video.looks import unlikeness
from groundtrip.reconstruct.video.masks import SHADED, box_around, core_of, grown, largest_patch, outlined

DROPS = (0.3, 0.45, 0.6, 0.75)  # Of the thing's side, by which its support may lie lower in the picture.
ASIDE = (-0.2, 0.0, 0.2)
FILLED, OUTLINED = 0.75, 0.7


def support_under(mask: Array, bare: Array) -> Array | None:
    """From the look of the thing's place without it, the mask of something of about its size right under it."""
    side = float(np.sqrt(mask.sum()))
    box = box_around(mask, round(2 * side))
    looks, own = bare[box], mask[box]
    places = [
        np.roll(own, (round(side * down), round(side * across)), (0, 1)) for down, across in product(DROPS, ASIDE)
    ]
    merits = [_merit(looks * SHADED, place, side) for place in places]
    best = int(np.argmax([filled for filled, _ in merits]))
    filled, pixels = merits[best]
    patch = largest_patch(pixels, places[best])
    is_sized = 0.5 < patch.sum() / own.sum() < 2.5
    if filled < FILLED or not is_sized or outlined(looks[None], patch)[0] < OUTLINED:
        return None
    support = np.zeros_like(mask)
    support[box] = patch
    return support


def _merit(looks: Array, place: Array, side: float) -> tuple[float, Array]:
    """How much more of the place than of its surroundings has one look that is not the table's, and which pixels do."""
    around = grown(place, round(0.7 * side)) & ~grown(place, round(0.35 * side))
    thing, table = (np.median(looks[region], axis=0) for region in (core_of(place, 2), around))
    to_table = unlikeness(looks, table)
    pixels = (unlikeness(looks, thing) < np.minimum(to_table, 1.5)) & (to_table > 0.5) & grown(place, round(0.7 * side))
    return float(pixels[place].mean() - pixels[around].mean()), pixels
