"""The carried objects: which of them are the same, their shapes, and where they sit in the hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from groundtrip.arrays import Array, about_z, thinned
from groundtrip.data.episode import Episode
from groundtrip.data.grasps import copies_state
from groundtrip.reconstruct.carries import gripped_width
from groundtrip.reconstruct.scene import Carry, Demo
from groundtrip.reconstruct.seen_things import SAME_WIDTH, pinch_point
from groundtrip.sim.seen import SeenObject
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.scene.backgrounds import Background, merged
from groundtrip.world.cameras.scene.colors import (
    ALIKE,
    DIFFERENT,
    color_distance,
    contrast,
    grown,
    own_colors,
    typical_color,
)
from groundtrip.world.cameras.scene.filling import filled
from groundtrip.world.cameras.scene.shots import Shot
from groundtrip.world.cameras.scene.silhouette_fit import Guess, Placement, SolidFit, best_solid
from groundtrip.world.cameras.scene.solids import SHAPES, Sighting, Solid, sighting_near, without_shadow
from groundtrip.world.cameras.scene.watching import Footage

SLACK_M = 0.03  # How far from where the joints put it an item is looked for.
UNTOUCHED_S = 0.3  # This long before the fingers close, they have not pushed it yet.
SETTLED_S = 0.3  # This long after they close, it is still in the hand.
MOST_MISFIT = 0.09  # What no solid fits better than this, such as a cloth, keeps the box that the joints imply.
BY_JOINTS, BY_FINGERS = 0.05, 0.01  # Fingers bend, so their picture tells a width better than their joint.
STANDING_DEVIATION = np.array([0.015, 0.015, 0.015, 0.25])
HELD_DEVIATION = np.array([0.015, 0.015, 0.015, 0.08])


@dataclass(frozen=True, eq=False)
class SeenCarry:
    """One carry, with the sightings of its item."""

    episode: Episode
    carry: Carry
    gap: float | None  # The item's width, where the jaw's angle or a picture of the fingers shows it.
    gap_deviation: float  # Of its logarithm.
    pinch: Array
    by_fixed: tuple[Sighting, ...] = ()
    by_wrist: tuple[Sighting, ...] = ()
    in_hand: tuple[Sighting, ...] = ()  # By a wrist camera, as if the hand had stayed where it closed.

    @property
    def sightings(self) -> tuple[Sighting, ...]:
        return self.by_fixed + self.by_wrist + self.in_hand

    @property
    def solid(self) -> Solid:
        """As the joints imply it."""
        return Solid("box", self.carry.item.size)

    def pose(self, centre: Array) -> Array:
        return np.append(centre - [0, 0, self.carry.item.size[2] / 2], self.carry.item.yaw)


@dataclass(frozen=True, eq=False)
class Carried:
    """One object, over all its carries."""

    carries: tuple[SeenCarry, ...]
    fit: SolidFit | None  # None where no solid fits.

    @property
    def sightings(self) -> list[Sighting]:
        return [sighting for carry in self.carries for sighting in carry.sightings]


def seen_carries(
    twin: Twin,
    episodes: Mapping[int, Episode],
    demos: Mapping[int, Demo],
    footage: Sequence[Footage],
) -> list[SeenCarry]:
    """The carries whose item some camera shows."""
    copied = copies_state(list(episodes.values()))
    empties = _empty_views(footage)
    found = []
    for index, demo in demos.items():
        for carry in demo.carries:
            arm, states = twin.robot.arms[carry.item.arm], episodes[index].state
            stall = float(np.median(states[carry.grasp : carry.release + 1, arm.gripper]))
            pinch = pinch_point(arm, states[carry.grasp], carry.item.size[1])
            by_joints = gripped_width(arm, stall, copied)
            gap, deviation = (by_joints, BY_JOINTS) if by_joints else (twin.measured.held_width_m, BY_FINGERS)
            seen = SeenCarry(episodes[index], carry, gap, deviation, pinch)
            for clip in (clip for clip in footage if clip.episode == index):
                if clip.still:
                    empty = np.where(clip.still.hidden[..., None], empties[clip.view], clip.still.picture)
                    seen = replace(seen, by_fixed=seen.by_fixed + _by_fixed_camera(seen, clip, empty, twin.fps))
                elif twin.views[clip.view].camera.arm == carry.item.arm:
                    seen = _with_wrist_sightings(seen, clip, twin)
            found += [seen] if seen.sightings else []
    return found


def _empty_views(footage: Sequence[Footage]) -> dict[int, Array]:
    """Each fixed view's background over all episodes, at the size of its shots."""
    backgrounds: dict[int, list[Background]] = {}
    for clip in footage:
        if clip.background:
            backgrounds.setdefault(clip.view, []).append(clip.background.resized(clip.shots[0].camera.size))
    return {view: filled(merged(own)) for view, own in backgrounds.items()}


