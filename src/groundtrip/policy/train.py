"""Co-train a policy on real and simulated episodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, UNAWARE, Episode
from groundtrip.data.units import JointMap
from groundtrip.data.video import read_frames
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import (
    FROM_PIXELS,
    SIMULATION_ONLY,
    ChunkPolicy,
    Network,
    Shape,
    device,
    features,
    initialize,
)
from groundtrip.policy.settings import Training
from groundtrip.rig.objects import FIELDS, object_names
from groundtrip.rig.protocols import PICTURE_SIZE

STILL = np.radians(0.15)  # A frame in which no joint or command moves farther than this is part of a pause.
DRIFT = np.radians(1.0)


class _Samples:
    """Episodes without their pauses: a policy that sees no clock cannot tell when a pause should end."""

    def __init__(self, episodes: Sequence[Episode], chunk: int, cameras: Sequence[str]) -> None:
        pictures: dict[str, list[Array]] = {camera: [] for camera in cameras}
        shots, shot_count = [], 0
        inputs, commands, lasts, ends, cut, count = [], [], [], [], [], 0
        for episode in episodes:
            before = np.vstack([episode.state[:1], episode.action[:-1]])
            moves = np.abs(np.hstack([episode.action - before, np.gradient(episode.state, axis=0)])).max(axis=1)
            kept = np.flatnonzero(moves > STILL)
            kept = np.append(kept[kept > 0], [len(episode) - 1] * 4)
            # A chunk ends before a mishap, which nothing foretells, and the next begins with the reaction to it.
            unaware = episode.extras.get(UNAWARE, np.zeros((len(episode), 1)))[:, 0] > 0
            rows = features(episode.state, before, episode.extras[OBJECTS])
            kept = kept[~unaware[kept]]
            # Neighboring pictures are much alike, so only every other one is held in memory.
            shown = np.unique(kept[kept % 2 == 0]) if cameras else kept[:0]
            for camera in cameras if len(shown) else ():
                pictures[camera].append(read_frames(episode, camera, PICTURE_SIZE, shown.tolist()))
            shots.append(np.where(kept % 2 == 0, shot_count + np.searchsorted(shown, kept), -1))
            shot_count += len(shown)
            for piece in np.split(kept, np.flatnonzero(np.diff(np.cumsum(unaware)[kept])) + 1):
                inputs.append(rows[piece])
                commands.append(episode.action[piece])
                lasts.append(before[piece])
                count += len(piece)
                ends.append(np.full(len(piece), count - 1))
                cut.append(np.full(len(piece), len(piece) > 0 and piece[-1] < kept[-1]))
        self.inputs, self.commands, self.lasts = (
            torch.from_numpy(np.concatenate(rows).astype(np.float32)) for rows in (inputs, commands, lasts)
        )
        self._ends, self._ahead = torch.from_numpy(np.concatenate(ends)), torch.arange(chunk)
        # Samples whose chunk a mishap cuts short would teach a stop there. Undisturbed demos cover those states.
        whole = ~np.concatenate(cut) | (np.arange(count) + chunk <= np.concatenate(ends))
        self._shots = torch.from_numpy(np.concatenate(shots))
        self._usable = torch.from_numpy(np.flatnonzero(whole & (np.concatenate(shots) >= 0 if cameras else True)))
        self._pictures = [torch.from_numpy(np.concatenate(pictures.pop(camera))) for camera in cameras]

    def draw(self, count: int, generator: torch.Generator) -> list[torch.Tensor]:
        """Inputs, the (count, chunk, J) changes of command that followed them, and each camera's pictures."""
        rows = self._usable[torch.randint(len(self._usable), (count,), generator=generator)]
        future = torch.minimum(rows[:, None] + self._ahead, self._ends[rows, None])
        seen = [_jittered(pictures[self._shots[rows]], generator) for pictures in self._pictures]
        return [self.inputs[rows], self.commands[future] - self.lasts[rows, None], *seen]


