"""Episodes as the samples that a policy learns from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from groundtrip.arrays import Array, between_frames
from groundtrip.data.episode import OBJECTS, UNAWARE, Episode
from groundtrip.data.formats.video import read_frames
from groundtrip.policy.eye import sight_of
from groundtrip.policy.features import features, features_with_history, look_of, with_context
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.shape import Jaw, NetworkShape
from groundtrip.threads import one_thread

STILL = np.radians(0.15)  # A frame in which no joint or command moves farther than this is part of a pause.
DRIFT = np.radians(1.0)
JAW_DRIFT = 0.2  # Of its opening.
SIGHT = "sight"  # What a policy's eyes make of an episode's pictures.
SIGHT_STRIDE = 3  # Frames between those that they look at, in training.
FORGETTING = 0.3  # The share of samples that lose their history, and likewise their measured state.


@dataclass(frozen=True, eq=False)
class _Piece:
    """Frames of one episode that a chunk of commands may span."""

    inputs: Array
    commands: Array
    last_commands: Array
    cut_short: bool  # Whether a mishap ends it.


def _pieces_of(episode: Episode, shape: NetworkShape) -> tuple[Array, list[_Piece]]:
    """The frames that are worth learning from, and those frames split at each mishap."""
    inputs, last_commands = inputs_of(episode, shape)
    motion = np.hstack([episode.action - last_commands, np.gradient(episode.state, axis=0)])
    frames = np.flatnonzero(np.abs(motion).max(axis=1) > STILL)
    frames = np.append(frames[frames > 0], [len(episode) - 1] * 4)
    # A chunk ends before a mishap, which nothing foretells, and the next begins with the reaction to it.
    unaware = episode.extras.get(UNAWARE, np.zeros((len(episode), 1)))[:, 0] > 0
    frames = frames[~unaware[frames]]
    reactions = np.flatnonzero(np.diff(np.cumsum(unaware)[frames])) + 1
    pieces = []
    for part in np.split(frames, reactions):
        cut_short = bool(len(part) and part[-1] < frames[-1])
        pieces.append(_Piece(inputs[part], episode.action[part], last_commands[part], cut_short))
    return frames, pieces


def _joined(parts: Sequence[Array]) -> torch.Tensor:
    return torch.from_numpy(np.concatenate(parts).astype(np.float32))


class Samples:
    """Episodes without their pauses: a policy that sees no clock cannot tell when a pause should end."""

    def __init__(self, episodes: Sequence[Episode], shape: NetworkShape) -> None:
        pieces: list[_Piece] = []
        pictures: dict[str, list[Array]] = {camera: [] for camera in shape.raw_cameras}
        picture_rows = []  # For each sample, where its pictures are held, or -1.
        picture_count = 0
        for episode in episodes:
            frames, episode_pieces = _pieces_of(episode, shape)
            pieces += episode_pieces
            # Neighboring pictures are much alike, so only every other one is held in memory.
            is_even = frames % 2 == 0
            pictured = np.unique(frames[is_even]) if shape.raw_cameras else frames[:0]
            if len(pictured):
                for camera in shape.raw_cameras:
                    pictures[camera].append(read_frames(episode, camera, shape.picture_size, pictured.tolist()))
            picture_rows.append(np.where(is_even, picture_count + np.searchsorted(pictured, frames), -1))
            picture_count += len(pictured)

        self.inputs = _joined([piece.inputs for piece in pieces])
        self.commands = _joined([piece.commands for piece in pieces])
        self.lasts = _joined([piece.last_commands for piece in pieces])
        lengths = [len(piece.inputs) for piece in pieces]
        piece_ends = np.repeat(np.cumsum(lengths) - 1, lengths)
        cut_short = np.repeat([piece.cut_short for piece in pieces], lengths)
        # Samples whose chunk a mishap cuts short would teach a stop there. Undisturbed demos cover those states.
        usable = ~cut_short | (np.arange(len(piece_ends)) + shape.chunk <= piece_ends)
        if shape.raw_cameras:
            usable &= np.concatenate(picture_rows) >= 0
        self._usable = torch.from_numpy(np.flatnonzero(usable))
        self._ends = torch.from_numpy(piece_ends)
        self._ahead = torch.arange(shape.chunk)
        self._picture_rows = torch.from_numpy(np.concatenate(picture_rows))
        self._pictures = [torch.from_numpy(np.concatenate(pictures.pop(camera))) for camera in shape.raw_cameras]

    def draw(self, count: int, generator: torch.Generator) -> list[torch.Tensor]:
        """Inputs, the (count, chunk, J) changes of command that followed them, and each camera's pictures."""
        rows = self._usable[torch.randint(len(self._usable), (count,), generator=generator)]
        future = torch.minimum(rows[:, None] + self._ahead, self._ends[rows, None])
        pictures = [_jittered(held[self._picture_rows[rows]], generator) for held in self._pictures]
        commands = self.commands.index_select(0, future.flatten()).unflatten(0, future.shape)
        return [self.inputs.index_select(0, rows), commands.sub_(self.lasts[rows, None]), *pictures]


