"""The steps of a fit that give fixed cameras their backgrounds, and the twin the things that the cameras show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.data.episode import Episode, Recording
from groundtrip.reconstruct.posing import demos_to_pose
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.measured import SeenSizes
from groundtrip.sim.render.views import View
from groundtrip.sim.seen import SeenScene
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import EpisodeFrames
from groundtrip.world.cameras.scene.backgrounds import merged
from groundtrip.world.cameras.scene.colors import grown
from groundtrip.world.cameras.scene.filling import filled
from groundtrip.world.cameras.scene.painting import painted
from groundtrip.world.cameras.scene.shots import Photographer
from groundtrip.world.cameras.scene.standing import Standing
from groundtrip.world.cameras.scene.things import Sightings, lifted_things
from groundtrip.world.cameras.scene.watching import Footage, watched
from groundtrip.world.cameras.surfaces import with_surfaces

MOST_TAKES = 16
SHADOW = 0.5  # How far a thing's shadow may reach from it, over its height.
EDGE_PIXELS = 3


def with_fixed_views(
    twin: Twin, fixed: Sequence[tuple[View, list[EpisodeFrames]]], recording: Recording
) -> tuple[Twin, list[Footage]]:
    """The twin with a view for each fixed camera and place, and with the things that those show; and their footage."""
    twin = replace(twin, views=tuple(view for view, _ in fixed))
    episodes = {episode.index: episode for episode in twin.performed(recording)}
    footage = _footage(twin, episodes, on_wrist=False)
    if not fixed:
        return twin, footage
    twin, sightings = _with_things(twin, episodes, footage)
    views = [_with_surfaces(twin, view, takes, episodes) for view, (_, takes) in zip(twin.views, fixed, strict=True)]
    return painted(replace(twin, views=tuple(views)), episodes, footage, sightings), footage


def with_close_ups(twin: Twin, by_fixed: list[Footage], recording: Recording) -> Twin:
    """The twin with its things measured again, now through its wrist cameras too."""
    episodes = {episode.index: episode for episode in twin.performed(recording)}
    close_ups = _footage(twin, episodes, on_wrist=True)
    if not close_ups:
        return twin
    footage = [*by_fixed, *close_ups]
    twin, sightings = _with_things(twin, episodes, footage)
    return painted(twin, episodes, footage, sightings)


def _demos_by_joints(twin: Twin, episodes: dict[int, Episode]) -> dict[int, Demo]:
    """Of what cameras have shown so far, only the items' width is used."""
    bare = twin.with_measured(scene=SeenScene(), seen=SeenSizes(twin.measured.seen.object_m))
    return demos_to_pose(bare, list(episodes.values())) if twin.measured.joint_zeros else {}


def _footage(twin: Twin, episodes: dict[int, Episode], on_wrist: bool) -> list[Footage]:
    numbers = [number for number, view in enumerate(twin.views) if (view.camera.arm is not None) == on_wrist]
    demos = _demos_by_joints(twin, episodes) if numbers else {}
    if not numbers or (on_wrist and not demos):
        return []
    photographer = Photographer(twin, list(episodes.values()), demos)
    footage = []
    for done, number in enumerate(numbers):
        footage += watched(photographer, number, twin.views[number], demos)
        progress.advance("Lifting the scene", done + 1, len(numbers))
    return footage


def _with_things(twin: Twin, episodes: dict[int, Episode], footage: list[Footage]) -> tuple[Twin, Sightings]:
    """The twin with its things and the backgrounds without them, and the things' sightings."""
    things = lifted_things(twin, episodes, _demos_by_joints(twin, episodes), footage)
    views = list(twin.views)
    for number, view in enumerate(views):
        clips = [clip for clip in footage if clip.view == number]
        empty = [clip.background.without(_covered(clip, things.standing)) for clip in clips if clip.background]
        if empty:
            views[number] = replace(view, backdrop=filled(merged(empty)))
    carried = [one.size_m[1] for one in things.scene.objects if one.carried_in]
    containers = [one.size_m[:2].mean() for one in things.scene.containers]
    sizes = SeenSizes(*(float(widths[0]) if widths else None for widths in (carried, containers)))
    twin = replace(twin, views=tuple(views), table=things.table)
    return twin.with_measured(scene=things.scene, seen=sizes), things.sightings


def _covered(clip: Footage, standing: Sequence[Standing]) -> Array:
    """(H, W) the things that stood in this episode, with their shadows."""
    shot = clip.shots[0]
    covered = np.zeros(shot.hidden.shape, bool)
    for thing in standing:
        solid = thing.fit.solid
        for place in (place for place in thing.fit.placements if place.episode == clip.episode):
            masks = [sighting.mask for sighting in place.sightings if sighting.shot.view == clip.view]
            margin = EDGE_PIXELS + SHADOW * solid.size[2] * shot.pixels_per_meter(place.pose[:3])
            covered |= grown(np.any([solid.silhouette(shot, place.pose), *masks], axis=0), margin)
    return covered


def _with_surfaces(twin: Twin, view: View, takes: Sequence[EpisodeFrames], episodes: dict[int, Episode]) -> View:
    takes = thinned(takes, MOST_TAKES)
    camera = view.camera.resized(takes[0].size)
    moments = [take.frames[1::3] - camera.latency * twin.fps for take in takes]
    angles = np.concatenate(
        [episodes[take.episode.index].state_at(at) for take, at in zip(takes, moments, strict=True)]
    )
    pictures = np.concatenate([take.pictures[1::3] for take in takes])
    fitted = with_surfaces(
        twin.with_measured(scene=SeenScene(), seen=SeenSizes()), replace(view, camera=camera), pictures, angles, {}
    )
    return replace(fitted, camera=view.camera, backdrop=view.backdrop)
