"""Demos from video: real robots' carries with their joints withheld, real hands, the stand-in's person, and speed."""

import json
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from common import command, data, kept, main, share, show, stored
from scipy.ndimage import gaussian_filter1d

import groundtrip as gt
from groundtrip.data.formats.phone import PhoneVideo
from groundtrip.data.formats.video import encode
from groundtrip.parallel import pool
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.posing import view_of
from groundtrip.standin.headcam import draw_room, film_person
from groundtrip.standin.recorder import record_demos
from groundtrip.workflows.runs.run import RECOVERY
from groundtrip.world.fit import ungrounded

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "1101").split()]
BLOCK = 0.03  # The clip has no scale.
STACKED = [[1, None], [2, 4], [3, 1]]  # Seen by eye: what is put on what.
IN_TIME_S, IN_PLACE_M = 0.4, 0.02
SO100_CAMERA = "observation.images.secondary_0"
FRANKA_CARRIES = (0, 1, 2, 11, 12)
DEVELOPED_ON = {"so100-video": range(10), "franka-tabletop": (0, 2, 11)}


def truths(recording, twin, latency):
    """By episode, the last carry's times and places as the joints give them."""
    demos = find_demos(twin, twin.performed(recording))[0]
    carries = {demo.episode: demo.carries[-1] for demo in demos}
    return {
        episode: (np.array([c.grasp, c.release]) / twin.fps + latency, np.array([c.item.position, c.item.goal])[:, :2])
        for episode, c in carries.items()
    }


def misses_after_alignment(found, true):
    found, true = found @ [1, 1j], true @ [1, 1j]
    found, true = found - found.mean(), true - true.mean()
    return np.abs(found * np.exp(1j * np.angle(np.vdot(found, true))) - true)


def scored(recording, camera, episodes, truth, size):
    """For one camera place, each carry's worse time and worse place. Both are infinite where it is not found."""
    paths = {str(e.videos[camera].path): e.index for e in recording.episodes if e.index in episodes}
    with pool(None) as executor:
        shown = gt.watch(gt.Filmed(list(paths), size), executor=executor).shown
    best = {}
    for one in shown:
        for move in one.moves:
            late = np.abs([move.grasp, move.release] - truth[paths[one.video]][0]).max()
            best[paths[one.video]] = min(best.get(paths[one.video], (np.inf,)), (late, one.place, id(move), move))
    found = np.concatenate([row[3].path[[0, -1], :2] for row in best.values()])
    misses = misses_after_alignment(found, np.concatenate([truth[episode][1] for episode in best])).reshape(-1, 2)
    rows = {episode: (row[0], miss.max()) for (episode, row), miss in zip(best.items(), misses, strict=True)}
    return [(episode, *rows.get(episode, (np.inf, np.inf))) for episode in episodes]


def report(name, rows):
    for part, seen in (("used in development", True), ("held out", False)):
        times, places = np.array([row[1:] for row in rows if (row[0] in DEVELOPED_ON[name]) == seen]).T
        in_time, in_place = times <= IN_TIME_S, places <= IN_PLACE_M
        counts = (
            f"of {len(times)}: {np.isfinite(times).sum()} found, {in_time.sum()} in time, {in_place.sum()} in place"
        )
        medians = f"; medians {np.median(times):.2f} s, {1000 * np.median(places):.0f} mm"
        show(
            f"{name}, {part}: carries found in time and place", (in_time & in_place).mean(), 0.8, None, counts + medians
        )


def known():
    recording = gt.read(data("so100-video"))
    twin = gt.Twin.load(stored("so100-twin", lambda out: gt.fit(recording).save(out)))
    truth = truths(recording, twin, view_of(twin, SO100_CAMERA, 0).camera.latency)
    places = [[e for e in view.episodes if e in truth] for view in twin.views if view.name == SO100_CAMERA]
    size = twin.measured.seen.object_m
    report(
        "so100-video", [row for episodes in places for row in scored(recording, SO100_CAMERA, episodes, truth, size)]
    )

    recording = gt.read(data("franka-tabletop"))
    twin = ungrounded(recording, gt.load_robot(recording.names, data("../models/panda/panda.xml")))
    truth = truths(recording, twin, 0.0)
    size = find_demos(twin, twin.performed(recording))[0][0].carries[-1].item.size[1]
    rows = [
        row
        for side in ("left", "right")
        for episodes in (FRANKA_CARRIES[:3], FRANKA_CARRIES[3:])
        for row in scored(recording, f"observation.images.{side}", episodes, truth, size)
    ]
    report("franka-tabletop", rows)


def shaken(pictures, seed):
    """By about 1° and 1% of the width, several times a second."""
    sway = gaussian_filter1d(np.random.default_rng(seed).normal(size=(len(pictures), 3)), 4, axis=0)
    height, width = pictures[0].shape[:2]
    for picture, (turn, x, y) in zip(pictures, sway / sway.std(axis=0), strict=True):
        motion = cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1.08)
        motion[:, 2] += 0.01 * width * np.array([x, y])
        yield cv2.warpAffine(picture, motion, (width, height), borderMode=cv2.BORDER_REFLECT)


