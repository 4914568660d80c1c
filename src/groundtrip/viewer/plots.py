"""Each joint over time, with the twin's band, and the grasps and releases."""

import numpy as np

from groundtrip.arrays import Array
from groundtrip.reconstruct.scene import Carry
from groundtrip.sim.robots.kinematics import Arm
from groundtrip.viewer.markup import html
from groundtrip.viewer.staging import Staged

WIDTH, LEFT, ROW, MARGIN = 560, 110, 42, 14
MOST_POINTS = 400


def across(frame: float | Array, frames: int) -> Array:
    return np.round(LEFT + (WIDTH - LEFT) * np.asarray(frame) / max(frames - 1, 1), 1)


def cursor(staged: Staged, frame: int) -> str:
    """It lies over the plots that follow it, so that they need not be painted again."""
    return html("cursor", WIDTH, _height(staged), across(frame, len(staged.episode)))


def joint_plots(staged: Staged, band: tuple[Array, Array] | None = None) -> str:
    episode, robot = staged.episode, staged.twin.robot
    frames = np.arange(0, len(episode), 1 + len(episode) // MOST_POINTS)
    commands = episode.action if robot.command == "position" else episode.state
    curves = np.array([episode.state, commands, *(band or ())])[:, frames]
    rows = [
        _row(name, across(frames, len(episode)), curves[..., j], MARGIN + ROW * (j + 1), bool(robot.slides[j]))
        for j, name in enumerate(robot.joints)
    ]
    carries = [_shade(carry, robot.arms[carry.item.arm], len(episode)) for carry in staged.carries]
    legend = "Black: positions." + " Orange: commands." * (not np.array_equal(commands, episode.state))
    legend += " Blue: the twin's 90% band." if band else ""
    return html("plots", WIDTH, _height(staged), LEFT, rows, carries, legend)


def _height(staged: Staged) -> int:
    return 2 * MARGIN + ROW * len(staged.twin.robot.joints)


def _shade(carry: Carry, arm: Arm, frames: int) -> dict[str, object]:
    """Over the rows of the arm that carries."""
    rows = [*arm.joints, arm.gripper]
    start, stop = across(np.array([carry.grasp, carry.release]), frames)
    top, bottom = MARGIN + ROW * min(rows), MARGIN + ROW * (max(rows) + 1)
    return {"grasp": carry.grasp, "release": carry.release, "start": start, "stop": stop, "top": top, "bottom": bottom}


def _row(name: str, places: Array, curves: Array, bottom: int, slides: bool) -> dict[str, object]:
    low, high = curves.min(), curves.max()
    heights = bottom - 3 - (ROW - 6) * (curves - low) / max(high - low, 1e-3)
    angles, commands, *band = ([f"{x},{y:.1f}" for x, y in zip(places, own, strict=True)] for own in heights)
    extent = (
        f"{1000 * low:.0f} to {1000 * high:.0f} mm" if slides else "{:.0f}° to {:.0f}°".format(*np.degrees([low, high]))
    )
    return {
        "name": name,
        "range": extent,
        "bottom": bottom,
        "angles": " ".join(angles),
        "commands": " ".join(commands),
        "band": " ".join([*band[0], *band[1][::-1]]) if band else "",
    }