def drifted(
    inputs: torch.Tensor, changes: torch.Tensor, generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pretend that the last command was a little off, so that the policy learns to correct it, not to extend it."""
    joints = changes.shape[2]
    error = DRIFT * torch.randn(len(inputs), joints, generator=generator)
    inputs[:, joints : 2 * joints] += error
    return inputs, changes - error[:, None]


def with_jaws_drifted(
    inputs: torch.Tensor, changes: torch.Tensor, jaws: Sequence[Jaw], generator: torch.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Pretend that an open jaw has crept, so that the policy opens it again instead of slowly closing it."""
    joints = changes.shape[2]
    for jaw in jaws:
        joint = jaw.joint
        opening = (inputs[:, joint] + inputs[:, joints + joint] - jaw.closed).clamp(0, jaw.wide - jaw.closed)
        creeps = torch.rand(len(inputs), generator=generator) < 0.5
        error = JAW_DRIFT * opening * creeps * torch.randn(len(inputs), generator=generator)
        inputs[:, joint] += error
        changes[:, :, joint] -= error[:, None]
    return inputs, changes


def forgetful(
    inputs: torch.Tensor, shape: NetworkShape, states_are_commands: bool, generator: torch.Generator
) -> torch.Tensor:
    """Some samples without their history, so that the policy learns to start moving, and not only to go on.

    Where the real states are only commands, so are some simulated ones, so that the arm's lag does not tell them apart.
    """
    forgets, commanded = torch.rand(2, len(inputs), generator=generator) < FORGETTING
    joints = shape.joints
    inputs[forgets, -_look_width(inputs, shape) * len(shape.history) :] = 0
    if states_are_commands:
        inputs[commanded, :joints] += inputs[commanded, joints : 2 * joints]
        inputs[commanded, joints : 2 * joints] = 0
    return inputs


def blur(inputs: torch.Tensor, shape: NetworkShape, noise: torch.Tensor, generator: torch.Generator) -> None:
    """Add noise of these deviations to all that comes from the eyes."""
    joints = shape.joints
    look = _look_width(inputs, shape)
    is_sight = torch.arange(look).repeat(1 + len(shape.history)) >= joints
    columns = torch.arange(inputs.shape[1])[-len(is_sight) :][is_sight]
    inputs[:, columns] += noise[columns] * torch.randn(len(inputs), len(columns), generator=generator)


def _look_width(inputs: torch.Tensor, shape: NetworkShape) -> int:
    return (inputs.shape[1] - shape.joints - shape.context) // (1 + len(shape.history))


def _jittered(pictures: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Each picture with its own exposure and tint, so that neither tells real from simulated."""
    gains = 0.08 * torch.randn(len(pictures), 1, 1, 1, generator=generator)
    return pictures * (1 + gains + 0.03 * torch.randn(len(pictures), 1, 1, 3, generator=generator))


def inputs_of(episode: Episode, shape: NetworkShape) -> tuple[Array, Array]:
    """What a network of that shape reads at each frame, and the command before that frame."""
    before = np.vstack([episode.state[:1], episode.action[:-1]])
    earlier = [np.maximum(np.arange(len(episode)) - ago * shape.executed, 0) for ago in shape.history]
    if shape.has_eyes:
        looks = look_of(shape, episode.state, episode.extras[SIGHT])
        inputs = features_with_history(before, looks, [looks[frames] for frames in earlier])
    else:
        objects = episode.extras[OBJECTS]
        inputs = features(episode.state, before, objects, objects[earlier[0]] if shape.motion else None)
    return with_context(inputs, shape, episode.extras, [episode.task]), before


def with_sight(eyes: Iterable[torch.nn.Module], shape: NetworkShape, episode: Episode) -> Episode:
    if not shape.has_eyes:
        return episode
    frames = range(0, len(episode), SIGHT_STRIDE)
    sight = sight_of(eyes, [read_frames(episode, camera, shape.picture_size, frames) for camera in shape.cameras])
    every_frame = between_frames(sight, np.arange(len(episode)) / SIGHT_STRIDE)
    return replace(episode, extras={**episode.extras, SIGHT: every_frame.astype(np.float32)})


def embeddings(policy: ChunkPolicy, episode: Episode) -> tuple[Array, Array]:
    """At each frame, the policy's last layer and the (chunk, J) changes of command that it would send."""
    network = policy.network
    cameras = network.shape.raw_cameras
    episode = replace(episode, extras={OBJECTS: episode.state[:, :0], **episode.extras}) if cameras else episode
    episode = with_sight(network.eyes, network.shape, episode)
    inputs = torch.from_numpy(inputs_of(episode, network.shape)[0])
    pictures = [torch.from_numpy(read_frames(episode, camera, network.shape.picture_size)) for camera in cameras]
    with one_thread(), torch.inference_mode():
        layer = network.hidden_layers(network.first_layer(inputs, pictures))[-1]
        return layer.numpy(), (network.last(layer).view(-1, *network.reach.shape) * network.reach).numpy()
