"""One-sided Shampoo (Gupta, Koren and Singer, 2018): each layer's gradient is whitened along its inputs.

A policy's inputs, and the features made of them, are strongly correlated, which is what slows Adam.
"""

from collections.abc import Iterable

import torch

MOMENTUM = 0.9
GATHER_EVERY, INVERT_EVERY = 8, 100  # Steps.
EARLY_STEPS = 20  # In these the statistics change fast, and are renewed more often.
FORGETTING = 0.05
DAMPING = 1e-2  # Of the mean eigenvalue.
WEIGHT_STEP, BIAS_STEP = 2.0, 10.0  # Times the learning rate, so that the rates that suit AdamW suit this too.


class Shampoo:
    """Used like a torch optimizer. Those load torch's compiler, which takes seconds."""

    def __init__(self, parameters: Iterable[torch.Tensor], rate: float, weight_decay: float) -> None:
        self.param_groups = [{"lr": rate}]
        self._decay = weight_decay
        self._parameters = [(values, _Bias(values) if values.ndim == 1 else _Weights(values)) for values in parameters]
        self._step = 0

    def zero_grad(self) -> None:
        for values, _ in self._parameters:
            values.grad = None

    @torch.no_grad()
    def step(self) -> None:
        self._step += 1
        rate = self.param_groups[0]["lr"]
        for values, state in self._parameters:
            if values.grad is not None:
                direction, size = state.direction(values.grad, self._step)
                values.mul_(1 - BIAS_STEP * rate * self._decay).add_(direction, alpha=-rate * size)


class _Weights:
    def __init__(self, values: torch.Tensor) -> None:
        inputs = values[0].numel()
        self._momentum = values.new_zeros(len(values), inputs)
        self._covariance = values.new_zeros(inputs, inputs)
        self._whitening = torch.eye(inputs, device=values.device)

    def direction(self, gradient: torch.Tensor, step: int) -> tuple[torch.Tensor, float]:
        """And what to multiply it by."""
        rows = gradient.flatten(1)
        self._momentum.lerp_(rows, 1 - MOMENTUM)
        is_early = step < EARLY_STEPS
        if is_early or step % GATHER_EVERY == 1:
            self._covariance.addmm_(rows.T, rows, beta=1 - FORGETTING, alpha=FORGETTING)
        if step % (7 if is_early else INVERT_EVERY) == 1 and (mean := self._covariance.diagonal().mean()) > 0:
            sizes, axes = torch.linalg.eigh(self._covariance / mean + DAMPING * torch.eye(rows.shape[1]).to(rows))
            self._whitening = (axes * sizes.clamp(min=DAMPING).rsqrt()) @ axes.T
        whitened = self._momentum @ self._whitening
        typical = float(whitened.norm()) / whitened.numel() ** 0.5
        return whitened.reshape(gradient.shape), WEIGHT_STEP / (typical + 1e-20)


class _Bias:
    """As in Adam."""

    def __init__(self, values: torch.Tensor) -> None:
        self._momentum = torch.zeros_like(values)
        self._squares = torch.zeros_like(values)

    def direction(self, gradient: torch.Tensor, step: int) -> tuple[torch.Tensor, float]:
        self._momentum.lerp_(gradient, 1 - MOMENTUM)
        self._squares.lerp_(gradient.square(), 0.01)
        unbiasing = (1 - 0.99**step) ** 0.5 / (1 - MOMENTUM**step)
        return self._momentum / self._squares.sqrt().add_(1e-9), BIAS_STEP * unbiasing
