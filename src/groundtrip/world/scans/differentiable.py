"""Draw Gaussians through a pinhole camera in torch, with gradients: by the compiled tiles on a CPU, else by tensors."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from groundtrip.arrays import Array
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats import tiles
from groundtrip.sim.render.splats.drawing import BLUR, MARGIN, NEAR, blended


def projected(values: Mapping[str, Tensor], camera: Camera) -> tuple[Tensor, Tensor]:
    """(9, N) the first columns that `tiles` takes, and the depths. `values` are a `Splats`' fields, with N last."""
    means = values["means"]
    turn, eye = (torch.tensor(part).to(means) for part in (camera.rotation.T, camera.position))
    offsets = means - eye[:, None]
    x, y, z = turn @ offsets
    spread = MARGIN * np.array(camera.size) / 2 / camera.focal
    in_view = (z > NEAR) & (x.abs() < spread[0] * z) & (y.abs() < spread[1] * z)
    nearness = in_view / z.clamp(min=NEAR)
    u, v = x * nearness, y * nearness
    axes = (turn @ rotations(values["quaternions"]).flatten(1)).view(3, 3, -1)
    p, q, r = axes * (values["log_scales"].exp() * (camera.focal * nearness))
    wide, high = p - u * r, q - v * r
    xx, xy, yy = (wide * wide).sum(0), (wide * high).sum(0), (high * high).sum(0)
    area = (xx * yy - xy * xy).clamp(min=1e-10)
    inverse = 1 / (area + BLUR * (xx + yy) + BLUR**2)
    opacity = values["logits"].sigmoid() * (area * inverse).sqrt() * in_view
    sight = (offsets * offsets.square().sum(0).rsqrt()).detach()
    colors = (values["colors"] + (values["sheen"] * sight).sum(1)).clamp(min=0)
    centre = [camera.focal * u + camera.size[0] / 2, camera.focal * v + camera.size[1] / 2]
    return torch.stack([*centre, (yy + BLUR) * inverse, -xy * inverse, (xx + BLUR) * inverse, opacity, *colors]), z


def rotations(quaternions: Tensor) -> Tensor:
    w, x, y, z = quaternions * (quaternions.square().sum(0) / 2).rsqrt()
    xx, yy, zz, xy, xz, yz, wx, wy, wz = x * x, y * y, z * z, x * y, x * z, y * z, w * x, w * y, w * z
    entries = [1 - yy - zz, xy - wz, xz + wy, xy + wz, 1 - xx - zz, yz - wx, xz - wy, yz + wx, 1 - xx - yy]
    return torch.stack(entries).view(3, 3, -1)


def picture_of(screen: Tensor, depths: Tensor, size: tuple[int, int], threads: int) -> Tensor:
    """(3, H, W) over black."""
    rows = np.zeros((screen.shape[1], tiles.FEATURES + tiles.CHANNELS), np.float32)
    rows[:, : len(screen)] = screen.detach().T.cpu().numpy()
    bins = tiles.binned(rows, depths.detach().cpu().numpy(), size)
    whole = _Compiled.apply(screen, rows, bins, size, threads) if screen.is_cpu else by_tensors(screen, bins)
    return whole[:, : size[1], : size[0]]


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, _: Tensor, rows: Array, bins: tiles.Bins, size: tuple[int, int], threads: int) -> Tensor:
        image = blended(rows, bins, size, threads)
        context.work = rows, bins, image, threads
        return torch.from_numpy(image[:3])

    @staticmethod
    def backward(context: Any, *wanted: Tensor) -> Any:
        rows, bins, image, threads = context.work
        parts, given = np.zeros((threads, len(rows), 9), np.float32), wanted[0].contiguous().numpy()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda k: tiles.unblend(rows, bins, k, threads, image, given, parts[k]), range(threads)))
        return torch.from_numpy(parts.sum(axis=0)).T.contiguous(), None, None, None, None


def by_tensors(screen: Tensor, bins: tiles.Bins) -> Tensor:
    """Every pair of a Gaussian and a tile at once, which suits a GPU."""
    starts, members = (torch.from_numpy(part).to(screen.device).long() for part in bins[:2])
    owners = torch.repeat_interleave(starts.diff())
    pixels = torch.arange(tiles.AREA, device=screen.device)
    x, y, xx, xy, yy, opacity, *colors = screen[:, members, None]
    dx = (owners % bins.across * tiles.TILE)[:, None] + pixels % tiles.TILE + 0.5 - x
    dy = (owners // bins.across * tiles.TILE)[:, None] + pixels // tiles.TILE + 0.5 - y
    alphas = (opacity * (-(xx * dx * dx + yy * dy * dy) / 2 - xy * dx * dy).exp()).clamp(max=float(tiles.DENSEST))
    dimming = torch.log1p(-alphas).double()
    before = dimming.T.contiguous().cumsum(1).T - dimming  # Sums along the last axis are the parallel ones.
    weights = alphas * (before - before[starts[owners]]).exp().float()
    empty = screen.new_zeros(len(starts) - 1, tiles.AREA)
    sums = torch.stack([empty.index_add(0, owners, weights * color) for color in colors])
    return sums.view(3, -1, bins.across, tiles.TILE, tiles.TILE).transpose(2, 3).flatten(3).flatten(1, 2)
