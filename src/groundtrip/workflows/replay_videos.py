"""Film the twin at a recording's states, through each grounded camera."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any
from urllib.parse import quote

from groundtrip import progress, storage
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.video import encode
from groundtrip.errors import GroundtripError
from groundtrip.parallel import ordered
from groundtrip.reconstruct.posing import PosedEpisode, demos_to_pose, view_of
from groundtrip.reconstruct.scene import Demo
from groundtrip.sim.twin import Twin

KIND = "replay"


def replay_videos(recording: Recording, twin: Twin, out: Path, executor: Executor | None = None) -> dict[str, Any]:
    """Write `out`/CAMERA/episode_NNNNNN.mp4, with a frame for each row. No recorded picture is read."""
    if not twin.views:
        raise GroundtripError(
            "The twin has no grounded camera to film through. Fit it to a dataset with videos, and see the fit's "
            "findings if a camera was left ungrounded."
        )
    episodes = twin.performed(recording)
    demos = demos_to_pose(twin, episodes)
    work = [(twin, episode, demos.get(episode.index)) for episode in episodes]
    with storage.new_folder(out, KIND) as (staged, manifest):
        for number, (episode, videos) in enumerate(zip(episodes, ordered(_film, work, executor), strict=True)):
            for camera, video in videos.items():
                folder = staged / quote(camera, safe=" ")  # A bag's cameras are named by topics, with slashes.
                folder.mkdir(exist_ok=True)
                (folder / f"episode_{episode.index:06d}.mp4").write_bytes(video)
            progress.advance("Filming the twin", number + 1, len(episodes))
        manifest["cameras"] = list(twin.cameras)
    ungrounded = [camera for camera in recording.filmed if camera not in twin.cameras]
    return {"folder": str(out), "cameras": list(twin.cameras), "ungrounded": ungrounded, "episodes": len(episodes)}


def _film(work: tuple[Twin, Episode, Demo | None]) -> dict[str, bytes]:
    twin, episode, _ = work
    posed = PosedEpisode(*work)
    videos = {}
    for camera in twin.cameras:
        pictures = posed.pictures(view_of(twin, camera, episode.index))
        videos[camera] = encode((picture.color for picture in pictures), max(round(twin.fps), 1), "h264")
    return videos
