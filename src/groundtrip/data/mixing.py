"""Real and simulated demos as one dataset, since LeRobot's trainer takes only one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from groundtrip import progress, storage
from groundtrip.arrays import Array
from groundtrip.data.checks.footage import check_videos
from groundtrip.data.episode import ACTION, STATE, Episode, Finding, Recording
from groundtrip.data.formats.lerobot.writer import SCALARS, EpisodeWithVideo, Version, write_lerobot
from groundtrip.data.formats.video import encode, stream_frames
from groundtrip.data.units import check_usable, infer_units
from groundtrip.errors import GroundtripError

MOST_COPIES = 1000
SAMPLED_PIXELS = 100_000  # Of each video, for its statistics.


def write_mix(real: Recording, sim: Recording, real_share: float, out: Path, version: Version) -> dict[str, Any]:
    """Whichever side is short of its share of frames has its episodes repeated. None is left out."""
    if not 0 < real_share < 1:
        raise GroundtripError(f"--real-share must lie between 0 and 1, not {real_share}.")
    unshared = [name for name in real.names if name not in sim.names]
    real, sim = _alike(real, sim)
    real_copies, sim_copies = _copies_for(real, sim, real_share)
    extras = _shared_extras(real, sim)
    cameras = {name: size for name, size in real.filmed.items() if name in sim.filmed}
    findings = [*real.findings, *sim.findings, *_enlargements(cameras, sim)]
    for side in (real, sim):
        findings += check_videos(replace(side, filmed=cameras))
    jobs = [*zip(real.episodes, real_copies, strict=True), *zip(sim.episodes, sim_copies, strict=True)]

    def episodes() -> Iterator[Episode | EpisodeWithVideo]:
        for number, (episode, copies) in enumerate(jobs):
            yield from [_filmed(episode, cameras, round(real.fps)) if cameras else episode] * int(copies)
            progress.advance("Mixing", number + 1, len(jobs))

    real_frames = _frames(real, real_copies)
    frames = real_frames + _frames(sim, sim_copies)
    kept = [ACTION, STATE, *extras, *cameras]
    summary: dict[str, Any] = {
        "real_share": real_frames / frames,
        "frames": frames,
        "real_episodes": int(real_copies.sum()),  # They come first.
        "sim_episodes": int(sim_copies.sum()),
        "features": kept,
        "dropped": {
            name: [key for key in _features(side) if key not in (*kept, *SCALARS)]
            for name, side in (("real", real), ("sim", sim))
        },
        "findings": storage.plain([finding for finding in dict.fromkeys(findings) if finding.severity != "info"]),
    }
    summary["dropped"]["real"] += unshared
    with storage.new_folder(out, "dataset") as (staged, manifest):
        like = replace(real, units=infer_units(real), origin="mixed", filmed=cameras)
        manifest |= write_lerobot(staged, episodes(), like, extras, version, summary["real_episodes"])
        manifest |= {"made_from": [real.provenance(), sim.provenance()], "mix": summary}
        manifest["ancestors"] = sorted(sim.ancestors | real.digests())
    return summary


def _alike(real: Recording, sim: Recording) -> tuple[Recording, Recording]:
    """Both with the simulated joints, in the real set's order, which is the one that the robot gives a policy."""
    for side in (real, sim):
        check_usable(side)
        if side.command != "position":
            raise GroundtripError(
                f"{side.path} holds torque commands, which a LeRobot dataset cannot state. Mix positions."
            )
    places = {name: place for place, name in enumerate(real.names)}
    names = sorted(sim.names, key=lambda name: places.get(name, 0))
    real = real.only_channels(names)
    real_units, sim_units = infer_units(real), infer_units(sim)
    if real_units != sim_units or abs(real.fps / sim.fps - 1) > 0.02:
        raise GroundtripError(
            f"The real demos are in {real_units} units at {real.fps:g} fps, and the simulated ones in {sim_units} at "
            f"{sim.fps:g}. Generate them from this dataset, and pass the same --fps and --units."
        )
    return real, sim.only_channels(names)


def _enlargements(cameras: Mapping[str, tuple[int, int]], sim: Recording) -> Iterator[Finding]:
    for name, (width, _) in cameras.items():
        if sim.filmed[name][0] < width:
            message = (
                f"The simulated videos of {name} were enlarged from {sim.filmed[name][0]} to {width} pixels across, "
                f"so they are blurrier than the real ones. For sharp ones, generate with --video-width {width}."
            )
            yield Finding("videos_enlarged", "warning", message)


def _shared_extras(real: Recording, sim: Recording) -> dict[str, Sequence[str]]:
    """The features that both have, with the same columns and no blanks."""
    stored = _features(real)
    return {
        key: names
        for key, names in real.extra_names.items()
        if key in stored
        and list(sim.extra_names.get(key, ())) == list(names)
        and all(np.isfinite(episode.extras[key]).all() for episode in (*real.episodes, *sim.episodes))
    }


def _filmed(episode: Episode, cameras: Mapping[str, tuple[int, int]], fps: int) -> EpisodeWithVideo:
    """Pictures go from the decoder to the encoder one at a time."""

    def sampling(pictures: Iterator[Array], samples: list[Array]) -> Iterator[Array]:
        for frame, picture in enumerate(pictures):
            if frame % 10 == 0:
                pixels = picture[::8, ::8].reshape(-1, 3)
                samples.append(pixels[:: 1 + len(pixels) * len(episode) // (10 * SAMPLED_PIXELS)].copy())
            yield picture

    videos = {}
    samples: dict[str, list[Array]] = {camera: [] for camera in cameras}
    for camera, size in cameras.items():
        pictures = stream_frames(episode, camera, size, range(len(episode)))
        videos[camera] = encode(sampling(pictures, samples[camera]), fps, "h264")
    return EpisodeWithVideo(episode, videos, {camera: np.concatenate(samples[camera]) for camera in cameras})


def _copies_for(real: Recording, sim: Recording, real_share: float) -> tuple[Array, Array]:
    odds = real_share / (1 - real_share)
    for times in range(1, 11):  # With few episodes, both sides may need repeating.
        real_copies = _copies(real.episodes, times * max(real.frames, sim.frames * odds))
        sim_copies = _copies(sim.episodes, times * max(sim.frames, real.frames / odds))
        real_frames = _frames(real, real_copies)
        if abs(real_frames / (real_frames + _frames(sim, sim_copies)) - real_share) < 0.01:
            break
    return real_copies, sim_copies


def _frames(recording: Recording, copies: Array) -> int:
    return int(copies @ [len(episode) for episode in recording.episodes])


def _copies(episodes: Sequence[Episode], frames: float) -> Array:
    """How often each episode is written, to come near that many frames."""
    lengths = np.array([len(episode) for episode in episodes])
    times = int(frames // lengths.sum())
    if times > MOST_COPIES:
        raise GroundtripError(
            f"That --real-share takes {times} copies of one side, and the limit is {MOST_COPIES}. "
            "Choose one nearer their natural ratio."
        )
    copies = np.full(len(lengths), times)
    frames_left = frames - times * lengths.sum()
    for k in np.random.default_rng(0).permutation(len(lengths)):
        if lengths[k] / 2 < frames_left:
            copies[k] += 1
            frames_left -= lengths[k]
    return copies


def _features(recording: Recording) -> list[str]:
    info = Path(recording.path) / "meta" / "info.json"
    return (
        list(storage.read_json(info)["features"]) if recording.path and info.is_file() else list(recording.extra_names)
    )
