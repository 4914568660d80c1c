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
from groundtrip.rig.objects import object_names
from groundtrip.rig.protocols import RGB, Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.studio import shrunk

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
        self._changed: dict[str, tuple[float, Any]] = {}  # When each reading last differed, and the command then.

    def read(self) -> Observation:
        began, before = time.perf_counter(), self._raw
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
        frames = len(self.sent) / self.fps
        for key, unchanged in same.items():
            since, command = self._changed[key] = (
                self._changed.get(key, (frames, self._command)) if unchanged else (frames, self._command)
            )
            moved = command is not None and np.abs(self._command - command).max() > UNANSWERED
            if frames - since > self._guards.stale and (key != "joints" or moved):
                raise Stopped(
                    f"The readings of {key} have not changed for {frames - since:.1f} s. Check its cable and power."
                )
        self.state = seen[STATE][0]
        return seen

    def _send(self, wanted: Array, ranged: bool = True) -> None:
        if not np.isfinite(wanted).all():
            raise Stopped("A command was not a number. Check the policy.")
        last, most = self.state if self._command is None else self._command, self._guards.speed / self.fps
        command = last + np.clip((np.clip(wanted, *self._guards.limits.T) if ranged else wanted) - last, -most, most)
        self._write(command)
        self.sent.append(command)
        self.clock.append(now := time.perf_counter())
        self._due = max(self._due + 1 / self.fps, now + 0.75 / self.fps)  # A late frame is not made up for in a rush.
        time.sleep(self._due - now if self._guards.paced else 0)

    def _write(self, command: Array) -> None:
        self._command = command
        values = dict(zip(self.keys, self.joint_map.to_robot(command).tolist(), strict=True))
        self._ask("command", lambda: self.device.send_action(values))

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
        if np.delete(np.abs(self.state - pose), list(self.grippers)).max() > ARRIVED:
            raise Stopped("The arm did not reach its start pose. Clear its way, and check its calibration.")

    @property
    def commanded(self) -> bool:
        return self._command is not None

    def hold(self) -> None:
        """Stop where the arm last was. The jaw keeps its grip. An arm that was never commanded is left alone."""
        if self._command is not None:
            here = self.state.copy()
            here[list(self.grippers)] = self._command[list(self.grippers)]
            self._write(here)

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        [scenario] = scenarios
        self.go_slowly(np.clip(scenario.start, *self._guards.limits.T))
        self._attendant.arrange(scenario)
        self.forget()
        return self.read()

    def step(self, actions: Array, running: Array) -> Observation:
        for name, key in self.cameras.items():
            self.footage[name].append(self._raw[key])
        self._send(actions[0])
        return self.read()

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        return {name: (np.asarray if full else shrunk)(self._raw[self.cameras[name]])[None] for name in cameras}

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
