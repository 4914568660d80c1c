"""What a dataset holds, what is wrong with it, and whether `run` can use it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.data.audit import audit
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.grasps import copies_state
from groundtrip.data.units import infer_joint_map, infer_units
from groundtrip.errors import GroundtripError
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.models import load_robot
from groundtrip.sim.pick_place import MAX_SLOTS
from groundtrip.sim.robot import Robot
from groundtrip.sim.twin import Twin
from groundtrip.world.fit import ungrounded

HOW_TO_RECORD = (
    "Record 10 to 50 demos of pick and place: open the gripper, squeeze a rigid object on the table past the point "
    "of contact, carry it at least 3 cm, and let go before the episode ends."
)


def inspect(recording: Recording, robot: Robot | None = None, calibration: Path | None = None) -> dict[str, Any]:
    findings, demos, skipped, obstacle = list(recording.findings), [], {}, None
    if rates := [name for name in recording.names if name.endswith(".vel")]:
        message = f"{', '.join(rates)} is a velocity, not a position. Groundtrip models position and torque commands."
        findings.append(Finding("velocity_channel", "warning", message))
    try:
        positions = recording.only_channels([name for name in recording.names if name not in rates])
        episodes = infer_joint_map(positions, calibration).episodes(positions)
        findings += audit(episodes, positions.names, recording.fps) if recording.command == "position" else []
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
    tips = {
        "Record at least 10 demos that each carry an object.": len(demos) < 10,
        f"All grasps lie within {100 * extent:.1f} cm. Start the object in places 10 cm or more apart: "
        "that pins the joint zeros, and generated demos stay nearer to real ones.": extent < 0.05,
        "The objects read as 8 mm wide or less, so their width is a guess. Prefer 1 to 4 cm, or state it with --task.": np.median(
            [i.size[1] for i in items]
        )
        <= 0.008,
        f"Carry one object in each episode. Policies learn that best, and more than {MAX_SLOTS} cannot be used.": len(
            items
        )
        > 1.3 * len(demos),
        "Some episodes hold no carry. Squeeze past the point of contact, and let go before the episode ends.": len(
            demos
        )
        < 0.9 * len(recording.episodes),
        "Record the leader arm's commands as actions, so that servos and object widths can be measured.": copies_state(
            recording.episodes
        ),
    }
    return [tip for tip, applies in tips.items() if applies]


def twin_of(recordings: Sequence[Recording], model: Path | None = None) -> Twin:
    """The twin that one of these datasets was simulated in, or else the geometry that the first one shows."""
    for recording in recordings:
        if storage.kind_of(folder := Path(recording.path) / "meta" / "twin") == "twin":
            return Twin.load(folder)
    return ungrounded(recordings[0], load_robot(recordings[0].names, model))
