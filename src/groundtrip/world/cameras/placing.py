"""Tell which of a recording's cameras ride on a hand, and in which episodes each other one stood in one place."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from groundtrip import progress
from groundtrip.data.episode import Episode, Recording
from groundtrip.sim.render.camera import Camera
from groundtrip.world.cameras.footage import UNMOVED, UNMOVED_AMID_BUSTLE, placements, rides_on_the_arm, take_of

MOST_COMPARED = 24  # Episodes that tell whether a camera rides.


def places_of_cameras(
    recording: Recording, episodes: Sequence[Episode], given: Mapping[str, Camera], clicked: Collection[str] = ()
) -> dict[str, list[list[Episode]] | None]:
    """For each camera the episodes from each of its places, or None if it rides. A `clicked` one stands."""
    found: dict[str, list[list[Episode]] | None] = {}
    for name, size in recording.filmed.items():
        glances = []  # Of every episode, only what tells where the camera stood is kept.
        for number, episode in enumerate(episodes):
            take = take_of(episode, name, size, recording.fps)
            kept = take.pictures[::3] if number < MOST_COMPARED else take.pictures[:0]
            glances.append(replace(take, pictures=kept.copy()))
            progress.advance(f"Watching {name}", number + 1, len(episodes))
        rides = given[name].arm is not None if name in given else rides_on_the_arm(glances[:MOST_COMPARED])
        groups = placements(glances, UNMOVED_AMID_BUSTLE if name in clicked else UNMOVED)
        found[name] = None if rides and name not in clicked else [[take.episode for take in group] for group in groups]
    return found
