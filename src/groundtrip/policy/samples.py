"""Episodes as the samples that a policy learns from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, UNAWARE, Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.policy.network import ChunkPolicy, NetworkShape, features
from groundtrip.policy.threads import one_thread

STILL = np.radians(0.15)  # A frame in which no joint or command moves farther than this is part of a pause.
DRIFT = np.radians(1.0)


class Samples:
    """Episodes without their pauses: a policy that sees no clock cannot tell when a pause should end."""

    def __init__(self, episodes: Sequence[Episode], shape: NetworkShape) -> None:
        chunk, cameras = shape.chunk, shape.cameras
        pictures: dict[str, list[Array]] = {camera: [] for camera in cameras}
        shots, shot_count = [], 0
        inputs, commands, lasts, ends, cut, count = [], [], [], [], [], 0
        for episode in episodes:
            rows, before = inputs_of(episode, shape)
            moves = np.abs(np.hstack([episode.action - before, np.gradient(episode.state, axis=0)])).max(axis=1)
            kept = np.flatnonzero(moves > STILL)
            kept = np.append(kept[kept > 0], [len(episode) - 1] * 4)
            # A chunk ends before a mishap, which nothing foretells, and the next begins with the reaction to it.
            unaware = episode.extras.get(UNAWARE, np.zeros((len(episode), 1)))[:, 0] > 0
            kept = kept[~unaware[kept]]
            # Neighboring pictures are much alike, so only every other one is held in memory.
            shown = np.unique(kept[kept % 2 == 0]) if cameras else kept[:0]
            for camera in cameras if len(shown) else ():
                pictures[camera].append(read_frames(episode, camera, shape.picture_size, shown.tolist()))
            shots.append(np.where(kept % 2 == 0, shot_count + np.searchsorted(shown, kept), -1))
            shot_count += len(shown)
            for piece in np.split(kept, np.flatnonzero(np.diff(np.cumsum(unaware)[kept])) + 1):
                inputs.append(rows[piece])
                commands.append(episode.action[piece])
                lasts.append(before[piece])
                count += len(piece)
                ends.append(np.full(len(piece), count - 1))
                cut.append(np.full(len(piece), len(piece) > 0 and piece[-1] < kept[-1]))
        self.inputs, self.commands, self.lasts = (
            torch.from_numpy(np.concatenate(rows).astype(np.float32)) for rows in (inputs, commands, lasts)
        )
        self._ends, self._ahead = torch.from_numpy(np.concatenate(ends)), torch.arange(chunk)
        # Samples whose chunk a mishap cuts short would teach a stop there. Undisturbed demos cover those states.
        whole = ~np.concatenate(cut) | (np.arange(count) + chunk <= np.concatenate(ends))
        self._shots = torch.from_numpy(np.concatenate(shots))
        self._usable = torch.from_numpy(np.flatnonzero(whole & (np.concatenate(shots) >= 0 if cameras else True)))
        self._pictures = [torch.from_numpy(np.concatenate(pictures.pop(camera))) for camera in cameras]

    def draw(self, count: int, generator: torch.Generator) -> list[torch.Tensor]:
        """Inputs, the (count, chunk, J) changes of command that followed them, and each camera's pictures."""
        rows = self._usable[torch.randint(len(self._usable), (count,), generator=generator)]
        future = torch.minimum(rows[:, None] + self._ahead, self._ends[rows, None])
        seen = [_jittered(pictures[self._shots[rows]], generator) for pictures in self._pictures]
        return [self.inputs[rows], self.commands[future] - self.lasts[rows, None], *seen]


def drifted(
    inputs: torch.Tensor, changes: torch.Tensor, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pretend that the last command was a little off, so that the policy learns to correct it, not to extend it."""
    joints = changes.shape[2]
    error = DRIFT * torch.randn(len(inputs), joints, generator=generator)
    inputs[:, joints : 2 * joints] += error
    return inputs, changes - error[:, None]


def _jittered(pictures: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Each picture with its own exposure and tint, so that neither tells real from simulated."""
    gains = 0.08 * torch.randn(len(pictures), 1, 1, 1, generator=generator)
    return pictures * (1 + gains + 0.03 * torch.randn(len(pictures), 1, 1, 3, generator=generator))


def inputs_of(episode: Episode, shape: NetworkShape) -> tuple[Array, Array]:
    """What a network of that shape reads at each frame, and the command before that frame."""
    before, objects = np.vstack([episode.state[:1], episode.action[:-1]]), episode.extras[OBJECTS]
    earlier = objects[np.maximum(np.arange(len(objects)) - shape.executed, 0)] if shape.motion else None
    return features(episode.state, before, objects, earlier), before


def embeddings(policy: ChunkPolicy, episode: Episode) -> tuple[Array, Array]:
    """At each frame, the policy's last layer and the (chunk, J) changes of command that it would send."""
    network, cameras = policy.network, policy.network.shape.cameras
    episode = replace(episode, extras={OBJECTS: episode.state[:, :0]}) if cameras else episode
    inputs = torch.from_numpy(inputs_of(episode, network.shape)[0])
    pictures = [torch.from_numpy(read_frames(episode, camera, network.shape.picture_size)) for camera in cameras]
    with one_thread(), torch.inference_mode():
        layer = network.hidden_layers(network.first_layer(inputs, pictures))[-1]
        return layer.numpy(), (network.last(layer).view(-1, *network.reach.shape) * network.reach).numpy()
