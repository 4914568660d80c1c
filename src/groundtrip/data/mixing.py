"""Real and simulated demos as one dataset, since LeRobot's trainer takes only one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import progress, storage
from groundtrip.data.episode import ACTION, STATE, Episode, Recording
from groundtrip.data.formats.lerobot.writer import SCALARS, EpisodeWithVideo, Version, write_lerobot
from groundtrip.data.formats.video import check_videos, encode, read_frames
from groundtrip.data.units import check_one_unit, infer_units
from groundtrip.errors import GroundtripError

MOST_COPIES = 1000


def write_mix(real: Recording, sim: Recording, real_share: float, out: Path, version: Version) -> dict[str, Any]:
    """Whichever side is short of its share of frames has its episodes repeated. None is left out."""
    if not 0 < real_share < 1:
        raise GroundtripError(f"--real-share must lie between 0 and 1, not {real_share}.")
    for side in (real, sim):
        check_one_unit(side)
        if side.command != "position":
            raise GroundtripError(
                f"{side.path} holds torque commands, which a LeRobot dataset cannot state. Mix positions."
            )
    unshared = [name for name in real.names if name not in sim.names]
    real, units = real.only_channels(sim.names), infer_units(real)
    if units != infer_units(sim) or abs(real.fps / sim.fps - 1) > 0.02:
        raise GroundtripError(
            f"The real demos are in {units} units at {real.fps:g} fps, and the simulated ones in {infer_units(sim)} at "
            f"{sim.fps:g}. Generate them from this dataset, and pass the same --fps and --units."
        )
    odds = real_share / (1 - real_share)
    wanted = (max(real.frames, sim.frames * odds), max(sim.frames, real.frames / odds))
    for times in range(1, 11):  # With few episodes, both sides may need repeating.
        copies = [_copies(side.episodes, times * frames) for side, frames in zip((real, sim), wanted, strict=True)]
        frames = [int(own @ [len(e) for e in side.episodes]) for side, own in zip((real, sim), copies, strict=True)]
        if abs(frames[0] / sum(frames) - real_share) < 0.01:
            break
    extras = {
        key: names for key, names in real.extra_names.items() if list(sim.extra_names.get(key, ())) == list(names)
    }
    cameras = {name: size for name, size in real.filmed.items() if name in sim.filmed}
    check_videos(replace(real, filmed=cameras))
    jobs = [
        (e, int(count))
        for side, own in zip((real, sim), copies, strict=True)
        for e, count in zip(side.episodes, own, strict=True)
    ]

    def episodes() -> Iterator[Episode | EpisodeWithVideo]:
        for number, (episode, count) in enumerate(jobs):
            videos, samples = {}, {}
            for name, size in cameras.items():
                clip = read_frames(episode, name, size)
                videos[name], samples[name] = encode(clip, round(real.fps), "h264"), clip[::10, ::8, ::8].copy()
            yield from [EpisodeWithVideo(episode, videos, samples) if cameras else episode] * count
            progress.advance("Mixing", number + 1, len(jobs))

    kept = [ACTION, STATE, *extras, *cameras]
    summary: dict[str, Any] = {
        "real_share": frames[0] / sum(frames),
        "frames": sum(frames),
        "real_episodes": int(copies[0].sum()),  # They come first.
        "sim_episodes": int(copies[1].sum()),
        "features": kept,
        "dropped": {
            name: [key for key in _features(side) if key not in (*kept, *SCALARS)]
            for name, side in (("real", real), ("sim", sim))
        },
    }
    summary["dropped"]["real"] += unshared
    with storage.new_folder(out, "dataset") as (staged, manifest):
        like = replace(real, units=units, origin="mixed", filmed=cameras)
        manifest |= write_lerobot(staged, episodes(), like, extras, version)
        manifest |= {"made_from": [real.provenance(), sim.provenance()], "mix": summary}
        manifest["ancestors"] = sorted(sim.ancestors | real.digests())
    return summary


def _copies(episodes: Sequence[Episode], frames: float) -> np.ndarray:
    """How often each episode is written, to come near that many frames."""
    lengths = np.array([len(episode) for episode in episodes])
    if (times := int(frames // lengths.sum())) > MOST_COPIES:
        raise GroundtripError(
            f"That --real-share takes {times} copies of one side. Choose one nearer their natural ratio."
        )
    counts, left = np.full(len(lengths), times), frames - times * lengths.sum()
    for k in np.random.default_rng(0).permutation(len(lengths)):
        if lengths[k] / 2 < left:
            counts[k], left = times + 1, left - lengths[k]
    return counts


def _features(recording: Recording) -> list[str]:
    info = Path(recording.path) / "meta" / "info.json"
    return (
        list(storage.read_json(info)["features"]) if recording.path and info.is_file() else list(recording.extra_names)
    )
