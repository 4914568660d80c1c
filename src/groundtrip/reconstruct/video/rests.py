"""Find where and when things lay still, from the lasting changes that their coming and going leaves.

A hand passes and uncovers what was there before. A patch that never again looks as it did has lost or gained a thing.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations, pairwise, product

import cv2
import numpy as np
from scipy.ndimage import minimum_filter1d

from groundtrip.arrays import Array, overlap, thinned
from groundtrip.reconstruct.video.footage import MOVING_STEP, Footage
from groundtrip.reconstruct.video.looks import alike, bins_of, look_of, unlikeness
from groundtrip.reconstruct.video.masks import box_around, cut_out, grown, outlined

MOST_KEYFRAMES, KEYFRAME_S = 64, 0.33
GAPS = (1, 2, 3, 5, 8, 13, 21, 34, 55)  # Keyframes from before a change to after it.
SPANS = (1, 4, 12)  # Keyframes on each side that are compared.
FEWEST_PIXELS, LARGEST_SHARE = 50, 0.04
FEWEST_VOTES, MOST_SITES = 3, 150
OUTLINED = 0.6  # The share of its outline along which a thing differs from what is around it.
CLEAR, ALONE = 0.45, 0.65
PLATE_FRAMES = 21  # Those nearest to a change. Their median shows a place without the passing hand and its shadow.
RELIT = 1.3  # How unlike itself a pixel may look as the light changes.
SHORTEST_REST_S = 0.25
HAND_SHARE, HAND_AREAS = 0.3, 3.0
PRESENT, GONE = 0.75, 0.6  # Shares of its pixels.


@dataclass(frozen=True, eq=False)
class Rest:
    """A thing that lay in one place. All frames are those of its footage."""

    mask: Array  # (H, W)
    shown: int  # A frame that shows it,
    bare: int  # and one that shows its place without it.
    first: int  # When it was first seen there,
    last: int  # and last.
    gone: int | None  # When its place was next seen empty.
    came: bool  # Whether its place was seen empty before.
    strength: float
    look: Array  # Its median one.

    @property
    def centre(self) -> Array:
        return np.argwhere(self.mask).mean(axis=0)[::-1]

    @property
    def side(self) -> float:
        return float(np.sqrt(self.mask.sum()))


@dataclass(eq=False)
class _Site:
    """A patch that changed, with every pair of keyframes between which it did."""

    bounds: Array  # Left, top, right and bottom.
    votes: Array  # (H, W)
    pairs: list[tuple[int, int]] = field(default_factory=list)

    def is_like(self, other: "_Site") -> bool:
        """Whether both tell of about the same change."""
        is_near = np.abs(other.bounds - self.bounds).max() <= 0.3 * (self.bounds[2:] - self.bounds[:2]).max()
        return bool(is_near and _spans_overlap(self.pairs, other.pairs))


def _spans_overlap(a: list[tuple[int, int]], b: list[tuple[int, int]]) -> bool:
    befores, afters = np.transpose([np.median(a, axis=0), np.median(b, axis=0)])
    return bool(befores.max() < afters.min())


def find_rests(footage: Footage) -> list[Rest]:
    """In the order in which they end. Of two that overlap in place and time, the clearer is kept."""
    count = min(MOST_KEYFRAMES, round(np.ptp(footage.times) / KEYFRAME_S) + 1)
    keyframes = np.unique(np.linspace(0, len(footage) - 1, count).round().astype(int)).tolist()
    sites = sorted(_sites(footage, keyframes), key=lambda site: -len(site.pairs))[:MOST_SITES]
    found: list[Rest] = []
    for site in sites:
        near = [other for other in sites if site.is_like(other)]
        if len(site.pairs) >= FEWEST_VOTES and near.index(site) < 2:
            found += _rests_at(site, sum(len(other.pairs) for other in near), footage)
    kept: list[Rest] = []
    for rest in sorted(found, key=lambda rest: -rest.strength):
        if not any(_is_same(rest, other) for other in kept):
            kept.append(rest)
    return sorted(kept, key=lambda rest: rest.last)


def _sites(footage: Footage, keyframes: list[int]) -> list[_Site]:
    looks, count = [footage.look(frame) for frame in keyframes], len(keyframes)
    pixels = int(np.prod(footage.shape))
    same = np.zeros((count, count, -(-pixels // 8)), np.uint8)
    for a, b in combinations(range(count), 2):
        same[a, b] = np.packbits(alike(looks[a], looks[b]))
    sites: list[_Site] = []
    for before, earlier in product(range(count - 1), SPANS):
        ever = np.bitwise_or.reduce(same[max(before + 1 - earlier, 0) : before + 1], axis=0)
        for after, later in product({min(before + gap, count - 1) for gap in GAPS}, SPANS):
            changed = np.unpackbits(~np.bitwise_or.reduce(ever[after : after + later], axis=0), count=pixels)
            for bounds, patch in _patches(changed.reshape(footage.shape)):
                site = _site_at(sites, bounds, footage.shape)
                site.votes[bounds[1] : bounds[3], bounds[0] : bounds[2]] += patch
                site.pairs.append((keyframes[before], keyframes[after]))
        sites = [site for site in sites if len(site.pairs) >= FEWEST_VOTES or site.pairs[-1][0] == keyframes[before]]
        sites = sorted(sites, key=lambda site: -len(site.pairs))[: 3 * MOST_SITES]
    return sites


def _patches(changed: Array) -> Iterator[tuple[Array, Array]]:
    """The bounds and the pixels of each compact patch that is clear of the border."""
    opened = cv2.morphologyEx(changed, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    for contour in cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        inside = left > 0 and top > 0 and left + width < changed.shape[1] and top + height < changed.shape[0]
        sized = FEWEST_PIXELS <= width * height <= LARGEST_SHARE * changed.size
        if not (inside and sized and max(width, height) <= 4 * min(width, height)):
            continue
        if cv2.contourArea(contour) >= 0.8 * cv2.contourArea(cv2.convexHull(contour)):
            patch = cv2.drawContours(np.zeros((height, width), np.uint8), [contour], 0, 1, -1, offset=(-left, -top))
            yield np.array([left, top, left + width, top + height]), patch


def _site_at(sites: list[_Site], bounds: Array, shape: tuple[int, int]) -> _Site:
    """The one with about these bounds, which is added if there is none."""
    if sites:
        misses = np.abs(np.array([site.bounds for site in sites]) - bounds).max(axis=1)
        if misses.min() <= max(1, 0.1 * (bounds[2:] - bounds[:2]).max()):
            return sites[int(misses.argmin())]
    sites.append(_Site(bounds, np.zeros(shape, np.uint16)))
    return sites[-1]


def _rests_at(site: _Site, votes: int, footage: Footage) -> Iterator[Rest]:
    seed = site.votes >= 0.5 * len(site.pairs)
    if seed.sum() < FEWEST_PIXELS:
        return
    box = box_around(seed, 7 + round(0.4 * np.sqrt(seed.sum())))
    looks = np.array([footage.look(frame, box) for frame in range(len(footage))])
    outlines = minimum_filter1d(outlined(looks, seed[box]), 2)  # What only passes is not outlined twice.
    if outlines.max() < 0.7 * OUTLINED:
        return
    present, empty = _present_and_empty(looks[:, seed[box]], *_clearest_pair(looks, seed[box], outlines))
    stays = list(_stays(present, empty, footage.times))
    for frames, gone, came in stays:
        change = frames[0] if gone is None else frames[-1]
        plated = [own[np.argsort(abs(own - change), kind="stable")[:PLATE_FRAMES]] for own in (frames, empty)]
        plates = np.array([np.median(looks[own], axis=0) for own in plated])
        inside = cut_out(plates[0], plates[1], seed[box])
        outline, bare_outline = outlined(plates, inside)
        clear = _isolation(looks, inside, frames, empty)
        look = np.median(plates[0, inside], axis=0)
        is_a_thing = inside.sum() >= FEWEST_PIXELS and outline >= max(OUTLINED, bare_outline + 0.2) and clear >= CLEAR
        alone = _aloneness(looks[frames], inside, look, [plates[1], look_of(footage.usual[box])], footage.is_hand)
        if is_a_thing and alone >= ALONE and not _is_of_the_hand(look, inside.sum(), footage):
            mask = np.zeros_like(seed)
            mask[box] = inside
            shown, bare = (_likest(looks, own, plate) for own, plate in zip(plated, plates, strict=True))
            # What comes back to the very same place is more likely a fold or a glint.
            strength = float(np.sqrt(votes / len(stays)) * (outline * clear * alone) ** 2)
            yield Rest(mask, shown, bare, int(frames[0]), int(frames[-1]), gone, came, strength, look)


def _isolation(looks: Array, inside: Array, present: Array, empty: Array) -> float:
    """How much more of what is around the patch than of the patch ever looks the same with the thing and without."""
    pairs = product(thinned(list(present), 6), thinned(list(empty), 6))
    sames = np.array([alike(looks[a], looks[b]) for a, b in pairs])
    around = grown(inside, 7) & ~grown(inside, 3)
    return float(sames[:, around].any(axis=0).mean() - sames[:, inside].mean())


def _aloneness(looks: Array, inside: Array, own: Array, scenes: list[Array], is_hand: Array) -> float:
    """The greatest share of the patch's surroundings that is free of the hand, in any of these looks."""
    around = grown(inside, 7) & ~grown(inside, 2)
    pixels = looks[:, around]
    is_scene = np.min([unlikeness(pixels, scene[around]) for scene in scenes], axis=0) < RELIT
    is_free = ~is_hand[bins_of(pixels)] | (unlikeness(pixels, own) < 1)
    return float((is_scene & is_free).mean(axis=1).max())


