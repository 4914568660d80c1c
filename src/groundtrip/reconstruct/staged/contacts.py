"""When a hand held or pushed something, from the joints alone."""

from dataclasses import dataclass, replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import Episode
from groundtrip.reconstruct.carries import closings_of, gripped_width, widest
from groundtrip.sim.robots.fingertip_heights import fingertip_heights
from groundtrip.sim.twin import Twin

UP = np.array([0.0, 0.0, 1.0])
LEAST_TRAVEL = 0.015
LOW = 0.012  # A hand that pushes along the table stays within this of its lowest.
LEAST_PUSH, LEAST_PRESS = 0.03, 0.05
MISSED_WITHIN = 0.16  # A closing this near to a later grasp was a try at it.


@dataclass(frozen=True, eq=False)
class Contact:
    """One hand on one thing, from frame `first` to `last`."""

    arm: int
    first: int
    last: int
    points: Array  # (frames, 3) between the fingers.
    rotations: Array  # (frames, 3, 3) of the tool.
    lowest: float  # The least height of a fingertip.
    held: bool = False
    width: float | None = None  # Of what is held, where the jaw tells.
    gap: float = 0.0  # Between the fingers.
    released: bool = True
    start: int = 0  # The hand is clear of earlier tries at it from this frame on.

    @property
    def chord(self) -> Array:
        return np.asarray(self.points[-1] - self.points[0])

    @property
    def travel(self) -> float:
        """Along the table."""
        return float(np.linalg.norm(self.chord[:2]))

    @property
    def turns(self) -> Array:
        """(frames, 3, 3) how a held thing has turned."""
        return np.asarray(self.rotations @ self.rotations[0].T)

    @property
    def tilts(self) -> Array:
        return np.asarray(np.arccos(np.clip(self.turns[:, 2, 2], -1, 1)))

    def carried(self, point: Array) -> Array:
        """(frames, 3) the path of a point that is held from the start."""
        return np.asarray(self.points + self.turns @ (point - self.points[0]))

    def takes_from(self, other: "Contact") -> bool:
        """Whether it begins on what another hand still holds, and outlasts that."""
        if self.arm == other.arm or not other.first < self.first <= other.last < self.last:
            return False
        return bool(np.linalg.norm(self.points[0] - other.points[self.first - other.first]) < 0.2)

    def retries(self, other: "Contact") -> bool:
        """Whether it takes up again what the same hand has just let go, or dropped."""
        scatter = 2 * max(self.width or 0.0, 0.015) + max(other.points[-1, 2] - self.points[0, 2], 0.0)
        return self.arm == other.arm and bool(np.linalg.norm((self.points[0] - other.points[-1])[:2]) < scatter)


def holds_of(twin: Twin, episode: Episode, copied: bool) -> list[Contact]:
    """Every grasp that moves something, in order."""
    holds = []
    for number, arm in enumerate(twin.robot.arms):
        closings, tools = closings_of(twin, episode, number, copied), arm.poses(episode.state)[0]
        for earlier, closing in zip([None, *closings], closings, strict=False):
            gap = float(arm.gap(closing.stall))
            hold = _contact(twin, episode, number, closing.grasp, closing.release, gap)
            if closing.kind == "empty" or np.ptp(hold.points, axis=0).max() < LEAST_TRAVEL:
                continue
            tried = earlier and np.linalg.norm(tools[earlier.release] - tools[closing.grasp]) < MISSED_WITHIN
            start = widest(episode, arm, earlier.release, closing.grasp) if earlier and tried else 0
            width, released = gripped_width(arm, closing.stall, copied), closing.kind != "unreleased"
            holds.append(replace(hold, held=True, width=width, released=released, start=start))
    return sorted(holds, key=lambda hold: hold.first)


def push_of(twin: Twin, episode: Episode, frames: range) -> Contact | None:
    """The farthest that any hand goes along the table within those frames, from where it comes down."""
    pushes = []
    for number, arm in enumerate(twin.robot.arms if len(frames) > 2 else ()):
        tools = arm.poses(episode.state[frames])[0]
        low = tools[:, 2] < tools[:, 2].min() + LOW
        for run in np.split(np.arange(len(low)), np.flatnonzero(np.diff(low)) + 1):
            if low[run[0]]:
                landed = run[np.argmax(tools[run, 2] < np.median(tools[run, 2]) + LOW / 4)]
                farthest = run[np.argmax(np.linalg.norm((tools[run] - tools[landed])[:, :2], axis=1))]
                pushes.append(_contact(twin, episode, number, frames[landed], frames[max(farthest, landed)]))
    return max((push for push in pushes if push.travel > LEAST_PUSH), key=lambda push: push.travel, default=None)


def press_of(twin: Twin, episode: Episode, frames: range) -> Contact | None:
    """The deepest descent of any hand that ends at its lowest within those frames, as when it shuts a lid."""
    presses = []
    for number, arm in enumerate(twin.robot.arms if len(frames) > 2 else ()):
        heights = arm.poses(episode.state[frames])[0][:, 2]
        bottom = int(np.argmin(heights))
        highest_since = np.maximum.accumulate(heights[bottom::-1])
        dips = np.flatnonzero(heights[bottom::-1] < highest_since - LEAST_PUSH)
        peak = highest_since[dips[0] if len(dips) else -1]
        top = bottom - int(np.argmax(heights[bottom::-1] > peak - LOW))
        presses.append(replace(_contact(twin, episode, number, frames[top], frames[bottom]), start=frames[top]))
    return min((one for one in presses if one.chord[2] < -LEAST_PRESS), key=lambda one: one.chord[2], default=None)


def _contact(twin: Twin, episode: Episode, number: int, first: int, last: int, gap: float = 0.0) -> Contact:
    arm, states = twin.robot.arms[number], episode.state[first : last + 1]
    tools, rotations = arm.poses(states)
    lowest = float(fingertip_heights(arm, states).min())
    return Contact(number, first, last, tools + rotations @ arm.grip_point(gap), rotations, lowest, gap=gap)
