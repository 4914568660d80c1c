"""A slow wave among demonstrated poses, from whose video the cameras can be grounded."""

import numpy as np

from groundtrip.arrays import ease, stream
from groundtrip.data.episode import Recording
from groundtrip.errors import GroundtripError
from groundtrip.sim.twin import Twin
from groundtrip.world.excite import TUBE, Envelope, Excitation, hub_of

WAVING = "Wave for the cameras"  # The clip's task, by which `run` knows that it holds no demo.
SPEED = np.radians(40)  # A second, on average.
TRIES = 3000


def wave(recording: Recording, twin: Twin, *, seconds: float = 20.0, seed: int = 0) -> Excitation:
    """It keeps to the same envelope as `excite`, and needs no fitted servos."""
    if not 2 <= seconds <= 120:
        raise GroundtripError(f"--seconds is {seconds}. Give 2 to 120.")
    episodes, rng = twin.episodes_of(recording), stream(seed, "wave")
    envelope = Envelope(twin, episodes)
    hub, way_in = hub_of(episodes, envelope)
    strokes, visited = [hub[None]], [hub]
    for _ in range(TRIES * bool(len(envelope.poses))):
        goals = rng.choice(envelope.poses, 4) + rng.uniform(-TUBE, TUBE, (4, len(hub)))
        goal = max(goals, key=lambda pose: np.linalg.norm(np.subtract(visited, pose), axis=1).min())
        frames = round(max(np.abs(goal - hub).max() / SPEED, 0.8) * twin.fps)
        there = envelope.follow(hub, hub + ease(np.arange(1, frames + 1) / frames)[:, None] * (goal - hub))
        if envelope.allows(there):
            strokes += [there, there[::-1]]
            visited.append(goal)
        if sum(map(len, strokes)) >= seconds * twin.fps:
            commands = twin.joint_map.to_robot(np.concatenate([way_in, *strokes, way_in[::-1]]))
            return Excitation(commands, twin.joint_map.names, twin.fps, [])
    raise GroundtripError("The demos leave no room to wave safely. Add one that lifts the hand higher.")
