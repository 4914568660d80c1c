"""Co-train a policy on real and simulated episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.units import JointMap
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import (
    FROM_PIXELS,
    SIMULATION_ONLY,
    ChunkPolicy,
    Network,
    NetworkShape,
    device,
    initialize,
)
from groundtrip.policy.samples import Samples, drifted
from groundtrip.policy.settings import Training
from groundtrip.policy.threads import one_thread
from groundtrip.sim.sensors.objects import FIELDS, XY, object_names

FINE_RATE = 0.1  # Of the learning rate, while fine-tuning.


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
    mixed = bool(real and sim) and (0 < real_count < size or settings.fine_tune > 0)
    settings = settings if mixed else replace(settings, domain_label=False, alignment=0.0, fine_tune=0.0)
    real_count = 0 if settings.fine_tune else real_count
    shape = _shape(episodes, len(joint_map.names), fps, settings, cameras)
    reals = Samples(real, shape) if real_count or settings.fine_tune else None
    sims = Samples(sim, shape) if real_count < size else None
    network = _fitted(reals, sims, shape, settings, size, real_count)

    commands: Array = np.concatenate([episode.action for episode in episodes])
    record = {
        "real_share": settings.fine_tune or real_count / size,
        "real_episodes": len(real),
        "sim_episodes": len(sim),
        "steps": settings.steps,
        "cameras": list(cameras),
        "simulation_only": not cameras,
        "note": FROM_PIXELS if cameras else SIMULATION_ONLY,
        "saw": {**(saw or {}), "settings": settings},
    }
    limits = np.column_stack([commands.min(axis=0), commands.max(axis=0)])
    return ChunkPolicy(network, joint_map, fps, object_names(widths.pop() // len(FIELDS)), limits, record)


@one_thread()
def action_error(policy: ChunkPolicy, episodes: Sequence[Episode]) -> float:
    """The mean error, in degrees, of the commands that it would send from states of these episodes."""
    inputs, changes, *pictures = Samples(episodes, policy.network.shape).draw(2000, torch.Generator().manual_seed(0))
    with torch.inference_mode():
        return float(np.degrees((policy.network(inputs, pictures) - changes).abs().mean().item()))


def _shape(
    episodes: Sequence[Episode], joints: int, fps: float, settings: Training, cameras: Sequence[str]
) -> NetworkShape:
    """It reads the objects' motion only where they move by themselves. Its count of inputs is still to be set."""
    chunk = max(2, round(settings.chunk_seconds * fps))
    executed = min(chunk, max(1, round(settings.executed_seconds * fps)))
    starts = [episode.extras[OBJECTS][: round(fps / 2), XY] for episode in episodes]
    motion = not cameras and np.median([np.linalg.norm(rows[-1] - rows[0]) for rows in starts]) > 0.003
    more = (tuple(cameras), bool(motion), settings.domain_label, settings.head)
    return NetworkShape(0, joints, chunk, executed, settings.width, settings.depth, *more)


@one_thread()
def _fitted(
    reals: Samples | None, sims: Samples | None, shape: NetworkShape, settings: Training, size: int, real_count: int
) -> Network:
    generator, place = torch.Generator().manual_seed(settings.seed), device() if shape.cameras else "cpu"

    def batch(real: int, total: int) -> list[torch.Tensor]:
        parts = (part.draw(count, generator) for part, count in ((reals, real), (sims, total - real)) if part and count)
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    inputs, changes, *_ = batch(40 * real_count, 40 * size)
    network = Network(replace(shape, inputs=inputs.shape[1]))
    judges = [nn.Sequential(nn.Linear(shape.width, 64), nn.SiLU(), nn.Linear(64, 1))] if settings.alignment else []
    everything = nn.ModuleList([network, *judges])
    initialize(everything, generator)
    network.mean[:], network.deviation[:] = inputs.mean(0), inputs.std(0).clamp(min=0.01)
    network.reach[:] = changes.std(0).clamp(min=0.005)
    optimizer = torch.optim.AdamW(
        everything.to(place).parameters(), settings.learning_rate, weight_decay=0.01, fused=True
    )
    first = settings.steps - round(settings.fine_tune * settings.steps)
    label = (
        "Training on " + " and ".join(name for name, part in (("real", reals), ("simulated", sims)) if part) + " demos"
    )
    for step in range(settings.steps):
        real = real_count if step < first else size
        share, top = (step / first, 1.0) if step < first else ((step - first) / (settings.steps - first), FINE_RATE)
        rate = top * min((step + 1) / 200, 0.5 + 0.5 * np.cos(np.pi * share))
        optimizer.param_groups[0]["lr"] = float(settings.learning_rate * rate)
        inputs, changes, *pictures = batch(real, size)
        inputs, changes, *pictures = (values.to(place) for values in (*drifted(inputs, changes, generator), *pictures))
        is_real, perceived = (
            (torch.arange(size, device=place) < real).float()[:, None],
            network.first_layer(inputs, pictures),
        )
        loss = network.loss(network.hidden_layers(perceived, is_real), inputs, changes, generator)
        for judge in judges:  # The judge learns to tell; the network gets its gradient reversed.
            verdicts = judge((1 + settings.alignment) * perceived.detach() - settings.alignment * perceived)
            loss = (
                loss
                + (nn.functional.softplus(-verdicts[:real]).mean() + nn.functional.softplus(verdicts[real:]).mean()) / 2
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0 or step + 1 == settings.steps:
            progress.advance(label, step + 1, settings.steps)
    return network.cpu()
