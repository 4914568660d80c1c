"""Moves that go by contact, so that their demos teach what to do with touch and force."""

import numpy as np

from groundtrip.arrays import Array
from groundtrip.behavior.planning.hand import UP, Hand, Motion, NoPlanError
from groundtrip.sim.physics import servo
from groundtrip.tasks.entities import Part
from groundtrip.tasks.goals import grip_on
from groundtrip.tasks.stages import Stage

CLOSING, GENTLY = 0.009, 0.62  # Meters a second, until that share of the force that would break the thing.
TREMOR = 0.0007  # Meters, over a second.
SINKING, SLIDING = 0.025, 0.012  # Meters a second.
PRESSING = 2.5  # Newtons.
FEELING_S = 6.0


def close_gently(hand: Hand, part: Part, closed: Array, width: float) -> Motion:
    """It closes until the grip has stayed firm for a moment, since a soft thing yields."""
    arm, gap, firm_s, grip = hand.arm, width + 0.006, 0.0, 0.0
    yield from hand.blend(hand.with_jaw(closed, float(arm.angle(gap))), 0.6)
    while gap > 0 and firm_s < 0.15:
        before, [grip] = grip, grip_on(hand.signals, part)
        is_firm = grip + (grip - before) * hand.lag * hand.twin.fps > GENTLY * part.breaks
        firm_s = is_firm * (firm_s + 1 / hand.twin.fps)
        gap -= (not is_firm) * CLOSING / hand.twin.fps
        yield hand.with_jaw(closed, float(arm.angle(gap)))


def keep_grip(hand: Hand, rng: np.random.Generator) -> None:
    """Trim the jaw toward a gentle grip. It also trembles, so that the demos show the way back from either side."""
    arm, part, step = hand.arm, hand.holding, 1 / hand.twin.fps
    if part and part.breaks:
        excess = grip_on(hand.signals, part)[0] / part.breaks - GENTLY
        opening = CLOSING * np.clip(excess, -0.3, 0.3) * step + TREMOR * np.sqrt(step) * rng.standard_normal()
        gap = arm.gap(hand.measured[arm.gripper])
        hand.trim[arm.gripper] += arm.angle(gap + opening) - arm.angle(gap)


def feel_way_in(hand: Hand, stage: Stage) -> Motion:
    """Go down where the opening is said to be. A part that lands on the rim is pressed lightly, and slid in."""
    assert stage.place is not None
    arm, step = hand.arm, 1 / hand.twin.fps
    point, world_from_tool = arm.poses(hand.angles)
    lever = np.linalg.norm((point - arm.base)[:2])
    give = max(PRESSING * lever**2 / np.median(hand.twin.servos[servo.KP, arm.joints]), 0.002)
    above = point[2] - hand.pose_of(stage.part)[0][2]  # How the command stands to the part, when nothing stops it.
    for _ in range(round(FEELING_S / step)):
        [centre, _] = hand.pose_of(stage.part)
        to_go = stage.place.target(hand.signals)[0] - centre
        if to_go[2] > -0.003:
            return
        pressed = centre[2] + above - point[2]
        point = point - UP * np.clip(give - pressed, 0, SINKING * step)
        if pressed > 0.85 * give:
            point[:2] += to_go[:2] * min(SLIDING * step / np.linalg.norm(to_go[:2]), 0.5)
        if (angles := hand.solve(hand.angles, point, world_from_tool, np.zeros(3))) is None:
            break
        yield angles
    raise NoPlanError("opening not found")
