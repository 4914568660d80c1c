"""What a recording holds, whether or not anything can be made from it."""

from collections import Counter
from typing import Any

from groundtrip.data.episode import Recording
from groundtrip.data.pairing import channel_names
from groundtrip.data.units import infer_units

MOST_TASKS = 50


def describe(recording: Recording) -> dict[str, Any]:
    state_names, action_names = channel_names(recording)
    lengths = [len(episode) for episode in recording.episodes]
    tasks = Counter(episode.task for episode in recording.episodes if episode.task)
    is_paired = recording.action_names is None and bool(state_names)
    return {
        "dataset": recording.path,
        "format": recording.format,
        "robot_type": recording.robot_type,
        "origin": recording.origin,
        "license": recording.license,
        "episodes": len(recording.episodes),
        "frames": recording.frames,
        "episode_frames": {"shortest": min(lengths, default=0), "longest": max(lengths, default=0)},
        "left_out": sorted(recording.lost),
        "fps": recording.fps or None,
        "units": infer_units(recording) if is_paired and recording.episodes else "unknown",
        "channels": state_names,
        "commands": action_names,
        "features": recording.extra_names,
        "cameras": recording.cameras,
        "picture_sizes": recording.filmed,
        "tasks": dict(tasks.most_common(MOST_TASKS)),
        "read_with": recording.read_with,
    }
