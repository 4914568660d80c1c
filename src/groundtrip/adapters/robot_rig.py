"""A LeRobot robot as a rig: one trial at a time, against the wall clock, with its commands limited."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from groundtrip.arrays import Array, ease
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.data.units import JointMap, joint_name
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import RGB, Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.sensors.objects import object_names

SLOW = np.radians(25)  # A second, on average, on the way to a start pose.
ARRIVED = np.radians(15)
UNANSWERED = np.radians(10)  # Readings that stay the same while the commands move this far are stale.


class Device(Protocol):
    """The part of LeRobot's `Robot` that is used here."""

    @property
    def observation_features(self) -> Mapping[str, Any]: ...

    @property
    def action_features(self) -> Mapping[str, Any]: ...

    @property
    def is_calibrated(self) -> bool: ...

    def connect(self, calibrate: bool = True) -> None: ...

    def get_observation(self) -> Mapping[str, Any]: ...

    def send_action(self, action: dict[str, float]) -> Any: ...

    def disconnect(self) -> None: ...


class Attendant(Protocol):
    """Whoever sets each scene and scores each trial. They are never told which policy runs."""

    def arrange(self, scenario: Scenario) -> None: ...

    def wants_to_end(self) -> bool: ...

    def score(self) -> Outcome: ...


@dataclass(frozen=True, eq=False)
class Guards:
    limits: Array  # (J, 2) in radians.
    speed: float  # Radians a second that no command outruns.
    stale: float  # Seconds.
    paced: bool = True  # False lets a simulated device run as fast as it can.


class Stopped(GroundtripError):
    """The arm was stopped for safety."""


