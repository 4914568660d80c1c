"""A small flow model that takes a render, with a little noise, to a camera's own frame in two steps.

It is told the render, its depth and labels, and an earlier render. A clip has one noise, so what is still stays still.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from groundtrip import progress
from groundtrip.arrays import Array, stream
from groundtrip.policy.network import device, initialize
from groundtrip.threads import one_thread

WIDTHS = (24, 48, 64)
TIMES = (0.0, 0.5)  # At which the flow is evaluated.
NOISE = 0.02
EARLIER = 3  # Frames.
STEPS, BATCH, CROP = 2000, 8, 64
GUIDES = 12
MISPLACED = 0.35  # A difference of color, on a scale from -1 to 1.
DETAIL_WEIGHT = 4.0
# What it costs on one core, by which a run decides whether to try it.
TRAINING_S, PIXEL_S = 120.0, 7e-7


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.downs = nn.ModuleList(
            [_layers(GUIDES + 4, fine, 2, 1), _layers(fine, middle, 2, 1), _layers(middle, coarse, 2, 2)]
        )
        self.lifts = nn.ModuleList([nn.Conv2d(coarse, middle, 1), nn.Conv2d(middle, fine, 1)])
        self.ups = nn.ModuleList([_layers(middle, middle, 1, 0), _layers(fine, fine, 1, 0)])
        self.out = nn.Conv2d(fine, 16, 3, padding=1)

    def forward(self, state: Tensor, time: Tensor, guides: Tensor) -> Tensor:
        """Where the flow ends. The first guides are the render."""
        render, skips = guides[:, :3], []
        x = torch.cat([4 * (state - render), time.expand_as(state[:, :1]), guides], 1)
        x = x.contiguous(memory_format=torch.channels_last)
        for down in self.downs:
            skips.append(x := down(x))
        for lift, up, skip in zip(self.lifts, self.ups, skips[-2::-1], strict=True):
            x = up(skip + functional.interpolate(lift(x), scale_factor=2))
        change, smoothing = functional.pixel_shuffle(self.out(x), 2).split([3, 1], 1)
        blurred = functional.avg_pool2d(render, 3, 1, 1, count_include_pad=False)
        return render + 0.2 * change + smoothing * (blurred - render) + time * (state - render)


def _layers(inputs: int, outputs: int, stride: int, more: int) -> nn.Sequential:
    layers = [nn.Conv2d(inputs, outputs, 2 + stride, stride, 1)]
    layers += [nn.Conv2d(outputs, outputs, 3, padding=1) for _ in range(more)]
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.SiLU())))


def guides_of(clip: Array, labels: Array, depths: Array, frames: Array, earlier: int) -> Tensor:
    """(N, GUIDES, H, W) for these frames, padded to multiples of 8."""
    render, before = (torch.from_numpy(clip[rows]) / 127.5 - 1 for rows in (frames, np.maximum(frames - earlier, 0)))
    nearness = torch.from_numpy(np.where(depths[frames] > 0, 0.2 / (0.1 + depths[frames]), 0).astype(np.float32))
    kinds = torch.from_numpy(labels[frames])[..., None] == torch.arange(1, 4)
    places = torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, side) for side in clip.shape[1:3]), indexing="ij"), 2)
    parts = [render, before - render, nearness[..., None], kinds, places.expand(len(frames), -1, -1, -1)]
    return _padded(torch.cat(parts, 3))


def _padded(frames: Tensor) -> Tensor:
    return functional.pad(frames.permute(0, 3, 1, 2), (0, -frames.shape[2] % 8, 0, -frames.shape[1] % 8), "replicate")


class FlowRestyler:
    @one_thread()
    def __init__(self, clips: Sequence[tuple[Array, Array, Array, Array]], seed: int, steps: int = STEPS) -> None:
        """Each clip has renders, labels, depths and the aligned real frames, all `EARLIER` frames apart."""
        examples = torch.cat([_examples(*clip) for clip in clips])
        generator, rng = torch.Generator().manual_seed(seed), stream(seed, "restyling")
        self._seed, self._network = seed, _Network()
        initialize(self._network, generator)
        self._network.out.weight.data *= 0.1
        self._network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimizer = torch.optim.AdamW(self._network.parameters(), betas=(0.9, 0.99))
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.1, cycle_momentum=False)
        for step in range(steps):
            guides, real = _crops(examples, rng).to(device()).split([GUIDES, 3], 1)
            real = _where_aligned(real, guides[:, :3])
            start = guides[:, :3] + NOISE * torch.randn(real.shape, generator=generator).to(device())
            time = torch.tensor(TIMES, device=device()).repeat(BATCH // len(TIMES)).view(-1, 1, 1, 1)
            optimizer.zero_grad()
            _loss(self._network(torch.lerp(start, real, time), time, guides), real).backward()
            nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            if step % 50 == 0 or step + 1 == steps:
                progress.advance("Training the flow restyler", step + 1, steps)

    def __call__(self, clip: Array) -> Array:
        return self.guided(clip, np.zeros(clip.shape[:3], np.uint8), np.zeros(clip.shape[:3], np.float32))

    @one_thread()
    @torch.inference_mode()
    def guided(self, clip: Array, labels: Array, depths: Array, stride: int = 1) -> Array:
        """The clip holds every `stride`-th frame."""
        result, (height, width) = np.empty_like(clip), clip.shape[1:3]
        noise = _padded(NOISE * torch.randn(1, height, width, 3, generator=torch.Generator().manual_seed(self._seed)))
        for frames in np.array_split(np.arange(len(clip)), -(-len(clip) // 4)):
            guides = guides_of(clip, labels, depths, frames, max(EARLIER // stride, 1)).to(device())
            state = guides[:, :3] + noise.to(device())
            for time, later in zip(TIMES, (*TIMES[1:], 1.0), strict=True):
                end = self._network(state, state.new_tensor(time), guides)
                state = torch.lerp(state, end, (later - time) / (1 - time))
            result[frames] = (127.5 * state + 128).clamp(0, 255).byte()[..., :height, :width].permute(0, 2, 3, 1).cpu()
        return result


def _examples(clip: Array, labels: Array, depths: Array, real: Array) -> Tensor:
    guides = guides_of(clip, labels, depths, np.arange(len(real)), 1)
    return torch.cat([guides, _padded(torch.from_numpy(real) / 127.5 - 1)], 1).half()


def _where_aligned(real: Tensor, render: Tensor) -> Tensor:
    """Where the two differ by more than a look can explain, a thing is elsewhere, and the render stands for both."""
    difference = (real - render).abs().amax(1, keepdim=True)
    unexplained = functional.max_pool2d(functional.avg_pool2d(difference, 3, 1, 1), 3, 1, 1)
    return torch.lerp(real, render, ((unexplained - MISPLACED) / MISPLACED * 3).clamp(0, 1))


def _loss(result: Tensor, real: Tensor) -> Tensor:
    """Of the colors, and of how much fine detail there is nearby. Colors alone would teach it to blur."""

    def detail(picture: Tensor) -> Tensor:
        fine = picture - functional.avg_pool2d(picture, 3, 1, 1, count_include_pad=False)
        return (functional.avg_pool2d(fine.square(), 8, 4) + 1e-6).sqrt()

    return (result - real).abs().mean() + DETAIL_WEIGHT * (detail(result) - detail(real)).abs().mean()


def _crops(examples: Tensor, rng: np.random.Generator) -> Tensor:
    """Those at the rim are drawn as often as the others."""
    count, _, height, width = examples.shape
    side = min(CROP, height, width)
    corners = rng.integers(
        [0, -side // 4, -side // 4], [count, height - 3 * side // 4, width - 3 * side // 4], (BATCH, 3)
    )
    corners = corners.clip(0, [count, height - side, width - side])
    return torch.stack([examples[n, :, y : y + side, x : x + side] for n, y, x in corners]).float()
