"""What a recorded object tracker says about itself, and about a belt."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.grasps import Closing
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import GRIP_DEPTH
from groundtrip.sim.belt import BeltLayout
from groundtrip.sim.robots.events import events_of
from groundtrip.sim.sensors import objects
from groundtrip.sim.sensors.tracker import TrackerModel
from groundtrip.sim.twin import Twin

MOVING = 0.005  # Meters a second. Untouched items that go faster than this ride on a belt.
UNTOUCHED_S = 1.0
LATENCIES = np.arange(0, 0.45, 1 / 240)
# The fingers fix an item's place between them. Along them, it is only wherever it was caught.
ACROSS, ALONG = 0.001, 0.008
PRIORS = np.array([0.03, 0.03, 0.03, 0.015])  # Of the offset in meters, the turn in radians, and the stretch.
MOST_BINS = 4
ROOM = 0.15  # The belt's far edge is not recorded, so it is put well out of the way.


def with_tracking(twin: Twin, episodes: Sequence[Episode]) -> Twin:
    """The twin with its tracker fitted, and its belt if the items ride on one. Episodes are in its angles."""
    if not twin.robot.arms or any(OBJECTS not in episode.extras for episode in episodes):
        return twin
    twin = replace(twin, sensor=fit_sensor(twin, episodes) or twin.sensor)
    moving = np.linalg.norm(np.median(belt_velocities(episodes, twin.fps), axis=0)) > MOVING
    return replace(twin, belt=fit_layout(twin, episodes)) if moving and twin.table is not None else twin


def belt_velocities(episodes: Sequence[Episode], fps: float) -> Array:
    """(N, 2) each first item's velocity as tracked, until the hand comes near it."""
    found = []
    for seen in (episode.extras[OBJECTS] for episode in episodes):
        near = np.linalg.norm(seen[:, objects.FROM_TOOL], axis=1) < 0.025
        frames = min(max(int(np.argmax(near)) if near.any() else len(seen), round(UNTOUCHED_S * fps)), round(4 * fps))
        path = seen[:frames, objects.XY]
        found.append(np.polyfit(np.arange(len(path)) / fps, path, 1)[0])
    return np.array(found)


def holds(twin: Twin, episodes: Sequence[Episode]) -> list[tuple[Episode, Closing]]:
    """Each episode's first closing of the first arm in which the tracked item rises."""
    found = []
    for episode in episodes:
        rise = episode.extras[OBJECTS][:, objects.RISE]
        events = (event for arm, event in events_of(twin.robot, episode, False) if arm == 0 and event.kind != "empty")
        found += [(episode, e) for e in events if (rise[e.grasp : e.release + 1] > 0.01).sum() > 0.3 * twin.fps][:1]
    return found


