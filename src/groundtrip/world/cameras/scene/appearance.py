"""How the scene looks through a fixed camera: its background, colors, light and sensor, the object and a container."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter

from groundtrip.arrays import Array, thinned
from groundtrip.rig.scenario import Item
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import CONTAINER, View, item_key
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras import evidence
from groundtrip.world.cameras.evidence import Detection
from groundtrip.world.cameras.footage import EpisodeFrames
from groundtrip.world.cameras.outline import Outline
from groundtrip.world.cameras.surfaces import with_surfaces

MARGIN = 15  # Pixels around the arm's outline that may hold its cables.
CONTAINER_REACH = 0.1
MOST_TAKES = 16


def with_appearance(
    twin: Twin, view: View, takes: Sequence[EpisodeFrames], items: Mapping[int, Item]
) -> tuple[View, list[Detection], list[Detection]]:
    """The view, and the objects and containers seen. Takes are in the twin's angles; `items` is by episode."""
    takes = thinned(takes, MOST_TAKES)
    camera, outline = view.camera.resized(takes[0].size), Outline.of(twin.robot)
    angles = [take.episode.state_at(take.frames - camera.latency * twin.fps) for take in takes]
    hidden = [maximum_filter(outline.masks(camera, rows), (1, MARGIN, MARGIN)) for rows in angles]
    empties, known = map(
        np.array, zip(*map(evidence.uncovered, (take.pictures for take in takes), hidden), strict=True)
    )
    backdrop, seen = evidence.uncovered(empties, ~known)
    kinds: dict[str, list[Detection]] = defaultdict(list)
    containers = []
    for take, covered, empty, visible in zip(takes, hidden, empties, known, strict=True):
        if item := items.get(take.episode.index):
            gone = evidence.changed(take.pictures[0], take.pictures[-1]) & ~covered[0] & ~covered[-1]
            gone &= evidence.changed(take.pictures[0], backdrop)
            kinds[item_key(item.color)] += evidence.blob(camera, take.pictures[0], gone, item.position, 0.04, 1.35)
            if not twin.belt:  # A conveyor's bins stay in the background.
                containers += _container(camera, empty, visible, np.append(item.goal[:2], twin.table or 0.0))
    objects = [sighting for found in kinds.values() for sighting in found]
    containers = containers if len(containers) > len(takes) / 2 else []
    for sighting in containers:
        seen &= ~maximum_filter(sighting.mask, 9)
    things = {
        name: np.median([one.color for one in found], axis=0)
        for name, found in (*kinds.items(), (CONTAINER, containers))
        if found
    }
    pictures, poses = (
        np.concatenate([take.pictures[1::3] for take in takes]),
        np.concatenate([rows[1::3] for rows in angles]),
    )
    fitted = with_surfaces(
        twin, replace(view, camera=camera, backdrop=evidence.filled(backdrop, seen)), pictures, poses, things
    )
    return replace(fitted, camera=view.camera), objects, containers


def _container(camera: Camera, empty: Array, known: Array, goal: Array) -> list[Detection]:
    """A patch at the goal that differs from the table around it."""
    rays = camera.rays() @ camera.rotation.T
    spots = camera.position + rays * (goal[2] - camera.position[2]) / np.minimum(rays[..., 2:], -1e-6)
    distance = np.linalg.norm(spots - goal, axis=2)
    if not (ring := known & (distance > CONTAINER_REACH) & (distance < 1.5 * CONTAINER_REACH)).any():
        return []
    differs = evidence.changed(empty, np.median(empty[ring], axis=0)) & known & (distance < 1.5 * CONTAINER_REACH)
    return [
        found
        for found in evidence.blob(camera, empty, differs, goal, 0.07, 1.3)
        if 0.04 < found.size < 2 * CONTAINER_REACH
    ]
