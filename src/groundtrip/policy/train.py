"""Co-train a policy on real and simulated episodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, UNAWARE, Episode
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import SIMULATION_ONLY, ChunkPolicy, Network, Shape, features
from groundtrip.policy.settings import Training
from groundtrip.rig.objects import FIELDS, object_names

STILL = np.radians(0.15)  # A frame in which no joint or command moves farther than this is part of a pause.
DRIFT = np.radians(1.0)


class _Samples:
    """Episodes without their pauses: a policy that sees no clock cannot tell when a pause should end."""

    def __init__(self, episodes: Sequence[Episode], chunk: int) -> None:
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
        self._usable = torch.from_numpy(np.flatnonzero(whole))

    def draw(self, count: int, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """Inputs, and the (count, chunk, J) changes of command that followed them."""
        rows = self._usable[torch.randint(len(self._usable), (count,), generator=generator)]
        future = torch.minimum(rows[:, None] + self._ahead, self._ends[rows, None])
        return self.inputs[rows], self.commands[future] - self.lasts[rows, None]


def train_network(
    real: Sequence[Episode],
    sim: Sequence[Episode],
    joint_map: JointMap,
    fps: float,
    settings: Training | None = None,
    saw: Mapping[str, Any] | None = None,
) -> ChunkPolicy:
    """Episodes are in radians and carry the object channel. With one kind alone, every batch is of that kind."""
    settings, episodes = settings or Training(), [*real, *sim]
    widths = {episode.extras[OBJECTS].shape[1] if OBJECTS in episode.extras else 0 for episode in episodes}
    if len(widths) != 1 or 0 in widths:
        raise GroundtripError("Training needs episodes that all carry the same objects. Generate them from one scene.")
    real_count = round(settings.batch * (settings.real_share if real and sim else float(bool(real))))
    chunk, joints = max(2, round(settings.chunk_seconds * fps)), len(joint_map.names)
    counts = ((real, real_count), (sim, settings.batch - real_count))
    parts = [(_Samples(part, chunk), count) for part, count in counts if count]
    torch.set_num_threads(1)  # More would make the weights depend on the machine, for little gain.
    generator = torch.Generator().manual_seed(settings.seed)

    def batch(times: int = 1) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, changes = zip(*(samples.draw(count * times, generator) for samples, count in parts), strict=True)
        return torch.cat(inputs), torch.cat(changes)

    inputs, changes = batch(40)
    executed = min(chunk, max(1, round(settings.executed_seconds * fps)))
    network = Network(Shape(inputs.shape[1], joints, chunk, executed, settings.width, settings.depth))
    for layer in (network.first, *network.hidden, network.last):  # Torch's global seed is shared between threads.
        for values in layer.parameters():
            torch.nn.init.uniform_(values, -(bound := layer.in_features**-0.5), bound, generator)
    network.mean[:], network.deviation[:] = inputs.mean(0), inputs.std(0).clamp(min=0.01)
    network.reach[:] = changes.std(0).clamp(min=0.005)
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
        inputs, changes = _drifted(*batch(), generator)
        loss = ((network(inputs) - changes) / network.reach).abs().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0 or step + 1 == settings.steps:
            progress.advance(label, step + 1, settings.steps)

    commands: Array = np.concatenate([episode.action for episode in episodes])
    record = {
        "real_share": real_count / settings.batch,
        "real_episodes": len(real),
        "sim_episodes": len(sim),
        "steps": settings.steps,
        "simulation_only": True,
        "note": SIMULATION_ONLY,
        "saw": {**(saw or {}), "settings": settings},
    }
    limits = np.column_stack([commands.min(axis=0), commands.max(axis=0)])
    return ChunkPolicy(network, joint_map, fps, object_names(widths.pop() // len(FIELDS)), limits, record)


def _drifted(
    inputs: torch.Tensor, changes: torch.Tensor, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pretend that the last command was a little off, so that the policy learns to correct it, not to extend it."""
    joints = changes.shape[2]
    error = DRIFT * torch.randn(len(inputs), joints, generator=generator)
    inputs[:, joints : 2 * joints] += error
    return inputs, changes - error[:, None]
