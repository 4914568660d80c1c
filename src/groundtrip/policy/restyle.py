"""A small network that makes rendered frames look like a camera's own."""

import numpy as np
import torch
from torch import nn

from groundtrip.arrays import Array
from groundtrip.policy.network import device, initialize
from groundtrip.threads import one_thread

CHANNELS = 12
CROP = 64
STEPS = 600


class Restyler:
    """A local filter with no noise input and no memory: a still part of the picture stays still."""

    @one_thread()
    def __init__(self, rendered: Array, real: Array, seed: int) -> None:
        """Learn from (N, H, W, 3) pairs of frames."""
        generator = torch.Generator().manual_seed(seed)
        hidden = (nn.Conv2d(CHANNELS, CHANNELS, 3, padding=d, dilation=d) for d in (1, 3))
        layers = [nn.Conv2d(3, CHANNELS, 4, 2, 1), *hidden]
        active = [part for layer in layers for part in (layer, nn.LeakyReLU(0.1, inplace=True))]
        self._network = nn.Sequential(*active, nn.Conv2d(CHANNELS, 12, 1), nn.PixelShuffle(2))
        initialize(self._network, generator)
        self._network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.Adam(self._network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=STEPS)
        crop, rng = min(CROP, *rendered.shape[1:3]) // 2 * 2, np.random.default_rng(seed)
        for _ in range(STEPS):
            corners = rng.integers(0, [len(real), real.shape[1] - crop + 1, real.shape[2] - crop + 1], (8, 3))
            given, wanted = (
                _tensor(np.array([f[n, y : y + crop, x : x + crop] for n, y, x in corners])) for f in (rendered, real)
            )
            loss = (given + 0.2 * self._network(given - 0.5) - wanted).abs().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()

    @one_thread()
    def __call__(self, clip: Array) -> Array:
        result, (height, width) = clip.copy(), (side // 2 * 2 for side in clip.shape[1:3])
        with torch.inference_mode():
            for start in range(0, len(clip), 4):
                given = _tensor(clip[start : start + 4, :height, :width])
                changed = self._network(given - 0.5).mul_(0.2).add_(given).mul_(255).add_(0.5).clamp_(0, 255)
                result[start : start + 4, :height, :width] = changed.byte().permute(0, 2, 3, 1).cpu().numpy()
        return result


def _tensor(frames: Array) -> torch.Tensor:
    return torch.from_numpy(frames).to(device()).permute(0, 3, 1, 2) / 255
