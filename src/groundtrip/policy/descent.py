"""Fit a network's weights to batches that mix real and simulated samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from groundtrip import progress
from groundtrip.policy.coaching import Corrections
from groundtrip.policy.network import Network, device, initialize
from groundtrip.policy.samples import Samples, blur, drifted, forgetful, with_jaws_drifted
from groundtrip.policy.settings import CARRY_STEPS, Training
from groundtrip.policy.shampoo import Shampoo
from groundtrip.policy.shape import Jaw, NetworkShape
from groundtrip.threads import one_thread

FINE_RATE = 0.1  # Of the learning rate, while fine-tuning.
WARM_UP_STEPS = {"adamw": 200, "shampoo": 50}
NORMALIZING_BATCHES = 40


@dataclass(frozen=True)
class Batches:
    real: Samples | None
    sim: Samples | None
    size: int
    real_count: int  # In each batch, until fine-tuning begins.
    states_are_commands: bool
    jaws: Sequence[Jaw]
    sight_noise: float = 0.0  # On real samples, in deviations of each input.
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
def trained(batches: Batches, shape: NetworkShape, settings: Training) -> Network:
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
    optimizer = optimizer_for(modules, settings, weight_decay=0.01)

    fine_tuning_from = settings.steps - round(settings.fine_tune * settings.steps)
    for step in range(settings.steps):
        optimizer.param_groups[0]["lr"] = _learning_rate(step, fine_tuning_from, settings)
        real_count = batches.real_count if step < fine_tuning_from else batches.size
        inputs, changes, *pictures = batches.draw(real_count, batches.size, generator)
        if batches.sight_noise:
            blur(inputs[:real_count], shape, batches.sight_noise * network.deviation, generator)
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


def optimizer_for(network: nn.Module, settings: Training, weight_decay: float) -> torch.optim.AdamW | Shampoo:
    if settings.optimizer == "shampoo":
        return Shampoo(network.parameters(), settings.learning_rate, weight_decay)
    return torch.optim.AdamW(network.parameters(), settings.learning_rate, weight_decay=weight_decay, fused=True)


def _learning_rate(step: int, fine_tuning_from: int, settings: Training) -> float:
    """A warm-up and a cosine decay, which fine-tuning begins again from a lower peak."""
    if step < fine_tuning_from:
        peak = 1.0
        elapsed = step / fine_tuning_from
    else:
        peak = FINE_RATE
        elapsed = (step - fine_tuning_from) / (settings.steps - fine_tuning_from)
    factor = peak * min((step + 1) / WARM_UP_STEPS[settings.optimizer], 0.5 + 0.5 * np.cos(np.pi * elapsed))
    if settings.optimizer == "shampoo":  # Longer runs end better from a lower peak.
        factor *= np.clip(CARRY_STEPS / settings.steps, 0.2, 1)
    return float(settings.learning_rate * factor)


def _adversarial_loss(discriminator: nn.Module, encoded: torch.Tensor, real_count: int, weight: float) -> torch.Tensor:
    """The discriminator learns to tell real from simulated, and the network gets that gradient reversed."""
    logits = discriminator((1 + weight) * encoded.detach() - weight * encoded)
    real_loss = nn.functional.softplus(-logits[:real_count]).mean()
    sim_loss = nn.functional.softplus(logits[real_count:]).mean()
    return (real_loss + sim_loss) / 2
