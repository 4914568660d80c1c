"""Fit Gaussians to photos by gradient descent. They multiply where the pictures pull hardest on them."""

from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from groundtrip import progress
from groundtrip.arrays import stream
from groundtrip.rig.inputs import resized
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.threads import one_thread
from groundtrip.world.scans.differentiable import picture_of, projected, rotations
from groundtrip.world.scans.exposure import GRID, Exposures, gains_of
from groundtrip.world.scans.poses import Photo, Survey
from groundtrip.world.scans.seeding import ON_THE_TABLE, seeded

RATES = {"means": 6e-4, "log_scales": 8e-3, "quaternions": 2e-3, "logits": 4e-2, "colors": 4e-3, "sheen": 1e-3}
METERING_RATE = 1e-3
SLOWING = 0.03  # Of the means' rate, by the end.
COARSE, GROWING = 0.55, 0.7  # Shares of the steps: at half size, and with new Gaussians.
GROWTHS = 20
FAINT = 0.02
SPARSITY, PLAINNESS = 0.003, 0.03  # The costs of opacity, and of sheen.


@one_thread()
def fit_splats(survey: Survey, steps: int, most: int, seed: int = 0, threads: int = 1) -> tuple[Splats, Exposures]:
    """The survey is levelled. There will be at `most` that many Gaussians."""
    rng, photos = stream(seed, "splats"), survey.photos
    cloud = _Cloud(seeded(survey), torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    exposures = cloud.values["means"].new_zeros(len(photos), 3, GRID, GRID).requires_grad_()
    metering = torch.optim.Adam([exposures], METERING_RATE)
    order = np.concatenate([rng.permutation(len(photos)) for _ in range(steps // len(photos) + 1)])
    growths = np.linspace(0.08 * steps, GROWING * steps, GROWTHS).astype(int)
    counts = dict(zip(growths.tolist(), np.geomspace(len(cloud), most, GROWTHS + 1)[1:], strict=True))
    for step, number in enumerate(order[:steps]):
        photo = _halved(photos[number]) if step < COARSE * steps else photos[number]
        screen, depths = projected(cloud.values, photo.camera)
        screen.retain_grad()
        gains = gains_of(_centred(exposures)[number], photo.picture.shape[:2])
        picture = gains * picture_of(screen, depths, photo.camera.size, threads)
        error = picture - torch.from_numpy(photo.picture).to(picture.device).permute(2, 0, 1) / 255
        (error.abs().mean() + 4 * error.square().mean() + cloud.cost()).backward()
        assert screen.grad is not None
        cloud.step(screen.grad[:2].abs().sum(0) * max(photo.camera.size), SLOWING ** (step / steps))
        metering.step()
        metering.zero_grad()
        if step in counts:
            cloud.regrow(int(counts[step]))
        if step % 20 == 0 or step + 1 == steps:
            progress.advance("Fitting Gaussians", step + 1, steps)
    splats = cloud.splats()
    grids = _centred(exposures).detach().cpu().numpy()
    return splats[splats.opacities > FAINT], Exposures([photo.camera for photo in photos], grids)


def _centred(grids: Tensor) -> Tensor:
    """So that the Gaussians have the colors of a usual photo's middle."""
    return grids - grids[..., 1:-1, 1:-1].mean((0, 2, 3), keepdim=True)


def _halved(photo: Photo) -> Photo:
    size = (photo.camera.size[0] // 2, photo.camera.size[1] // 2)
    return Photo(photo.name, photo.camera.resized(size), resized(photo.picture, size))


class _Cloud:
    """Those that begin in the table stay in it, and so do their offspring: a plain desk tells nothing of its depth."""

    def __init__(self, splats: Splats, device: torch.device) -> None:
        columns = {part.name: np.moveaxis(getattr(splats, part.name), 0, -1) for part in fields(splats)}
        self.values = {
            name: torch.tensor(one, dtype=torch.float32).contiguous().to(device) for name, one in columns.items()
        }
        self._is_table = torch.arange(len(splats), device=device) < ON_THE_TABLE
        self._begin()

    def __len__(self) -> int:
        return len(self._is_table)

    def _begin(self) -> None:
        groups = [{"params": [value.requires_grad_()], "lr": RATES[name]} for name, value in self.values.items()]
        self._optimizer = torch.optim.Adam(groups, betas=(0.9, 0.995), eps=1e-12, fused=True)
        self._pulls, self._sightings = torch.zeros(2, len(self), device=self._is_table.device)

    def cost(self) -> Tensor:
        opacities = self.values["logits"].sigmoid() * ~self._is_table
        return SPARSITY * opacities.mean() + PLAINNESS * self.values["sheen"].square().mean()

    @torch.no_grad()
    def step(self, pulls: Tensor, pace: float) -> None:
        self._pulls += pulls
        self._sightings += pulls > 0
        self._optimizer.param_groups[0]["lr"] = pace * RATES["means"]
        self._optimizer.step()
        self._optimizer.zero_grad()
        is_free = ~self._is_table
        self.values["means"][2] *= is_free
        self.values["quaternions"][1:3] *= is_free
        self.values["log_scales"].clamp_(-9, -0.7)
        self.values["log_scales"][2].masked_fill_(self._is_table, -8)

    @torch.no_grad()
    def regrow(self, count: int) -> None:
        """Drop the faint ones, and split the most pulled along their longest axes."""
        kept = torch.nonzero(self.values["logits"].sigmoid() > FAINT)[:, 0]
        need = (self._pulls / (self._sightings + 5))[kept]
        parents = need.topk(int(np.clip(count - len(kept), 0, len(kept) // 2))).indices
        rows = torch.cat([kept, kept[parents]])
        states = [self._optimizer.state[value] for value in self.values.values()]
        self.values = {name: value[..., rows] for name, value in self.values.items()}
        self._is_table = self._is_table[rows]
        self._split(parents, torch.arange(len(kept), len(rows), device=rows.device))
        self._begin()
        for value, state in zip(self.values.values(), states, strict=True):
            self._optimizer.state[value] = {key: one[..., rows] if one.dim() else one for key, one in state.items()}

    def _split(self, first: Tensor, second: Tensor) -> None:
        log_scales = self.values["log_scales"][:, first]
        is_longest = log_scales == log_scales.amax(0)
        is_longest &= is_longest.cumsum(0) == 1
        shift = 0.55 * (rotations(self.values["quaternions"][:, first]) * (log_scales.exp() * is_longest)).sum(1)
        thinner = torch.logit(1 - (1 - self.values["logits"][first].sigmoid()).clamp(min=1e-3) ** 0.7)
        for rows, side in ((first, 1), (second, -1)):
            self.values["means"][:, rows] += side * shift
            self.values["log_scales"][:, rows] = log_scales - 0.45 * is_longest - 0.08
            self.values["logits"][rows] = thinner

    def splats(self) -> Splats:
        return Splats(**{name: value.detach().movedim(-1, 0).cpu().numpy() for name, value in self.values.items()})
