"""A LeRobot robot as a rig: one trial at a time, against the wall clock, with its commands limited."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from groundtrip.adapters.device import Device, Stopped, color_cameras
from groundtrip.adapters.footage import LiveVideo
from groundtrip.adapters.interrupts import uninterrupted
from groundtrip.adapters.power import hold_buses
from groundtrip.adapters.watchdog import Watchdog
from groundtrip.adapters.wiring import Wiring
from groundtrip.arrays import Array, ease
from groundtrip.data.channel import Channel
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import RGB, Observation
from groundtrip.rig.scenario import Outcome, Scenario
from groundtrip.sim.sensors.objects import object_names

SLOW = np.radians(25)  # A second, on average, on the way to a start pose.
ARRIVED = np.radians(15)
SETTLED = np.radians(5)  # An arm further than this from its command when a trial ends is still moving, or pushing.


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


class RobotRig:
    def __init__(
        self,
        device: Device,
        wiring: Wiring,
        fps: float,
        guards: Guards,
        attendant: Attendant,
        senses: Sequence[Channel] = (),
    ) -> None:
        self.device = device
        self.wiring = wiring
        self.joint_map = wiring.demo_map
        self.grippers: Sequence[int] = wiring.grippers
        self.fps = fps
        self.evidence: str = getattr(device, "evidence", "real")
        self.cameras = color_cameras(device)
        self._guards = guards
        self._attendant = attendant
        features = {key: shape for key, shape in device.observation_features.items() if key not in wiring.keys}
        offered = [Channel.vector(OBJECTS, _tracker_keys(features)), *senses]
        self._keys = {channel.name: keys for channel in offered if (keys := _keys_of(channel, features))}
        self.channels: Mapping[str, Sequence[str]] = {
            STATE: self.joint_map.names,
            **{channel.name: channel.names for channel in offered if channel.name in self._keys},
            **dict.fromkeys(self.cameras, RGB),
        }
        self.live_pictures: dict[str, Array] = {}  # The latest of each camera.
        self.videos: dict[str, LiveVideo] = {}
        self._command: Array | None = None  # The last that was sent.
        self._reads_well = False  # Whether the last reading was complete, prompt and fresh.
        self.forget()

    def forget(self) -> None:
        """Begin the logs of a trial."""
        self.close_videos()
        self.videos = {name: LiveVideo(self.fps) for name in self.cameras}
        self.sent: list[Array] = []
        self.clock: list[float] = []  # When each of those was sent.
        self.observations: list[Observation] = []
        self.in_trial = False
        self._due = self._last_read = time.perf_counter()
        names = [motor.name for motor in self.wiring.motors]
        self._watchdog = Watchdog(names, self.wiring.arm_joints, self._guards.stale)

    def read(self) -> Observation:
        observation = self._observe()
        now = time.perf_counter()
        elapsed = max(now - self._last_read if self._guards.paced else 0.0, 1 / self.fps)
        self._last_read = now
        try:
            self._watchdog.check_joints(self.state, self._command, elapsed)
            self._watchdog.check_pictures(self.live_pictures, 1 / self.fps)
        except Stopped:
            self._reads_well = False
            raise
        self.observations.append(observation)
        return observation

    def _observe(self) -> Observation:
        self._reads_well = False
        began = time.perf_counter()
        raw = self._ask("read", self.device.get_observation)
        took = time.perf_counter() - began
        try:
            observation = {STATE: self._angles(raw)[None]}
            for name, keys in self._keys.items():
                values = np.concatenate([np.ravel(raw[key]) for key in keys]).astype(float)
                observation[name] = values.reshape(1, len(self.channels[name]))
            pictures = {name: np.array(raw[key]) for name, key in self.cameras.items()}  # Drivers may reuse a buffer.
        except (KeyError, TypeError, ValueError) as error:
            raise Stopped(f"The robot's observation is incomplete ({error!r}). Check its cables.") from error
        if not all(np.isfinite(observation[name]).all() for name in observation.keys() & {STATE, OBJECTS}):
            raise Stopped("The robot reported values that are not numbers. Check its cables.")
        for name, picture in pictures.items():
            if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] != 3:
                raise Stopped(f"{name} gave no (height, width, 3) picture of bytes. Check the camera and its driver.")
        self.state = observation[STATE][0]
        self.live_pictures = pictures
        if took > self._guards.stale:
            raise Stopped(f"An observation took {took:.1f} s. Check the cameras and the bus, or raise stale_s.")
        self._reads_well = True
        return observation

    def _angles(self, values: Mapping[str, Any]) -> Array:
        return self.wiring.device_map.to_sim(np.array([values[key] for key in self.wiring.keys], float))

    def _arm_gap(self, pose: Array) -> float:
        return float(np.abs(self.state - pose)[self.wiring.arm_joints].max())

    def _send(self, wanted: Array) -> None:
        """One frame's command, within the speed limit."""
        if not np.isfinite(wanted).all():
            raise Stopped("A command was not a number. Check the policy.")
        self.sent.append(self._write(self._step_toward(wanted)))
        self.clock.append(time.perf_counter())
        self._wait_for_next_frame()

    def _step_toward(self, wanted: Array) -> Array:
        last = self.state if self._command is None else self._command
        longest_step = self._guards.speed / self.fps
        return last + np.clip(wanted - last, -longest_step, longest_step)

    def _wait_for_next_frame(self) -> None:
        now = time.perf_counter()
        self._due = max(self._due + 1 / self.fps, now + 0.75 / self.fps)  # A late frame is not made up for in a rush.
        if self._guards.paced:
            time.sleep(self._due - now)

    def _write(self, command: Array) -> Array:
        """Returns what was sent, after the driver's own limits."""
        self._command = command
        goals = dict(zip(self.wiring.keys, self.wiring.device_map.to_robot(command).tolist(), strict=True))
        answer = self._ask("command", lambda: self.device.send_action({**self.wiring.parked, **goals}))
        return self._angles(answer) if isinstance(answer, Mapping) and set(goals) <= set(answer) else command

    def _ask(self, verb: str, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:  # Drivers raise what they like.
            raise Stopped(f"Could not {verb} the robot ({error!r:.200}). Check its cables and power.") from error

    def go_slowly(self, pose: Array) -> None:
        """Straight there, joint by joint. The range is not enforced, since the arm may rest outside it."""
        self.forget()
        self.read()
        start = self.state if self._command is None else self._command
        frames = int(np.ceil(max(np.abs(pose - start).max() / SLOW, 0.5) * self.fps))
        for share in ease(np.arange(1, frames + 0.3 * self.fps) / frames):
            self._send(start + share * (pose - start))
            self.read()
        if self._arm_gap(pose) > ARRIVED:
            raise Stopped("The arm did not reach its start pose. Clear its way, and check its calibration.")

    @property
    def commanded(self) -> bool:
        return self._command is not None

    def hold(self) -> bool:
        """Set every goal to the measured pose, so that nothing moves or pushes. Returns whether the arm was told."""
        if self._command is None:
            return True
        with uninterrupted():
            return self._hold_at_fresh_reading() or hold_buses(self.device) or self._return_to_last_reading()

    def _hold_at_fresh_reading(self) -> bool:
        """The speed limit does not apply, because a goal at the measured pose asks for no motion."""
        if self._reads_well:
            with suppress(Stopped, KeyboardInterrupt):
                self._observe()
                self._write(self.state)
                return True
        return False

    def _return_to_last_reading(self) -> bool:
        """The arm may have moved since, so the goal goes back within the speed limit."""
        with suppress(Stopped):
            while True:
                command = self._step_toward(self.state)
                self._write(command)
                if np.allclose(command, self.state):
                    return True
                self._wait_for_next_frame()
        return False

    def reset(self, scenarios: Sequence[Scenario]) -> Observation:
        [scenario] = scenarios
        self.go_slowly(np.clip(scenario.start, *self._guards.limits.T))
        self._attendant.arrange(scenario)
        self.forget()
        observation = self.read()
        self.in_trial = True
        return observation

    def step(self, actions: Array, running: Array) -> Observation:
        self._send(np.clip(actions[0], *self._guards.limits.T))
        self.film(len(self.sent))
        return self.read()

    def film(self, frames: int) -> None:
        """Add the latest pictures to the trial's videos, until each has that many frames."""
        for name, video in self.videos.items():
            while video.frames < frames:
                video.add(self.live_pictures[name])

    def close_videos(self) -> None:
        for video in self.videos.values():
            video.close()

    def pictures(self, cameras: Sequence[str], full: bool = False) -> Observation:
        return {name: (np.array if full else resized)(self.live_pictures[name])[None] for name in cameras}

    def over(self) -> Array:
        return np.array([self._attendant.wants_to_end()])

    def finish(self) -> list[Outcome]:
        """The arm must not move or push while it is scored. It keeps its grip, which the score may depend on."""
        if self._command is not None and self._arm_gap(self._command) > SETTLED:
            command = self._command.copy()
            command[self.wiring.arm_joints] = self.state[self.wiring.arm_joints]
            self._write(command)
        return [self._attendant.score()]


def _keys_of(channel: Channel, features: Mapping[str, Any]) -> Sequence[str]:
    """Under which the robot reports it: one for each column, perhaps after the channel's name, or one for all."""
    short = channel.name.removeprefix("observation.")
    options = ([f"{short}.{name}" for name in channel.names], [short], [channel.name], channel.names)
    return next((keys for keys in options if set(keys) <= set(features)), ())


def _tracker_keys(features: Mapping[str, Any]) -> Sequence[str]:
    """Empty unless the robot reports every value of each tracked item."""
    items = sum(key.startswith("item") and key.endswith(".present") for key in features)
    keys = object_names(items)
    return keys if set(keys) <= set(features) else ()
