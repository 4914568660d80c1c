"""A robot session's folder, where each trial is stored as soon as it ends and is never changed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from groundtrip import storage
from groundtrip.adapters.footage import LiveVideo
from groundtrip.data.episode import ACTION, STATE, Episode
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo
from groundtrip.errors import GroundtripError

CLOCK = "label.clock"  # The channel of each frame's time in its trial.


def journal_of(sheet: Path) -> Path:
    return sheet.with_name(f"{sheet.stem}-session")


def _trial_folder(journal: Path, number: int) -> Path:
    return journal / f"trial-{number:06d}"


def stored_rows(journal: Path) -> list[Mapping[str, Any]]:
    """Each trial's row of the sheet, in the order in which they ran."""
    rows = []
    for number, folder in enumerate(sorted(journal.glob("trial-" + "[0-9]" * 6))):
        if folder != _trial_folder(journal, number):
            raise GroundtripError(f"{_trial_folder(journal, number)} is missing. Restore it, or choose another --out.")
        with storage.opened(folder, "session") as manifest:
            rows.append(manifest["row"])
    return rows


def store_trial(
    journal: Path, number: int, row: Mapping[str, Any], episode: Episode, videos: Iterable[LiveVideo]
) -> None:
    arrays = {ACTION: episode.action, STATE: episode.state, **episode.extras}
    with storage.new_folder(_trial_folder(journal, number), "session") as (staged, manifest):
        for k, video in enumerate(videos):
            mp4, arrays[f"sample{k}"] = video.finish()
            (staged / f"camera{k}.mp4").write_bytes(mp4)
        contiguous = {key: np.ascontiguousarray(values) for key, values in arrays.items()}
        (staged / "rollout.safetensors").write_bytes(save(contiguous))
        manifest["row"] = row
        manifest["task"] = episode.task


def stored_episodes(
    journal: Path, numbers: Sequence[int], cameras: Sequence[str]
) -> Iterator[Episode | EpisodeWithVideo]:
    for folder in (_trial_folder(journal, number) for number in numbers):
        with storage.opened(folder, "session") as manifest:
            task = manifest.get("task")
        try:
            arrays = storage.read_arrays(folder / "rollout.safetensors", "session")
            samples = {name: arrays.pop(f"sample{k}") for k, name in enumerate(cameras)}
            videos = {name: (folder / f"camera{k}.mp4").read_bytes() for k, name in enumerate(cameras)}
            episode = Episode(0, arrays.pop(ACTION), arrays.pop(STATE), arrays, task=task)
        except (KeyError, OSError) as error:
            raise GroundtripError(
                f"{folder} is damaged, or had other cameras ({error!r}). Restore it, or choose another --out."
            ) from error
        yield EpisodeWithVideo(episode, videos, samples) if cameras else episode
