"""What sensors should have felt in a recorded episode, as far as its commands and joint angles tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from groundtrip.arrays import Array, padded
from groundtrip.data.episode import Episode
from groundtrip.parallel import batches
from groundtrip.sim.physics import servo
from groundtrip.sim.physics.simulator import Simulator
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.sim.senses.gauge import Quantity
from groundtrip.sim.senses.mounts import Meter, arm_of, mount
from groundtrip.sim.senses.typical import feet_of
from groundtrip.sim.twin import Twin

STILL, STILL_S = np.radians(0.6), 0.3  # No joint moves farther than that in so long.
SHUT = 0.003  # Fingers as near as this may be pressing each other.
SLOW = 0.3  # Radians a second of a jaw.
GRIPPING = 2.0  # Newtons.


@dataclass(frozen=True, eq=False)
class Felt:
    """One quantity over one episode."""

    truth: Array
    known: Array  # The frames in which it can be trusted.
    still: Array  # Those in which the robot rests too.


def felt_in(twin: Twin, episodes: Sequence[Episode], quantities: Sequence[Quantity]) -> dict[Quantity, list[Felt]]:
    """The model is led along the recorded angles, while its servos are sent the recorded commands."""
    jaws = [Quantity("load", twin.robot.joints[arm.gripper]) for arm in twin.robot.arms]
    mounted = [
        q for q in dict.fromkeys([*jaws, *quantities]) if not q.is_of_base and q.kind not in ("touch", "pressure")
    ]
    led = [rows for part in batches(episodes, 32) for rows in _led_along(twin, part, mounted)]
    felt: dict[Quantity, list[Felt]] = {quantity: [] for quantity in quantities}
    for episode, rows in zip(episodes, led, strict=True):
        measured, still = dict(zip(mounted, rows.T, strict=True)), _is_still(episode.state, twin.fps)
        grips = {arm: _grip(twin, arm, episode, measured[jaw]) for arm, jaw in zip(twin.robot.arms, jaws, strict=True)}
        for quantity, own in felt.items():
            if quantity.is_of_base:
                truth, known = np.full(len(episode), _standing(twin, quantity)), still
            elif (arm := arm_of(twin.robot, quantity.at)) and quantity not in measured:
                stalled = _is_stalled(arm, episode, twin.fps)
                truth, known = stalled * grips[arm] / np.prod(quantity.grid), stalled | (grips[arm] == 0)
            else:
                truth, known = measured[quantity], _is_unladen(twin, quantity, list(grips.values()), len(episode))
            own.append(Felt(truth, known, known & still))
    return felt


def _led_along(twin: Twin, episodes: Sequence[Episode], quantities: Sequence[Quantity]) -> list[Array]:
    if not quantities:
        return [episode.state[:, :0] for episode in episodes]
    robot, spec = twin.robot, twin.robot.scene(twin.fps, None)
    for quantity in quantities:
        mount(spec, robot, quantity)
    simulator = Simulator(twin, spec.compile(), [twin.nominal] * len(episodes))
    meter, qpos, qvel = Meter(simulator.batch, quantities), simulator.batch.bind("qpos"), simulator.batch.bind("qvel")
    states, commands = padded([e.state for e in episodes]), padded([e.action for e in episodes])
    speeds = np.diff(states, axis=1, append=states[:, -1:]) * twin.fps
    wanted, dt = states[:, 0].copy(), simulator.batch.model.opt.timestep

    def lead() -> None:
        meter.note()
        wanted[:] += dt * speeds[:, simulator.frame]
        robot.set_pose(qpos, wanted)
        qvel[:, robot.dofs] = speeds[:, simulator.frame]

    simulator.listeners.append(lead)
    simulator.start(wanted)
    rows = []
    for sent in commands.swapaxes(0, 1):
        simulator.step(sent)
        rows.append(meter.read())
    frames = np.stack([rows[0], *rows], axis=1)
    return [own[: len(episode)] for own, episode in zip(frames, episodes, strict=True)]


def _grip(twin: Twin, arm: Arm, episode: Episode, load: Array) -> Array:
    """The force on each fingertip: what the jaw's motor gives, beyond its drag and friction, at their lever."""
    angles, values = episode.state[:, arm.gripper], twin.servos[:, arm.gripper]
    drag = values[servo.DAMPING] * np.diff(angles, prepend=angles[0]) * twin.fps
    spare = drag - load - values[servo.FRICTION] - values[servo.FRICTION_MOTOR] * np.abs(load)
    usual = arm.closed + np.array([0.05, 0.25]) * (arm.open - arm.closed)
    lever = np.ptp(arm.gap(usual)) / np.ptp(usual)
    return np.asarray(np.maximum(spare, 0) / lever * (load < 0))


def _is_stalled(arm: Arm, episode: Episode, fps: float) -> Array:
    """Whether the jaw stands on something. A moving one may just be slower than the twin's."""
    angles = episode.state[:, arm.gripper]
    is_slow = np.abs(np.diff(angles, prepend=angles[0])) * fps < SLOW * arm.jaw_scale
    return np.asarray(is_slow & (arm.gap(angles) > SHUT))


def _is_unladen(twin: Twin, quantity: Quantity, grips: Sequence[Array], frames: int) -> Array:
    """The wrist also feels what the hand holds or is about to, which the joints do not tell."""
    if quantity.kind not in ("force", "torque"):
        return np.ones(frames, bool)
    return np.asarray(maximum_filter1d(sum(grips, np.zeros(frames)), round(2 * twin.fps)) < GRIPPING)


def _standing(twin: Twin, quantity: Quantity) -> float:
    """On level ground."""
    if quantity.kind == "foot":
        return float(9.81 * twin.robot.model.body_mass.sum() / max(len(feet_of(twin.robot)), 1))
    return 9.81 * (quantity.kind == "accelerometer" and quantity.index == 2)


def _is_still(angles: Array, fps: float) -> Array:
    window = max(round(STILL_S * fps), 3)
    return np.asarray((maximum_filter1d(angles, window, 0) - minimum_filter1d(angles, window, 0)).max(axis=1) < STILL)
