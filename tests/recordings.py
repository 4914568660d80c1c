"""Small seeded recordings of an SO arm, and ways to store and spoil them."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter

import groundtrip as gt
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode
from groundtrip.data.units import SO_JOINTS

NAMES = tuple(f"{joint}.pos" for joint in SO_JOINTS)
ROWS = "data/chunk-000/file-000.parquet"
EPISODE_TABLE = "meta/episodes/chunk-000/file-000.parquet"
SPANS = np.array([2500, 2380, 2100, 2700, 4095, 1400])  # Ticks in each joint's calibrated range.
FRAMES = 120


def ticks(seed, index):
    """Commands and positions from the middle of each range. The arm leaves a rest pose and returns to it."""
    rng = np.random.default_rng([seed, index])
    phase = np.linspace(0, 1, FRAMES)[:, None]
    swing = np.sin(np.pi * phase) * np.sin(np.pi * phase * np.arange(2, 8) / 1.5 + rng.uniform(-0.2, 0.2, 6) + 1)
    action = np.array([60, -350, 300, 250, -120, 0]) + rng.uniform(380, 440, 6) * swing
    action[:, 5] = 100 + 500 * np.sin(2 * np.pi * phase[:, 0]) ** 2
    state = action[0] + lfilter([0, 0.6], [1, -0.4], action - action[0], axis=0)
    return np.round(action), np.round(state)


def per_tick(units, spans=SPANS):
    arm = {"degrees": np.full(5, 360 / 4095), "radians": np.full(5, 2 * np.pi / 4095), "normalized": 200 / spans[:5]}
    return np.append(arm[units], 100 / spans[5])


def demos(seed=0, count=6, units="degrees"):
    episodes = (gt.Episode(index, *(rows * per_tick(units) for rows in ticks(seed, index))) for index in range(count))
    return gt.Recording(tuple(episodes), NAMES, 30)


def changed(recording, indices, action=None, state=None):
    """With functions applied to copies of some episodes' arrays."""

    def change(episode):
        return replace(
            episode,
            action=action(episode.action.copy()) if action else episode.action,
            state=state(episode.state.copy()) if state else episode.state,
        )

    return replace(recording, episodes=tuple(change(e) if e.index in indices else e for e in recording.episodes))


def stored(root, recording, version="v3.0"):
    write_lerobot(root, recording.episodes, recording, recording.extra_names, version)
    return root


def filmed(root, recording, clips, version="v3.0", rate=30):
    """`clips` gives each camera a function from an episode's number to its pictures."""
    episodes = []
    for episode in recording.episodes:
        pictures = {camera: clip(episode.index) for camera, clip in clips.items()}
        videos = {camera: encode(frames, rate, "h264") for camera, frames in pictures.items()}
        episodes.append(EpisodeWithVideo(episode, videos, pictures))
    sizes = {camera: clip(0).shape[2:0:-1] for camera, clip in clips.items()}
    write_lerobot(root, episodes, replace(recording, filmed=sizes), {}, version)
    return root


def counting(frames=FRAMES, first=0):
    """Reddish pictures whose red tells their number."""
    pictures = np.full((frames, 16, 24, 3), 20, np.uint8)
    pictures[..., 0] = red_of(first + np.arange(frames))[:, None, None]
    return pictures


def red_of(frames):
    return 60 + 20 * (np.asarray(frames) % 9)


def edit_info(root, change):
    info = json.loads((root / "meta/info.json").read_text())
    change(info)
    (root / "meta/info.json").write_text(json.dumps(info))


def edit_table(path, change):
    columns = pq.read_table(path).to_pydict()
    change(columns)
    pq.write_table(pa.table(columns), path)


def same_values(recording, clean, tolerance=1e-3):
    pairs = zip(recording.episodes, clean.episodes, strict=False)
    errors = (np.abs(np.hstack([a.action - b.action, a.state - b.state])).max() for a, b in pairs)
    return len(recording.episodes) == len(clean.episodes) and max(errors) < tolerance


def messages(findings, code=None):
    """Of the warnings and errors, or of those with a code, joined."""
    rows = [finding if isinstance(finding, dict) else vars(finding) for finding in findings]
    return " ".join(row["message"] for row in rows if row["severity"] != "info" and code in (None, row["code"]))
