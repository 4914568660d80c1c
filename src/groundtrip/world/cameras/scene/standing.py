"""Containers and distractors: fit a solid to each thing that was spotted, and keep those that are one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from groundtrip.arrays import Array, thinned, wrap
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.seen import Place, SeenContainer
from groundtrip.world.cameras.scene.carried import MOST_MISFIT, colors_by_view, look_alike
from groundtrip.world.cameras.scene.colors import grown, own_colors
from groundtrip.world.cameras.scene.shots import Shot
from groundtrip.world.cameras.scene.silhouette_fit import Guess, Placement, SolidFit, best_solid, fit_solid
from groundtrip.world.cameras.scene.solids import SHAPES, Sighting, Solid, sighting_near
from groundtrip.world.cameras.scene.spotting import Spotted
from groundtrip.world.cameras.scene.watching import Footage

DEVIATION = np.array([0.02, 0.02, 0.001, 3.0])
SLACK_M = 0.015
WRIST_SIGHTINGS = 6  # In each episode.
SMALLEST_DISTRACTOR = 0.02  # What seems smaller is mostly a trace of the arm in a background.
LARGEST_DISTRACTOR = 0.15  # What is larger is furniture, and stays in the background.
# The usual size of each shape, over the width of its silhouette.
USUAL = {"box": (0.8, 0.65, 0.65), "cylinder": (0.85, 0.85, 0.65), "sphere": (1.0, 1.0, 1.0)}
FLAT = 0.001
AGREEING = 0.02  # A misfit.
MOVED = 0.03
NEARLY_SQUARE = 0.12
MOST_THINGS = 10


@dataclass(frozen=True, eq=False)
class Standing:
    role: Literal["container", "distractor"]
    fit: SolidFit

    @property
    def sightings(self) -> list[Sighting]:
        return [sighting for place in self.fit.placements for sighting in place.sightings]

    @property
    def places(self) -> tuple[Place, ...]:
        return places_of(self.fit)


def standing_things(
    things: Sequence[Sequence[Spotted]], footage: Sequence[Footage], demos: Mapping[int, Demo], table: float
) -> list[Standing]:
    """Those that were spotted most often come first. Of two in one place, the second is the first seen again."""
    found: list[Standing] = []
    for thing in sorted(things, key=lambda thing: -sum(len(one.sightings) for one in thing))[: 2 * MOST_THINGS]:
        thing = [one for one in thing if not any(_covers(other.fit, one) for other in found)]
        thing = [one for one in thing if not _is_an_item(one, demos.get(one.episode))]
        if thing and len(found) < MOST_THINGS and (standing := _measured(thing, footage, demos, table)):
            found.append(standing)
    return found


def _covers(fit: SolidFit, spotted: Spotted) -> bool:
    reach = (fit.solid.size[:2].min() + spotted.width / 2) / 2
    places = [place for place in fit.placements if place.episode == spotted.episode]
    return any(np.linalg.norm(place.pose[:2] - spotted.spot) < reach for place in places)


def _is_an_item(spotted: Spotted, demo: Demo | None) -> bool:
    """A wrist camera's shots still have the items in them, where they start and where they end."""
    if demo is None or not all(sighting.shot.on_wrist for sighting in spotted.sightings):
        return False
    return any(
        spotted.width < 1.3 * np.linalg.norm(item.size) and np.linalg.norm(end[:2] - spotted.spot) < 2 * SLACK_M
        for item in demo.scenario.items
        for end in (item.position, item.goal)
    )


def _measured(
    thing: Sequence[Spotted], footage: Sequence[Footage], demos: Mapping[int, Demo], table: float
) -> Standing | None:
    width = float(np.median([one.width for one in thing]))
    receives = [_receives(one, demos[one.episode]) for one in thing if one.episode in demos]
    is_goal = 2 * sum(receives) >= max(len(receives), 1)
    if not is_goal and width > 1.5 * LARGEST_DISTRACTOR:
        return None
    spotted = [
        Placement(one.episode, np.array([*one.spot, table, 0]), DEVIATION, tuple(one.sightings)) for one in thing
    ]
    rough = _best(width, spotted, is_goal)
    placements = _looked_for_everywhere(rough, footage)
    fit = _agreed(width, placements, is_goal)
    if fit.misfit > MOST_MISFIT or not _is_confirmed(fit, footage):
        return None

    is_round_goal = is_goal and fit.solid.shape == "cylinder"  # A plate is too low to be told from a flat patch.
    if not (is_round_goal or _is_moved(fit) or _has_height(fit, placements) or _has_height(rough, spotted)):
        return None
    if not is_goal:
        is_thing = fit.solid.size[:2].min() > SMALLEST_DISTRACTOR and fit.solid.size.max() < LARGEST_DISTRACTOR
        return Standing("distractor", fit) if is_thing else None
    widest_item = np.median([carry.item.size[1] for demo in demos.values() for carry in demo.carries])
    return Standing("container", fit) if fit.solid.size[:2].min() > 1.4 * widest_item else None


def _receives(spotted: Spotted, demo: Demo) -> bool:
    return any(np.linalg.norm(carry.item.goal[:2] - spotted.spot) < 0.6 * spotted.width for carry in demo.carries)


