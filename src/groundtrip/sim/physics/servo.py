"""The servo law: what stands between a command and MuJoCo's actuator.

A command is clamped, shaped by speed and acceleration limits, passed through backlash, corrected by a
learned residual and delayed. MuJoCo's actuator pulls toward the result, within the motor's strength and against
friction that grows with torque and load. The functions work on `n` servos at once, a column each, so that the compiler
can vectorize them; `values` is (len(PARAMETERS), n). They do without fastmath, whose last digits differ between freshly
compiled and cached code.
"""

import numpy as np
from numba import njit

from groundtrip.arrays import Array

UNLIMITED = 1e4
RESIDUAL = tuple(f"residual_{name}" for name in ("direction", "fast", "medium", "slow", "drag", "bow"))
# Each parameter's unit, and the value that switches it off.
PARAMETERS = {
    "delay": ("s", 0.0),
    "low": ("rad", -UNLIMITED),
    "high": ("rad", UNLIMITED),
    "speed": ("rad/s", UNLIMITED),
    "acceleration": ("rad/s^2", UNLIMITED**2),
    "backlash": ("rad", 0.0),
    "deadband": ("rad", 0.0),
    "centre": ("rad", 0.0),
    "offset": ("rad", 0.0),
    "gain": ("", 0.0),
    "kp": ("N m/rad", 0.0),
    "kv": ("N m s/rad", 0.0),
    "torque": ("N m", UNLIMITED),
    "damping": ("N m s/rad", 0.0),
    "armature": ("kg m^2", 0.0),
    "friction": ("N m", 0.0),
    "friction_motor": ("", 0.0),
    "friction_load": ("", 0.0),
    "stiction": ("", 0.0),
    "noise": ("rad", 0.0),
    "early_lag": ("s", 0.0),
    "early_for": ("s", 1.0),
    **dict.fromkeys(RESIDUAL, ("", 0.0)),
    "strength": ("N m", UNLIMITED),
    "stop_low": ("rad", -UNLIMITED),
    "stop_high": ("rad", UNLIMITED),
}
ROW = {name: row for row, name in enumerate(PARAMETERS)}
(DELAY, LOW, HIGH, SPEED, ACCELERATION, BACKLASH, DEADBAND, CENTRE, OFFSET, GAIN) = range(10)
(KP, KV, TORQUE, DAMPING, ARMATURE, FRICTION, FRICTION_MOTOR, FRICTION_LOAD, STICTION, NOISE) = range(10, 20)
EARLY_LAG, EARLY_FOR, WEIGHTS = range(20, 23)
STRENGTH, STOP_LOW, STOP_HIGH = (ROW[name] for name in ("strength", "stop_low", "stop_high"))
_TARGET, _RATE, _PLAY, _FAST, _MEDIUM, _SLOW, _AGE = range(7)
MAX_DELAY = 0.5


def ideal(joints: int) -> Array:
    """Values with every effect switched off."""
    return np.repeat([[off] for _, off in PARAMETERS.values()], joints, axis=1)


@njit(cache=True, nogil=True)
def at_rest(angles: Array, age: float) -> Array:
    """The memory of servos that have been holding `angles`, `age` seconds into an episode."""
    memory = np.empty((7, len(angles)))
    memory[:] = angles
    memory[_RATE] = 0.0
    memory[_AGE] = age
    return memory


@njit(cache=True, nogil=True)
def delay_line(values: Array, angles: Array, dt: float) -> Array:
    """A ring of past targets, for servos that have been holding `angles`. Its length is a power of two."""
    rows = 2
    while rows < values[DELAY].max() / dt + 2:
        rows *= 2
    line = np.empty((rows, len(angles)))
    line[:] = angles
    return line


@njit(cache=True, nogil=True, error_model="numpy")
def delay(values: Array, line: Array, tick: int, signal: Array, dt: float) -> None:
    """Replace the targets in `signal` with earlier ones. Delaying the smooth target, not the stepped command,
    keeps the motion a smooth function of the delay, which the fit needs.
    """
    mask = len(line) - 1
    for i in range(len(signal)):
        line[tick & mask, i] = signal[i]
    for i in range(len(signal)):
        steps = values[DELAY, i] / dt
        back = int(steps)
        newer = line[(tick - back) & mask, i]
        signal[i] = newer + (steps - back) * (line[(tick - back - 1) & mask, i] - newer)


