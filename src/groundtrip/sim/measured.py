"""What a fit measured besides the twin's values, for the later steps that depend on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.sim.physics import servo
from groundtrip.sim.seen import SeenScene

# The order of the rows of `plain_servos` in the record of a twin of format 1.
_FORMAT_1_ROWS = (
    *("delay", "low", "high", "speed", "acceleration", "backlash", "deadband", "centre", "offset", "gain"),
    *("kp", "kv", "torque", "damping", "armature", "friction", "friction_motor", "friction_load", "stiction", "noise"),
    *("early_lag", "early_for", "residual_direction", "residual_fast", "residual_medium", "residual_slow"),
    *("residual_drag", "residual_bow"),
)


RUNS_CHOICE = "the run's choice"  # Names episodes that a run held out unasked. Later commands may learn from them.


@dataclass(frozen=True)
class HeldOutSlice:
    """Episodes that the twin may be scored on, and that nothing may learn from."""

    by: str = ""  # What --hold-out named.
    episodes: tuple[int, ...] = ()
    digests: tuple[str, ...] = ()


@dataclass(frozen=True)
class SeenSizes:
    """Widths that the cameras show."""

    object_m: float | None = None
    container_m: float | None = None


@dataclass(frozen=True)
class GivenCarry:
    """A grasp and its release that were set by hand."""

    episode: int
    mark: tuple[int, ...]  # Its length comes first. It tells that episode from another dataset's of the same number.
    arm: int
    grasp: int
    release: int


@dataclass(frozen=True)
class JointZero:
    shift_deg: float
    sd_deg: float
    status: str = "assumed"


@dataclass(frozen=True, eq=False)
class ServoSearch:
    """The parameters that the servo fit searched, with the (J,) scale of each."""

    names: tuple[str, ...]
    scales: Mapping[str, Array]
    per_motor: bool = True


@dataclass(frozen=True, eq=False)
class Measured:
    """The defaults are those of a twin that has seen no recording. Angles are in radians unless a name says so."""

    home: Array | None = None  # (J,) the pose that the recorded episodes typically start from.
    command_range: Array | None = None  # (J, 2) the lowest and highest recorded commands.
    task: str = ""  # The recording's wording of its task.
    episode_digests: tuple[str, ...] = ()  # Of the episodes that were fitted.
    held_out_slice: HeldOutSlice | None = None
    faulty_joints: tuple[str, ...] = ()
    servos_fitted: bool = False
    plain_servos: Mapping[str, Array] | None = None  # The best fit with only what MuJoCo's actuators can express.
    search: ServoSearch | None = None
    usual_error: Array | None = None  # (J,) on the rollouts of the last refit.
    joint_zeros: Mapping[str, JointZero] = field(default_factory=dict)  # Empty where no grasp was recorded.
    unknown_at_tool_mm: float | None = None  # How far the doubt about those zeros moves the tool.
    seen: SeenSizes = SeenSizes()
    cameras_sought: bool = False  # Whether the fit looked for the recording's cameras.
    demos_stale: bool = False  # Whether the world has changed since the demos were recorded.
    calibration: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # LeRobot's, if one was given.
    scene: SeenScene = field(default_factory=SeenScene)  # The things that were lifted from the videos.
    held_width_m: float | None = None  # The usual gap of a holding jaw, where a wrist camera shows it.
    states_are_commands: bool = False  # Whether the recorded states say where the arm was sent, not where it went.
    untrusted_cameras: tuple[str, ...] = ()  # Those that are used as the user gave them, though they failed a check.
    carries: tuple[GivenCarry, ...] = ()
    fit_corrections: str = ""  # The key of the joints and clicks that were set by hand, if any were.
    scene_corrections: str = ""  # Likewise of the table, things and carries.
    set_by_hand: tuple[str, ...] = ()  # Which of those.

    def updated_from(self, record: Mapping[str, Any]) -> "Measured":
        """With the values that these entries of a twin's record report."""
        entries = {
            part.name: storage.plain(record[part.name]) for part in fields(self) if record.get(part.name) is not None
        }
        if "cameras" in record:
            entries["cameras_sought"] = True
        rows = entries.get("plain_servos")
        if isinstance(rows, list):
            names = tuple(servo.PARAMETERS) if len(rows) == len(servo.PARAMETERS) else _FORMAT_1_ROWS
            entries["plain_servos"] = dict(zip(names, rows, strict=True))
        if not entries:
            return self
        reported = storage.decode(entries, Measured)
        return replace(self, **{name: getattr(reported, name) for name in entries})

    def check(self, joints: int) -> None:
        """Refuse stored values that cannot belong to a robot with that many joints."""
        for name, values, shape in (
            ("home", self.home, (joints,)),
            ("command_range", self.command_range, (joints, 2)),
        ):
            possible = values is None or (values.shape == shape and (np.abs(values) < servo.UNLIMITED).all())
            storage.require(possible, f"its {name} does not fit {joints} joints")
        sizes = (self.seen.object_m, self.seen.container_m)
        storage.require(all(size is None or 0 <= size < 10 for size in sizes), "a size under `seen` is impossible")
        ordered = all(0 <= carry.grasp < carry.release < carry.mark[0] for carry in self.carries)
        storage.require(ordered, "a carry lies outside its episode")
        self.scene.check()


def servo_rows(by_name: Mapping[str, Array]) -> Array:
    """(..., P, J) values from each parameter's (..., J) ones. A parameter that is missing is switched off."""
    shape = np.shape(by_name["kp"])
    rows = [by_name.get(name, np.full(shape, off)) for name, (_, off) in servo.PARAMETERS.items()]
    return np.stack(rows, axis=-2).astype(float)