def _agreed(width: float, placements: Sequence[Placement], is_container: bool) -> SolidFit:
    """Where an arm strays from its readings, its camera disagrees with the fixed ones. Those alone then decide."""
    fit = _best(width, placements, is_container)
    by_fixed = [
        replace(place, sightings=own)
        for place in placements
        if (own := tuple(one for one in place.sightings if not one.shot.on_wrist))
    ]
    if fit.misfit < AGREEING or not by_fixed:
        return fit
    fit, every = _best(width, by_fixed, is_container), {place.episode: place.sightings for place in placements}
    return replace(fit, placements=tuple(replace(place, sightings=every[place.episode]) for place in fit.placements))


def _best(width: float, placements: Sequence[Placement], is_container: bool) -> SolidFit:
    if not is_container:
        solids = [Solid(shape, width * np.array(USUAL[shape])) for shape in SHAPES]
        return best_solid([Guess(solid, np.full(3, 0.4)) for solid in solids], placements)
    size, deviation = width * np.array([0.85, 0.8, 0.35]), np.array([0.3, 0.3, 0.7])
    box = fit_solid(Guess(Solid("box", size), deviation, 0.05), placements)
    round_one = fit_solid(Guess(Solid("cylinder", size, 0.7), deviation, 0.2), placements)
    return min(box, round_one, key=lambda fit: fit.cost)


def _looked_for_everywhere(rough: SolidFit, footage: Sequence[Footage]) -> list[Placement]:
    """Its placements with what every camera shows of it. Where it was not spotted, its nearest place is tried."""
    spotted = {place.episode: place for place in rough.placements}
    colors = colors_by_view([sighting for place in rough.placements for sighting in place.sightings])
    placements = []
    for episode in sorted({clip.episode for clip in footage}):
        place = spotted[min(spotted, key=lambda other: abs(other - episode))]
        sightings = list(place.sightings) if episode in spotted else []
        for clip in (clip for clip in footage if clip.episode == episode):
            if not any(one.shot is clip.still for one in sightings):
                more = _by_color(rough.solid, place.pose, [clip.still] if clip.still else clip.shots)
                if more and look_alike(colors_by_view(more), colors):
                    sightings += more
        if sightings:
            placements.append(Placement(episode, place.pose, DEVIATION, tuple(sightings)))
    return placements


def _by_color(solid: Solid, pose: Array, shots: Sequence[Shot]) -> list[Sighting]:
    """Its colors are learned from the middle of where it should be, against those of what lies around that."""
    expected = [(shot, solid.silhouette(shot, pose)) for shot in shots]
    expected = [(shot, mask) for shot, mask in expected if (mask & ~shot.hidden).sum() > max(0.6 * mask.sum(), 20)]
    expected = list(thinned(expected, WRIST_SIGHTINGS))
    own, around = [], []
    for shot, mask in expected:
        width = np.sqrt(mask.sum())
        own.append(shot.bins[grown(mask, -0.1 * width) & ~shot.hidden])
        around.append(shot.bins[grown(mask, width) & ~grown(mask, 0.2 * width)])
    if not expected:
        return []
    is_own = own_colors(np.concatenate(own), np.concatenate(around))
    sightings = []
    for shot, mask in expected:
        slack = SLACK_M * shot.pixels_per_meter(pose[:3])
        sightings.append(sighting_near(shot, is_own[shot.bins] & ~shot.hidden, mask, slack))
    return list(filter(None, sightings))


def _is_confirmed(fit: SolidFit, footage: Sequence[Footage]) -> bool:
    """Whether a fixed camera's background has it, if there is one. A wrist camera alone must see it again and again."""
    sightings = [sighting for place in fit.placements for sighting in place.sightings]
    if any(clip.still for clip in footage):
        return any(not sighting.shot.on_wrist for sighting in sightings)
    return len(sightings) >= 3 * len(fit.placements)


def _is_moved(fit: SolidFit) -> bool:
    return bool(np.ptp([place.pose[:2] for place in fit.placements], axis=0).max() > MOVED + fit.solid.size.max() / 2)


def _has_height(fit: SolidFit, placements: Sequence[Placement]) -> bool:
    """Whether it is no mark on the table. From one side alone, it must also show faces in different light."""
    size, deviation = np.append(fit.solid.size[:2], FLAT), np.array([0.5, 0.5, 1e-3])
    marks = [Guess(Solid("box", size), deviation), Guess(Solid("cylinder", size), deviation)]
    if best_solid(marks, placements).cost < 1.25 * fit.cost + 3:
        return False
    sightings = [sighting for place in placements for sighting in place.sightings]
    if len({one.shot.view for one in sightings}) > 1 or sightings[0].shot.on_wrist:
        return True
    cores = [one.shot.picture[grown(one.mask, -2)].mean(axis=1) + 10 for one in sightings]
    ratios = [np.quantile(core, 0.9) / np.quantile(core, 0.1) for core in cores if len(core)]
    return bool(ratios) and bool(np.median(ratios) > 1.15)


def places_of(fit: SolidFit) -> tuple[Place, ...]:
    """A box looks the same after a half or a quarter turn. Its yaws stay near the first, so its sides keep colors."""
    first = float(wrap(fit.placements[0].pose[3], np.pi))
    turn = np.pi / 2 if abs(np.log(fit.solid.size[0] / fit.solid.size[1])) < NEARLY_SQUARE else np.pi
    places = []
    for place in fit.placements:
        yaw = first + float(wrap(place.pose[3] - first, turn)) if fit.solid.shape == "box" else 0.0
        places.append(Place(place.episode, float(place.pose[0]), float(place.pose[1]), yaw))
    return tuple(places)


def container_of(standing: Standing) -> SeenContainer:
    solid = standing.fit.solid
    return SeenContainer("box" if solid.shape == "box" else "round", solid.size, solid.taper, standing.places)
