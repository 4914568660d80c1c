"""What to check of a robot before it moves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy  # It imports `stats`, which is slow, on first use.
from PIL import Image
from scipy.ndimage import minimum_filter

from groundtrip.adapters.calibration import check_recorded_calibration, check_spans, check_units, zero_findings
from groundtrip.adapters.device import color_order
from groundtrip.adapters.robot_rig import RobotRig
from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import resized
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.twin_rig import TwinRig

BEYOND = np.radians(25)
COLOR_GRID = (16, 12)  # Colors are compared in cells so large that a camera may have shifted a little.
OUTLINE_COLOR = (255, 40, 200)


def preflight(rig: RobotRig, twin_rig: TwinRig, limits: Array, folder: Path | None) -> dict[str, Any]:
    """Refuse a robot that is not the twin's. Nothing is sent.

    With a `folder`, the cameras are checked too, and the twin's arm is drawn over each one's live picture there.
    """
    twin = twin_rig.twin
    wiring = rig.wiring
    if not rig.device.is_calibrated:
        raise GroundtripError("The robot is not calibrated. Give the `id` whose calibration recorded the demos.")
    recorded = twin.measured.calibration
    check_units(wiring)
    check_recorded_calibration(wiring, recorded)
    all_recorded = len(recorded) == len(wiring.motors) and all(motor.calibration for motor in wiring.motors)
    if not all_recorded:
        check_spans(wiring, twin.recorded_range)
    rig.read()
    _check_pose(rig, twin.home, limits)
    return {
        "state": dict(zip(wiring.keys, wiring.device_map.to_robot(rig.state), strict=True)),
        "cameras": list(rig.cameras),
        "findings": [] if all_recorded else zero_findings(wiring, rig.state, twin.home),
        "overlays": _check_cameras(rig, twin_rig, folder) if folder else [],
    }


def check_picture_shapes(rig: RobotRig, sizes: Mapping[str, tuple[int, int]]) -> None:
    """`sizes` are the widths and heights that were learned from. Another size is scaled, but no other shape."""
    for name in sizes.keys() & rig.cameras.keys():
        height, width = rig.live_pictures[name].shape[:2]
        wanted_width, wanted_height = sizes[name]
        if abs(width * wanted_height / (height * wanted_width) - 1) > 0.02:
            raise GroundtripError(
                f"The camera {rig.cameras[name]} gives {width}x{height} pictures, and the demos have "
                f"{wanted_width}x{wanted_height}, another shape. Set its width, height and rotation as they were."
            )


def _check_pose(rig: RobotRig, home: Array, limits: Array) -> None:
    device_map = rig.wiring.device_map
    readings = device_map.to_robot(rig.state)
    looks_like_radians = np.abs(readings).max() < 2 * np.pi < np.abs(device_map.to_robot(home)).max() / 4
    undeclared = all(motor.use_degrees is None for motor in rig.wiring.motors)
    beyond = np.abs(rig.state - np.clip(rig.state, *limits.T)) > BEYOND
    if beyond.any() or (looks_like_radians and undeclared):
        raise GroundtripError(
            f"The robot reads {readings.round(1)}, which is no pose of this arm: the demos start at "
            f"{device_map.to_robot(home).round(1)}. Check its units and calibration, and rest it as the demos start."
        )


def _check_cameras(rig: RobotRig, twin_rig: TwinRig, folder: Path) -> list[Path]:
    twin = twin_rig.twin
    for key in rig.cameras.values():
        if color_order(rig.device, key) == "bgr":
            raise GroundtripError(
                f'The camera {key} has color_mode = "bgr", and policies and datasets take RGB. Remove that setting.'
            )
    check_picture_shapes(rig, twin.cameras)
    renderer = twin_rig.studio(Scenario(rig.state, ()))
    qpos = renderer.qpos.copy()
    twin.robot.set_pose(qpos, rig.state)
    overlays = []
    for number, name in enumerate(name for name in twin.cameras if name in rig.cameras):
        view = max((view for view in twin.views if view.name == name), key=lambda view: max(view.episodes, default=0))
        expected = renderer.picture(view, renderer.surfaces(view), qpos)
        live = resized(rig.live_pictures[name], view.camera.size)
        if view.backdrop is not None and red_and_blue_swapped(live, expected.color, expected.geoms < 0):
            raise GroundtripError(
                f"{name} shows the demos' scene with red and blue swapped. Set the camera to give RGB, not BGR."
            )
        arm = renderer.labels[expected.geoms] == LABELS.index("arm")
        live[arm & ~minimum_filter(arm, 3)] = OUTLINE_COLOR
        overlays.append(folder / f"preflight-{number}.png")
        Image.fromarray(live).save(overlays[-1])
    return overlays


def red_and_blue_swapped(live: Array, expected: Array, background: Array) -> bool:
    """A driver may give BGR without saying so. Then the `background` pixels are blue wherever the demos' are red.

    A lamp's tint moves red minus blue alike everywhere, so the pattern must not agree either.
    """
    cells = resized(background.astype(np.uint8) * 255, COLOR_GRID) == 255
    live_redness, redness = (resized(picture, COLOR_GRID)[cells] @ [1.0, 0.0, -1.0] for picture in (live, expected))
    if cells.sum() < 20:
        return False
    patterned = min(live_redness.std(), redness.std()) > 3
    agreement = scipy.stats.spearmanr(live_redness, redness).statistic if patterned else 0.0
    tint = np.median(redness)
    tint_reversed = abs(tint) > 15 and abs(np.median(live_redness) + tint) < 0.3 * abs(tint)
    return bool(agreement < -0.6 or (tint_reversed and agreement < 0.2))
