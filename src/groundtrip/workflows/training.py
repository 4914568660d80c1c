"""Bring recordings into one twin's angles, give real ones their objects, and train."""

from collections.abc import Sequence

from groundtrip.data.episode import OBJECTS, Episode, Recording
from groundtrip.data.video import check_videos
from groundtrip.errors import GroundtripError
from groundtrip.policy.network import ChunkPolicy
from groundtrip.policy.settings import Training
from groundtrip.policy.train import train_network
from groundtrip.reconstruct.carries import find_demos, with_objects
from groundtrip.rig.objects import FIELDS
from groundtrip.sim.pick_place import MAX_SLOTS
from groundtrip.sim.twin import Twin
from groundtrip.workflows.inspection import twin_of


def train(
    real: Recording | None = None,
    sim: Sequence[Recording] = (),
    settings: Training | None = None,
    *,
    twin: Twin | None = None,
    slots: int | None = None,
) -> ChunkPolicy:
    """Co-train on real and generated demos, or train on either alone.

    Real demos carry no object positions, so they get those that their grasps imply in `twin`: by default the one
    that generated `sim`. `slots` is how many objects the policy reads, where `sim` does not say.
    If all the recordings have video from some cameras, the policy reads those, and the objects only guide its training.
    """
    recordings = [*sim, *([real] if real else [])]
    if not recordings:
        raise GroundtripError("There is nothing to train on. Pass --real, --sim or both.")
    twin = twin or twin_of(recordings)
    if sim and OBJECTS in sim[0].extra_names:
        slots = len(sim[0].extra_names[OBJECTS]) // len(FIELDS)
    sim_episodes = [episode for recording in sim for episode in _with_objects(recording, twin, slots)]
    real_episodes = _with_objects(real, twin, slots) if real else []
    offered = twin.cameras if "cameras" in twin.record else recordings[0].filmed
    cameras = [name for name in offered if all(name in one.filmed for one in recordings)]
    for recording in recordings if cameras else ():
        check_videos(recording)
    saw = {"real": real.provenance() if real else None, "sim": [recording.provenance() for recording in sim]}
    return train_network(real_episodes, sim_episodes, twin.joint_map, twin.fps, settings, saw, cameras)


def _with_objects(recording: Recording, twin: Twin, slots: int | None) -> list[Episode]:
    episodes = twin.episodes_of(recording)
    if OBJECTS in recording.extra_names:
        return episodes
    by_index, demos = {episode.index: episode for episode in episodes}, find_demos(twin, episodes)[0]
    slots = slots or min(MAX_SLOTS, max(len(demo.carries) for demo in demos))
    if not (fitting := [demo for demo in demos if len(demo.carries) <= slots]):
        raise GroundtripError(f"Every real demo carries more objects than the task's {slots}. Train on --sim alone.")
    return [with_objects(twin, by_index[demo.episode], demo, slots) for demo in fitting]