def train_network(
    real: Sequence[Episode],
    sim: Sequence[Episode],
    joint_map: JointMap,
    fps: float,
    settings: Training | None = None,
    saw: Mapping[str, Any] | None = None,
    cameras: Sequence[str] = (),
) -> ChunkPolicy:
    """Episodes are in radians and carry the object channel. With one kind alone, every batch is of that kind."""
    settings, episodes = settings or Training(), [*real, *sim]
    widths = {episode.extras[OBJECTS].shape[1] if OBJECTS in episode.extras else 0 for episode in episodes}
    if len(widths) != 1 or 0 in widths:
        raise GroundtripError("Training needs episodes that all carry the same objects. Generate them from one scene.")
    size = settings.batch // 8 if cameras else settings.batch
    real_count = round(size * (settings.real_share if real and sim else float(bool(real))))
    chunk, joints = max(2, round(settings.chunk_seconds * fps)), len(joint_map.names)
    counts = ((real, real_count), (sim, size - real_count))
    parts = [(_Samples(part, chunk, cameras), count) for part, count in counts if count]
    torch.set_num_threads(1)  # More would make the weights depend on the machine, for little gain.
    generator = torch.Generator().manual_seed(settings.seed)

    def batch(times: int = 1) -> list[torch.Tensor]:
        return [
            torch.cat(column) for column in zip(*(part.draw(n * times, generator) for part, n in parts), strict=True)
        ]

    inputs, changes, *_ = batch(40)
    executed = min(chunk, max(1, round(settings.executed_seconds * fps)))
    network = Network(Shape(inputs.shape[1], joints, chunk, executed, settings.width, settings.depth, tuple(cameras)))
    initialize(network, generator)
    network.mean[:], network.deviation[:] = inputs.mean(0), inputs.std(0).clamp(min=0.01)
    network.reach[:] = changes.std(0).clamp(min=0.005)
    network.to(place := device() if cameras else "cpu")
    optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 200, 0.5 + 0.5 * np.cos(np.pi * step / settings.steps))
    )
    label = (
        "Training on real and simulated demos"
        if len(parts) == 2
        else f"Training on {'real' if real_count else 'simulated'} demos"
    )
    for step in range(settings.steps):
        inputs, changes, *pictures = batch()
        inputs, changes, *pictures = (values.to(place) for values in (*_drifted(inputs, changes, generator), *pictures))
        predicted, guess_error = network(inputs, pictures)
        loss = ((predicted - changes) / network.reach).abs().mean() + guess_error
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0 or step + 1 == settings.steps:
            progress.advance(label, step + 1, settings.steps)

    commands: Array = np.concatenate([episode.action for episode in episodes])
    record = {
        "real_share": real_count / size,
        "real_episodes": len(real),
        "sim_episodes": len(sim),
        "steps": settings.steps,
        "cameras": list(cameras),
        "simulation_only": not cameras,
        "note": FROM_PIXELS if cameras else SIMULATION_ONLY,
        "saw": {**(saw or {}), "settings": settings},
    }
    limits = np.column_stack([commands.min(axis=0), commands.max(axis=0)])
    return ChunkPolicy(network.cpu(), joint_map, fps, object_names(widths.pop() // len(FIELDS)), limits, record)


def _drifted(
    inputs: torch.Tensor, changes: torch.Tensor, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pretend that the last command was a little off, so that the policy learns to correct it, not to extend it."""
    joints = changes.shape[2]
    error = DRIFT * torch.randn(len(inputs), joints, generator=generator)
    inputs[:, joints : 2 * joints] += error
    return inputs, changes - error[:, None]


def _jittered(pictures: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Each picture with its own exposure and tint, so that neither tells real from simulated."""
    gains = 0.08 * torch.randn(len(pictures), 1, 1, 1, generator=generator)
    return pictures * (1 + gains + 0.03 * torch.randn(len(pictures), 1, 1, 3, generator=generator))
