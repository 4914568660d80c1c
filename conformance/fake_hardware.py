"""What lies below LeRobot's own drivers: rustypot's serial bus, and OpenCV's video capture."""

import time

import cv2
import numpy as np

DEGREE = 4095 / 360  # In ticks.
SPANS = {
    "shoulder_pan": 2600,
    "shoulder_lift": 2400,
    "elbow_flex": 2220,
    "wrist_flex": 2330,
    "wrist_roll": 4094,
    "gripper": 1430,
}
REST = (0, -69, 60, 65, -80)  # Degrees.
STS3215 = 777


def calibration():
    return {
        joint: {
            "id": k,
            "drive_mode": 0,
            "homing_offset": 0,
            "range_min": 2047 - span // 2,
            "range_max": 2047 + span // 2,
        }
        for k, (joint, span) in enumerate(SPANS.items(), 1)
    }


class Servos:
    """The registers of one bus's servos, by ID. Each read of the positions moves them toward their goals."""

    def __init__(self, motors):
        self.registers = {}
        rest = [*(2047 + round(DEGREE * degrees) for degrees in REST), motors["gripper"]["range_min"] + 57, 0, 0, 0]
        for motor in motors.values():
            self.registers[motor["id"]] = {
                "model_number": STS3215,
                "min_position_limit": motor["range_min"],
                "max_position_limit": motor["range_max"],
                "homing_offset": motor["homing_offset"],
                "present_position": rest[motor["id"] - 1],
                "goal_position": rest[motor["id"] - 1],
            }
        self.walls = {}  # The highest tick that a servo can reach.
        self.torque = False
        self.torque_sticks = False
        self.leads = []  # At each command, the degrees by which each goal lies ahead of its servo.
        self.wheel_speeds = []
        self.on_command = lambda: None

    def lead(self):
        return [(r["goal_position"] - r["present_position"]) / DEGREE for r in self.registers.values()]

    def read_register_with_error(self, number, register, retries):
        return self.registers[number].get(register, 0), 0

    def write_register_with_error(self, number, register, value, retries):
        self.registers[number][register] = value
        return 0

    def sync_read_register_with_error(self, numbers, register, retries):
        for number in numbers if register == "present_position" and self.torque else ():
            servo = self.registers[number]
            step = int(np.clip(servo["goal_position"] - servo["present_position"], -60, 60))
            servo["present_position"] = min(servo["present_position"] + step, self.walls.get(number, 4095))
        return [self.read_register_with_error(number, register, retries) for number in numbers]

    def sync_write_register(self, numbers, register, values, retries):
        for number, value in zip(numbers, values, strict=True):
            self.registers[number][register] = value
        if register == "goal_velocity":
            self.wheel_speeds.append(values)
        if register == "goal_position":
            self.leads.append(self.lead())
            self.on_command()

    def set_torque(self, numbers, enabled, retries):
        if self.torque_sticks and self.leads:
            return dict.fromkeys(numbers, "no answer")
        self.torque = enabled
        return {}

    def close(self):
        pass


class Capture:
    """A noisy gray camera that takes whatever size it is asked for."""

    def __init__(self, *source):
        self._settings = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480, cv2.CAP_PROP_FPS: 30}
        self._noise = np.random.default_rng(0)

    def isOpened(self):
        return True

    def get(self, setting):
        return self._settings[setting]

    def set(self, setting, value):
        self._settings[setting] = value
        return True

    def read(self):
        time.sleep(1 / 30)
        shape = (int(self.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(self.get(cv2.CAP_PROP_FRAME_WIDTH)), 3)
        return True, self._noise.integers(120, 124, shape, np.uint8)

    def release(self):
        pass