class RobotRig:
    def __init__(
        self,
        device: Device,
        joint_map: JointMap,
        fps: float,
        grippers: Sequence[int],
        guards: Guards,
        attendant: Attendant,
    ) -> None:
        self.device, self.joint_map, self.fps, self.grippers = device, joint_map, fps, grippers
        self.evidence: str = getattr(device, "evidence", "real")
        self._guards, self._attendant, features = guards, attendant, device.observation_features
        self.keys = [_key(name, device.action_features) for name in joint_map.names]
        self.cameras = {
            f"observation.images.{k}": k for k, shape in features.items() if isinstance(shape, tuple) and shape[-1] == 3
        }
        self._tracked = object_names(sum(key.startswith("item") and key.endswith(".present") for key in features))
        tracker = {OBJECTS: self._tracked} if self._tracked and set(self._tracked) <= set(features) else {}
        self.channels: Mapping[str, Sequence[str]] = {
            STATE: joint_map.names,
            **tracker,
            **dict.fromkeys(self.cameras, RGB),
        }
        self._command: Array | None = None  # The last that was sent.
        self._raw: Mapping[str, Any] = {}
        self.forget()

    def forget(self) -> None:
        """Begin the logs of a trial."""
        self.sent: list[Array] = []
        self.clock: list[float] = []  # When each of those was sent.
        self.footage: dict[str, list[Array]] = {name: [] for name in self.cameras}
        self._due = time.perf_counter()
        self.seen: list[Observation] = []
        self._stale: dict[str, int] = {}  # For how many frames each reading should have changed.
        self._resting_at: Array | None = None  # The command when the joints' readings last changed.
        self.in_trial = False

    def read(self) -> Observation:
        began, before, self._trusted = time.perf_counter(), self._raw, False
        self._raw = raw = self._ask("read", self.device.get_observation)
        now = time.perf_counter()
        try:
            seen = {STATE: self.joint_map.to_sim(np.array([[raw[key] for key in self.keys]], float))}
            seen |= (
                {OBJECTS: np.array([[raw[key] for key in self._tracked]], float)} if OBJECTS in self.channels else {}
            )
            same = {key: np.array_equal(raw[key], before.get(key, ())) for key in self.cameras.values()}
        except (KeyError, TypeError, ValueError) as error:
            raise Stopped(f"The robot's observation is incomplete ({error!r}). Check its cables.") from error
        if not all(np.isfinite(values).all() for values in seen.values()):
            raise Stopped("The robot reported values that are not numbers. Check its cables.")
        if now - began > self._guards.stale:
            raise Stopped(f"An observation took {now - began:.1f} s. Check the cameras and the bus, or raise stale_s.")
        same["joints"] = all(raw[key] == before.get(key) for key in self.keys)
        self._check_fresh(same)
        self.state, self._trusted = seen[STATE][0], True
        self.seen.append(seen)
        return seen

    def _check_fresh(self, same: Mapping[str, bool]) -> None:
        """Joints may rest as long as they like, until the arm's commands have moved on without them."""
        if not same["joints"] or self._resting_at is None:
            self._resting_at = self._command
        asked = self._resting_at is not None and self._arm_gap(self._command, self._resting_at) > UNANSWERED
        for key, unchanged in same.items():
            self._stale[key] = self._stale.get(key, 0) + 1 if unchanged and (asked or key != "joints") else 0
            if (seconds := self._stale[key] / self.fps) > self._guards.stale:
                raise Stopped(f"The readings of {key} have not changed for {seconds:.1f} s. Check its cable and power.")

    def _arm_gap(self, a: Any, b: Array) -> float:
        return float(np.delete(np.abs(a - b), list(self.grippers)).max())

    def _send(self, wanted: Array, ranged: bool = True) -> None:
        if not np.isfinite(wanted).all():
            raise Stopped("A command was not a number. Check the policy.")
        self.sent.append(self._write(np.clip(wanted, *self._guards.limits.T) if ranged else wanted))
        self.clock.append(now := time.perf_counter())
        self._due = max(self._due + 1 / self.fps, now + 0.75 / self.fps)  # A late frame is not made up for in a rush.
        time.sleep(self._due - now if self._guards.paced else 0)

    def _write(self, wanted: Array) -> Array:
        """The one way to the motors, within the speed limit. Returns what was sent, after the driver's own limits."""
        last, most = self.state if self._command is None else self._command, self._guards.speed / self.fps
        self._command = command = last + np.clip(wanted - last, -most, most)
        values = dict(zip(self.keys, self.joint_map.to_robot(command).tolist(), strict=True))
        answer = self._ask("command", lambda: self.device.send_action(values))
        told = isinstance(answer, Mapping) and set(self.keys) <= set(answer)
        return self.joint_map.to_sim(np.array([answer[key] for key in self.keys], float)) if told else command

    def _ask(self, verb: str, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:  # Drivers raise what they like.
            raise Stopped(f"Could not {verb} the robot ({error!r:.200}). Check its cables and power.") from error

    def go_slowly(self, pose: Array) -> None:
        """Straight there, joint by joint."""
        self.forget()
        start = self.read()[STATE][0]
        start = start if self._command is None else self._command
        frames = int(np.ceil(max(np.abs(pose - start).max() / SLOW, 0.5) * self.fps))
        for share in ease(np.arange(1, frames + 0.3 * self.fps) / frames):
            self._send(start + share * (pose - start), ranged=False)  # It may rest outside the range.
            self.read()
        if self._arm_gap(self.state, pose) > ARRIVED:
            raise Stopped("The arm did not reach its start pose. Clear its way, and check its calibration.")

    @property
    def commanded(self) -> bool:
        return self._command is not None

    def hold(self) -> None:
        """Stop about where the arm last was, with the jaw's grip kept. After a bad reading, send nothing more."""
        if self._command is not None and self._trusted:
            here = self.state.copy()
            here[list(self.grippers)] = self._command[list(self.grippers)]
            self._trusted = False
            self._write(here)

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        [scenario] = scenarios
        self.go_slowly(np.clip(scenario.start, *self._guards.limits.T))
        self._attendant.arrange(scenario)
        self.forget()
        seen, self.in_trial = self.read(), True
        return seen

    def step(self, actions: Array, running: Array) -> Observation:
        for name, key in self.cameras.items():
            self.footage[name].append(self._raw[key])
        self._send(actions[0])
        return self.read()

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        return {name: (np.asarray if full else resized)(self._raw[self.cameras[name]])[None] for name in cameras}

    def over(self) -> Array:
        return np.array([self._attendant.wants_to_end()])

    def hands(self) -> Array:
        raise GroundtripError("Mishaps are simulated. Leave out --disturb on a robot.")

    def nudge(self, trial: int, shift: Array) -> None:
        self.hands()

    def finish(self) -> list[Outcome]:
        return [self._attendant.score()]


def _key(name: str, features: Mapping[str, Any]) -> str:
    """The robot's name for a recorded channel."""
    if key := next((key for key in features if joint_name(key) == joint_name(name)), None):
        return key
    raise GroundtripError(
        f"The demos move {name}, and the robot has {list(features)}. Connect the robot that recorded them."
    )