def fit_sensor(twin: Twin, episodes: Sequence[Episode]) -> TrackerModel | None:
    """While an item is held, the arm knows where it is. None with fewer than three such episodes.

    A policy catches items wherever the tracker puts them, which leaves a stretch and a shift toward the base alike.
    So a tracker that the twin already has is taken to have moved rigidly, if at all.
    """
    priors, usual, along = PRIORS.copy(), np.zeros(4), ALONG
    if twin.sensor:
        priors[3], usual[3], along = 0.001, twin.sensor.matrix[0, 0] - 1, 5 * ALONG
    arm, held = twin.robot.arms[0], holds(twin, episodes)
    if len(held) < 3:
        return None
    frames = [np.linspace(e.grasp + 0.3 * twin.fps, e.release, 25).astype(int) for _, e in held]
    seen = np.concatenate([episode.extras[OBJECTS][rows] for (episode, _), rows in zip(held, frames, strict=True)])
    reported, centre = seen[:, objects.XY], seen[:, objects.XY].mean(axis=0)
    owners = np.repeat(np.arange(len(held)), 25)

    def solve(latency: float, kept: Array) -> tuple[float, Array, Array]:
        at, axes = arm.poses(
            np.concatenate([e.state_at(rows - latency * twin.fps) for (e, _), rows in zip(held, frames, strict=True)])
        )
        pinch = (at + axes[..., 2] * seen[:, objects.WIDTH, None] / 2)[:, :2]
        (x, y), across = (pinch - centre).T, axes[:, :2, 2]
        moves = np.array([[1 + 0 * x, 0 * x], [0 * x, 1 + 0 * x], [-y, x], [x, y]]).transpose(2, 1, 0)
        directions = np.stack([across / ACROSS, across[:, ::-1] * [-1, 1] / along], axis=1)
        design, wanted = directions @ moves, (directions @ (reported - pinch)[..., None])[..., 0]
        weights = kept.astype(float)
        for _ in range(3):  # An item may sit askew, so large misses count less. Frames of one hold are much alike.
            normal = np.einsum("n,nki,nkj->ij", weights / 10, design, design) + np.diag(priors**-2)
            values = np.linalg.solve(normal, np.einsum("n,nki,nk->i", weights / 10, design, wanted) + usual / priors**2)
            misses = wanted - design @ values
            weights = kept / np.hypot(1, misses[:, 0] / 2)
        # Only what changes within a hold tells the latency.
        changes = misses[:, 0].reshape(-1, 25) - np.median(misses[:, 0].reshape(-1, 25), axis=1, keepdims=True)
        return float(np.abs(changes).mean()), values, misses

    everything = np.ones(len(seen), bool)
    latency = float(min(LATENCIES, key=lambda latency: solve(latency, everything)[0]))
    x, y, turn, stretch = solve(latency, everything)[1]
    parts = min(len(held), 8)
    others = np.array([solve(latency, owners % parts != k)[1][:2] for k in range(parts)])
    matrix = np.array([[1 + stretch, -turn], [turn, 1 + stretch]])
    rows = np.concatenate([episode.extras[OBJECTS] for episode in episodes])
    tools = arm.poses(np.concatenate([episode.state for episode in episodes]))[0][:, :2]
    return TrackerModel(
        np.array([x, y]) + centre - matrix @ centre,
        matrix,
        latency,
        tracker_noise(episodes),
        np.mean(rows[:, objects.XY] - rows[:, objects.FROM_TOOL] - tools, axis=0),
        float(np.hypot(ACROSS, np.sqrt((parts - 1) * others.var(axis=0).mean()))),
        0.25 / twin.fps,
    )


def tracker_noise(episodes: Sequence[Episode]) -> float:
    bends = np.concatenate([np.diff(episode.extras[OBJECTS][:, objects.XY], 3, axis=0) for episode in episodes])
    return float(np.median(np.abs(bends)) / 0.6745 / np.sqrt(20))


def fit_layout(twin: Twin, episodes: Sequence[Episode]) -> BeltLayout:
    sensor, firsts = twin.sensor or TrackerModel(), np.array([episode.extras[OBJECTS][0] for episode in episodes])
    velocity = np.linalg.solve(sensor.matrix, np.median(belt_velocities(episodes, twin.fps), axis=0))
    bins, held = np.unique(firsts[:, objects.GOAL].round(3), axis=0), holds(twin, episodes)
    if len(bins) > MOST_BINS or not held:
        raise GroundtripError(
            f"The tracked objects ride on a belt, but are not carried to {MOST_BINS} fixed goals or fewer. "
            "Record the bins' places as the goals, or leave the tracker's channel out."
        )
    # Heights are those of an item of the middle width. Wider ones are taken to be taller by half the difference.
    grips = np.array([twin.robot.arms[0].poses(episode.state[event.grasp])[0][2] for episode, event in held])
    widths = np.array([episode.extras[OBJECTS][0, objects.WIDTH] for episode, _ in held])
    heights = np.maximum(grips + GRIP_DEPTH - (twin.table or 0.0) - (widths - widths.mean()) / 2, 0.012)
    cos, sin = firsts[:, objects.HEADING].T
    middle = np.arctan2(sin.mean(), cos.mean())
    yaws = (middle + np.angle((cos + 1j * sin) * np.exp(-1j * middle))) / 2
    layout = BeltLayout(
        velocity, np.zeros((2, 2)), bins, _span(firsts[:, objects.WIDTH]), np.quantile(heights, [0.2, 0.8]), _span(yaws)
    )
    starts = sensor.actual(firsts[:, objects.XY]) + sensor.latency * velocity
    return replace(layout, lane=_span(starts @ layout.axes.T), room=ROOM)


def _span(values: Array) -> Array:
    """The ends of the uniform range that the values were likely drawn from."""
    margin = np.ptp(values, axis=0) / max(len(values) - 1, 1)
    return np.array([values.min(axis=0) - margin, values.max(axis=0) + margin])
