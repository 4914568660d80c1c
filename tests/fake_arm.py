"""An SO arm with the attributes of LeRobot's, over motors that can be blocked or fail."""

from types import SimpleNamespace

import numpy as np

from groundtrip.data.units import SO_JOINTS

SPANS = dict(zip(SO_JOINTS, (2600, 2400, 2220, 2330, 4094, 1430), strict=True))
HOME = dict(zip(SO_JOINTS, (0, -69, 60, 65, -80, 4), strict=True))
DEGREE = 4095 / 360  # In ticks.


def calibration():
    return {
        joint: SimpleNamespace(drive_mode=0, homing_offset=0, range_min=2047 - span // 2, range_max=2047 + span // 2)
        for joint, span in SPANS.items()
    }


class Bus:
    """Positions and goals are in ticks. Each read moves the motors a frame toward their goals."""

    def __init__(self, motors, use_degrees):
        self.calibration = motors
        self.use_degrees = use_degrees
        self.present = {joint: 2047 + round(DEGREE * degrees) for joint, degrees in HOME.items()}
        self.present["gripper"] = motors["gripper"].range_min + 57
        self.goal = dict(self.present)
        self.walls = {}  # The highest tick that a joint can reach.
        self.writes = []
        self.is_connected = self.torque = self.torque_sticks = False

    def _line(self, joint):
        motor = self.calibration[joint]
        span = motor.range_max - motor.range_min
        if joint == "gripper":
            return motor.range_min, span / 100
        return motor.range_min + span / 2, DEGREE if self.use_degrees else span / 200

    def sync_read(self, register, num_retry=0):
        for joint, tick in self.present.items():
            self.present[joint] = min(tick + np.clip(self.goal[joint] - tick, -60, 60), self.walls.get(joint, 4095))
        return {joint: (tick - self._line(joint)[0]) / self._line(joint)[1] for joint, tick in self.present.items()}

    def sync_write(self, register, values):
        self.goal |= {
            joint: round(self._line(joint)[0] + value * self._line(joint)[1]) for joint, value in values.items()
        }
        self.writes.append({joint: (self.goal[joint] - self.present[joint]) / DEGREE for joint in self.goal})

    def connect(self, handshake=True):
        self.is_connected = True

    def disconnect(self, disable_torque):
        self.is_connected = False
        if self.torque_sticks:
            raise ConnectionError("Failed to disable torque")
        self.torque = self.torque and not disable_torque


class Arm:
    is_calibrated, paced, evidence = True, False, "stand-in"

    def __init__(self, use_degrees=True, picture=None, color_mode="rgb"):
        cameras = {} if picture is None else {"front": SimpleNamespace(color_mode=color_mode)}
        self.config = SimpleNamespace(use_degrees=use_degrees, disable_torque_on_disconnect=True, cameras=cameras)
        self.calibration = calibration()
        self.bus = Bus(self.calibration, use_degrees)
        self.picture = picture
        self.unplugged = False  # Without its camera, LeRobot's arm refuses every call.
        self.action_features = {f"{joint}.pos": float for joint in SO_JOINTS}
        self.observation_features = self.action_features | ({"front": picture.shape} if cameras else {})
        self._noise = np.random.default_rng(0)

    def _check_connected(self):
        if self.unplugged:
            raise ConnectionError("not connected")

    def connect(self, calibrate=True):
        self.bus.is_connected = self.bus.torque = True

    def get_observation(self):
        self._check_connected()
        observation = {f"{joint}.pos": value for joint, value in self.bus.sync_read("Present_Position").items()}
        for name in self.config.cameras:
            observation[name] = self.picture ^ self._noise.integers(2, size=self.picture.shape, dtype=np.uint8)
        return observation

    def send_action(self, action):
        self._check_connected()
        self.bus.sync_write("Goal_Position", {joint: action[f"{joint}.pos"] for joint in SO_JOINTS})
        return action

    def disconnect(self):
        self._check_connected()
        self.bus.disconnect(True)
