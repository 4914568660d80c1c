"""A policy: an MLP from joint angles, and object positions or pictures, to a chunk of joint commands."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import nn

from groundtrip import storage
from groundtrip.arrays import Array
from groundtrip.data.channel import Channel
from groundtrip.data.episode import OBJECTS, STATE
from groundtrip.data.units import JointMap, grippers
from groundtrip.errors import GroundtripError
from groundtrip.policy.correction import Correction, at_frames
from groundtrip.policy.eye import Eye, sight_of
from groundtrip.policy.features import features, features_with_history, look_of, with_context
from groundtrip.policy.gait import holds_gait
from groundtrip.policy.shape import NetworkShape
from groundtrip.policy.texts import check_learned
from groundtrip.rig.protocols import Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.twin import check_stored_map
from groundtrip.threads import one_thread

FROM_PIXELS = "This policy reads joint angles and cameras, so a real rig can run it. None has."
UNCHECKED_PIXELS = (
    "This policy reads joint angles and cameras, but not all of those have passed the fit's checks. Its simulated "
    "pictures may be unlike a real rig's."
)
SIMULATION_ONLY = "This policy reads object positions. On a rig with no object tracker it runs in simulation only."


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def initialize(network: nn.Module, generator: torch.Generator) -> None:
    """From a generator of its own, because torch's global one is shared between threads."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bound = (3.0 if isinstance(layer, nn.Conv2d) else 1.0) ** 0.5 * layer.weight[0].numel() ** -0.5
            for values in layer.parameters():
                nn.init.uniform_(values, -bound, bound, generator)


