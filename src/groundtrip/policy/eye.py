"""An eye: a small CNN that finds the tools, items and goals in one camera's pictures, in place of a tracker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import nn

from groundtrip.arrays import Array
from groundtrip.threads import one_thread

TRAITS = 5  # Of each item: its heading in the picture, its width, and where its goal is.
OFFSET_UNIT = 0.1  # About the width of a cell.
SHARPNESS = 2.0  # A spot is read from its heatmap raised to this power, so that a lesser peak does not pull it away.


@dataclass(frozen=True, eq=False)
class Glance:
    """What an eye makes of N pictures, for S spots: first the tools, then the items, then their goals."""

    log_chances: torch.Tensor  # (N, S, cells + 1) of each cell holding the spot. The last is for being out of sight.
    cells: torch.Tensor  # (cells, 2) their centres, from -1 to 1.
    votes: torch.Tensor  # (N, S, 2, cells) where each cell, if it is near a spot, puts it.
    spots: torch.Tensor  # (N, S, 2)
    traits: torch.Tensor  # (N, items, TRAITS)


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def centres(maps: torch.Tensor) -> torch.Tensor:
    """(2, H, W) each cell's column and row."""
    return _grid(maps.shape[2:], maps.device)


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _grid(sides: torch.Size, device: torch.device) -> torch.Tensor:
    rows, columns = ((torch.arange(side, device=device) + 0.5) * 2 / side - 1 for side in sides)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


class Eye(nn.Module):
    def __init__(self, arms: int, slots: int) -> None:
        super().__init__()
        self.arms = arms
        self.items = slice(arms, arms + slots)
        spots = arms + 2 * slots
        self.detail = nn.Sequential(_layer(3, 16, 2), _layer(16, 32, 2))
        self.coarse = _layer(32, 48, 2)
        self.place = nn.Conv2d(2, 48, 1)
        self.wide = _layer(48, 48, dilation=2)
        self.whole = nn.Linear(48, 32 + spots)
        self.context = nn.Conv2d(48, 32, 1)
        self.mixed = nn.Sequential(nn.ReLU(), nn.Conv2d(32, 32, 1), nn.ReLU(inplace=True))
        self.heat = nn.Conv2d(32, spots, 1)
        self.offsets = nn.Conv2d(32, 2 * spots, 1)
        self.traits = nn.Sequential(nn.Linear(32 + 32 + 2, 64), nn.SiLU(), nn.Linear(64, TRAITS))

    def forward(self, pictures: torch.Tensor) -> Glance:
        """From (N, 3, H, W) levels of 255."""
        detail = self.detail((pictures - 110.0) / 50)
        coarse = self.coarse(detail)
        coarse = coarse + self.wide(coarse + self.place(centres(coarse)))
        gist, unseen = self.whole(coarse.amax((2, 3))).split([32, self.heat.out_channels], 1)
        context = nn.functional.interpolate(self.context(coarse) + gist[..., None, None], detail.shape[2:])
        features = self.mixed(detail + context)
        heat = 3 * self.heat(features).flatten(2)

        cells = centres(features).flatten(1).T
        weights = (SHARPNESS * heat).softmax(2)
        votes = cells.T + OFFSET_UNIT * self.offsets(features).flatten(2).unflatten(1, (-1, 2))
        spots = (weights[:, :, None] * votes).sum(3)
        at_items = weights[:, self.items].detach() @ features.flatten(2).mT
        gists = gist[:, None].expand(-1, at_items.shape[1], -1)
        traits = self.traits(torch.cat([at_items, gists, spots[:, self.items].detach()], 2))
        return Glance(torch.cat([heat, 3 * unseen[..., None]], 2).log_softmax(2), cells, votes, spots, traits)

    def sight(self, pictures: torch.Tensor) -> torch.Tensor:
        """What a policy reads, from (N, H, W, 3) bytes. Whatever is out of sight reads as zero.

        Each item and goal is also given from each tool, which stays true when a camera is nudged.
        """
        glance = self(pictures.permute(0, 3, 1, 2))
        seen = 1 - glance.log_chances[..., -1:].exp()
        tools, things = slice(self.arms), slice(self.arms, None)
        from_tools = glance.spots[:, things, None] - glance.spots[:, None, tools]
        both_seen = seen[:, things, None] * seen[:, None, tools]
        parts = (seen, seen * glance.spots, both_seen * from_tools, seen[:, self.items] * glance.traits)
        return torch.cat([part.flatten(1) for part in parts], 1)


@one_thread()
@torch.inference_mode()
def sight_of(eyes: Iterable[nn.Module], pictures: Sequence[Array]) -> Array:
    """(N, K) from each camera's (N, H, W, 3) bytes."""
    sights = []
    for eye, clip in zip(eyes, pictures, strict=True):
        assert isinstance(eye, Eye)
        sights.append(torch.cat([eye.sight(part) for part in torch.from_numpy(clip).split(32)]))
    return torch.cat(sights, 1).numpy()
