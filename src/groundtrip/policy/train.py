"""Co-train a policy on real and simulated episodes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.units import JointMap, grippers
from groundtrip.errors import GroundtripError
from groundtrip.parallel import cores
from groundtrip.policy.coaching import Corrections, Practice, corrections
from groundtrip.policy.eye import Eye
from groundtrip.policy.eye_training import train_eye
from groundtrip.policy.network import (
    FROM_PIXELS,
    SIMULATION_ONLY,
    ChunkPolicy,
    ExtraChannel,
    Jaw,
    Network,
    NetworkShape,
    device,
    initialize,
)
from groundtrip.policy.samples import Samples, drifted, forgetful, with_jaws_drifted, with_sight
from groundtrip.policy.settings import Training
from groundtrip.policy.survey import Survey
from groundtrip.policy.texts import texts_of
from groundtrip.policy.threads import one_thread
from groundtrip.sim.sensors.objects import FIELDS, XY, object_names
from groundtrip.sim.sensors.spots import spots_key

FINE_RATE = 0.1  # Of the learning rate, while fine-tuning.
WARM_UP_STEPS = 200
HISTORY = (1, 3)  # The longer span shows speeds that the eyes' noise hides in the shorter.
NORMALIZING_BATCHES = 40


def train_network(
    real: Sequence[Episode],
    sim: Sequence[Episode],
    joint_map: JointMap,
    fps: float,
    settings: Training | None = None,
    saw: Mapping[str, Any] | None = None,
    cameras: Sequence[str] = (),
    channels: Sequence[ExtraChannel] = (),
    survey: Survey | None = None,
    practice: Practice | None = None,
) -> ChunkPolicy:
    """Episodes are in radians and carry the object channel. With one kind alone, every batch is of that kind.

    A policy without `cameras` is told its goals by the object channel, so it needs no task's text.
    """
    settings = settings or Training()
    episodes = [*real, *sim]
    widths = {episode.extras[OBJECTS].shape[1] if OBJECTS in episode.extras else 0 for episode in episodes}
    if len(widths) != 1 or 0 in widths:
        raise GroundtripError("Training needs episodes that all carry the same objects. Generate them from one scene.")
    shape = _shape(episodes, len(joint_map.names), fps, settings, cameras)
    shape = replace(shape, channels=tuple(channels), texts=texts_of(real, sim) if cameras else ())
    commands: Array = np.concatenate([episode.action for episode in episodes])
    jaws = [Jaw(joint, *np.quantile(commands[:, joint], [0.02, 0.98]).tolist()) for joint in grippers(joint_map.names)]
    if shape.has_eyes:
        shape = replace(shape, survey=survey, switched=tuple(jaw for jaw in jaws if _is_switched(jaw, commands)))
    size = settings.batch // 8 if shape.raw_cameras else settings.batch
    real_count = round(size * (settings.real_share if real and sim else float(bool(real))))
    mixed = bool(real and sim) and (0 < real_count < size or settings.fine_tune > 0)
    settings = settings if mixed else replace(settings, domain_label=False, alignment=0.0, fine_tune=0.0)
    real_count = 0 if settings.fine_tune else real_count
    shape = replace(shape, labelled=settings.domain_label)
    used = (real if real_count or settings.fine_tune else (), sim if real_count < size else ())
    eyes, (real_samples, sim_samples) = _eyes_and_samples(*used, shape, settings)
    commanded = bool(real) and all(np.allclose(e.state[1:], e.action[:-1], atol=1e-4) for e in real)
    batches = _Batches(real_samples, sim_samples, size, real_count, commanded, jaws)
    limits = np.column_stack([commands.min(axis=0), commands.max(axis=0)])
    objects = object_names(widths.pop() // len(FIELDS))

    def taught(batches: _Batches) -> ChunkPolicy:
        network = _trained(batches, shape, settings)
        if eyes:
            network.eyes = nn.ModuleList(eyes)
        return ChunkPolicy(network, joint_map, fps, objects, limits, {})

    policy, advice = taught(batches), None
    if practice and sim_samples and shape.has_eyes:
        expert = train_network(real, sim, joint_map, fps, settings)
        advice = corrections(policy, expert, practice, settings.seed)
        policy = taught(replace(batches, corrections=advice)) if advice else policy

    from_pixels = bool(cameras) and OBJECTS not in (channel.name for channel in channels)
    policy.record = {
        "real_share": settings.fine_tune or real_count / size,
        "real_episodes": len(real),
        "sim_episodes": len(sim),
        "corrected_rollouts": advice.rollouts if advice else 0,
        "steps": settings.steps,
        "cameras": list(cameras),
        "channels": [channel.name for channel in channels],
        "tasks": list(shape.texts),
        "simulation_only": not from_pixels,
        "note": FROM_PIXELS if from_pixels else SIMULATION_ONLY,
        "saw": {**(saw or {}), "settings": settings},
    }
    return policy


def _is_switched(jaw: Jaw, commands: Array) -> bool:
    """Whether a button drives it, and not a lever."""
    own = commands[:, jaw.joint]
    return bool(np.mean(np.abs(own - jaw.nearer_end(own)) < 0.05 * (jaw.wide - jaw.closed)) > 0.95)


@one_thread()
def _eyes_and_samples(
    real: Sequence[Episode], sim: Sequence[Episode], shape: NetworkShape, settings: Training
) -> tuple[list[Eye], list[Samples | None]]:
    """The eyes learn first. The rest of the policy then learns from what they see, as cheaply as from a tracker."""
    eyes: list[Eye] = []
    kinds = [real, sim]
    if shape.has_eyes:
        with ThreadPoolExecutor(cores()) as threads:
            eyes = list(threads.map(lambda camera: train_eye(camera, real, sim, shape, settings), shape.cameras))
            kinds = [list(threads.map(partial(with_sight, eyes, shape), episodes)) for episodes in kinds]
    return eyes, [Samples(episodes, shape) if episodes else None for episodes in kinds]


@one_thread()
def action_error(policy: ChunkPolicy, episodes: Sequence[Episode]) -> float:
    """The mean error, in degrees, of the commands that it would send from states of these episodes."""
    episodes = [with_sight(policy.network.eyes, policy.network.shape, episode) for episode in episodes]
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
    labelled = cameras and all(spots_key(camera) in e.extras for camera in cameras for e in episodes)
    slots = episodes[0].extras[OBJECTS].shape[1] // len(FIELDS) if labelled else 0
    arms = episodes[0].extras[spots_key(cameras[0])].shape[1] // 2 - 3 * slots if labelled else 0
    return NetworkShape(
        inputs=0,
        joints=joints,
        chunk=chunk,
        executed=executed,
        width=settings.width,
        depth=settings.depth,
        cameras=tuple(cameras),
        motion=bool(motion),
        head=settings.head,
        arms=arms,
        slots=slots,
        history=HISTORY if labelled else (1,),
    )


@dataclass(frozen=True)
class _Batches:
    real: Samples | None
    sim: Samples | None
    size: int
    real_count: int  # In each batch, until fine-tuning begins.
    states_are_commands: bool
    jaws: Sequence[Jaw]
    corrections: Corrections | None = None  # They take a third of the simulated samples' place.

    def draw(self, real_count: int, size: int, generator: torch.Generator) -> list[torch.Tensor]:
        """As `Samples.draw`, with the real samples first."""
        corrected = (size - real_count) // 3 if self.corrections else 0
        counts = ((self.real, real_count), (self.sim, size - real_count - corrected), (self.corrections, corrected))
        parts = [samples.draw(count, generator) for samples, count in counts if samples and count]
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    @property
    def label(self) -> str:
        kinds = [name for name, samples in (("real", self.real), ("simulated", self.sim)) if samples]
        return f"Training on {' and '.join(kinds)} demos"


@one_thread()
def _trained(batches: _Batches, shape: NetworkShape, settings: Training) -> Network:
    generator = torch.Generator().manual_seed(settings.seed)
    place = device() if shape.raw_cameras else "cpu"
    inputs, changes, *_ = batches.draw(
        NORMALIZING_BATCHES * batches.real_count, NORMALIZING_BATCHES * batches.size, generator
    )
    network = Network(replace(shape, inputs=inputs.shape[1]))
    discriminator = None
    if settings.alignment:
        discriminator = nn.Sequential(nn.Linear(shape.width, 64), nn.SiLU(), nn.Linear(64, 1))
    modules = nn.ModuleList([network, discriminator] if discriminator else [network])
    initialize(modules, generator)
    network.mean[:] = inputs.mean(0)
    network.deviation[:] = inputs.std(0).clamp(min=0.01)
    network.reach[:] = changes.std(0).clamp(min=0.005)
    modules.to(place)
    optimizer = torch.optim.AdamW(modules.parameters(), settings.learning_rate, weight_decay=0.01, fused=True)

    fine_tuning_from = settings.steps - round(settings.fine_tune * settings.steps)
    for step in range(settings.steps):
        optimizer.param_groups[0]["lr"] = _learning_rate(step, fine_tuning_from, settings)
        real_count = batches.real_count if step < fine_tuning_from else batches.size
        inputs, changes, *pictures = batches.draw(real_count, batches.size, generator)
        if shape.has_eyes:
            inputs = forgetful(inputs, shape, batches.states_are_commands, generator)
            inputs, changes = with_jaws_drifted(inputs, changes, batches.jaws, generator)
        inputs, changes = drifted(inputs, changes, generator)
        inputs, changes, *pictures = (values.to(place) for values in (inputs, changes, *pictures))
        is_real = (torch.arange(batches.size, device=place) < real_count).float()[:, None]
        encoded = network.first_layer(inputs, pictures)
        loss = network.loss(network.hidden_layers(encoded, is_real), inputs, changes, generator)
        if discriminator:
            loss = loss + _adversarial_loss(discriminator, encoded, real_count, settings.alignment)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0 or step + 1 == settings.steps:
            progress.advance(batches.label, step + 1, settings.steps)
    return network.cpu()


def _learning_rate(step: int, fine_tuning_from: int, settings: Training) -> float:
    """A warm-up and a cosine decay, which fine-tuning begins again from a lower peak."""
    if step < fine_tuning_from:
        peak = 1.0
        elapsed = step / fine_tuning_from
    else:
        peak = FINE_RATE
        elapsed = (step - fine_tuning_from) / (settings.steps - fine_tuning_from)
    factor = peak * min((step + 1) / WARM_UP_STEPS, 0.5 + 0.5 * np.cos(np.pi * elapsed))
    return float(settings.learning_rate * factor)


def _adversarial_loss(discriminator: nn.Module, encoded: torch.Tensor, real_count: int, weight: float) -> torch.Tensor:
    """The discriminator learns to tell real from simulated, and the network gets that gradient reversed."""
    logits = discriminator((1 + weight) * encoded.detach() - weight * encoded)
    real_loss = nn.functional.softplus(-logits[:real_count]).mean()
    sim_loss = nn.functional.softplus(logits[real_count:]).mean()
    return (real_loss + sim_loss) / 2
