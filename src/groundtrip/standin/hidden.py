"""What is true of one stand-in arm. Nothing that fits, generates or trains may read these values."""

from dataclasses import dataclass

import numpy as np

from groundtrip.arrays import Array, stream


@dataclass(frozen=True, eq=False)
class Hidden:
    """Arrays have one value for each motor."""

    stiffness: Array
    damping: Array
    rotor: Array
    friction: Array
    smoothing: Array  # The time constant of the firmware's filter on its goal.
    top_speed: float
    latency: float
    jitter: float  # The deviation of each command's latency.
    dropped: float  # The share of commands that never arrive.
    flex: Array  # Radians that a link bends under one newton meter. The encoder does not see it.
    zeros: Array  # What a careless calibration added to each reading.
    wobble: Array  # The amplitude of a reading's error over one turn, from an off-centre magnet.
    wobble_phase: Array
    table: float
    grip: float  # Friction between fingers and objects.
    mass: float
    seed: int  # Draws its camera and its senses.
    has_senses: bool = False


def draw_hidden(seed: int) -> Hidden:
    rng = stream(seed, "stand-in")

    def motors(low: float, high: float) -> Array:
        return rng.uniform(low, high) * np.exp(rng.normal(0, 0.15, 6))

    return Hidden(
        stiffness=motors(11, 22),
        damping=motors(0.7, 1.2),
        rotor=motors(0.02, 0.035),
        friction=motors(0.04, 0.1),
        smoothing=motors(0.01, 0.03),
        top_speed=rng.uniform(3.5, 4.5),
        latency=rng.uniform(0.02, 0.06),
        jitter=rng.uniform(0.002, 0.008),
        dropped=rng.uniform(0.005, 0.03),
        flex=motors(0.004, 0.012),
        zeros=rng.normal(0, np.radians(0.8), 6) * [1, 1, 1, 1, 1, 0],
        wobble=rng.uniform(0, np.radians(0.3), 6),
        wobble_phase=rng.uniform(0, 2 * np.pi, 6),
        table=rng.uniform(-0.015, 0.0),
        grip=rng.uniform(0.6, 1.2),
        mass=rng.uniform(0.008, 0.03),
        seed=seed,
    )
