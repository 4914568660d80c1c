"""Record on the stand-in as a lab would: commands, joint readings, and what its camera and tracker report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, stream
from groundtrip.data.episode import OBJECTS, Episode, Recording
from groundtrip.data.formats.lerobot.reader import STAND_IN
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode
from groundtrip.errors import GroundtripError
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import Scenario
from groundtrip.standin.operator import Operator
from groundtrip.standin.rig import StandIn
from groundtrip.standin.task_operator import TaskOperator
from groundtrip.standin.task_rig import TaskStandIn

LONGEST_S = 25.0


def record_demos(rig: StandIn, count: int, seed: int = 0) -> Recording:
    """The operator's first `count` successes. Like anyone, they throw failed takes away."""
    return _recording(rig, list(_successes(rig, count, seed)))


def record_dataset(rig: StandIn, count: int, seed: int, root: Path, with_camera: bool) -> dict[str, Any]:
    """Write those demos as a LeRobot dataset, and return what goes into its manifest."""

    def episodes() -> Iterator[Episode | EpisodeWithVideo]:
        for number, take in enumerate(_successes(rig, count, seed)):
            [episode] = _recording(rig, [take]).episodes
            if with_camera:
                clip = np.array(list(rig.footage(take.episode.index, range(len(episode)))))
                yield EpisodeWithVideo(
                    episode,
                    {rig.camera_name: encode(clip, round(rig.fps), "h264")},
                    {rig.camera_name: clip[::10, ::8, ::8]},
                )
            else:
                yield episode
            progress.advance("Recording on the stand-in", number + 1, count)

    like = replace(_recording(rig, []), filmed={rig.camera_name: rig.camera.truth.size} if with_camera else {})
    return write_lerobot(root, episodes(), like, like.extra_names)


def _successes(rig: StandIn, count: int, seed: int) -> Iterator[Rollout]:
    if count < 1:
        raise GroundtripError("--demos must be at least 1.")
    missing = count
    for round_number in range(10):
        streams = [stream(seed, "record", round_number * count + take) for take in range(count)]
        scenarios = [replace(rig.task.draw(rng, 0.0), seed=int(rng.integers(2**31))) for rng in streams]
        operator = TaskOperator(rig) if isinstance(rig, TaskStandIn) else Operator(rig)
        frames = round(LONGEST_S * max(rig.task.slots, 1) * rig.fps)
        takes = rollout(rig, operator, scenarios, frames, operator.lengths)
        yield from (kept := [take for take in takes if take.outcome.success][:missing])
        if not (missing := missing - len(kept)):
            return
    raise GroundtripError(f"The operator succeeded only {count - missing} times on this stand-in. Try another --seed.")


def record_commands(rig: StandIn, commands: Sequence[Array], seed: int = 0) -> Recording:
    """Play (T, J) commands in the robot's units over an empty table, each from its first pose."""
    angles = [rig.joint_map.to_sim(rows) for rows in commands]
    scenarios = [Scenario(rows[0], (), seed=seed + n) for n, rows in enumerate(angles)]
    return _recording(rig, play_back(rig, scenarios, angles))


def _recording(rig: StandIn, takes: Sequence[Rollout]) -> Recording:
    names = {OBJECTS: rig.channels[OBJECTS]} if rig.tracked else {}
    names |= rig.senses.channels if rig.senses else {}
    episodes = (
        Episode(n, take.episode.action, take.episode.state, {key: take.episode.extras[key] for key in names})
        for n, take in enumerate(takes)
    )
    return Recording(
        tuple(map(rig.joint_map.recorded, episodes)),
        rig.joint_map.names,
        rig.fps,
        robot_type=STAND_IN,
        task=rig.wording,
        extra_names=names,
        origin="stand-in",
    )
