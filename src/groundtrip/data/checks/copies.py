"""Episodes that repeat another, and episodes whose commands only repeat their positions."""

from collections.abc import Iterator

import numpy as np

from groundtrip.data.episode import EpisodeFinding, Finding, Recording, episodes_text
from groundtrip.data.grasps import copies_state


def copy_findings(recording: Recording) -> Iterator[Finding]:
    moving = [episode for episode in recording.episodes if np.ptp(episode.state, axis=0).any()]
    first_with: dict[str, int] = {}
    originals = {episode.index: first_with.setdefault(episode.digest(), episode.index) for episode in moving}
    repeats = tuple(index for index, original in originals.items() if index != original)
    if repeats:
        message = (
            f"The values of {episodes_text(repeats)} repeat those of {episodes_text({originals[k] for k in repeats})}, "
            f"as when a session is merged twice. That flatters held-out scores: {recording.flag_without(repeats)} "
            "leaves the repeats out."
        )
        yield EpisodeFinding("episodes_repeated", "warning", message, repeats)

    copying = [episode for episode in moving if copies_state([episode])]
    if copying and len(copying) < len(moving) and not copies_state(moving):
        indices = tuple(episode.index for episode in copying)
        message = (
            f"In {episodes_text(indices)}, the actions only copy the measured states, and say nothing of the servos. "
            f"{recording.flag_without(indices)} leaves them out."
        )
        yield EpisodeFinding("actions_copy_states", "warning", message, indices)
