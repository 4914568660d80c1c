"""Teach each camera's eye from the spots that simulation labels exactly, and that the twin puts on real frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from groundtrip import progress
from groundtrip.arrays import Array, stream, thinned
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.policy.descent import optimizer_for
from groundtrip.policy.eye import Eye, Glance, centres
from groundtrip.policy.network import device, initialize
from groundtrip.policy.settings import Training
from groundtrip.policy.shape import NetworkShape
from groundtrip.sim.sensors.objects import FIELDS, GOAL, WIDTH
from groundtrip.sim.sensors.spots import spots_key

BATCH = 16
# Of the policy's own steps, for a lone eye. Several need be less exact, and each gets fewer.
STEP_SHARE = {"adamw": 0.5, "shampoo": 0.8}
LEAST_REAL_SHARE = 0.25
PEAK_RATE = {"adamw": 9e-3, "shampoo": 1.3e-3}
MOST_PICTURES, MOST_EPISODES = 12_000, 500  # Of each kind, held in memory.
# In halves of a picture's side. The twin's spots are a few pixels off in real frames, so any near one is accepted.
EXACT, TOLERATED = 0.05, 0.08
PLACING_WEIGHT = 30.0
WIDTH_UNIT, GOAL_UNIT = 0.02, 0.1  # Meters.
SHIFT, ZOOM = 0.06, 0.04


@dataclass(frozen=True, eq=False)
class _Labelled:
    pictures: torch.Tensor  # (N, H, W, 3)
    spots: torch.Tensor  # (N, S, 2)
    traits: torch.Tensor  # (N, items, TRAITS)

    @staticmethod
    def of(episodes: Sequence[Episode], camera: str, shape: NetworkShape) -> "_Labelled":
        episodes = thinned(episodes, MOST_EPISODES)
        each = MOST_PICTURES // len(episodes)
        pictures = np.empty((sum(min(each, len(e)) for e in episodes), *shape.picture_size[::-1], 3), np.uint8)
        labels: list[Array] = []
        objects: list[Array] = []
        for number, episode in enumerate(episodes):
            frames = stream(0, "pictures", number).permutation(len(episode))[:each].tolist()
            pictures[len(labels) :][: len(frames)] = read_frames(episode, camera, shape.picture_size, frames)
            labels.extend(episode.extras[spots_key(camera)][frames])
            objects.extend(episode.extras[OBJECTS][frames])
        pairs = np.reshape(labels, (len(labels), -1, 2))
        items = np.reshape(objects, (len(objects), -1, len(FIELDS)))
        spots, headings = pairs[:, : -shape.slots], pairs[:, -shape.slots :]
        traits = np.dstack([headings, items[..., WIDTH] / WIDTH_UNIT, items[..., GOAL] / GOAL_UNIT])
        return _Labelled(torch.from_numpy(pictures), torch.tensor(spots).float(), torch.tensor(traits).float())

    def draw(self, count: int, generator: torch.Generator) -> list[torch.Tensor]:
        rows = torch.randint(len(self.pictures), (count,), generator=generator)
        return [self.pictures[rows], self.spots[rows], self.traits[rows]]


def train_eye(
    camera: str, real: Sequence[Episode], sim: Sequence[Episode], shape: NetworkShape, settings: Training
) -> Eye:
    share = min(max(settings.real_share, LEAST_REAL_SHARE), 1 - 1 / BATCH) if real and sim else float(bool(real))
    real_count = round(share * BATCH)
    kinds = ((real, real_count), (sim, BATCH - real_count))
    progress.advance(label := f"Learning to see through {camera}", 0, 1)
    sources = [(_Labelled.of(episodes, camera, shape), count) for episodes, count in kinds if count]
    generator = torch.Generator().manual_seed(settings.seed)
    eye = Eye(shape.arms, shape.slots)
    initialize(eye, generator)
    eye.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = optimizer_for(eye, settings, weight_decay=0.05)

    steps = math.ceil(STEP_SHARE[settings.optimizer] * settings.steps / math.sqrt(len(shape.cameras)))
    peak = PEAK_RATE[settings.optimizer]
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = peak * min((step + 1) / 50, 0.5 + 0.5 * math.cos(math.pi * step / steps))
        drawn = [source.draw(count, generator) for source, count in sources]
        pictures, spots, traits = (torch.cat(column) for column in zip(*drawn, strict=True))
        pictures, spots = _reframed(pictures.permute(0, 3, 1, 2).float(), spots, generator)
        pictures = _relit(pictures, generator).to(device(), memory_format=torch.channels_last)
        loss = _loss(eye(pictures), spots.to(device()), traits.to(device()), eye.items, real_count if sim else 0)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0 or step + 1 == steps:
            progress.advance(label, step + 1, steps)
    return eye.cpu().eval()


def _loss(glance: Glance, spots: torch.Tensor, traits: torch.Tensor, items: slice, rough_count: int) -> torch.Tensor:
    """The first pictures' labels are rough: they teach which thing a spot lies on, and not where on it."""
    is_rough = (torch.arange(len(spots), device=spots.device) < rough_count)[:, None]
    spread = torch.where(is_rough, TOLERATED, EXACT)[..., None]
    beyond = spots.abs().amax(2, keepdim=True) - 1
    nearness = -torch.cdist(spots, glance.cells[None]).square() / (2 * spread**2)
    wanted = torch.cat([nearness, nn.functional.logsigmoid(4 * beyond / spread)], 2)
    exactly = -(wanted.softmax(2) * glance.log_chances).sum(2)
    roughly = -(wanted + glance.log_chances).logsumexp(2)

    in_sight = beyond[..., 0] < 0
    votes_missed = (nearness.softmax(2) * (glance.votes - spots[..., None]).abs().sum(2)).sum(2)
    missed = (votes_missed + (glance.spots - spots).abs().sum(2)) * (in_sight & ~is_rough)
    misread = (glance.traits - traits).abs().mean(2) * in_sight[:, items]
    return (torch.where(is_rough, roughly, exactly) + PLACING_WEIGHT * missed).mean() + misread.mean()


def _reframed(
    pictures: torch.Tensor, spots: torch.Tensor, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Each picture shifted and zoomed a little, with its spots."""
    shifts = SHIFT * (2 * torch.rand(len(pictures), 2, 1, generator=generator) - 1)
    zooms = 1 + ZOOM * (2 * torch.rand(len(pictures), 1, 1, generator=generator) - 1)
    grid = torch.addcmul(shifts[..., None], zooms[..., None], centres(pictures)).permute(0, 2, 3, 1)
    moved = nn.functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    return moved, (spots - shifts.mT) / zooms


def _relit(pictures: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Each picture with its own exposure, tint, contrast and saturation, so that none tells real from simulated."""

    def factors(deviation: float, channels: int = 1) -> torch.Tensor:
        return (deviation * torch.randn(len(pictures), channels, 1, 1, generator=generator)).exp()

    gray = pictures.mean(1, keepdim=True)
    level = gray.mean((2, 3), keepdim=True)
    gray_anew = level + factors(0.15) * (gray - level)
    return ((gray_anew + factors(0.2) * (pictures - gray)) * (factors(0.15) * factors(0.04, 3))).clamp(0, 255)