def _before_the_grasp(seen: SeenCarry, clip: Footage, fps: float) -> list[tuple[Shot, Array]]:
    """The shots in which the item stands untouched, each with the silhouette that is expected of it."""
    carry = seen.carry
    start = carry.start or -np.inf
    shots = [shot for shot in clip.shots if start <= shot.moment <= carry.first_try - UNTOUCHED_S * fps]
    centres = [carry.item.position + carry.item.velocity * shot.moment / fps for shot in shots]
    return [(shot, seen.solid.silhouette(shot, seen.pose(centre))) for shot, centre in zip(shots, centres, strict=True)]


def _by_fixed_camera(seen: SeenCarry, clip: Footage, empty: Array, fps: float) -> tuple[Sighting, ...]:
    """The patch that differs from the background, in the two shots that agree best on it."""
    slack = SLACK_M * clip.shots[0].pixels_per_meter(seen.pinch)

    def covered(pair: tuple[Shot, Array]) -> float:
        return float((grown(pair[1], slack) & pair[0].hidden).sum()) if pair[1].any() else np.inf

    sightings = []
    for shot, expected in sorted(_before_the_grasp(seen, clip, fps), key=covered)[:5]:
        rough = sighting_near(shot, (contrast(shot.picture, empty) > DIFFERENT) & ~shot.hidden, expected, slack)
        if rough:
            sightings.append(without_shadow(rough, empty))
    if len(sightings) < 2 or seen.carry.item.velocity.any():
        return tuple(sightings[:2])

    def agreement(pair: tuple[Sighting, Sighting]) -> float:
        first, second = pair
        return float((first.mask & second.mask).sum() / (first.mask | second.mask).sum() * first.whole.mean())

    best = max(combinations(sightings, 2), key=agreement)
    return best if agreement(best) > 0.4 else ()


def _with_wrist_sightings(seen: SeenCarry, clip: Footage, twin: Twin) -> SeenCarry:
    """The item's colors are learned from what the closed hand adds to every picture."""
    carry, margin = seen.carry, SETTLED_S * twin.fps
    holding = [shot for shot in clip.shots if carry.grasp + margin <= shot.moment <= carry.release - margin]
    bare = [shot for shot in clip.shots if not carry.grasp - margin <= shot.moment <= carry.release + margin]
    if len(holding) < 2 or len(bare) < 2:
        return seen
    tool = twin.robot.arms[carry.item.arm].poses(seen.episode.state[carry.grasp])
    at_grasp = twin.views[clip.view].camera.resized(holding[0].camera.size).carried(*tool)
    holding = [replace(shot, camera=at_grasp) for shot in thinned(holding, 5)]
    expected = seen.solid.silhouette(holding[0], seen.pose(seen.pinch))
    slack = SLACK_M * holding[0].pixels_per_meter(seen.pinch)
    around = grown(expected, slack / 2)

    bare = list(thinned(bare, 7))
    pictures = np.array([shot.picture for shot in holding])
    with_item, without = _median(pictures), _median(np.array([shot.picture for shot in bare]))
    steady = np.mean([contrast(picture, with_item) < DIFFERENT for picture in pictures], axis=0) > 0.7
    added = grown(steady & around & (contrast(with_item, without) > DIFFERENT) & ~holding[0].hidden, -2)
    if added.sum() < 30:
        return seen

    standing = _before_the_grasp(seen, clip, twin.fps)
    own = np.concatenate([shot.bins[added] for shot in holding])
    elsewhere = [shot.bins[~around][::5] for shot in holding]
    elsewhere += [shot.bins[~grown(mask, SLACK_M * shot.pixels_per_meter(seen.pinch))][::5] for shot, mask in standing]
    fingers = np.concatenate([shot.bins[grown(shot.hidden, -6)][::3] for shot in bare[:2]])
    is_item = own_colors(own, np.concatenate(elsewhere), fingers)
    in_hand = [sighting_near(shot, is_item[shot.bins], added, slack) for shot in thinned(holding, 3)]
    by_wrist = [
        sighting_near(shot, is_item[shot.bins], mask, SLACK_M * shot.pixels_per_meter(seen.pinch))
        for shot, mask in standing
    ]
    return replace(
        seen,
        by_wrist=seen.by_wrist + tuple(filter(None, by_wrist)),
        in_hand=seen.in_hand + tuple(filter(None, in_hand)),
    )


