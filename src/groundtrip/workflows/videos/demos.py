"""Store what a robot made of a person's videos as a LeRobot dataset, with an account of each repetition."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from groundtrip import storage
from groundtrip.arrays import Array, thinned
from groundtrip.behavior.enactment import Enactment, enact
from groundtrip.behavior.videos import Videos, filmed
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.errors import GroundtripError
from groundtrip.parallel import ordered
from groundtrip.reconstruct.scene import CARRY
from groundtrip.reconstruct.video.drafting import kind_of, task_draft
from groundtrip.reconstruct.video.footage import LONGEST_SIDE
from groundtrip.reconstruct.video.placing import placed
from groundtrip.reconstruct.video.watching import Watched
from groundtrip.report.takes import annotated
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.sim.twin import Twin
from groundtrip.sim.twin_rig import TwinRig

FROM_VIDEO = "from_video"  # In the dataset's manifest.
PICTURES = Path("meta/watched")
MOST_PICTURES = 12


def save_demos(
    watched: Watched,
    twin: Twin,
    folder: Path,
    executor: Executor | None,
    like: Array | None = None,
    text: str | None = None,
) -> dict[str, Any]:
    """`like` is the usual start and goal of the robot's own demos, and `text` their wording. Returns the account."""
    shown, shrink = placed(watched.shown, twin, like)
    enactments = sorted(enact(shown, twin, executor), key=lambda one: one.failure is not None)
    done = [one for one in enactments if not one.failure]
    if not done:
        reasons = [str(one.failure) for one in enactments]
        raise GroundtripError(
            f"This robot can do none of the {len(reasons)} demos: {max(reasons, key=reasons.count)}. "
            "Check --size, use smaller objects with room around them, or choose another --robot."
        )
    draft, kind = task_draft([one.shown for one in done], twin), kind_of(done[0].shown)
    account = storage.plain(_account(enactments, watched, shrink))
    names, units = twin.joint_map.names, twin.joint_map.units
    cameras = twin.narrowed(FINE_WIDTH).cameras
    layout = Recording((), names, twin.fps, task=text or draft.text, units=units, origin="twin", filmed=cameras)
    with storage.new_folder(folder, "dataset") as (staged, manifest):
        manifest |= write_lerobot(staged, ordered(_recorded, [(one, twin) for one in done], executor), layout, {})
        manifest[FROM_VIDEO] = {"account": account, "kind": kind, "task": "" if kind == CARRY else draft.toml()}
        twin.save(staged / "meta" / "twin")
        (staged / PICTURES).mkdir()
        for number, picture in enumerate(_pictures(watched)):
            Image.fromarray(picture).save(staged / PICTURES / f"{number:02}.jpg", quality=88)
    return account


def account_in(dataset: Path) -> dict[str, Any] | None:
    """None, unless it was made from videos."""
    if storage.kind_of(dataset) != "dataset":
        return None
    with storage.opened(dataset, "dataset") as manifest:
        return dict(manifest[FROM_VIDEO]) if FROM_VIDEO in manifest else None


def _recorded(work: tuple[Enactment, Twin]) -> Episode | EpisodeWithVideo:
    done, twin = work
    assert done.task and done.attempt and done.attempt.episode
    episode = replace(twin.joint_map.recorded(done.attempt.episode), task=None)
    if not twin.views:
        return episode
    rig = TwinRig(twin.narrowed(FINE_WIDTH), done.task)
    return filmed(rig, Videos(variation=0.0), (done.attempt.scenario, episode))


def _pictures(watched: Watched) -> Iterator[Array]:
    takes = [(take, place) for place in watched.places for take in place.takes]
    for take, place in thinned(takes, MOST_PICTURES):
        _, first = next(place.takes[0].video.pictures(LONGEST_SIDE, 1.0))
        yield annotated(take, first if take is place.takes[0] else place.takes[0].background, place.marks)


def _account(enactments: Sequence[Enactment], watched: Watched, shrink: float) -> dict[str, Any]:
    done = [one for one in enactments if not one.failure]
    inferred = np.concatenate([move.inferred for one in done for move in one.shown.moves])
    return {
        "repetitions": [_row(number, one) for number, one in enumerate(enactments)],
        "repeated": len(done),
        "unused": [{"video": video, "reason": reason} for video, reason in watched.unused.items()],
        "doubts": [{"video": video, "reason": reason} for video, reason in watched.doubts.items()],
        "object_size_m": np.median([one.shown.things[0].size for one in done], axis=0),
        "scale_from": sorted({place.scale for place in watched.places}),
        "kept": {
            "path_error_mm": 1000 * float(np.median([one.path_error or 0.0 for one in done])),
            "slowdown": float(np.median([one.slowdown or 0.0 for one in done])),
            "distances": shrink,
            "inferred_share": float(inferred.mean()),
        },
    }


def _row(number: int, one: Enactment) -> dict[str, Any]:
    moves = [
        {
            "object": move.thing + 1,
            "onto": None if move.onto is None else move.onto + 1,
            "grasp_s": move.grasp,
            "release_s": move.release,
            "from_m": move.path[0],
            "to_m": move.path[-1],
            "path": {"seconds": move.times.round(3), "meters": move.path.round(4), "inferred": move.inferred.tolist()},
            "inferred_share": float(move.inferred.mean()),
        }
        for move in one.shown.moves
    ]
    return {"episode": number, "video": one.shown.video, "moves": moves, "failure": one.failure}
