"""Record on the stand-in as a lab would: commands and joint readings, and nothing else."""

from collections.abc import Sequence
from dataclasses import replace

from groundtrip.arrays import Array, stream
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.lerobot_reader import STAND_IN
from groundtrip.errors import GroundtripError
from groundtrip.rig.loop import Rollout, rollout
from groundtrip.rig.playback import play_back
from groundtrip.rig.scenario import Scenario
from groundtrip.standin.operator import Operator
from groundtrip.standin.rig import StandIn

LONGEST_S = 25.0


def record_demos(rig: StandIn, count: int, seed: int = 0) -> Recording:
    """The operator's first `count` successes. Like anyone, they throw failed takes away."""
    if count < 1:
        raise GroundtripError("--demos must be at least 1.")
    kept: list[Rollout] = []
    for round_number in range(10):
        streams = [stream(seed, "record", round_number * count + take) for take in range(count)]
        scenarios = [replace(rig.task.draw(rng, 0.0), seed=int(rng.integers(2**31))) for rng in streams]
        operator = Operator(rig)
        takes = rollout(rig, operator, scenarios, round(LONGEST_S * rig.fps), operator.lengths)
        kept += [take for take in takes if take.outcome.success]
        if len(kept) >= count:
            return _recording(rig, kept[:count])
    raise GroundtripError(f"The operator succeeded only {len(kept)} times on this stand-in. Try another --seed.")


def record_commands(rig: StandIn, commands: Sequence[Array], seed: int = 0) -> Recording:
    """Play (T, J) commands in the robot's units over an empty table, each from its first pose."""
    angles = [rig.joint_map.to_sim(rows) for rows in commands]
    scenarios = [Scenario(rows[0], (), seed=seed + n) for n, rows in enumerate(angles)]
    return _recording(rig, play_back(rig, scenarios, angles))


def _recording(rig: StandIn, takes: Sequence[Rollout]) -> Recording:
    episodes = (Episode(n, take.episode.action, take.episode.state) for n, take in enumerate(takes))
    return Recording(
        tuple(map(rig.joint_map.recorded, episodes)),
        rig.joint_map.names,
        rig.fps,
        robot_type=STAND_IN,
        task="Move the cube to the other side",
        origin="stand-in",
    )
