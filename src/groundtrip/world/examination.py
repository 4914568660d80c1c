"""What must be refused or said about a recording before it is fitted."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip.data.audit import audit, seized_joints, stuck_joints
from groundtrip.data.episode import Finding, Recording
from groundtrip.data.grasps import copies_state
from groundtrip.data.units import JointMap, unit_findings
from groundtrip.errors import GroundtripError
from groundtrip.sim.physics import servo
from groundtrip.sim.robots.models import model_findings
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Range, Twin
from groundtrip.world.servos.spread import band
from groundtrip.world.servos.windows import WINDOW_S

MIN_SECONDS = 2.0
SHORTEST_S = 0.5


def long_enough(recording: Recording) -> Recording:
    least = max(8, SHORTEST_S * recording.fps)
    short = [episode.index for episode in recording.episodes if len(episode) < least]
    kept = replace(recording, episodes=tuple(episode for episode in recording.episodes if len(episode) >= least))
    if kept.frames < MIN_SECONDS * recording.fps:
        raise GroundtripError(
            f"The recording holds less than {MIN_SECONDS:g} s in episodes of {SHORTEST_S} s or more. "
            "Record more motion."
        )
    note = Finding("short_episodes", "warning", f"Episodes {short[:30]} are too short to fit, and are left out.")
    return replace(kept, findings=(*recording.findings, note)) if short else kept


def examine(recording: Recording, robot: Robot, joint_map: JointMap, calibration: Path | None = None) -> dict[str, Any]:
    """The beginning of the twin's record."""
    if (robot.command, len(robot.joints)) != (recording.command, len(recording.names)):
        raise GroundtripError(
            "The robot is not the recording's. Make it with load_robot(recording.names, command=...)."
        )
    episodes, positions = joint_map.episodes(recording), robot.command == "position"
    if np.ptp(np.vstack([episode.state for episode in episodes]), axis=0).max() < 0.01:
        raise GroundtripError("The robot does not move in this recording. Record some motion.")
    faulty = stuck_joints(episodes, robot.slides) if positions else seized_joints(episodes)
    if set(robot.scored) <= set(faulty):
        raise GroundtripError(
            "No joint follows its command. Check the robot's power, and the channels' order and units."
        )
    findings = [
        *recording.findings,
        *unit_findings(recording, calibration),
        *model_findings(recording, robot),
        *audit(episodes, recording.names, recording.fps, faulty, positions),
    ]
    if slides := ", ".join(robot.joints[j] for j in robot.scored if robot.slides[j]):
        if joint_map.units != "radians":
            raise GroundtripError(f"The model's {slides} slides. Convert the recording to meters and radians.")
        message = f"{slides} slides. Read meters for radians in its values; a degree of error stands for 17.5 mm."
        findings.append(Finding("sliding_joints", "info", message))
    return {
        "episode_digests": [episode.digest() for episode in recording.episodes],
        "joints": dict(zip(recording.names, robot.joints, strict=True)),
        "units": joint_map.units,
        "task": recording.task,
        "findings": findings,
        "faulty_joints": [robot.joints[j] for j in faulty],
        "servos_fitted": not copies_state(episodes),
        "window_s": None if positions else WINDOW_S,
        "rmse_deg": dict.fromkeys(("twin", "stock", "filter")),
    }


def with_ranges(twin: Twin, ranges: Mapping[str, Range]) -> Twin:
    """The twin with ranges given by hand, and its record brought up to date with them."""
    twin = replace(twin, ranges={**twin.ranges, **ranges})
    drawn, findings = band(np.array([twin.draw(seed).servos for seed in range(200)]), axis=0), []
    rows = [dict(row) for row in twin.record.get("parameters", [])]
    for name in (key.removeprefix("servo.") for key in ranges if key.startswith("servo.")):
        (low, high), value = drawn[:, servo.ROW[name]], twin.servos[servo.ROW[name]]
        for row in (row for row in rows if row["name"] == name):
            j = twin.robot.joints.index(row["joint"])
            row.update(low=low[j], high=high[j], note="its range was given by hand")
        if ranges[f"servo.{name}"].relative and not value.any():
            findings.append(Finding("range_idle", "warning", f"servo.{name} is zero, so a percentage changes nothing."))
        elif ((value < low) | (value > high)).any():
            message = f"The range given for servo.{name} leaves out its fitted value, so the 90% band will not hold."
            findings.append(Finding("range_apart", "warning", message))
    return replace(twin, record={**twin.record, "parameters": rows, "findings": [*twin.record["findings"], *findings]})