def _likest(looks: Array, frames: Array, plate: Array) -> int:
    return int(frames[unlikeness(looks[frames], plate).mean(axis=(1, 2)).argmin()])


def _clearest_pair(looks: Array, inside: Array, outlines: Array) -> tuple[int, int]:
    """A frame with the thing, and one without it that is otherwise the same."""
    outlining = thinned(np.flatnonzero(outlines > outlines.max() - 0.15).tolist(), 8)
    pairs = list(product(outlining, thinned(range(len(looks))[::-1], 32)))
    merits = _clearness(looks, inside, pairs) + outlines[np.array(pairs)] @ [1, -0.5]
    return pairs[int(merits.argmax())]


def _present_and_empty(pixels: Array, shown: int, bare: int) -> tuple[Array, Array]:
    """From a patch's (T, N, 3) looks, the frames that show the thing, and those that show its place without it."""
    to_thing, to_bare = unlikeness(pixels, pixels[shown]), unlikeness(pixels, pixels[bare])
    present = ((to_thing < RELIT) & (to_thing < to_bare)).mean(axis=1) > PRESENT
    empty = ((to_bare < RELIT) & (to_bare < to_thing)).mean(axis=1) > GONE
    return np.flatnonzero(present), np.flatnonzero(empty)


def _stays(present: Array, empty: Array, times: Array) -> Iterator[tuple[Array, int | None, bool]]:
    """The frames that show each stay, the next empty one, and whether an empty one came before."""
    for start, stop in pairwise([None, *empty.tolist(), None] if len(empty) else []):
        frames = present[(present >= (start or 0)) & (present < (len(times) if stop is None else stop))]
        if len(frames) > 1 and times[frames[-1]] - times[frames[0]] >= SHORTEST_REST_S:
            yield frames, stop, start is not None


def _is_of_the_hand(look: Array, area: int, footage: Footage) -> bool:
    """Whether much of all that moves has this look, or far more than a thing of that area could show."""
    counts = np.array([(unlikeness(moving, look) < 0.8).sum() for moving in footage.moving_looks]) * MOVING_STEP**2
    total = sum(map(len, footage.moving_looks)) * MOVING_STEP**2
    return bool(counts.sum() > HAND_SHARE * total or np.quantile(counts, 0.8) > HAND_AREAS * area)


def _clearness(looks: Array, inside: Array, pairs: list[tuple[int, int]]) -> Array:
    """For each pair of frames, how much more alike they are around the patch than inside it."""
    around = grown(inside, 6) & ~grown(inside, 2)
    sames = (alike(looks[a], looks[b]) for a, b in pairs)
    return np.array([same[around].mean() - same[inside].mean() for same in sames])


def _is_same(a: Rest, b: Rest) -> bool:
    shared = (a.mask & b.mask).sum() / min(a.mask.sum(), b.mask.sum())
    return min(a.last, b.last) >= max(a.first, b.first) and (shared > 0.6 or overlap(a.mask, b.mask) > 0.4)
