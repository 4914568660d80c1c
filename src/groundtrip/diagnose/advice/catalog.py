"""The changes that are worth trying on a setup."""

from collections.abc import Iterator

import numpy as np

from groundtrip.diagnose.advice.bench import openings, usual_start
from groundtrip.diagnose.advice.change import Change
from groundtrip.diagnose.advice.setup import Setup
from groundtrip.sim.physics import servo

# What a sense measures, and the kind of sensor that is tried where none was recorded.
SENSES = {
    "wrist force": ({"force", "torque"}, "wrench"),
    "touch": ({"touch", "pressure"}, "touch"),
    "motor load": ({"load"}, "load"),
}


def usual_changes(setup: Setup) -> list[Change]:
    return [*_of_senses(setup), *_of_bench(setup), *_of_controller(setup)]


def _of_senses(setup: Setup) -> Iterator[Change]:
    for name, (measured, kind) in SENSES.items():
        own = tuple(sense.name for sense in setup.twin.senses if sense.kinds & measured)
        if read := tuple(channel for channel in own if channel in setup.channels):
            yield Change(f"remove {name}", remove=read)
        else:
            yield Change(f"add {name}", add=own or (kind,))
    shape = setup.policy.network.shape
    has_history = any(shape.history) if shape.has_eyes else shape.motion
    if not shape.raw_cameras:
        yield Change(f"{'remove' if has_history else 'add'} history", history=not has_history)
    for camera in setup.cameras if len(setup.cameras) > 1 else ():
        yield Change(f"remove {camera}", remove=(camera,))
    if len(setup.cameras) == len(setup.fixed_cameras) == 1:
        yield Change("add a camera at a right angle", second_camera=90.0)


def _of_bench(setup: Setup) -> Iterator[Change]:
    for camera in setup.fixed_cameras:
        yield Change(f"{camera} 20 cm higher", camera=camera, lift=0.2)
        yield Change(f"{camera} 45° around", camera=camera, turn=45.0)
    if setup.fixed_cameras:
        yield Change("a plain background", plain_background=True)
    if openings(setup.task):
        yield Change("a 4 mm chamfer", chamfer=0.004)
    if usual_start(setup.task):
        yield Change("a fixture for the first item", fixture=True)
    yield Change("grippier pads", pad_friction=1.6)
    yield Change("softer pads", pad_stiffness=15_000.0)


def _of_controller(setup: Setup) -> Iterator[Change]:
    yield Change("higher gains", gains=1.5)
    yield Change("lower gains", gains=0.7)
    yield Change("look twice as often", rate=2.0)
    yield Change("look half as often", rate=0.5)
    yield Change("move slower", speed=0.75)
    yield Change("move faster", speed=1.4)
    if (half := round(float(np.median(setup.twin.servos[servo.DELAY])) / 2, 3)) >= 0.005:
        yield Change("half the delay", delay=-half)
    yield Change("100 ms more delay", delay=0.1)
