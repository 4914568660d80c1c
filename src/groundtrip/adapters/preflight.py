"""What to check of a robot before it moves."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import minimum_filter

from groundtrip.adapters.robot_rig import RobotRig
from groundtrip.arrays import Array
from groundtrip.data.episode import STATE
from groundtrip.data.units import TICK, joint_name
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.scene_renderer import LABELS
from groundtrip.sim.twin_rig import TwinRig

BEYOND = np.radians(25)


def preflight(rig: RobotRig, twin_rig: TwinRig, limits: Array, folder: Path | None) -> dict[str, Any]:
    """Refuse a robot that is not the twin's, and draw the twin's arm over each live camera. Nothing is sent."""
    device, joint_map = rig.device, rig.joint_map
    if not device.is_calibrated:
        raise GroundtripError("The robot is not calibrated. Give the `id` whose calibration recorded the demos.")
    degrees = getattr(getattr(device, "config", None), "use_degrees", None)
    if degrees is not None and joint_map.units != ("degrees" if degrees else "normalized"):
        raise GroundtripError(
            f"The demos are in {joint_map.units} units, and the robot has use_degrees = {str(degrees).lower()}. "
            "Set it under [robot] as it was for the recording."
        )
    for j, key in enumerate(rig.keys):
        motor, full = (
            (getattr(device, "calibration", None) or {}).get(joint_name(key)),
            100 if j in rig.grippers else 200,
        )
        if motor and joint_map.state_step[j] and (joint_map.units == "normalized" or j in rig.grippers):
            now, then = motor.range_max - motor.range_min, abs(joint_map.scale[j]) * full / TICK
            if abs(now / then - 1) > 0.02:
                raise GroundtripError(
                    f"{joint_name(key)} is calibrated over {now} ticks, and the demos were recorded with {then:.0f}. "
                    "Restore the calibration that recorded them."
                )
    [state] = rig.read()[STATE]
    readings = joint_map.to_robot(state)
    in_radians = (
        joint_map.units != "radians"
        and np.abs(readings).max() < 2 * np.pi < np.abs(joint_map.to_robot(twin_rig.twin.home)).max() / 4
    )
    if in_radians or (np.abs(state - np.clip(state, *limits.T)) > BEYOND).any():
        raise GroundtripError(
            f"The robot reads {readings.round(1)}, which is no pose of this arm in {joint_map.units} units. "
            "Check its units and calibration, and rest it as it was at the start of the demos."
        )
    overlays = _overlays(rig, twin_rig, state, folder) if folder else []
    return {"state": dict(zip(rig.keys, readings, strict=True)), "cameras": list(rig.cameras), "overlays": overlays}


def _overlays(rig: RobotRig, twin_rig: TwinRig, state: Array, folder: Path) -> list[Path]:
    twin, studio, paths = twin_rig.twin, twin_rig.studio(Scenario(state, ())), []
    qpos = studio.qpos.copy()
    twin.robot.set_pose(qpos, state)
    for number, name in enumerate(name for name in twin.cameras if name in rig.cameras):
        view = max((view for view in twin.views if view.name == name), key=lambda view: max(view.episodes, default=0))
        arm = studio.labels[studio.picture(view, studio.surfaces(view), qpos).geoms] == LABELS.index("arm")
        live = np.array(Image.fromarray(rig.pictures([name], full=True)[name][0]).resize(view.camera.size))
        live[arm & ~minimum_filter(arm, 3)] = (255, 40, 200)
        paths.append(folder / f"preflight-{number}.png")
        Image.fromarray(live).save(paths[-1])
    return paths
