"""Put a bench's scan where the robot's cameras saw the same table. Both are viewed from above, and matched."""

from dataclasses import replace
from typing import Any

import cv2
import mujoco
import numpy as np

from groundtrip.arrays import Array, about_z
from groundtrip.data.episode import Finding
from groundtrip.errors import GroundtripError
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import draw
from groundtrip.sim.render.splats.layers import RAISED
from groundtrip.sim.render.surroundings import paint_dome
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin

SIDE = 700  # Pixels of a view from above.
SCAN_REACH, HEIGHT = 1.0, 50.0  # What it shows to each side, in the scan's unit, and from how many times that.
FEWEST_MATCHES = 10
MOST_GAUSSIANS = 150_000
_DOWN = np.diag([1.0, -1.0, -1.0])


def with_scan(twin: Twin, scan: Splats) -> Twin:
    """`scan` is levelled. The twin's moving cameras then see it, and `record["scan"]` says how it was placed."""
    views = [view for view in twin.views if view.backdrop is not None and (view.dome or view.camera.arm is None)]
    if not views:
        raise GroundtripError("A scan is placed through a grounded camera, and this twin has none. Fit it to video.")
    table, scan_eye = twin.table or 0.0, _overhead(np.zeros(3), SCAN_REACH)
    flat = scan[np.abs(scan.means[:, 2]) < 0.05]
    from_above = draw(flat, scan_eye).over(128.0).clip(0, 255).astype(np.uint8)
    matches = [(_matched(from_above, scan_eye, *_table_in(view, table)), view) for view in views]
    (turn, shift, count, miss), view = max(matches, key=lambda match: match[0][2])
    if count < FEWEST_MATCHES:
        raise GroundtripError(
            f"Only {count} spots of the table match between the scan and the robot's cameras. Scan the table as it was "
            "in the demos. If it is plain, tape a printed page to it, and record and scan again."
        )
    placed = scan.transformed(about_z(float(np.angle(turn))), np.array([shift.real, shift.imag, table]), abs(turn))
    placed = _without_robot(placed, twin).thinned(MOST_GAUSSIANS, twin.robot.arms[0].poses(twin.start_pose)[0])
    toned = tuple(
        replace(one, scan=placed, scan_tone=_tone(placed, one, table)) if one in views else one for one in twin.views
    )
    report: dict[str, Any] = {"camera": view.name, "matches": count, "miss_mm": 1000 * miss, "gaussians": len(placed)}
    return replace(twin, views=toned).with_report(scan=report)


def with_scan_if_placed(twin: Twin, scan: Splats) -> Twin:
    """A long fit is not thrown away for a scan that does not match."""
    try:
        return with_scan(twin, scan)
    except GroundtripError as error:
        finding = Finding("scan_unplaced", "warning", f"The scan is not used. {error}")
        return twin.with_report(findings=[*twin.record["findings"], finding])


def _overhead(centre: Array, reach: float) -> Camera:
    return Camera(centre + np.array([0, 0, HEIGHT * reach]), _DOWN, HEIGHT * SIDE / 2, (SIDE, SIDE))


def _ground(camera: Camera, pixels: Array, level: float) -> Array:
    rays = camera.unproject(pixels) @ camera.rotation.T
    return np.asarray(camera.position + rays * (camera.position[2] - level) / np.maximum(-rays[..., 2:], 0.2))


def _table_in(view: View, table: float) -> tuple[Array, Array, Array]:
    """The table from above as that camera saw it, each pixel's place, and where it was seen."""
    assert view.backdrop is not None
    pixels = np.dstack(np.meshgrid(range(SIDE), range(SIDE))) + 0.5
    if view.dome:
        eye = Camera(view.dome.eye, _DOWN, SIDE / 2.4, (SIDE, SIDE))
        return paint_dome(eye, view.dome, view.backdrop), _ground(eye, pixels, table), np.ones((SIDE, SIDE), bool)
    camera = view.camera.resized(view.backdrop.shape[1::-1])
    centre = _ground(camera, np.divide(camera.size, 2), table) * [1, 1, 0] + [0, 0, table]
    reach = 0.8 * float(np.linalg.norm(centre - camera.position)) * camera.size[0] / camera.focal
    points = _ground(_overhead(centre, reach), pixels, table)
    seen = camera.project(points).astype(np.float32)
    inside = np.asarray((seen > 0).all(axis=2) & (seen[..., :2] < camera.size).all(axis=2))
    return cv2.remap(view.backdrop, seen[..., 0] - 0.5, seen[..., 1] - 0.5, cv2.INTER_CUBIC), points, inside


def _matched(
    scan: Array, eye: Camera, picture: Array, points: Array, seen: Array
) -> tuple[complex, complex, int, float]:
    """The factor and the shift that take the scan's plane to the robot's, how many spots agree, and their miss."""
    sift = cv2.SIFT.create(4000, contrastThreshold=0.008)
    own, own_codes = sift.detectAndCompute(scan, None)
    other, other_codes = sift.detectAndCompute(picture, cv2.erode(seen.astype(np.uint8), np.ones((9, 9))))
    pairs = cv2.BFMatcher().knnMatch(other_codes, own_codes, 2) if min(len(own), len(other)) > 2 else []
    spots = {own[a.trainIdx].pt: other[a.queryIdx].pt for a, b in pairs if a.distance < 0.88 * b.distance}
    if len(spots) < 3:
        return 1, 0, 0, 0.0
    source = _ground(eye, np.array(list(spots)) + 0.5, 0.0)[:, :2]
    target = points[*np.round(list(spots.values())).astype(int).clip(0, SIDE - 1).T[::-1], :2]
    within = 5 * float(np.linalg.norm(points[0, 1] - points[0, 0]))
    found, agree = cv2.estimateAffinePartial2D(source.copy(), target.copy(), None, cv2.RANSAC, within, 20_000)
    if found is None or not 0.05 < np.hypot(*found[:, 0]) < 5:
        return 1, 0, 0, 0.0
    misses = np.linalg.norm(source @ found[:, :2].T + found[:, 2] - target, axis=1)[agree.ravel() > 0]
    return complex(*found[:, 0]), complex(*found[:, 2]), len(misses), float(np.median(misses))


def _tone(scan: Splats, view: View, table: float) -> Array:
    """The gains that give the phone's colors the level of this camera's."""
    picture, points, seen = _table_in(view, table)
    eye = _overhead(points[SIDE // 2, SIDE // 2], float(np.ptp(points[0, :, 0])) / 2)
    layer = draw(scan[scan.means[:, 2] < table + RAISED], eye)
    both = seen & (layer.cover > 0.9)
    return np.median((picture[both] + 1.0) / (layer.color[both] + 1), axis=0) if both.any() else np.ones(3)


def _without_robot(scan: Splats, twin: Twin) -> Splats:
    """It is taken to have stood in its start pose."""
    model = twin.robot.model
    data = mujoco.MjData(model)
    twin.robot.set_pose(data.qpos, twin.start_pose)
    mujoco.mj_kinematics(model, data)
    is_clear = np.ones(len(scan), bool)
    for geom in np.flatnonzero(model.geom_bodyid > 0):
        is_clear &= np.linalg.norm(scan.means - data.geom_xpos[geom], axis=1) > model.geom_rbound[geom] + 0.02
    return scan[is_clear | (scan.means[:, 2] < (twin.table or 0.0) + 0.002)]