def hands():
    clip = PhoneVideo.open(data("hands/stacking.mp4"))
    pictures = [picture for _, picture in clip.pictures(4000, 1000)]
    variants = {
        "as filmed": pictures,
        "mirrored": (picture[:, ::-1].copy() for picture in pictures),
        "shrunk": (cv2.resize(picture, (384, 216), interpolation=cv2.INTER_AREA) for picture in pictures),
        "shaken": shaken(pictures, SEEDS[0]),
    }
    for name, frames in variants.items():
        video, scene = kept(f"{name}.mp4"), kept(f"scene {name}")
        video.write_bytes(encode(frames, round(clip.fps), "h264"))
        video = clip.path if frames is pictures else video
        summary = json.loads(command("reconstruct", video, "--size", BLOCK, "--out", scene, "--json")[0])
        moves = [[move["object"], move["onto"]] for row in summary["videos"]["repetitions"] for move in row["moves"]]
        motion = "paths to {path_error_mm:.0f} mm, {slowdown:.1f} times as long".format(**summary["videos"]["kept"])
        show(
            f"{name}: every move in order, and replayed",
            (moves == STACKED) * summary["replay_successes"],
            1,
            None,
            motion,
        )
        flags = ["--count", 50, "--seed", SEEDS[0], "--out", kept("generated"), "--json"]
        show(f"{name}: yield", json.loads(command("generate", "--scene", scene, *flags)[0])["yield"], 0.7)


def film(seed, number):
    path = kept(f"person-{seed}-{number}.mp4")
    if not path.exists():
        film_person(gt.stand_in(seed), draw_room(seed), 100 * seed + number, path)
    return path


def stand_in():
    for seed in SEEDS:
        with ProcessPoolExecutor(2) as processes:
            filmed = gt.Filmed(list(processes.map(partial(film, seed), range(20))))
        rig = gt.stand_in(seed)
        many = record_demos(rig, 23, seed)
        few = replace(many, episodes=many.episodes[:3])
        generation, training = gt.Generation(300, recovery=RECOVERY, seed=seed), gt.Training(steps=4000, seed=seed)
        settings = gt.RunSettings(generation=generation, training=training, evaluation=gt.Evaluation(10))
        folders = {name: kept(f"{name} {seed}") for name in ("3 demos", "3 and 20 videos", "23 demos")}
        with pool(None) as executor:
            gt.run(few, folders["3 demos"], settings, executor=executor)
            mixed = gt.run_videos(filmed, folders["3 and 20 videos"], settings, recording=few, executor=executor)
            gt.run(many, folders["23 demos"], settings, executor=executor)
            policies = {name: gt.ChunkPolicy.load(folder) for name, folder in folders.items()}
            policies["3 demos, no simulation"] = gt.ChunkPolicy.load(folders["3 demos"] / "policy_real_only")
            trials = gt.Evaluation(200, seed=seed)
            scores = gt.evaluate_policies(policies, partial(gt.stand_in, seed), rig.task, trials, executor=executor)
        rates = {name: 100 * share(score) for name, score in scores.summary()["policies"].items()}
        show(
            f"stand-in {seed}: videos that the twin repeats", mixed["reconstruct"]["videos"]["repeated"], beside="of 20"
        )
        beside = ", ".join(f"{name} {rate:.1f}%" for name, rate in rates.items())
        show(f"stand-in {seed}: points behind 23 demos", rates["23 demos"] - rates["3 and 20 videos"], None, 10, beside)


def full_hd(seconds, path):
    """The stand-in's person at work, scaled up, with a sensor's noise. It plays forward and backward in turn."""
    source = stored("work.mp4", lambda out: film_person(gt.stand_in(0), draw_room(0), 7, out, repetitions=3))
    pictures = [picture for _, picture in PhoneVideo.open(source).pictures(640, 1000)]
    noises = np.random.default_rng(0).integers(0, 5, (7, 1080, 1920, 3), np.uint8)
    order = np.resize([*range(len(pictures)), *range(len(pictures))[::-1]], 30 * seconds)
    frames = (cv2.add(cv2.resize(pictures[k], (1920, 1080)), noises[k % 7]) for k in order)
    path.write_bytes(encode(frames, 30, "h264"))


def speed():
    costs = {}
    for seconds in (60, 120):
        video = stored(f"full-hd-{seconds}.mp4", partial(full_hd, seconds))
        output, *costs[seconds] = command("reconstruct", video, "--out", kept("scene of full hd"), "--json")
        beside = "{:.0f} s, {:.2f} GB, {} repetitions".format(*costs[seconds], json.loads(output)["episodes"])
        show(f"{seconds} s of 1080p: reconstruct's time over the video's", costs[seconds][0] / seconds, None, 3, beside)
    show("peak memory for two minutes over that for one", costs[120][1] / costs[60][1], most=1.15)


if __name__ == "__main__":
    main(known, hands, stand_in, speed)
