"""Co-train a policy on real and simulated episodes."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from groundtrip.arrays import Array
from groundtrip.data.episode import OBJECTS, Episode
from groundtrip.data.units import JointMap, grippers
from groundtrip.errors import GroundtripError
from groundtrip.parallel import cores
from groundtrip.policy.coaching import Practice, corrections
from groundtrip.policy.descent import Batches, trained
from groundtrip.policy.eye import Eye
from groundtrip.policy.eye_training import train_eye
from groundtrip.policy.network import FROM_PIXELS, SIMULATION_ONLY, ChunkPolicy
from groundtrip.policy.samples import Samples, with_sight
from groundtrip.policy.settings import Training
from groundtrip.policy.shape import ExtraChannel, Jaw, NetworkShape
from groundtrip.policy.survey import Survey
from groundtrip.policy.texts import texts_of
from groundtrip.progress import counted
from groundtrip.sim.sensors.objects import FIELDS, XY, object_names
from groundtrip.sim.sensors.spots import spots_key
from groundtrip.threads import one_thread

HISTORY = (1, 3)  # The longer span shows speeds that the eyes' noise hides in the shorter.
# Where states are commands, real labels are centimeters off, and a head would learn a few demos' errors by heart.
SIGHT_NOISE = 0.5


def train_network(
    real: Sequence[Episode],
    sim: Sequence[Episode],
    joint_map: JointMap,
    fps: float,
    settings: Training | None = None,
    saw: Mapping[str, Any] | None = None,
    cameras: Sequence[str] = (),
    channels: Sequence[ExtraChannel] = (),
    survey: Survey | None = None,
    practice: Practice | None = None,
) -> ChunkPolicy:
    """Episodes are in radians and carry the object channel. With one kind alone, every batch is of that kind.

    A policy without `cameras` is told its goals by the object channel, so it needs no task's text.
    """
    settings = settings or Training()
    episodes = [*real, *sim]
    widths = {episode.extras[OBJECTS].shape[1] if OBJECTS in episode.extras else 0 for episode in episodes}
    if len(widths) != 1 or 0 in widths:
        raise GroundtripError("Training needs episodes that all carry the same objects. Generate them from one scene.")
    shape = _shape(episodes, len(joint_map.names), fps, settings, cameras)
    shape = replace(shape, channels=tuple(channels), texts=texts_of(real, sim) if cameras else ())
    commands: Array = np.concatenate([episode.action for episode in episodes])
    jaws = [Jaw(joint, *np.quantile(commands[:, joint], [0.02, 0.98]).tolist()) for joint in grippers(joint_map.names)]
    if shape.has_eyes:
        shape = replace(shape, survey=survey, switched=tuple(jaw for jaw in jaws if _is_switched(jaw, commands)))
    size = settings.batch // 8 if shape.raw_cameras else settings.batch
    real_count = round(size * (settings.real_share if real and sim else float(bool(real))))
    mixed = bool(real and sim) and (0 < real_count < size or settings.fine_tune > 0)
    settings = settings if mixed else replace(settings, domain_label=False, alignment=0.0, fine_tune=0.0)
    real_count = 0 if settings.fine_tune else real_count
    shape = replace(shape, labelled=settings.domain_label)
    used = (real if real_count or settings.fine_tune else (), sim if real_count < size else ())
    eyes, (real_samples, sim_samples) = _eyes_and_samples(*used, shape, settings)
    commanded = bool(real) and all(np.allclose(e.state[1:], e.action[:-1], atol=1e-4) for e in real)
    noise = SIGHT_NOISE if eyes and commanded else 0.0
    batches = Batches(real_samples, sim_samples, size, real_count, commanded, jaws, noise)
    limits = np.column_stack([commands.min(axis=0), commands.max(axis=0)])
    objects = object_names(widths.pop() // len(FIELDS))

    def taught(batches: Batches) -> ChunkPolicy:
        network = trained(batches, shape, settings)
        if eyes:
            network.eyes = nn.ModuleList(eyes)
        return ChunkPolicy(network, joint_map, fps, objects, limits, {})

    policy, advice = taught(batches), None
    if practice and sim_samples and shape.has_eyes:
        expert = train_network(real, sim, joint_map, fps, settings)
        advice = corrections(policy, expert, practice, settings.seed)
        policy = taught(replace(batches, corrections=advice)) if advice else policy

    from_pixels = bool(cameras) and OBJECTS not in (channel.name for channel in channels)
    policy.record = {
        "real_share": settings.fine_tune or real_count / size,
        "real_episodes": len(real),
        "sim_episodes": len(sim),
        "corrected_rollouts": advice.rollouts if advice else 0,
        "steps": settings.steps,
        "cameras": list(cameras),
        "channels": [channel.name for channel in channels],
        "tasks": list(shape.texts),
        "simulation_only": not from_pixels,
        "note": FROM_PIXELS if from_pixels else SIMULATION_ONLY,
        "saw": {**(saw or {}), "settings": settings},
    }
    return policy


def _is_switched(jaw: Jaw, commands: Array) -> bool:
    """Whether a button drives it, and not a lever."""
    own = commands[:, jaw.joint]
    return bool(np.mean(np.abs(own - jaw.nearer_end(own)) < 0.05 * (jaw.wide - jaw.closed)) > 0.95)


@one_thread()
def _eyes_and_samples(
    real: Sequence[Episode], sim: Sequence[Episode], shape: NetworkShape, settings: Training
) -> tuple[list[Eye], list[Samples | None]]:
    """The eyes learn first. The rest of the policy then learns from what they see, as cheaply as from a tracker."""
    eyes: list[Eye] = []
    kinds = [real, sim]
    if shape.has_eyes:
        with ThreadPoolExecutor(cores()) as threads:
            eyes = list(threads.map(lambda camera: train_eye(camera, real, sim, shape, settings), shape.cameras))
            sights = threads.map(partial(with_sight, eyes, shape), [*real, *sim])
            seen = list(counted(f"Looking at {len(real) + len(sim)} demos", sights, len(real) + len(sim)))
        kinds = [seen[: len(real)], seen[len(real) :]]
    return eyes, [Samples(episodes, shape) if episodes else None for episodes in kinds]


@one_thread()
def action_error(policy: ChunkPolicy, episodes: Sequence[Episode]) -> float:
    """The mean error, in degrees, of the commands that it would send from states of these episodes."""
    episodes = [with_sight(policy.network.eyes, policy.network.shape, episode) for episode in episodes]
    inputs, changes, *pictures = Samples(episodes, policy.network.shape).draw(2000, torch.Generator().manual_seed(0))
    with torch.inference_mode():
        return float(np.degrees((policy.network(inputs, pictures) - changes).abs().mean().item()))


def _shape(
    episodes: Sequence[Episode], joints: int, fps: float, settings: Training, cameras: Sequence[str]
) -> NetworkShape:
    """It reads the objects' motion only where they move by themselves. Its count of inputs is still to be set."""
    chunk = max(2, round(settings.chunk_seconds * fps))
    executed = min(chunk, max(1, round(settings.executed_seconds * fps)))
    starts = [episode.extras[OBJECTS][: round(fps / 2), XY] for episode in episodes]
    motion = not cameras and np.median([np.linalg.norm(rows[-1] - rows[0]) for rows in starts]) > 0.003
    labelled = cameras and all(spots_key(camera) in e.extras for camera in cameras for e in episodes)
    slots = episodes[0].extras[OBJECTS].shape[1] // len(FIELDS) if labelled else 0
    arms = episodes[0].extras[spots_key(cameras[0])].shape[1] // 2 - 3 * slots if labelled else 0
    return NetworkShape(
        inputs=0,
        joints=joints,
        chunk=chunk,
        executed=executed,
        width=settings.width,
        depth=settings.depth,
        cameras=tuple(cameras),
        motion=bool(motion if settings.history is None else settings.history and not cameras),
        head=settings.head,
        arms=arms,
        slots=slots,
        history=(1,) if not labelled else (0,) if settings.history is False else HISTORY,
    )
