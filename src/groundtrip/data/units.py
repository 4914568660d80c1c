"""Infer a recording's joint units, and convert between them and radians."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import Convention, Episode, Finding, Recording
from groundtrip.data.limits import MOST_META_BYTES, check_size
from groundtrip.errors import GroundtripError

UNITS = ("degrees", "normalized", "radians", "ticks")
SO_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
TICK = 2 * np.pi / 4095
# Ticks between the ends of a typical calibration sweep, for a joint whose encoder step cannot be seen.
TYPICAL_SPANS = dict(zip(SO_JOINTS, (2600, 2400, 2220, 2330, 4095, 1450), strict=True))
# An SO arm's joint as converters spell it, such as arm_shoulder_pan.pos or Left Elbow-Flex_position.
SO_CHANNEL = re.compile(
    rf"(?:(?:arm|follower|leader|main|observation|state|action)_)*((?:left_|right_)?)(?:arm_|follower_|leader_)?"
    rf"({'|'.join(SO_JOINTS)})(?:_pos|_position)?"
)
REFUSED = ("units_differ", "actions_not_positions", "tool_poses")  # As errors, these findings stop every command.


def joint_name(channel: str) -> str:
    so_joint = SO_CHANNEL.fullmatch(re.sub(r"[\s./-]", "_", channel.lower()))
    return so_joint[1] + so_joint[2] if so_joint else channel.removesuffix(".pos").removeprefix("main_")


def grippers(names: tuple[str, ...]) -> list[int]:
    """The columns that are grippers. Six channels named motor_N are taken for an SO arm."""
    if len(names) == 6 and all(name.rstrip("0123456789") == "motor_" for name in names):
        return [5]
    return [j for j, name in enumerate(names) if joint_name(name).lower().endswith(("gripper", "jaw"))]


@dataclass(frozen=True, eq=False)
class JointMap:
    """radians = zero + scale * reading, for each channel. Steps are 0 where the data shows no grid."""

    names: tuple[str, ...]
    units: str
    scale: Array
    zero: Array
    state_step: Array  # One encoder tick, in the robot's units.
    state_origin: Array  # A reading on that grid.
    action_step: Array

    def to_sim(self, readings: Array) -> Array:
        return self.zero + self.scale * readings

    def to_robot(self, radians: Array) -> Array:
        return (radians - self.zero) / self.scale

    def measured(self, radians: Array) -> Array:
        """Angles as the encoders would report them."""
        origin = self.to_sim(self.state_origin)
        return origin + on_grid(radians - origin, self.state_step * self.scale)

    def shifted(self, radians: Array) -> "JointMap":
        return replace(self, zero=self.zero + radians)

    def episodes(self, recording: Recording) -> list[Episode]:
        """The recording's episodes in radians, with the channels in this map's order."""
        recording = recording.only_channels(self.names)
        check_usable(recording)
        units = infer_units(recording)
        if units not in (self.units, "unknown"):
            raise GroundtripError(
                f"{recording.path or 'The recording'} is in {units} units, but the twin or policy was made "
                f"for {self.units}. Fit a twin to this dataset, or state its units with --units."
            )
        if recording.command == "torque":
            return [replace(e, state=self.to_sim(e.state)) for e in recording.episodes]
        return [self.to_sim_episode(episode) for episode in recording.episodes]

    def to_sim_episode(self, episode: Episode) -> Episode:
        return replace(episode, action=self.to_sim(episode.action), state=self.to_sim(episode.state))

    def recorded(self, episode: Episode) -> Episode:
        """An episode in radians, back in the robot's units."""
        return replace(episode, action=self.to_robot(episode.action), state=self.to_robot(episode.state))


def on_grid(values: Array, step: Array) -> Array:
    """`values` rounded to whole steps, and left alone where the step is 0."""
    safe = np.where(step == 0, 1.0, step)
    return np.where(step == 0, values, np.round(values / safe) * safe)


def grid_step(values: Array) -> float:
    """The spacing of the grid that `values` lie on, or 0 if they show none."""
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 2e-6 * np.abs(values).max()]
    if len(gaps) < 4:
        return 0.0
    step = float(np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.1)]))
    multiples = gaps[gaps < 20 * step] / step
    whole = (np.abs(multiples - np.round(multiples)) < 0.03) & (multiples > 0.5)
    return step if whole.mean() > 0.9 and step > 1e-5 * np.ptp(values) else 0.0