def _median(pictures: Array) -> Array:
    return np.sort(pictures, axis=0)[len(pictures) // 2]


def colors_by_view(sightings: Sequence[Sighting]) -> dict[int, Array]:
    views = {sighting.shot.view for sighting in sightings}
    groups = {view: thinned([one for one in sightings if one.shot.view == view], 12) for view in views}
    return {
        view: typical_color([one.shot.picture for one in group], [one.mask for one in group])
        for view, group in groups.items()
    }


def look_alike(first: Mapping[int, Array], second: Mapping[int, Array]) -> bool:
    """Whether two things have the same colors, by view. Cameras differ, so those that saw both decide."""
    if shared := first.keys() & second.keys():
        return bool(np.median([color_distance(first[view], second[view]) for view in shared]) < ALIKE)
    return min(color_distance(one, other) for one in first.values() for other in second.values()) < 1.5 * ALIKE


def carried_objects(carries: Sequence[SeenCarry]) -> list[Carried]:
    """Group the carries by the item's color and width, and fit a solid to each group. The most carried comes first."""
    groups: list[tuple[dict[int, Array], list[SeenCarry]]] = []
    for carry in sorted(carries, key=lambda carry: -len(carry.sightings)):
        colors = colors_by_view(carry.sightings)
        for group_colors, group in groups:
            gap = group[0].gap
            same_width = not (gap and carry.gap) or abs(gap - carry.gap) < max(SAME_WIDTH, 0.3 * gap)
            if same_width and look_alike(colors, group_colors):
                group.append(carry)
                break
        else:
            groups.append((colors, [carry]))
    groups.sort(key=lambda group: -len(group[1]))
    return [Carried(tuple(group), _fitted(group)) for _, group in groups]


def _placements(seen: SeenCarry) -> list[Placement]:
    """Fixed and wrist cameras each place the item for themselves, since they differ by the arm's own errors."""
    standing, index = seen.pose(seen.carry.item.position), seen.episode.index
    return [
        Placement(index, standing, STANDING_DEVIATION, seen.by_fixed),
        Placement(index, standing, STANDING_DEVIATION, seen.by_wrist),
        Placement(index, seen.pose(seen.pinch), HELD_DEVIATION, seen.in_hand, held=True),
    ]


def _fitted(carries: Sequence[SeenCarry]) -> SolidFit | None:
    if any(seen.carry.item.velocity.any() for seen in carries):
        return None  # A conveyor draws shapes of its own.
    size = np.median([seen.carry.item.size for seen in carries], axis=0)
    width_is_measured = all(seen.gap for seen in carries)
    deviation = np.array([0.4, carries[0].gap_deviation if width_is_measured else 0.4, 0.4])
    placements = [place for seen in carries for place in _placements(seen)]
    fit = best_solid([Guess(Solid(shape, size), deviation) for shape in SHAPES], placements)
    return fit if fit.misfit < MOST_MISFIT else None


def described(name: str, carries: Sequence[SeenCarry], fit: SolidFit) -> SeenObject:
    """The object, with its usual offsets from the fingers. A wrist camera's word on those counts first."""
    offsets: list[list[Array]] = [[], [], []]
    for number, place in enumerate(fit.placements):
        seen = carries[number // 3]
        if place.sightings:
            offsets[number % 3].append((fit.solid.centre(place.pose) - seen.pinch) @ about_z(seen.carry.item.yaw))
    by_fixed, by_wrist, in_hand = offsets
    standing = np.median(by_wrist or by_fixed or in_hand, axis=0)
    held = np.median(in_hand, axis=0) if in_hand else standing * [1, 0, 1]
    standing[2] = held[2]  # Closing fingers push it sideways only.
    episodes = tuple(sorted({seen.episode.index for seen in carries}))
    return SeenObject(name, fit.solid.shape, fit.solid.size, episodes, standing, held)
