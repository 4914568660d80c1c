"""All that the footage shows on the table, as one scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip.data.episode import Episode
from groundtrip.reconstruct.scene import Demo, pivots_of
from groundtrip.sim.render.views import CONTAINER, OBJECT, item_key
from groundtrip.sim.seen import SeenObject, SeenScene
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.scene.carried import (
    SeenCarry,
    carried_objects,
    colors_by_view,
    described,
    look_alike,
    seen_carries,
)
from groundtrip.world.cameras.scene.silhouette_fit import Placement
from groundtrip.world.cameras.scene.solids import Sighting
from groundtrip.world.cameras.scene.spotting import Workspace, spotted_things
from groundtrip.world.cameras.scene.standing import Standing, container_of, standing_things
from groundtrip.world.cameras.scene.table import seen_table, table_of
from groundtrip.world.cameras.scene.watching import Footage

Sightings = dict[str, list[Sighting]]  # By the name under which views hold a thing's color.


@dataclass(frozen=True, eq=False)
class Things:
    scene: SeenScene
    table: float | None
    sightings: Sightings = field(default_factory=dict)
    standing: Sequence[Standing] = ()  # What the backgrounds must no longer show.


def lifted_things(
    twin: Twin, episodes: Mapping[int, Episode], demos: Mapping[int, Demo], footage: Sequence[Footage]
) -> Things:
    """`demos` hold the items as the joints imply them."""
    if twin.table is None or not demos:
        return Things(SeenScene(), twin.table)
    carries = seen_carries(twin, episodes, demos, footage)
    sightings = _item_sightings(carries)
    if twin.belt:  # A conveyor has items and bins of its own.
        return Things(SeenScene(), twin.table, sightings)

    objects: list[SeenObject] = []
    placements: list[Placement] = []
    for carried in carried_objects(carries):
        if carried.fit:
            objects.append(described(f"{OBJECT}{len(objects)}", carried.carries, carried.fit))
            sightings[objects[-1].name] = carried.sightings
            placements += carried.fit.placements
    by_cameras = seen_table(placements)
    table = table_of(twin, twin.table, by_cameras)

    items = [carry.item for demo in demos.values() for carry in demo.carries]
    starts, goals = np.array([[item.position[:2], item.goal[:2]] for item in items]).transpose(1, 0, 2)
    spotted = spotted_things(footage, Workspace(table, starts, goals, pivots_of(twin)))
    standing = standing_things(spotted, footage, demos, table)
    containers = [thing for thing in standing if thing.role == "container"]
    if containers:
        sightings[CONTAINER] = containers[0].sightings
    for thing in standing:
        if thing.role == "distractor":
            _add_distractor(thing, objects, sightings)
    scene = SeenScene(tuple(objects), tuple(map(container_of, containers)), *(by_cameras or ()))
    return Things(scene, table, sightings, standing)


def _item_sightings(carries: Sequence[SeenCarry]) -> Sightings:
    """Of an item that is none of the objects: the usual one, or that of its bin where items are sorted."""
    by_key: dict[str, list[SeenCarry]] = {}
    for seen in carries:
        by_key.setdefault(item_key(seen.carry.item.color), []).append(seen)
    return {key: [one for seen in group for one in seen.sightings] for key, group in by_key.items()}


def _add_distractor(thing: Standing, objects: list[SeenObject], sightings: Sightings) -> None:
    """It may be an object that other episodes carry, whose shape the hand then showed better."""
    solid, own_colors = thing.fit.solid, colors_by_view(thing.sightings)
    for number, known in enumerate(objects):
        same_size = abs(np.log(np.prod(solid.size) / np.prod(known.size_m))) < 1.0
        if known.carried_in and same_size and look_alike(own_colors, colors_by_view(sightings[known.name])):
            turned = (solid.size[0] > solid.size[1]) != (known.size_m[0] > known.size_m[1])
            places = [replace(place, yaw=place.yaw + turned * np.pi / 2) for place in thing.places]
            objects[number] = replace(known, places=(*known.places, *places))
            return
    objects.append(SeenObject(f"{OBJECT}{len(objects)}", solid.shape, solid.size, places=thing.places))
    sightings[objects[-1].name] = thing.sightings