def infer_units(recording: Recording) -> str:
    """One of `UNITS`, or "unknown". The encoder's step decides, and failing that the range."""
    if recording.units:
        return recording.units
    names = recording.names
    arm = [j for j, name in enumerate(names) if j not in grippers(names) and not name.endswith(".vel")]
    stated = {j: recording.conventions.get(names[j], Convention()).units for j in arm}
    if all(stated.values()):
        return max(UNITS, key=list(stated.values()).count) if arm else "unknown"
    arm = [j for j in arm if not stated[j]]
    states = np.concatenate([episode.state[:, arm] for episode in recording.episodes])
    steps = np.array([grid_step(column) for column in states.T])
    steps = steps[steps > 0]
    peak = np.quantile(np.abs(states).max(axis=1), 0.99)  # One bad reading must not decide.
    joints_beyond = int((np.quantile(np.abs(states), 0.99, axis=0) > 100.001).sum())
    if peak > 400:
        return "ticks" if np.allclose(states, np.round(states)) else "unknown"
    if len(steps) and np.mean(np.isclose(steps, np.degrees(TICK), rtol=2e-3)) > 0.6:
        return "degrees"
    # Each span gives a step of its own, so those outweigh one joint that was shifted out of the range.
    in_range = peak <= 100.001 or (joints_beyond == 1 and (np.diff(np.log(np.sort(steps))) > 0.005).sum() >= 3)
    if in_range and len(steps) > 1 and np.mean((steps > 200 / 4200) & (steps < 200 / 800)) > 0.6:
        return "normalized"
    if peak <= 2 * np.pi + 0.1:
        return "radians"
    if peak > 100.001:
        return "degrees"
    actions = np.concatenate([episode.action[:, arm] for episode in recording.episodes])
    return "normalized" if np.isclose(np.abs(actions).max(), 100, atol=1e-3) else "unknown"


def refusals(recording: Recording) -> list[Finding]:
    return [finding for finding in recording.findings if finding.code in REFUSED and finding.severity == "error"]


def check_usable(recording: Recording) -> None:
    """Refuse a recording whose commands are not positions in the units of its states."""
    for finding in refusals(recording):
        raise GroundtripError(finding.message)


def unit_findings(recording: Recording, calibration: Path | None = None) -> list[Finding]:
    units = infer_units(recording)
    states = np.concatenate([episode.state for episode in recording.episodes])
    steps = [grid_step(column) for column in states.T]
    findings = []
    beyond = int((np.abs(states) > 100.001).sum())
    unwrapped = any(finding.code == "joint_wraps" for finding in recording.findings)
    if units == "normalized" and beyond and not unwrapped and not recording.conventions:
        message = f"{beyond} readings lie beyond -100..100, the range of these units. Check the recording for glitches."
        findings.append(Finding("out_of_range", "warning", message))
    elif not recording.units and units != "unknown" and not any(steps):
        message = f"The units were taken for {units} from the values' range alone. If they are not, pass --units."
        findings.append(Finding("units_guessed", "warning", message))
    findings += _contradicted_units(recording, states, steps)
    findings += _gripper_fractions(recording, units, states, steps)
    assumed = [
        name
        for name, step, full, travel in zip(
            recording.names, steps, _full_scales(recording, units), np.ptp(states, axis=0), strict=True
        )
        if full and travel > 0.02 * full and not (step and _is_plausible(full / step))
    ]
    if assumed and not calibration and recording.origin != "twin":
        message = (
            f"No encoder step shows in {', '.join(assumed)}, so a typical span was assumed, and the scale may be "
            "off by a tenth. Pass the follower's calibration file as --calibration."
        )
        findings.append(Finding("scale_assumed", "warning", message))
    return findings


def _contradicted_units(recording: Recording, states: Array, steps: list[float]) -> list[Finding]:
    """Stated units that a joint's encoder step, or the range of the whole arm, speaks against."""
    arm = [j for j in range(len(steps)) if j not in grippers(recording.names)]
    fits_radians = bool(arm) and np.quantile(np.abs(states[:, arm]).max(axis=1), 0.99) <= 2 * np.pi + 0.1
    has_coarse_step = any(steps[j] > 200 / 4200 for j in arm)  # As a small motion in degrees has.
    doubted: dict[tuple[str, str], list[str]] = {}
    for j in arm:
        stated = recording.conventions.get(recording.names[j], Convention()).units or recording.units
        if np.isclose(steps[j], TICK, rtol=2e-3) or (fits_radians and not has_coarse_step):
            shown = "radians"
        elif np.isclose(steps[j], np.degrees(TICK), rtol=2e-3) and stated != "normalized":  # One span has that step.
            shown = "degrees"
        else:
            continue
        if stated not in (None, shown):
            doubted.setdefault((str(stated), shown), []).append(recording.names[j])
    findings = []
    for (stated, shown), names in doubted.items():
        message = (
            f"The units of {', '.join(names)} are stated as {stated}, but the readings look like {shown}. "
            f'If they are, set units = "{shown}" in the mapping, or pass --units {shown}.'
        )
        findings.append(Finding("units_contradicted", "warning", message))
    return findings


