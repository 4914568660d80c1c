"""Take out of a demo what answered only its own mishaps: a fumble at the start, and the steering of a push."""

from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array, about_z, ease, wrap
from groundtrip.data.episode import Episode
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.robots.kinematics import Arm

LEAD_IN_S = 2.0
LEAST_SPEED = 0.004  # A push that is slower than this has paused.
UNWINDING_S = 1.5


def without_fumble(episode: Episode, demo: Demo, fps: float) -> tuple[Episode, Demo]:
    """The hand goes straight from its start to where the last try began."""
    start = demo.carries[0].start
    if not start:
        return episode, demo
    way = ease(np.linspace(0, 1, round(LEAD_IN_S * fps)))[:, None]
    action, state = (
        np.vstack([rows[0] + way * (rows[start] - rows[0]), rows[start:]]) for rows in (episode.action, episode.state)
    )
    return Episode(episode.index, action, state), _renumbered(demo, np.arange(len(episode)) - start + len(way))


def straightened(episode: Episode, demo: Demo, number: int, arm: Arm, fps: float) -> tuple[Episode, Demo]:
    """That stage's push with only its strokes forward: on one line, as low as it went, with the fingers square on."""
    first, last = demo.carries[number].grasp, demo.carries[number].release
    points, axes = arm.poses(episode.action[first : last + 1])
    chord = (points[-1] - points[0]) * [1, 1, 0]
    reached = np.maximum.accumulate((points - points[0]) @ chord / np.linalg.norm(chord))
    kept = np.ones(len(episode), bool)
    kept[first + 1 : last] = np.diff(reached)[:-1] > LEAST_SPEED / fps

    action, limits = episode.action.copy(), np.column_stack([episode.action.min(0), episode.action.max(0)])[arm.joints]
    limits = np.column_stack([np.minimum(limits[:, 0], arm.limits[:, 0]), np.maximum(limits[:, 1], arm.limits[:, 1])])
    askew = np.angle(complex(*chord[:2]) / complex(*axes[0, :2, np.argmax(np.abs(axes[0, :2, 1:].T @ chord[:2])) + 1]))
    squared = about_z(float(wrap(askew, np.pi))) @ axes[0]
    for frame in np.flatnonzero(kept[first : last + 1]):
        point = np.append((points[0] + reached[frame] * chord / np.linalg.norm(chord))[:2], points[:, 2].min())
        action[first + frame] = arm.solve(action[first + frame], point, squared, np.zeros(3), limits)[0]
    for end, beyond in ((first, np.arange(first)), (last, np.arange(last + 1, len(episode)))):
        fading = 1 - ease(np.abs(beyond - end) / (UNWINDING_S * fps))
        action[beyond] += np.outer(fading, action[end] - episode.action[end])
    state = episode.state + action - episode.action
    trailing = state - action
    state[first:last] = action[first:last] + np.linspace(trailing[first], trailing[last], last - first)
    return Episode(episode.index, action[kept], state[kept]), _renumbered(demo, np.cumsum(kept) - 1)


def _renumbered(demo: Demo, frames: Array) -> Demo:
    carries = (replace(c, start=0, grasp=int(frames[c.grasp]), release=int(frames[c.release])) for c in demo.carries)
    return replace(demo, carries=tuple(carries))
