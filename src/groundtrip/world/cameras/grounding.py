"""The camera steps of a fit: first where the fixed ones are, which settles the joints; then how things look."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from groundtrip import progress, storage
from groundtrip.arrays import Array, thinned
from groundtrip.data.episode import OBJECTS, Episode, Finding, Recording
from groundtrip.data.grasps import closings, copies_state, empty_angle
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import CONTAINER, MOUNT, View
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.fixed import CameraPlacement, FixedFit, Solution
from groundtrip.world.cameras.footage import EpisodeFrames, placements, rides_on_the_arm, take_of
from groundtrip.world.cameras.polish import polished
from groundtrip.world.cameras.scene.lifting import with_fixed_views
from groundtrip.world.cameras.wrist.grounding import with_wrist_views
from groundtrip.world.cameras.wrist.locating import Wrists, locate_wrists

MIN_OVERLAP = 0.45  # Of the fitted outline with the pixels taken for the arm.
MOST_STATIONS = 6
MOST_TAKES = 24


@dataclass(frozen=True, eq=False)
class CameraFit:
    robot: Robot  # With a bracket on the hand, if the outlines show one.
    joint_map: JointMap
    zeros: Mapping[int, float] = field(default_factory=dict)  # The shift of each joint whose zero the outlines fix.
    fixed: list[tuple[View, list[EpisodeFrames]]] = field(default_factory=list)
    riding: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)  # What to say of each camera in each place.
    wrists: Wrists | None = None  # Once the `riding` cameras have been sought.


def read_calibrations(path: Path | None, recording: Recording, arms: int) -> dict[str, Camera]:
    cameras = {}
    for key, values in (storage.read_json(path) if path else {}).items():
        if not (name := next((name for name in recording.filmed if key in (name, name.rpartition(".")[2])), None)):
            raise GroundtripError(
                f"{path} calibrates {key!r}, which has no video. Choose from {list(recording.filmed)}."
            )
        try:
            camera = storage.decode({"size": recording.filmed[name], **values}, Camera, strict=True)
            camera = replace(camera, position=camera.position.astype(float), rotation=camera.rotation.astype(float))
            numbers = np.array([*camera.position, camera.focal, camera.distortion, camera.latency], float)
            valid = (
                numbers.shape == (6,)
                and np.isfinite(numbers).all()
                and camera.focal > 10
                and camera.arm in (None, *range(arms))
                and abs(camera.latency) <= 0.5
                and 0.3 < camera.stretch < 3
                and abs(camera.distortion) < 0.5
            )
            valid = (
                valid
                and np.allclose(camera.rotation @ camera.rotation.T, np.eye(3), atol=0.01)
                and np.linalg.det(camera.rotation) > 0
            )
            cameras[name] = camera.resized(recording.filmed[name])
        except (KeyError, TypeError, ValueError, LookupError, ZeroDivisionError):
            valid = False
        if not valid:
            raise GroundtripError(
                f"{path} does not describe {key}. Give its position in meters, its 3x3 rotation and its focal length "
                "in pixels, and if you like distortion, stretch, latency in seconds and arm."
            )
    return cameras


def locate(
    robot: Robot, joint_map: JointMap, recording: Recording, given: Mapping[str, Camera], seed: int
) -> CameraFit:
    episodes, stations, riding, rows = joint_map.episodes(recording), [], [], []
    for name, size in recording.filmed.items():
        glances: list[EpisodeFrames] = []  # Of every episode, only what tells where the camera stood is kept.
        for episode in episodes:
            take = take_of(episode, name, size)
            glances.append(
                replace(
                    take,
                    pictures=take.pictures[[0, len(take.frames) // 3]]
                    if len(glances) < MOST_TAKES
                    else take.pictures[:0].copy(),
                )
            )
            progress.advance(f"Watching {name}", len(glances), len(episodes))
        if given[name].arm is not None if name in given else rides_on_the_arm(glances[:MOST_TAKES]):
            riding.append(name)
        elif len(groups := [glances] if name in given else placements(glances)) > MOST_STATIONS:
            rows.append(_row(name, [e.index for e in episodes], "it stands in a new place too often"))
        else:
            for group in groups:
                takes = [take_of(one.episode, name, size) for one in thinned(group, MOST_TAKES)]
                stations.append(
                    CameraPlacement(
                        name, tuple(one.episode.index for one in group), takes, recording.fps, given.get(name)
                    )
                )
    stations.sort(key=lambda station: -len(station.takes))
    while stations:
        fit = FixedFit(robot, stations, seed, bool(riding), _first_grasps(robot, episodes))
        solution = polished(robot, fit, fit.solve())
        overlaps = [fit.overlap(solution, k) for k in range(len(stations))]
        worst = min(range(len(stations)), key=lambda k: overlaps[k] + bool(stations[k].given))
        if stations[worst].given or overlaps[worst] >= MIN_OVERLAP:
            return _located(robot, joint_map, recording, fit, solution, overlaps, riding, rows)
        station = stations.pop(worst)
        why = f"no pose matches the arm's outline (overlap {overlaps[worst]:.2f})"
        rows.append(_row(station.name, station.episodes, why))
    return CameraFit(robot, joint_map, riding=riding, rows=rows)


def with_wrists(
    located: CameraFit, recording: Recording, given: Mapping[str, Camera], seed: int, refine: bool = False
) -> CameraFit:
    """With the riding cameras found too, and the joints as they have corrected them."""
    robot, joint_map, zeros = located.robot, located.joint_map, located.zeros
    wrists = locate_wrists(robot, joint_map, recording, located.riding, zeros, given, refine, seed)
    return replace(located, joint_map=wrists.joint_map, zeros=wrists.zeros, wrists=wrists)


def _first_grasps(robot: Robot, episodes: list[Episode]) -> dict[int, int]:
    """Tracked objects may move, and then do not start where they are grasped."""
    if OBJECTS in episodes[0].extras:
        return {}
    arm, copied = robot.arms[0], copies_state(episodes)
    empty = empty_angle(episodes, arm.gripper)
    events = {episode.index: closings(episode, arm.gripper, arm.joints, empty, copied) for episode in episodes}
    return {index: event.grasp for index, own in events.items() for event in own[::-1] if event.kind == "carry"}


def _row(name: str, episodes: Any, why_not: str | None, **found: Any) -> dict[str, Any]:
    return {"camera": name, "episodes": list(episodes), "grounded": why_not is None, "note": why_not or "", **found}


def _located(
    robot: Robot, joint_map: JointMap, recording: Recording, fit: FixedFit, solution: Solution,
    overlaps: list[float], riding: list[str], rows: list[dict[str, Any]],
) -> CameraFit:  # fmt: skip
    if max(overlaps) < MIN_OVERLAP:  # Only given cameras are left, and they do not show the arm where it should be.
        solution = replace(solution, signs=solution.signs**2, zeros=0 * solution.zeros, bracket=np.empty(0))
    fixed, bases_seen = [], set()
    for k, station in enumerate(fit.stations):
        camera = fit.camera(solution, k).resized(recording.filmed[station.name])
        view = View(station.name, camera, station.episodes)
        fixed.append((view, list(station.takes)))
        rows.append(
            _row(view.name, view.episodes, None, kind="fixed", overlap=overlaps[k], **_figures(camera, station.given))
        )
        for arm in robot.arms:
            *pixel, depth = camera.project(arm.base * [1, 1, 0])
            if station.given or (depth > 0 and (np.abs(np.array(pixel) / camera.size - 0.5) < 0.5).all()):
                bases_seen.add(arm.joints[0])
    unseen = {arm.joints[0] for arm in robot.arms} - bases_seen
    mapped = replace(
        joint_map, scale=joint_map.scale * solution.signs, zero=joint_map.zero * solution.signs + solution.zeros
    )
    zeros = {j: float(solution.zeros[j]) for j in robot.scored if j not in unseen and max(overlaps) >= MIN_OVERLAP}
    return CameraFit(_with_bracket(robot, solution.bracket), mapped, zeros, fixed, riding, rows)


def _figures(camera: Camera, given: Camera | None) -> dict[str, Any]:
    return {"given": bool(given), "position_m": camera.position, "focal_px": camera.focal, "latency_s": camera.latency}


def _with_bracket(robot: Robot, bracket: Array) -> Robot:
    if not len(bracket):
        return robot
    spec, site = mujoco.MjSpec.from_string(robot.xml), robot.model.site(f"{robot.arms[0].prefix}tool")
    centre = site.pos + Rotation.from_quat(site.quat, scalar_first=True).apply(bracket[:3])
    geom = spec.bodies[site.bodyid[0]].add_geom(name=MOUNT, type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, quat=site.quat)
    geom.size, geom.contype, geom.conaffinity, geom.rgba = np.exp(bracket[3:]), 0, 0, robot.model.geom_rgba[0]
    spec.compile()
    return replace(robot, xml=spec.to_xml())


def with_views(twin: Twin, located: CameraFit, recording: Recording, given: Mapping[str, Camera], seed: int) -> Twin:
    """The twin with a view for each grounded camera and place, and the sizes of what they show."""
    twin = with_fixed_views(twin, located.fixed, recording)
    shared = {key: color for view in twin.views for key, color in view.colors.items() if key == CONTAINER}
    twin, wrist_rows = with_wrist_views(twin, recording, located.wrists or Wrists(twin.joint_map, {}), given, shared)
    rows = [*located.rows, *wrist_rows]
    findings = [*twin.record["findings"], *_findings(rows)]
    twin = replace(twin, measured=replace(twin.measured, cameras_sought=True))
    return twin.with_report(cameras=rows, findings=findings)


def _findings(rows: list[dict[str, Any]]) -> list[Finding]:
    findings = []
    for name in dict.fromkeys(row["camera"] for row in rows):
        if len(places := sorted(row["episodes"] for row in rows if row["camera"] == name)) > 1:
            message = (
                f"{name} was moved: new places begin at episodes {[p[0] for p in places[1:]]}. Each has its own fit."
            )
            findings.append(Finding("camera_moved", "info", message))
    for row in (row for row in rows if not row["grounded"]):
        message = (
            f"{row['camera']} is ungrounded in episodes {row['episodes'][:20]}: {row['note']}. No video is generated "
            "from there. Keep the arm in view against a still background, or pass --camera-calibration."
        )
        findings.append(Finding("camera_ungrounded", "warning", message))
    return findings
