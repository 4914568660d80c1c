"""The step of a fit that gives each camera on a hand its view: the table, the room, the fingers and what they hold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from groundtrip.arrays import Array, between_frames
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.video import read_frames
from groundtrip.reconstruct.posing import PosedEpisode, demos_to_pose, with_jaws_stopped
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.surroundings import Dome
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.surfaces import with_surfaces
from groundtrip.world.cameras.wrist.bursts import evenly
from groundtrip.world.cameras.wrist.locating import Still, Wrists
from groundtrip.world.cameras.wrist.motion.hand_eye import Mount
from groundtrip.world.cameras.wrist.mount import WristFit
from groundtrip.world.cameras.wrist.outline.fingers import rolled
from groundtrip.world.cameras.wrist.room.alignment import aligned
from groundtrip.world.cameras.wrist.room.masks import colors_of_things, empty_pixels, item_pixels, pixels_around
from groundtrip.world.cameras.wrist.room.panorama import paint_panorama
from groundtrip.world.cameras.wrist.room.setups import setups
from groundtrip.world.cameras.wrist.room.shots import Shot

ROOM = 3.0  # The dome's radius, in reaches of the camera from the base.
MOST_HAND_PICTURES = 24


def with_wrist_views(
    twin: Twin, recording: Recording, wrists: Wrists, given: Mapping[str, Camera], colors: Mapping[str, Array]
) -> tuple[Twin, list[dict[str, Any]]]:
    """The twin with a view added for each camera that was located, and a report row for every one.

    `twin.views` holds the fixed cameras' views, and `colors` what those saw of things such as a container.
    """
    episodes = {episode.index: episode for episode in twin.performed(recording)} if wrists.fits else {}
    rows = []
    for name, fit in wrists.fits.items():
        row = {"camera": name, "episodes": list(episodes), "grounded": fit.mount is not None, "note": fit.doubt or ""}
        row |= _evidence(fit)
        if fit.mount:
            camera = fit.mount.camera if name in given else _on_the_twins_hand(twin, wrists, fit.mount.camera)
            views = _dressed(twin, View(name, camera, tuple(episodes)), episodes, wrists.stills[name], fit, colors)
            camera = camera.resized(recording.filmed[name])
            twin = replace(twin, views=(*twin.views, *(replace(view, camera=camera) for view in views)))
            row |= {"given": name in given, "position_m": camera.position}
            row |= {"focal_px": camera.focal, "latency_s": camera.latency}
        rows.append(row)
    return twin, rows


def _evidence(fit: WristFit) -> dict[str, Any]:
    evidence = fit.evidence
    return {
        "kind": "wrist",
        "miss": evidence and evidence.miss,
        "explained": evidence and evidence.explained,
        "explained_by_chance": evidence and evidence.chance,
        "finger_mismatch": fit.finger_mismatch,
        "table_m": fit.level and fit.level.height,
    }


def _on_the_twins_hand(twin: Twin, wrists: Wrists, camera: Camera) -> Camera:
    """Where no fingers were seen, the grasps have set the hand's roll since the camera was found."""
    arm, joints = twin.robot.arms[camera.arm or 0], len(twin.robot.joints)
    shift = (twin.joint_map.zero - wrists.joint_map.zero)[arm.joints[-1]]
    return rolled(Mount(camera, np.ones(joints), np.zeros(joints)), arm, shift).camera