@njit(cache=True, nogil=True, error_model="numpy")
def shape(values: Array, memory: Array, signal: Array, dt: float) -> None:
    """Advance the target profile by `dt`, turning the commands in `signal` into targets in place."""
    target, rate, play = memory[_TARGET], memory[_RATE], memory[_PLAY]
    for i in range(len(signal)):
        gap = min(max(signal[i], values[LOW, i]), values[HIGH, i]) - target[i]
        change = values[ACCELERATION, i] * dt
        stoppable = np.sqrt(change * change / 4 + 2 * values[ACCELERATION, i] * abs(gap)) - change / 2
        wanted = min(values[SPEED, i], stoppable, abs(gap) / dt)
        rate[i] += min(max(np.copysign(wanted, gap) - rate[i], -change), change)
        target[i] += rate[i] * dt
    for i in range(len(signal)):
        play[i] = min(max(play[i], target[i] - values[BACKLASH, i]), target[i] + values[BACKLASH, i])
        signal[i] = play[i] + values[OFFSET, i] + values[GAIN, i] * (target[i] - values[CENTRE, i])
    for row, seconds in ((_FAST, 0.04), (_MEDIUM, 0.2), (_SLOW, 1.5)):
        smooth, weight, share = memory[row], values[WEIGHTS + 1 + row - _FAST], dt / (seconds + dt)
        for i in range(len(signal)):
            smooth[i] += share * (target[i] - smooth[i])
            signal[i] += weight[i] * (target[i] - smooth[i])
    for i in range(len(signal)):
        lead = target[i] - memory[_FAST, i]
        away = min(abs(target[i] - values[CENTRE, i]), 1.5)
        signal[i] += (
            values[WEIGHTS, i] * lead / (abs(lead) + 0.003)
            + values[WEIGHTS + 4, i] * lead * min(abs(lead), 0.3)
            + values[WEIGHTS + 5, i] * away * away
        )
    # A recording loop often keeps its rate until its image queue fills. In frames, servos then seem slow at first.
    for i in range(len(signal)):
        memory[_AGE, i] += dt
        late = (memory[_AGE, i] / values[EARLY_FOR, i]) ** 4
        signal[i] -= values[EARLY_LAG, i] * (target[i] - memory[_FAST, i]) / (0.04 * (1.0 + late))


@njit(cache=True, nogil=True, error_model="numpy")
def drive(values: Array, angle: Array, speed: Array, load: Array, signal: Array, friction: Array) -> None:
    """Turn the targets in `signal` into actuator controls in place, and fill in each joint's friction."""
    for i in range(len(signal)):
        error = signal[i] - angle[i]
        error -= min(max(error, -values[DEADBAND, i]), values[DEADBAND, i])
        # Torque that the motor spends on its own damping never reaches the load, so its strength comes on top.
        drag = (values[DAMPING, i] / max(1.0 - values[FRICTION_MOTOR, i], 0.1) + values[KV, i]) * speed[i]
        least = (min(drag, 0.0) - values[STRENGTH, i]) / values[KP, i]
        most = (max(drag, 0.0) + values[STRENGTH, i]) / values[KP, i]
        signal[i] = angle[i] + min(max(error, least), most)
    for i in range(len(signal)):
        torque = min(abs(values[KP, i] * (signal[i] - angle[i]) - values[KV, i] * speed[i]), values[TORQUE, i])
        sliding = values[FRICTION, i] + values[FRICTION_LOAD, i] * abs(load[i])
        sticking = 1.0 + values[STICTION, i] / (1.0 + 100.0 * speed[i] * speed[i])
        friction[i] = sliding * sticking + values[FRICTION_MOTOR, i] * torque  # A larger share would lock the joint.


@njit(cache=True, nogil=True)
def remember(values: Array, memory: Array, line: Array, sent: Array, steps: int, dt: float) -> None:
    """Pass earlier commands, each held for `steps`, through the part of the law that does not sense the joint."""
    for tick in range(len(sent) * steps):
        signal = sent[tick // steps].copy()
        shape(values, memory, signal, dt)
        delay(values, line, tick, signal, dt)


@njit(cache=True, nogil=True)
def control(
    values: Array,
    memory: Array,
    line: Array,
    commands: Array,
    clock: tuple[int, float],
    sensed: tuple[Array, Array, Array],
    addresses: tuple[Array, Array],
    ctrl: Array,
    frictionloss: Array,
) -> None:
    """Set a batch's controls and joint friction for one physics step.

    `clock` is the step's number and length, and `sensed` is the batch's (qpos, qvel, qfrc_bias).
    `addresses` are each channel's index in qpos and in qvel.
    """
    tick, dt = clock
    qpos, qvel, bias = sensed
    qpos_index, dofs = addresses
    joints = len(dofs)
    work = np.empty((5, values.shape[1]))
    signal, angle, speed, load, friction = work[0], work[1], work[2], work[3], work[4]
    for i in range(len(signal)):
        signal[i] = commands[i]
        world, channel = divmod(i, joints)
        angle[i] = qpos[world, qpos_index[channel]]
        speed[i] = qvel[world, dofs[channel]]
        load[i] = bias[world, dofs[channel]]
    shape(values, memory, signal, dt)
    delay(values, line, tick, signal, dt)
    drive(values, angle, speed, load, signal, friction)
    for i in range(len(signal)):
        ctrl[i // joints, i % joints] = signal[i]
        frictionloss[i // joints, dofs[i % joints]] = friction[i]
