"""Infer a recording's joint units, and convert between them and radians."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.episode import Episode, Finding, Recording
from groundtrip.data.limits import MOST_META_BYTES, check_size
from groundtrip.errors import GroundtripError

UNITS = ("degrees", "normalized", "radians", "ticks")
SO_JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
TICK = 2 * np.pi / 4095
# Ticks between the ends of a typical calibration sweep, for a joint whose encoder step cannot be seen.
TYPICAL_SPANS = dict(zip(SO_JOINTS, (2600, 2400, 2220, 2330, 4095, 1450), strict=True))


def joint_name(channel: str) -> str:
    return channel.removesuffix(".pos").removeprefix("main_")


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
        check_one_unit(recording := recording.only_channels(self.names))
        if (units := infer_units(recording)) not in (self.units, "unknown"):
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
    if not arm:
        return "unknown"
    states = np.concatenate([episode.state[:, arm] for episode in recording.episodes])
    steps = np.array([step for column in states.T if (step := grid_step(column))])
    peak = np.quantile(np.abs(states).max(axis=1), 0.99)  # One bad reading must not decide.
    if peak > 400:
        return "ticks" if np.allclose(states, np.round(states)) else "unknown"
    if len(steps) and np.mean(np.isclose(steps, np.degrees(TICK), rtol=2e-3)) > 0.6:
        return "degrees"
    if peak <= 100.001 and len(steps) > 1 and np.mean((steps > 200 / 4200) & (steps < 200 / 800)) > 0.6:
        return "normalized"
    if peak <= 2 * np.pi + 0.1:
        return "radians"
    if peak > 100.001:
        return "degrees"
    actions = np.concatenate([episode.action[:, arm] for episode in recording.episodes])
    return "normalized" if np.isclose(np.abs(actions).max(), 100, atol=1e-3) else "unknown"


def check_one_unit(recording: Recording) -> None:
    for finding in recording.findings:
        if finding.code == "units_differ":
            raise GroundtripError(finding.message)


def unit_findings(recording: Recording) -> list[Finding]:
    units, states = infer_units(recording), np.concatenate([episode.state for episode in recording.episodes])
    if units == "normalized" and (beyond := int((np.abs(states) > 100.001).sum())):
        message = f"{beyond} readings lie beyond -100..100, the range of these units. Check the recording for glitches."
        return [Finding("out_of_range", "warning", message)]
    if not recording.units and units != "unknown" and not any(map(grid_step, states.T)):
        message = f"The units were taken for {units} from the values' range alone. If they are not, pass --units."
        return [Finding("units_guessed", "warning", message)]
    return []


def infer_joint_map(recording: Recording, calibration: Path | None = None) -> JointMap:
    """Scales from the encoder's step or a calibration file, and zeros by LeRobot's conventions."""
    units = infer_units(recording)
    check_one_unit(recording)
    if units == "unknown":
        raise GroundtripError(
            "The joint values lie on no encoder grid, and their range fits several units. "
            f"State them with --units {'|'.join(UNITS)}."
        )
    states = np.concatenate([episode.state for episode in recording.episodes])
    actions = np.concatenate([episode.action for episode in recording.episodes])
    steps = np.array([grid_step(column) for column in states.T])
    spans = _read_spans(calibration, recording.names) if calibration else {}
    scale = np.full(len(steps), {"degrees": np.pi / 180, "ticks": TICK}.get(units, 1.0))
    zero = np.full(len(steps), -2047.5 * TICK if units == "ticks" else 0.0)
    for j, name in enumerate(recording.names):
        is_gripper = j in grippers(recording.names)
        if units == "normalized" or (is_gripper and np.ptp(actions[:, j]) > 2 * np.pi and units != "ticks"):
            full = 100 if is_gripper else 200
            scale[j] = _span(name, full / steps[j] if steps[j] else 0, spans.get(name), is_gripper) * TICK / full
        if units == "degrees" and name == "main_shoulder_lift":  # Before June 2025, zero was the arm held level.
            scale[j], zero[j] = -scale[j], np.pi / 2
        if units == "degrees" and name == "main_elbow_flex":
            zero[j] = -np.pi / 2
    action_steps = np.array([grid_step(column) for column in actions.T])
    return JointMap(recording.names, units, scale, zero, steps, states[0], action_steps)


def _span(name: str, seen: float, stated: float | None, is_gripper: bool) -> float:
    plausible = 700 < seen < 4200
    if stated and plausible and abs(stated - seen) > 0.01 * seen:
        raise GroundtripError(
            f"The calibration gives {name} a span of {stated:.0f} ticks, but the data was recorded with "
            f"{seen:.0f}. The file is stale or another arm's: leave out --calibration."
        )
    known = [span for joint, span in TYPICAL_SPANS.items() if joint_name(name).endswith(joint)]
    typical = known[0] if known else TYPICAL_SPANS["gripper" if is_gripper else "shoulder_lift"]
    return stated or (seen if plausible else typical)


def _read_spans(path: Path, names: tuple[str, ...]) -> dict[str, float]:
    check_size(path, MOST_META_BYTES)
    motors = storage.read_json(path)
    spans = {}
    for name in names:
        joint = joint_name(name)
        motor = motors.get(joint) or motors.get(joint.removeprefix("left_").removeprefix("right_")) or {}
        try:
            spans[name] = float(motor["range_max"]) - float(motor["range_min"])
        except (KeyError, TypeError, ValueError):
            spans[name] = 0.0
        if not 0 < spans[name] <= 4096:
            raise GroundtripError(
                f"{path} gives no range_min and range_max for {joint}. Pass the follower's LeRobot calibration."
            )
    return spans
