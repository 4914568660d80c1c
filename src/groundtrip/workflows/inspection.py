"""What a dataset holds, what is wrong with it, and whether `run` can use it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.data.audit import audit, seized_joints, stuck_joints
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.formats.video import video_findings
from groundtrip.data.grasps import copies_state
from groundtrip.data.units import infer_joint_map, infer_units, unit_findings
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.carries import MIN_WIDTH, find_demos
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.robots.models import robot_of
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Twin
from groundtrip.tasks.carry.pick_place import MAX_SLOTS
from groundtrip.world.fit import ungrounded

HOW_TO_RECORD = (
    "Record 10 to 50 demos of pick and place: open the gripper, squeeze a rigid object on the table past the point "
    "of contact, carry it at least 3 cm, and let go before the episode ends."
)


def inspect(recording: Recording, robot: Robot | None = None, calibration: Path | None = None) -> dict[str, Any]:
    findings, obstacle = [*recording.findings, *unit_findings(recording), *video_findings(recording)], None
    demos: list[Demo] = []
    skipped: dict[int, str] = {}
    try:
        episodes = infer_joint_map(recording, calibration).episodes(recording)
        findings += audit(
            episodes,
            recording.names,
            recording.fps,
            (stuck_joints if recording.command == "position" else seized_joints)(episodes),
            recording.command == "position",
        )
        twin = ungrounded(recording, robot, calibration)
        demos, skipped = find_demos(twin, twin.episodes_of(recording))
    except GroundtripError as error:
        obstacle = str(error)
        findings.append(Finding("run_unsupported", "warning", obstacle))
    findings += [
        Finding("episode_skipped", "warning", f"Episode {n} has no carry: {why}.") for n, why in skipped.items()
    ]
    return storage.plain(
        {
            "dataset": recording.path,
            "format": recording.format,
            "robot_type": recording.robot_type,
            "origin": recording.origin,
            "license": recording.license,
            "episodes": len(recording.episodes),
            "frames": recording.frames,
            "fps": recording.fps,
            "units": infer_units(recording),
            "channels": recording.names,
            "cameras": recording.cameras,
            "findings": findings,
            "run_supported": obstacle is None,
            "demos_with_carries": len(demos),
            "advice": _advice(recording, demos) if demos else [HOW_TO_RECORD],
        }
    )


def _advice(recording: Recording, demos: list[Demo]) -> list[str]:
    items = [carry.item for demo in demos for carry in demo.carries]
    extent = max(
        np.ptp([i.position[:2] for i in items if i.arm == arm], axis=0).max() for arm in {i.arm for i in items}
    )
    tips = []
    if len(demos) < 10:
        tips.append("Record at least 10 demos that each carry an object.")
    if extent < 0.05:
        tips.append(
            f"All grasps lie within {100 * extent:.1f} cm. Start the object in places 10 cm or more apart: "
            "that pins the joint zeros, and generated demos stay nearer to real ones."
        )
    if np.median([item.size[1] for item in items]) <= MIN_WIDTH:
        tips.append("The objects are too thin to measure. Prefer widths of 1 to 4 cm, or state theirs with --task.")
    if len(items) > 1.3 * len(demos):
        tips.append(f"Carry one object an episode. Policies learn that best, and more than {MAX_SLOTS} cannot be used.")
    if len(demos) < 0.9 * len(recording.episodes):
        tips.append("Some episodes hold no carry. Squeeze past the point of contact, and let go before they end.")
    if copies_state(recording.episodes):
        tips.append("Record the leader arm's commands as actions, so that servos and object widths can be measured.")
    return tips


def twin_of(recordings: Sequence[Recording], model: Path | None = None) -> Twin:
    """The twin that one of these datasets was simulated in, or else the geometry that the first one shows."""
    for recording in recordings:
        if storage.kind_of(folder := Path(recording.path) / "meta" / "twin") == "twin":
            return Twin.load(folder)
    return ungrounded(recordings[0], robot_of(recordings[0], model))
