"""Play and learn in turns, and keep a checkpoint to go on from."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from threadpoolctl import threadpool_limits

from groundtrip import progress, storage
from groundtrip.arrays import Array, stream
from groundtrip.devices import runs_on_gpu
from groundtrip.parallel import ordered
from groundtrip.policy.perceptron import Perceptron
from groundtrip.policy.reinforcement.lesson import Explorer, Lesson, untaught
from groundtrip.policy.reinforcement.ppo import Experience, Learner
from groundtrip.policy.reinforcement.settings import Reinforcement
from groundtrip.threads import one_thread

BATCHES, EPISODES = 2, 32  # In a round, and in a batch. They are fixed, so the number of workers changes nothing.
ON_A_GPU = 1024  # Episodes in a round's one batch.
BADLY, AGAIN = 0.5, 0.85  # An episode that scores below the one is played again, with the other as its chance.
SAVING_EVERY = 5  # Rounds.
KIND = "checkpoint"


@dataclass(frozen=True)
class Round:
    reward: float  # Of an episode, on average.
    score: float
    frames: int
    failed: tuple[int, ...] = ()  # The seeds of episodes that went badly.


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str  # Of all that was learned from. A checkpoint with another key is replaced.

    def restore(self, learner: Learner, most_rounds: int) -> list[Round]:
        if storage.kind_of(self.folder) != KIND:
            return []
        with storage.opened(self.folder, KIND) as stored:
            if stored["key"] != self.key or len(stored["rounds"]) > most_rounds:
                return []
            learner.restore(load_file(self.folder / "learner.safetensors"))
            return storage.decode(stored["rounds"], list[Round])

    def save(self, learner: Learner, rounds: Sequence[Round]) -> None:
        with storage.new_folder(self.folder, KIND) as (staged, manifest):
            (staged / "learner.safetensors").write_bytes(save(learner.state()))
            manifest.update(key=self.key, rounds=[*(replace(one, failed=()) for one in rounds[:-1]), rounds[-1]])


def learned(
    lesson: Lesson, settings: Reinforcement, checkpoint: Checkpoint, executor: Executor | None
) -> tuple[Perceptron, list[Round]]:
    batches = (1, ON_A_GPU) if runs_on_gpu(settings.physics) else (BATCHES, EPISODES)
    total = settings.rounds or lesson.rounds
    with one_thread(), threadpool_limits(1), torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        learner = _new_learner(lesson)
        rounds = checkpoint.restore(learner, total)
        label = f"Reinforcing, resumed after round {len(rounds)}" if rounds else "Reinforcing"
        for number in range(len(rounds), total):
            rng = stream(settings.seed, "reinforce", number)
            seeds = rng.integers(1, 2**31, np.prod(batches))
            again = [seed for seed in (rounds[-1].failed if rounds else ()) if rng.random() < AGAIN][: len(seeds) // 2]
            seeds[: len(again)] = again
            play = partial(experience, lesson, learner.network, learner.noise, number)
            played = list(ordered(play, seeds.reshape(batches, order="F").tolist(), executor))
            torch.manual_seed(int(rng.integers(2**31)))
            learner.learn(played, caution=max(2 * number / total - 1, 0.0))
            rounds.append(_round(played, seeds, len(again)))
            if len(rounds) % SAVING_EVERY == 0 or len(rounds) == total:
                checkpoint.save(learner, rounds)
            progress.advance(label, len(rounds), total)
        return learner.network, rounds


def experience(lesson: Lesson, network: Perceptron, noise: Array, number: int, seeds: Sequence[int]) -> Experience:
    explorer = Explorer(network, noise, stream(seeds[0], "exploration", number))
    episodes = lesson.play(explorer, seeds)
    return Experience(episodes, np.array(explorer.inputs), np.array(explorer.outputs))


def _new_learner(lesson: Lesson) -> Learner:
    """One episode tells how many numbers the networks read."""
    explorer = Explorer(untaught(lesson), np.zeros(lesson.outputs), stream(0, "sizes"))
    episodes = lesson.play(explorer, [1])
    return Learner(lesson, explorer.inputs[0].shape[1], episodes.truths.shape[2])


def _round(played: Sequence[Experience], seeds: Array, repeated: int) -> Round:
    """Its reward and score are of the fresh episodes, which follow the repeated ones."""
    parts = [one.episodes for one in played]
    rewards = np.ravel([(part.rewards * part.running[:-1]).sum(axis=0) for part in parts], order="F")
    scores = np.ravel([part.scores for part in parts], order="F")
    frames, failed = sum(part.frames for part in parts), seeds[scores < BADLY].tolist()
    return Round(float(rewards[repeated:].mean()), float(scores[repeated:].mean()), frames, tuple(failed))
