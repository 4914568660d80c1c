"""Give a fitted twin the table, things and carries that were set by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array, thinned
from groundtrip.corrections.file import CarrySetting, ContainerSetting, Corrections, ObjectSetting
from groundtrip.corrections.joints import KnownJoints
from groundtrip.corrections.wording import set_by_hand
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.carries import mark_of
from groundtrip.reconstruct.posing import demos_to_pose
from groundtrip.reconstruct.scene import container_of
from groundtrip.rig.scenario import Item
from groundtrip.sim.measured import GivenCarry, SeenSizes
from groundtrip.sim.render.textures import Textures
from groundtrip.sim.render.views import CONTAINER, OBJECT, WALL, View
from groundtrip.sim.seen import Place, SeenContainer, SeenObject
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.containers import surfaces_of

USUAL_OBJECT, USUAL_CONTAINER = (0.025, 0.025, 0.025), (0.1, 0.1, 0.04)
SHORTEST_CARRY = 3  # Frames.
MOST_DEMOS = 50  # That the usual size and goal are taken from.


def correct(twin: Twin, recording: Recording, corrections: Corrections) -> Twin:
    """The twin with these corrections. It must have been fitted with their joints and clicks."""
    fitted = corrections.for_the_fit()
    KnownJoints.of(fitted.joints, twin.robot, twin.joint_map)  # A misspelled joint is no reason to fit again.
    if fitted and storage.key_of(fitted) != twin.measured.fit_corrections:
        raise GroundtripError(
            "The corrections set joints or click cameras, and the twin was not fitted with those. "
            "Run `groundtrip fit` with the same --corrections first."
        )
    if corrections:
        check_none_dropped(twin, corrections)
    scene = corrections.for_the_scene()
    if not scene:
        return twin
    if twin.belt and (scene.objects or scene.containers):
        raise GroundtripError("A conveyor has objects and bins of its own. Take those out of the corrections.")
    twin = twin if scene.table is None else _with_table(twin, float(scene.table))
    carries, key = _given_carries(twin, recording, scene.carries), storage.key_of(scene)
    measured = replace(twin.measured, carries=carries, scene_corrections=key, set_by_hand=scene.scene_keys())
    twin = replace(twin, measured=measured)
    for name, setting in scene.objects.items():
        twin = _with_object(twin, recording, name, setting)
    for name, container in scene.containers.items():
        twin = _with_container(twin, recording, name, container)
    lines = [*twin.record.get("corrections", ()), *set_by_hand(scene)]
    return twin.with_report(corrections=list(dict.fromkeys(lines)))


def _with_table(twin: Twin, table: float) -> Twin:
    """A scan of the bench moves with it."""
    rise = np.array([0.0, 0.0, table - (twin.table or 0.0)])
    scans = {scan: scan.transformed(np.eye(3), rise) for scan in {view.scan for view in twin.views} if scan}
    views = tuple(replace(view, scan=scans[view.scan]) if view.scan else view for view in twin.views)
    return replace(twin, table=table, views=views)


def check_none_dropped(twin: Twin, corrections: Corrections) -> None:
    """A corrected twin no longer knows what was inferred. Its values can be changed, and not taken back."""
    if dropped := [key for key in twin.measured.set_by_hand if key not in corrections.scene_keys()]:
        raise GroundtripError(
            f"The twin was made with {dropped[0]} set by hand, and cannot take that back. Keep it in the corrections; "
            "or take it out of their file, and fit or run again."
        )


def check_corrections(unfitted: Twin, recording: Recording, corrections: Corrections) -> None:
    """Refuse before a fit what can be told to be wrong without one."""
    _given_carries(unfitted, recording, corrections.carries)


def _given_carries(twin: Twin, recording: Recording, settings: Sequence[CarrySetting]) -> tuple[GivenCarry, ...]:
    if not settings:
        return ()
    whole = replace(recording, episodes=(*recording.episodes, *recording.held_out), held_out=())
    episodes = {episode.index: episode for episode in twin.episodes_of(whole)}
    lengths = {number: len(episode) for number, episode in episodes.items()}
    settings = sorted(
        (one for one in settings if one.episode in lengths), key=lambda one: (one.episode, one.arm, one.grasp)
    )
    for one in settings:
        if not one.grasp + SHORTEST_CARRY <= one.release < lengths[one.episode]:
            raise GroundtripError(
                f"The corrections grasp at frame {one.grasp} of episode {one.episode} and release at {one.release}. "
                f"Release {SHORTEST_CARRY} or more frames after the grasp, and before frame {lengths[one.episode]}."
            )
        if one.arm >= len(twin.robot.need_arms()):
            raise GroundtripError(f"The corrections name arm {one.arm}, which the robot lacks. Arms count from 0.")
    for first, second in pairwise(settings):
        if (first.episode, first.arm) == (second.episode, second.arm) and second.grasp <= first.release:
            raise GroundtripError(f"Two carries of episode {first.episode} overlap in the corrections. Part them.")
    marks = {one.episode: mark_of(episodes[one.episode], twin.robot) for one in settings}
    return tuple(GivenCarry(one.episode, marks[one.episode], one.arm, one.grasp, one.release) for one in settings)


def _items(twin: Twin, recording: Recording) -> list[Item]:
    demos = demos_to_pose(twin, thinned(twin.performed(recording), MOST_DEMOS)).values()
    return [carry.item for demo in demos for carry in demo.carries]


def objects_of(twin: Twin, recording: Recording) -> dict[str, SeenObject]:
    """By name. Where no camera showed what is carried, one stands for the box that the joints imply."""
    objects = {one.name: one for one in twin.measured.scene.objects}
    if not any(one.carried_in for one in objects.values()):
        size = np.median([item.size for item in _items(twin, recording)] or [np.array(USUAL_OBJECT)], axis=0)
        name, episodes = f"{OBJECT}{len(objects)}", tuple(episode.index for episode in recording.episodes)
        objects[name] = SeenObject(name, "box", size, episodes, sized=False)
    return objects


def _with_object(twin: Twin, recording: Recording, name: str, setting: ObjectSetting) -> Twin:
    known = objects_of(twin, recording)
    if name not in known:
        raise GroundtripError(f"The corrections set an object {name!r}. Choose from {', '.join(known)}.")
    changed = known[name]
    if setting.shape or setting.size:
        shape = setting.shape or changed.shape
        size = np.array(setting.size or changed.size_m, float)
        size[{"box": [1], "cylinder": [0], "sphere": [0, 2]}[shape]] = size[1]
        changed = replace(changed, shape=shape, size_m=size)  # type: ignore[arg-type]
    if setting.size:
        changed = replace(changed, by_hand=True, sized=True)
    objects = {one.name: one for one in twin.measured.scene.objects} | {name: changed}
    twin = twin.with_measured(scene=replace(twin.measured.scene, objects=tuple(objects.values())))
    return _painted(twin, {name: setting.color}) if setting.color else twin


def containers_of(twin: Twin) -> dict[str, SeenContainer]:
    containers = twin.measured.scene.containers
    return {one.name or f"{CONTAINER}{number}": one for number, one in enumerate(containers)}


def _with_container(twin: Twin, recording: Recording, name: str, setting: ContainerSetting) -> Twin:
    """A name that the twin does not know adds a container."""
    before = containers_of(twin)
    after = dict(before)
    if setting.shape == "none":
        after.pop(name, None)
    else:
        after[name] = _changed(before.get(name) or new_container(twin, recording), setting, recording)
    scene = replace(twin.measured.scene, containers=tuple(replace(one, name=key) for key, one in after.items()))
    # A container's sides have colors of their own, by its number.
    unchanged = [key for key in before if key in after and not (key == name and setting.color)]
    numbers = {list(before).index(key): list(after).index(key) for key in unchanged}
    twin = replace(twin, views=tuple(_with_walls(view, numbers) for view in twin.views))
    twin = twin.with_measured(scene=scene, seen=SeenSizes(twin.measured.seen.object_m))
    return _painted(twin, container_colors(twin, {name: setting}))


def container_colors(twin: Twin, settings: Mapping[str, ContainerSetting]) -> dict[str, Sequence[int]]:
    """Those that are set, by the surface that has them."""
    colors = [settings[name].color if name in settings else None for name in containers_of(twin)]
    return {surface: color for number, color in enumerate(colors) if color for surface in surfaces_of(number)}


def new_container(twin: Twin, recording: Recording) -> SeenContainer:
    """A box where things are usually let go."""
    x, y = np.median([item.goal[:2] for item in _items(twin, recording)] or [np.array([0.2, 0.0])], axis=0)
    size = container_of(twin)
    places = tuple(Place(episode.index, float(x), float(y)) for episode in recording.episodes)
    return SeenContainer("box", np.array(USUAL_CONTAINER) if size is None else size, places=places)


def _changed(container: SeenContainer, setting: ContainerSetting, recording: Recording) -> SeenContainer:
    shape = setting.shape or container.shape
    size = np.array(setting.size or container.size_m, float)
    size[1] = size[0] if shape == "round" else size[1]
    places = container.places
    if setting.place:
        yaw = container.pose_in(places[0].episode)[2]
        places = tuple(Place(episode.index, *setting.place[:2], yaw) for episode in recording.episodes)  # type: ignore
    if setting.yaw_deg is not None:
        places = tuple(replace(place, yaw=float(np.radians(setting.yaw_deg))) for place in places)
    taper = container.taper if shape == container.shape else 1.0
    return replace(container, shape=shape, size_m=size, taper=taper, places=places)  # type: ignore[arg-type]


def _with_walls(view: View, numbers: Mapping[int, int]) -> View:
    """With the looks of those containers under their new numbers, and without the others'."""

    def renumbered(looks: Mapping[str, Array]) -> dict[str, Array]:
        kept = {key: look for key, look in looks.items() if not key.startswith(f"{WALL}.")}
        for old, new in numbers.items():
            prefix = f"{WALL}.{old}."
            kept |= {f"{WALL}.{new}.{key[len(prefix) :]}": one for key, one in looks.items() if key.startswith(prefix)}
        return kept

    return replace(view, colors=renumbered(view.colors), textures=Textures(renumbered(view.textures.maps)))


def _painted(twin: Twin, colors: Mapping[str, Sequence[int]]) -> Twin:
    """In plain colors, with no pattern."""

    def painted(view: View) -> View:
        maps = {key: texture for key, texture in view.textures.maps.items() if key not in colors}
        plain = {key: np.array(color, float) for key, color in colors.items()}
        return replace(view, colors={**view.colors, **plain}, textures=Textures(maps))

    return replace(twin, views=tuple(map(painted, twin.views)))
