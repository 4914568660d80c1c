"""Say from the start of each video whether it will do, and how to film better."""

from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from groundtrip import storage
from groundtrip.data.episode import Finding
from groundtrip.data.formats.phone import PhoneVideo
from groundtrip.parallel import ordered
from groundtrip.reconstruct.video.landmarks import Landmarks
from groundtrip.reconstruct.video.sightings import Take, sight
from groundtrip.reconstruct.video.watching import NO_SCALE, Filmed, Watched, measure, sheet_in
from groundtrip.sim.robots.models import stock_robot
from groundtrip.sim.robots.robot import Robot

FIRST_S = 20.0
SMALL = 12  # Pixels, of those that are watched.
DARK = 50


def inspect_videos(filmed: Filmed, robot: Robot | None = None, *, executor: Executor | None = None) -> dict[str, Any]:
    """`robot` is the SO-101 by default."""
    takes = list(ordered(partial(_sight, FIRST_S), filmed.opened(), executor))
    watched = measure(takes, filmed.size)
    findings = [finding for take in takes for finding in _findings(take, watched, filmed.size)]
    opening = max(float(arm.gap(arm.open)) for arm in (robot or stock_robot()).need_arms())
    usable = [one for one in watched.shown if max(one.things[m.thing].size[1] for m in one.moves) < opening]
    if len(usable) < len(watched.shown):
        message = f"An object is wider than the gripper opens, {1000 * opening:.0f} mm. Check --size, and --robot."
        findings.append(Finding("too_wide", "error", message))
    may_begin_later = any(not take.sightings and take.video.seconds > FIRST_S for take in takes)
    advice = ["Film 10 or more repetitions, with the object in other places."] * (
        0 < len(watched.shown) < 10 and all(take.video.seconds <= FIRST_S for take in takes)
    )
    return storage.plain(
        {
            "videos": [_facts(take, watched) for take in takes],
            "findings": findings,
            "run_supported": bool(usable) or may_begin_later,
            "demos_with_carries": len(watched.shown),
            "advice": advice,
        }
    )


def _sight(seconds: float, opened: tuple[PhoneVideo, Landmarks | None]) -> Take:
    return sight(*opened, seconds)


def _facts(take: Take, watched: Watched) -> dict[str, Any]:
    video = take.video
    shown = [one for one in watched.shown if one.video == str(video.path)]
    return {
        **{key: getattr(video, key) for key in ("path", "size", "seconds", "fps", "codec", "is_hdr", "rotation")},
        "watched_s": min(video.seconds or FIRST_S, FIRST_S),
        "moves": len(take.sightings),
        "repetitions": len(shown),
        "scale_from": watched.places[shown[0].place].scale if shown else None,
        "object_size_m": shown[0].things[0].size if shown else None,
    }


def _findings(take: Take, watched: Watched, size: float | None) -> Iterator[Finding]:
    def finding(code: str, text: str) -> Finding:
        return Finding(code, "warning", f"In {take.video.path}, {text}.")

    if doubt := watched.doubts.get(str(take.video.path)):
        yield finding("overruled", doubt)
    if not take.sightings and take.video.seconds > FIRST_S:
        yield finding("no_move", f"nothing is moved in the first {FIRST_S:.0f} s. reconstruct watches all of it")
    elif reason := watched.unused.get(str(take.video.path)):
        yield Finding("no_scale" if take.sightings else "no_move", "error", f"In {take.video.path}, {reason}.")
    if not take.sightings and size is None and not sheet_in(take, np.eye(3), take.background):
        yield finding("no_scale", NO_SCALE)
    if take.lost > 0.1 or take.shift > 0.25:
        yield finding("unsteady", "the view moves too far to hold the table still. Keep looking at it, or use a stand")
    if np.median(take.background) < DARK:
        yield finding("dark", "the picture is dark. Add light")
    if any(one.start.side < SMALL for one in take.sightings):
        yield finding("small", "an object is only a few pixels wide. Film from nearer")
    if any(one.end is None for one in take.sightings):
        yield finding(
            "end_hidden", "an object is not seen at rest after its move. Take the hand away, and keep filming"
        )