def _dressed(
    twin: Twin,
    view: View,
    episodes: Mapping[int, Episode],
    stills: Sequence[Still],
    fit: WristFit,
    colors: Mapping[str, Array],
) -> list[View]:
    """A view for each way in which the table was laid."""
    demos = demos_to_pose(twin, list(episodes.values())) if twin.measured.joint_zeros else {}
    pictures, labels = _real_and_labelled(twin, view, episodes, demos, stills)
    things = colors_of_things(pictures, labels)
    shots = defaultdict(list)
    for still, picture, labelled in zip(stills, pictures, labels, strict=True):
        goals = [carry.item.goal for carry in demos[still.episode].carries] if still.episode in demos else []
        around_goals = pixels_around(still.camera, goals, twin.measured.seen.container_m or 0.0)
        empty = empty_pixels(picture, labelled, things, around_goals)
        shots[still.episode].append(Shot(still.camera, picture, empty))
    dome = _dome(stills, twin.table if twin.table is not None or not fit.level else fit.level.height)
    groups = setups(dome, shots)
    views = []
    for group in groups:
        own = tuple(index for index in view.episodes if _nearest(groups, index) is group)
        turned = aligned(dome, [shot for index in group for shot in shots[index]])
        texture = paint_panorama(dome, turned, _fixed_backgrounds(twin, own))
        views.append(replace(view, episodes=own, dome=dome, backdrop=texture))

    some = evenly(len(stills), MOST_HAND_PICTURES)
    angles = _angles(twin, view, episodes, demos, [stills[k] for k in some])
    hidden = np.array([item_pixels(pictures[k], labels[k], things) for k in some])
    lit = with_surfaces(twin, views[0], pictures[some], angles, {**colors, **things}, hidden)
    return [replace(lit, episodes=one.episodes, backdrop=one.backdrop) for one in views]


def _angles(
    twin: Twin, view: View, episodes: Mapping[int, Episode], demos: Mapping[int, Demo], stills: Sequence[Still]
) -> Array:
    """(N, J) the robot as each still shows it."""
    rows = []
    for still in stills:
        episode, demo = episodes[still.episode], demos.get(still.episode)
        path = with_jaws_stopped(twin, episode, demo) if demo else episode.state
        rows.append(between_frames(path, np.array([still.frame - view.camera.latency * twin.fps])))
    return np.concatenate(rows)


def _nearest(groups: Sequence[list[int]], episode: int) -> list[int]:
    return min(groups, key=lambda group: min(abs(index - episode) for index in group))


def _real_and_labelled(
    twin: Twin, view: View, episodes: Mapping[int, Episode], demos: Mapping[int, Demo], stills: Sequence[Still]
) -> tuple[Array, Array]:
    """The stills' pictures, and what the twin shows at each of their pixels."""
    pictures, labels = [], []
    for index, group in groupby(stills, key=lambda still: still.episode):
        frames = [still.frame for still in group]
        posed = PosedEpisode(twin, episodes[index], demos.get(index))
        pictures.append(read_frames(episodes[index], view.name, view.camera.size, frames))
        labels += [posed.renderer.labels[picture.geoms] for picture in posed.pictures(view, frames)]
    return np.concatenate(pictures), np.array(labels)


def _dome(stills: Sequence[Still], table: float | None) -> Dome:
    """Its panorama is seen from over the middle of what the camera looks at."""
    positions = np.array([still.camera.position for still in stills])
    ahead = np.array([still.camera.rotation[:, 2] for still in stills])
    reach = float(np.linalg.norm(positions, axis=1).max())
    table = min(0.0, float(positions[:, 2].min()) - 0.2) if table is None else table
    height = float(np.median(positions[:, 2]) - table)
    centre = np.median(positions + height * ahead, axis=0)
    eye = np.append(centre[:2], table + np.clip(1.5 * height, 0.4 * reach, 1.5 * reach))
    return Dome(eye, table, ROOM * reach)


def _fixed_backgrounds(twin: Twin, episodes: Sequence[int]) -> list[Shot]:
    """Those that saw the most of these episodes come first."""
    shots = []
    for view in sorted(twin.views, key=lambda view: -len(set(view.episodes) & set(episodes))):
        if view.camera.arm is None and view.backdrop is not None:
            height, width = view.backdrop.shape[:2]
            shots.append(Shot(view.camera.resized((width, height)), view.backdrop, np.ones((height, width), bool)))
    return shots
