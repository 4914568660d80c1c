"""rsl-rl's PPO, fed with whole episodes of unequal length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from rsl_rl.algorithms import PPO
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

from groundtrip.arrays import Array
from groundtrip.policy.perceptron import Perceptron
from groundtrip.policy.reinforcement.lesson import Episodes, Lesson

WIDTHS = (128, 128)
LAMBDA = 0.9
LEAST_NOISE = 0.05


@dataclass(frozen=True, eq=False)
class Experience:
    episodes: Episodes
    inputs: Array  # (T, N, ...) with `outputs`, what the explorer saw and did.
    outputs: Array


class Learner:
    """It draws from torch's global generator, as rsl-rl does. Seed that first."""

    def __init__(self, lesson: Lesson, inputs: int, truths: int) -> None:
        self._discount = lesson.discount
        sample = _observations(np.zeros((1, inputs)), np.zeros((1, truths)))
        groups = {"actor": ["inputs"], "critic": ["truths"]}
        noise = {"class_name": "GaussianDistribution", "init_std": lesson.exploration, "std_range": (LEAST_NOISE, 1.0)}
        actor = MLPModel(
            sample, groups, "actor", lesson.outputs, WIDTHS, obs_normalization=True, distribution_cfg=noise
        )
        critic = MLPModel(sample, groups, "critic", 1, WIDTHS, obs_normalization=True)
        for weights in actor.mlp[-1].parameters():  # At first it changes nothing.
            torch.nn.init.zeros_(weights)
        self._ppo = PPO(
            actor, critic, RolloutStorage("rl", 1, 1, sample, [lesson.outputs]),
            num_learning_epochs=4, entropy_coef=lesson.entropy, use_clipped_value_loss=False, desired_kl=0.015,
        )  # fmt: skip

    @property
    def network(self) -> Perceptron:
        actor = self._ppo.actor
        linear = [layer for layer in actor.mlp if isinstance(layer, torch.nn.Linear)]
        layers = tuple((layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy().copy()) for layer in linear)
        scaling = actor.obs_normalizer
        return Perceptron(scaling.mean.numpy(), scaling.std.numpy() + np.float32(scaling.eps), layers)

    @property
    def noise(self) -> Array:
        distribution = self._ppo.actor.distribution
        return np.asarray(distribution.std_param.detach().clamp(*distribution.std_range).numpy())

    def learn(self, batches: Sequence[Experience], caution: float) -> None:
        """`caution` from 0 to 1 shortens the step, so that learning settles toward its end."""
        ppo = self._ppo
        alive = [batch.episodes.running[:-1] for batch in batches]

        def decisions(parts: Sequence[Array]) -> Array:
            return np.concatenate([part[mask] for part, mask in zip(parts, alive, strict=True)])

        seen = _observations(
            decisions([b.inputs for b in batches]), decisions([b.episodes.truths[:-1] for b in batches])
        )
        if not ppo.critic.obs_normalizer.count:
            ppo.actor.update_normalization(seen)
            ppo.critic.update_normalization(seen)
        values, advantages = zip(*(self._judged(batch.episodes) for batch in batches), strict=True)
        outputs = _tensor(decisions([batch.outputs for batch in batches]))
        self._store(seen, outputs, _tensor(decisions(values))[:, None], _tensor(decisions(advantages))[:, None])
        ppo.desired_kl = 0.015 * (1 - 0.9 * caution)
        ppo.update()

    @torch.no_grad()
    def _judged(self, episodes: Episodes) -> tuple[Array, Array]:
        """(T, N) the critic's values, and generalized advantages. An episode that is cut off keeps its last value."""
        truths = _tensor(episodes.truths).flatten(0, 1)
        values = self._ppo.critic(TensorDict({"truths": truths}, len(truths))).numpy().reshape(episodes.running.shape)
        goes_on = self._discount * episodes.running[1:]
        advantages = episodes.rewards + goes_on * values[1:] - values[:-1]
        for step in range(len(advantages) - 2, -1, -1):
            advantages[step] += LAMBDA * goes_on[step] * advantages[step + 1]
        return values[:-1], advantages

    @torch.no_grad()
    def _store(self, seen: TensorDict, outputs: torch.Tensor, values: torch.Tensor, advantages: torch.Tensor) -> None:
        """As one step of as many environments as there are decisions."""
        ppo, step = self._ppo, RolloutStorage.Transition()
        ppo.actor(seen, stochastic_output=True)
        step.observations, step.actions, step.values = seen, outputs, values
        step.actions_log_prob = ppo.actor.get_output_log_prob(outputs)
        step.distribution_params = ppo.actor.output_distribution_params
        step.rewards = step.dones = torch.zeros(len(outputs))
        ppo.storage = RolloutStorage("rl", len(outputs), 1, seen, outputs.shape[1:])
        ppo.storage.add_transition(step)
        ppo.storage.returns[0] = values + advantages
        ppo.storage.advantages[0] = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    def state(self) -> dict[str, torch.Tensor]:
        """All that learning goes on from."""
        ppo = self._ppo
        state = {f"{name}/{key}": value for name, net in self._networks() for key, value in net.state_dict().items()}
        for number, moments in ppo.optimizer.state_dict()["state"].items():
            state |= {f"adam{number}/{key}": value for key, value in moments.items()}
        return {**state, "rate": torch.tensor(ppo.learning_rate, dtype=torch.float64)}

    def restore(self, state: Mapping[str, torch.Tensor]) -> None:
        def under(name: str) -> dict[str, torch.Tensor]:
            return {key.removeprefix(f"{name}/"): value for key, value in state.items() if key.startswith(f"{name}/")}

        ppo = self._ppo
        for name, network in self._networks():
            network.load_state_dict(under(name))
        [group] = ppo.optimizer.state_dict()["param_groups"]
        ppo.learning_rate = group["lr"] = state["rate"].item()
        moments = {number: under(f"adam{number}") for number in group["params"]}
        ppo.optimizer.load_state_dict({"state": moments, "param_groups": [group]})

    def _networks(self) -> list[tuple[str, torch.nn.Module]]:
        return [("actor", self._ppo.actor), ("critic", self._ppo.critic)]


def _tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32))


def _observations(inputs: Array, truths: Array) -> TensorDict:
    return TensorDict({"inputs": _tensor(inputs), "truths": _tensor(truths)}, len(inputs))
