"""Predict recorded episodes from their commands and first state alone."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundtrip import progress, storage
from groundtrip.arrays import Array, padded
from groundtrip.data.episode import Episode, Recording
from groundtrip.parallel import batches, ordered
from groundtrip.sim.physics.simulator import play
from groundtrip.sim.twin import Twin, World
from groundtrip.world.senses.prediction import Sensed, predict_senses
from groundtrip.world.servos.spread import WORLDS, band
from groundtrip.world.servos.windows import windows_of

MARKER = b"groundtrip.replay"


def predict(twin: Twin, episodes: Sequence[Episode]) -> list[Array]:
    """Each episode's angles in the nominal world."""
    if twin.robot.command == "torque":
        return [_in_worlds(twin, episode, [twin.nominal])[0] for episode in episodes]
    parts = (
        play(twin, [twin.nominal] * len(part), [e.action for e in part], [e.state[0] for e in part])
        for part in batches(episodes, 32)
    )
    return [angles for part in parts for angles in part]


def _in_worlds(twin: Twin, episode: Episode, worlds: Sequence[World]) -> Array:
    """(len(worlds), T, J) angles. Under torque commands the prediction starts afresh in each window."""
    if twin.robot.command == "torque":
        angles = windows_of([episode], twin.fps).predict(twin, worlds)
        return angles.reshape(len(worlds), -1, angles.shape[-1])[:, : len(episode)]
    return padded(play(twin, worlds, [episode.action] * len(worlds), [episode.state[0]] * len(worlds)))


def rmse_deg(predicted: Sequence[Array], episodes: Sequence[Episode], joints: Sequence[int]) -> float:
    """The mean over `joints` of each one's root mean square error."""
    error = np.concatenate([angles - episode.state for angles, episode in zip(predicted, episodes, strict=True)])
    return float(np.degrees(np.sqrt(np.mean(error[:, joints] ** 2, axis=0))).mean())


def scored_joints(twin: Twin) -> list[int]:
    """Not grippers, which objects block, nor joints with a hardware fault."""
    return [j for j in twin.robot.scored if twin.robot.joints[j] not in twin.measured.faulty_joints]


@dataclass(frozen=True, eq=False)
class Replay:
    """Predictions with their 90% band, in radians, one (T, J) array for each episode."""

    twin: Twin
    episodes: Sequence[Episode]
    predicted: Sequence[Array]
    low: Sequence[Array]
    high: Sequence[Array]
    seen_by_fit: int = 0
    sensed: Mapping[str, Sensed] = field(default_factory=dict)  # By sensor. These also read the recorded angles.

    def summary(self) -> dict[str, Any]:
        joints = scored_joints(self.twin)
        columns = (self.low, self.high, [episode.state for episode in self.episodes])
        low, high, state = (np.concatenate(column)[:, joints] for column in columns)
        return {
            "episodes": len(self.episodes),
            "seen_by_fit": self.seen_by_fit,
            "rmse_deg": rmse_deg(self.predicted, self.episodes, joints),
            "coverage": float(np.mean((state >= low) & (state <= high))),
            "half_width_deg": float(np.degrees(np.mean(high - low) / 2)),
            "sensors": {name: sensed.summary() for name, sensed in self.sensed.items()},
        }

    def save(self, path: Path) -> None:
        """Parquet, in the robot's own units."""
        predicted, *ends = (
            self.twin.joint_map.to_robot(np.concatenate(c)) for c in (self.predicted, self.low, self.high)
        )
        lists = {"predicted": predicted, "low": np.minimum(*ends), "high": np.maximum(*ends)}
        for name, sensed in self.sensed.items():
            for part, side in (("predicted", 0), ("low", -1), ("high", 1)):
                lists[f"{name}.{part}"] = sensed.predicted + side * sensed.half_width
        columns = {
            "episode_index": np.concatenate([np.full(len(episode), episode.index) for episode in self.episodes]),
            "frame_index": np.concatenate([np.arange(len(episode)) for episode in self.episodes]),
            **{name: pa.array(list(values)) for name, values in lists.items()},
        }
        with storage.new_file(path, MARKER) as staged:
            pq.write_table(pa.table(columns, metadata={MARKER: ",".join(self.twin.joint_map.names)}), staged)


def replay(recording: Recording, twin: Twin, *, seed: int = 0, executor: Executor | None = None) -> Replay:
    """The band comes from rollouts in the worlds that `generate` draws."""
    episodes = twin.episodes_of(recording)
    results = []
    for result in ordered(_in_all_worlds, [(twin, episode, seed) for episode in episodes], executor):
        results.append(result)
        progress.advance("Replaying", len(results), len(episodes))
    predicted, low, high = zip(*results, strict=True)
    fitted = set(twin.measured.episode_digests)
    seen = sum(episode.digest() in fitted for episode in recording.only_channels(twin.joint_map.names).episodes)
    return Replay(twin, episodes, predicted, low, high, seen, predict_senses(twin, episodes))


def _in_all_worlds(work: tuple[Twin, Episode, int]) -> tuple[Array, Array, Array]:
    twin, episode, seed = work
    worlds = [twin.nominal, *(twin.draw(seed * WORLDS + k) for k in range(WORLDS))]
    angles = _in_worlds(twin, episode, worlds)
    low, high = band(angles[1:], axis=0)
    # Readings and bounds share the encoder's grid, so rounding must not decide whether one lies within.
    return angles[0], np.minimum(low, angles[0]) - 1e-5, np.maximum(high, angles[0]) + 1e-5