class ImageEncoder(nn.Module):
    """A small CNN that reduces a picture to where, and how strongly, each of its features shows."""

    POINTS = 16

    def __init__(self) -> None:
        super().__init__()
        layers = (
            nn.Conv2d(3, 16, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(16, 24, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(24, self.POINTS, 3, 1, 1),
        )
        self.layers = nn.Sequential(*layers)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """From (N, H, W, 3) bytes."""
        maps = self.layers((pictures.permute(0, 3, 1, 2) - 110.0) / 50)
        rows, columns = (torch.linspace(-2, 2, side, device=maps.device) for side in maps.shape[2:])
        weights = (2 * maps).flatten(2).softmax(2)
        strength = (weights * maps.flatten(2)).sum(2).div(4).tanh()
        return torch.cat([(weights @ torch.cartesian_prod(rows, columns)).flatten(1), strength], 1)


class Flow(nn.Module):
    """A flow-matching head. It starts from the noise's centre when it runs, so one observation gives one chunk."""

    STEPS = 5

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width + size + 1, width), nn.SiLU(), nn.Linear(width, size))
        self._size = size

    def loss(self, hidden: torch.Tensor, wanted: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """It predicts the flow's end, from which the velocity follows."""
        time = torch.rand(len(wanted), 1, generator=generator).to(wanted.device)
        noise = torch.randn(wanted.shape, generator=generator).to(wanted.device)
        end = self.layers(torch.cat([hidden, (1 - time) * noise + time * wanted, time], 1))
        return (end - wanted).square().mean()

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        point = hidden.new_zeros(len(hidden), self._size)
        for step in range(self.STEPS):
            end = self.layers(torch.cat([hidden, point, torch.full_like(point[:, :1], step / self.STEPS)], 1))
            point = point + (end - point) / (self.STEPS - step)
        return point


class Network(nn.Module):
    """Predicts commands relative to the last one sent, so that chunks join without a jump."""

    mean: torch.Tensor
    deviation: torch.Tensor
    reach: torch.Tensor

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("mean", torch.zeros(shape.inputs))
        self.register_buffer("deviation", torch.ones(shape.inputs))
        self.register_buffer("reach", torch.ones(shape.chunk, shape.joints))
        self.eyes = nn.ModuleList(
            Eye(shape.arms, shape.slots) if shape.has_eyes else ImageEncoder() for _ in shape.cameras
        )
        self._read = 2 * shape.joints + shape.context if shape.raw_cameras else shape.inputs
        self.first = nn.Linear(self._read + 3 * ImageEncoder.POINTS * len(shape.raw_cameras), shape.width)
        if shape.raw_cameras:  # Only in training: guessing where the objects are teaches it what to look for.
            self.guess = nn.Linear(shape.width, shape.inputs - self._read)
        self.hidden = nn.ModuleList(nn.Linear(shape.width, shape.width) for _ in range(shape.depth - 1))
        self.domain = nn.Linear(1, shape.width, bias=False) if shape.labelled else None
        self.last = (
            Flow(shape.width, self.reach.numel())
            if shape.head == "flow"
            else nn.Linear(shape.width, self.reach.numel())
        )

    def first_layer(self, inputs: torch.Tensor, pictures: Sequence[torch.Tensor] = ()) -> torch.Tensor:
        """The first layer, which is not told what is real."""
        scaled = (inputs[:, : self._read] - self.mean[: self._read]) / self.deviation[: self._read]
        assert self.shape.raw_cameras or inputs.shape[1] == self._read
        seen = [encoder(batch) for encoder, batch in zip(self.eyes, pictures, strict=False)]
        return nn.functional.silu(self.first(torch.cat([scaled, *seen], 1)))

    def hidden_layers(self, perceived: torch.Tensor, real: torch.Tensor | None = None) -> list[torch.Tensor]:
        """Every later layer. `real` is (N, 1), and all ones by default."""
        layers = [perceived]
        if self.domain:
            layers[0] = perceived + self.domain(torch.ones_like(perceived[:, :1]) if real is None else real)
        for layer in self.hidden:
            layers.append(layers[-1] + nn.functional.silu(layer(layers[-1])))
        return layers

    def loss(
        self, layers: Sequence[torch.Tensor], inputs: torch.Tensor, changes: torch.Tensor, generator: torch.Generator
    ) -> torch.Tensor:
        wanted = (changes / self.reach).flatten(1)
        if isinstance(self.last, Flow):
            loss = self.last.loss(layers[-1], wanted, generator)
        else:
            loss = (self.last(layers[-1]) - wanted).abs().mean()
        if self.shape.raw_cameras and len(layers) > 1:
            unread = ((inputs - self.mean) / self.deviation)[:, self._read :]
            loss = loss + (self.guess(layers[1]) - unread).abs().mean()
        return loss

    def forward(self, inputs: torch.Tensor, pictures: Sequence[torch.Tensor] = ()) -> torch.Tensor:
        """The changes of command."""
        return (
            self.last(self.hidden_layers(self.first_layer(inputs, pictures))[-1]).view(-1, *self.reach.shape)
            * self.reach
        )


class ChunkPolicy:
    """A trained policy, which predicts its next commands a chunk at a time."""

    def __init__(
        self,
        network: Network,
        joint_map: JointMap,
        fps: float,
        objects: Sequence[str],
        limits: Array,
        record: Mapping[str, Any],
        correction: Correction | None = None,
    ) -> None:
        self.correction = correction
        self.network = network.eval()
        self.joint_map = joint_map
        self.fps = fps
        self.limits = limits
        self.record = record
        self.remembered = range(max(network.shape.history) * network.shape.executed, 0, -network.shape.executed)
        self.objects = objects
        size = network.shape.picture_size
        cameras = [Channel.camera(name, size) for name in network.shape.cameras]
        self.inputs = [Channel.vector(STATE, joint_map.names, "rad"), *(cameras or [Channel.vector(OBJECTS, objects)])]
        self.inputs += [Channel.vector(channel.name, channel.names) for channel in network.shape.channels]
        self.needs: Mapping[str, Sequence[str]] = {channel.name: channel.names for channel in self.inputs}
        self._last: Array | None = None
        self._looks: tuple[Array, ...] = ()  # The latest first.
        self._told: str | None = None
        self._asked: Sequence[str | None] = (None,)

    def told(self, text: str) -> "ChunkPolicy":
        policy = copy.copy(self)
        policy._told = text
        return policy

    def reset(self, scenarios: Sequence[Scenario]) -> None:
        self._last = None
        self._looks = ()
        self._asked = [scenario.text for scenario in scenarios] or (None,)

    def note(self, observation: Observation) -> None:
        """Take a look, which later ones are compared with."""
        shape = self.network.shape
        if shape.has_eyes:
            sight = sight_of(self.network.eyes, [observation[camera] for camera in shape.cameras])
            look = look_of(shape, observation[STATE], sight)
        else:
            look = observation[STATE][:, :0] if shape.cameras else observation[OBJECTS]
        self._looks = (look, *self._looks[: max(shape.history)])

    def act(self, observation: Observation) -> Array:
        last = observation[STATE] if self._last is None else self._last
        inputs = self.read(observation, last)
        changes = self.changes(inputs, observation)
        if self.correction:
            changes = self.correction(inputs, changes, self.network.shape.executed)
        chunk = self.commands(last, changes)
        self._last = chunk[:, -1]
        return chunk

    def read(self, observation: Observation, last_command: Array) -> Array:
        """Take a look, and give the network's inputs."""
        shape = self.network.shape
        if self._told is not None and not all(self._asked):
            check_learned(shape.texts, self._told)
        self.note(observation)
        look, *earlier = (self._looks[min(ago, len(self._looks) - 1)] for ago in (0, *shape.history))
        if shape.has_eyes:
            inputs = features_with_history(last_command, look, earlier)
        else:
            inputs = features(observation[STATE], last_command, look, earlier[0] if shape.motion else None)
        return with_context(inputs, shape, observation, [text or self._told for text in self._asked])

    def changes(self, inputs: Array, observation: Observation) -> Array:
        """(N, chunk, J) from the last command."""
        with one_thread(), torch.inference_mode():
            pictures = [torch.from_numpy(observation[camera]) for camera in self.network.shape.raw_cameras]
            changes = np.asarray(self.network(torch.from_numpy(inputs), pictures).numpy())
        chunk, pace = self.network.shape.chunk, self.network.shape.pace
        return changes if pace == 1 else at_frames(changes, np.minimum(pace * np.arange(1, chunk + 1), chunk)[None])

    def commands(self, last_command: Array, changes: Array) -> Array:
        """Those of a chunk that run before the next look."""
        commands = last_command[:, None] + changes[:, : self.network.shape.executed]
        for jaw in self.network.shape.switched:  # Unsure when to close, it would else close halfway.
            commands[..., jaw.joint] = jaw.nearer_end(commands[..., jaw.joint])
        return np.clip(commands, *self.limits.T)

    def save(self, folder: Path | str, files: Mapping[str, bytes] | None = None) -> None:
        """`files` are stored beside it, by name."""
        with storage.new_folder(Path(folder), "policy") as (staged, manifest):
            for name, content in (files or {}).items():
                (staged / name).write_bytes(content)
            if self.correction:
                manifest["correction"] = self.correction.save(staged)
            weights = {name: values.contiguous() for name, values in self.network.state_dict().items()}
            (staged / "weights.safetensors").write_bytes(save(weights))
            manifest.update(shape=self.network.shape, joint_map=self.joint_map, fps=self.fps, limits=self.limits)
            manifest.update(objects=self.objects, record=self.record)

    @staticmethod
    def load(folder: Path | str) -> "ChunkPolicy":
        """Open a policy's folder, or the co-trained policy of a run."""
        folder = Path(folder)
        folder = folder / "policy" if storage.kind_of(folder) == "run" else folder
        if holds_gait(folder):
            raise GroundtripError(f"{folder} holds a gait. Pass an arm's policy, or try the gait with evaluate.")
        with storage.opened(folder, "policy") as stored:
            shape = storage.decode(stored["shape"], NetworkShape)
            network = _stored_network(shape, load((folder / "weights.safetensors").read_bytes()), "checksums" in stored)
            joint_map = storage.decode(stored["joint_map"], JointMap)
            fps = storage.decode(stored["fps"], float)
            check_stored_map(joint_map, fps, shape.joints)
            limits = storage.decode(stored["limits"], Array)
            possible = limits.shape == (shape.joints, 2) and (limits[:, 0] <= limits[:, 1]).all()
            storage.require(possible, "its command limits are impossible")
            objects = storage.decode(stored["objects"], list[str])
            policy = ChunkPolicy(network, joint_map, fps, objects, limits, storage.decode(stored["record"], dict))
            _check_inputs(policy)
            if "correction" in stored:
                policy.correction = Correction.load(folder, stored["correction"], shape)
            return policy


def _check_inputs(policy: ChunkPolicy) -> None:
    """What its shape says that it reads and snaps must fit its weights and its joints."""
    shape = policy.network.shape
    storage.require(all(0 <= ago <= 100 for ago in shape.history) and shape.history, "its history is impossible")
    storage.require(0.1 <= shape.pace <= 10 and 0 < shape.executed <= shape.chunk, "its pace is impossible")
    jaws = grippers(policy.joint_map.names)
    storage.require(all(jaw.joint in jaws for jaw in shape.switched), "it switches a joint that is no gripper")
    if shape.survey:
        storage.require(shape.survey.fits(shape.joints, shape.arms, len(shape.cameras)), "its survey is impossible")
    if shape.has_eyes:
        storage.require(all(8 <= side <= 4096 for side in shape.picture_size), "its picture size is impossible")
        blank = {one.name: one.blank() for one in policy.inputs}
        inputs = copy.copy(policy).read(blank, blank[STATE])
        storage.require(inputs.shape[1] == shape.inputs, "it reads other inputs than its weights take")


def _stored_network(shape: NetworkShape, weights: Mapping[str, torch.Tensor], checksummed: bool) -> Network:
    """Damaged weights could drive an arm, so those that have no checksum are searched for overwritten stretches."""
    possible = 1 <= shape.executed <= shape.chunk and 1 <= shape.depth <= len(weights)
    storage.require(possible and min(shape.inputs, shape.joints, shape.width) > 0, "its shape is impossible")
    try:
        with torch.device("meta"):  # Takes no memory, whatever sizes the manifest claims.
            network = Network(shape)
        network.load_state_dict(weights, assign=True)
    except RuntimeError as error:
        raise ValueError("its weights do not have the shape that it states") from error
    for name, values in weights.items():
        storage.require(values.isfinite().all(), f"its {name} is not finite")
        if not checksummed and name != "mean":
            storage.require((values == 0).sum() < min(4, values.numel()), f"its {name} is partly zeroed")
    return network