def _gripper_fractions(recording: Recording, units: str, states: Array, steps: list[float]) -> list[Finding]:
    """Grippers with no units of their own that seem to read from 0 to 1."""
    arm_has_ticks = np.isclose(steps, TICK, rtol=2e-3).any()
    findings = []
    for j in grippers(recording.names):
        name = recording.names[j]
        within_one = states[:, j].min() > -0.05 and states[:, j].max() < 1.05 and np.ptp(states[:, j]) > 0.1
        if units == "radians":  # An angle may lie within 0..1 too, but has the step of the other joints.
            is_fraction = arm_has_ticks and steps[j] > 0 and _is_plausible(1 / steps[j])
        else:  # A gripper that merely stays shut takes few of its encoder's steps.
            is_fraction = units != "unknown" and steps[j] < 0.01 and len(np.unique(states[:, j])) > 50
        if within_one and is_fraction and not recording.conventions.get(name, Convention()).units:
            message = (
                f"The channel {name} seems to read from 0 to 1, but is taken in the arm's units, {units}, "
                'so its openings come out wrong. If it does, give it units = "fraction" in a file for --mapping.'
            )
            # Taken for radians, it still opens and closes, only by a smaller angle.
            findings.append(Finding("gripper_units", "info" if units == "radians" else "warning", message))
    return findings


def _full_scales(recording: Recording, units: str) -> list[int]:
    """For each joint whose readings are a share of its calibrated span, the readings in that span. Otherwise 0."""
    jaws = grippers(recording.names)
    travel = np.ptp(np.concatenate([episode.action for episode in recording.episodes]), axis=0)
    scales = []
    for j, name in enumerate(recording.names):
        stated = recording.conventions.get(name, Convention()).units
        in_percent = j in jaws and not stated and units != "ticks" and travel[j] > 2 * np.pi
        if stated == "fraction":
            scales.append(1)
        elif (stated or units) == "normalized" or in_percent:
            scales.append(100 if j in jaws else 200)
        else:
            scales.append(0)
    return scales


def infer_joint_map(recording: Recording, calibration: Path | None = None) -> JointMap:
    """Scales from the encoder's step or a calibration file; signs and zeros from a mapping, or as LeRobot has them."""
    check_usable(recording)
    units = infer_units(recording)
    if units == "unknown":
        raise GroundtripError(
            "The joint values lie on no encoder grid, and their range fits several units. "
            f"State them with --units {'|'.join(UNITS)}."
        )
    states = np.concatenate([episode.state for episode in recording.episodes])
    actions = np.concatenate([episode.action for episode in recording.episodes])
    steps = np.array([grid_step(column) for column in states.T])
    spans = _read_spans(calibration, recording.names) if calibration else {}
    scale = np.ones(len(steps))
    zero = np.zeros(len(steps))
    for j, (name, full) in enumerate(zip(recording.names, _full_scales(recording, units), strict=True)):
        convention = recording.conventions.get(name, Convention())
        joint_units = convention.units or units
        scale[j] = {"degrees": np.pi / 180, "ticks": TICK}.get(joint_units, 1.0)
        zero[j] = -2047.5 * TICK if joint_units == "ticks" else 0.0
        if full:
            shown_span = full / steps[j] if steps[j] else 0
            scale[j] = _span(name, shown_span, spans.get(name), j in grippers(recording.names)) * TICK / full
        if joint_units == "degrees" and name == "main_shoulder_lift":  # Before June 2025, zero was the arm held level.
            scale[j] = -scale[j]
            zero[j] = np.pi / 2
        if joint_units == "degrees" and name == "main_elbow_flex":
            zero[j] = -np.pi / 2
        if convention.zero is not None:
            zero[j] = -scale[j] * convention.zero
        scale[j] *= convention.sign
        zero[j] *= convention.sign
    action_steps = np.array([grid_step(column) for column in actions.T])
    return JointMap(recording.names, units, scale, zero, steps, states[0], action_steps)


def _is_plausible(span: float) -> bool:
    return 700 < span < 4200


def _span(name: str, shown: float, stated: float | None, is_gripper: bool) -> float:
    plausible = _is_plausible(shown)
    if stated and plausible and abs(stated - shown) > 0.01 * shown:
        raise GroundtripError(
            f"The calibration gives {name} a span of {stated:.0f} ticks, but the data was recorded with "
            f"{shown:.0f}. The file is stale or another arm's: leave out --calibration."
        )
    known = [span for joint, span in TYPICAL_SPANS.items() if joint_name(name).endswith(joint)]
    typical = known[0] if known else TYPICAL_SPANS["gripper" if is_gripper else "shoulder_lift"]
    return stated or (shown if plausible else typical)


def _read_spans(path: Path, names: tuple[str, ...]) -> dict[str, float]:
    check_size(path, MOST_META_BYTES)
    motors = storage.read_json(path)
    spans = {}
    for name in names:
        joint = joint_name(name)
        motor = (
            motors.get(name.removesuffix(".pos"))
            or motors.get(joint)
            or motors.get(joint.removeprefix("left_").removeprefix("right_"))
            or {}
        )
        try:
            spans[name] = float(motor["range_max"]) - float(motor["range_min"])
        except (KeyError, TypeError, ValueError):
            spans[name] = 0.0
        if not 0 < spans[name] <= 4096:
            raise GroundtripError(
                f"{path} gives no range_min and range_max for {joint}. Pass the follower's LeRobot calibration."
            )
    return spans
