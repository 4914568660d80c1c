"""Restyling by flow: on so100-video's held-out frames, and in the study's cells. It downloads DINOv2."""

import json
import os
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from common import command, cpu_seconds, data, kept, main, share, show, stored
from transformers import AutoModel

import groundtrip as gt
from groundtrip.behavior.restyling import drift, restyled
from groundtrip.parallel import ordered, pool
from groundtrip.reconstruct.posing import demos_to_pose, view_of
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.workflows.deploy.offline import score_on
from groundtrip.workflows.footage import pairs_of
from groundtrip.workflows.restyling import learn_restyling

WORLD = int(os.environ.get("SEEDS", "1121"))
FRAMES, DEMOS, STEPS = 90, 40, 1500
STUDY = 'conditions = ["real_only"]\nextras = ["second_question"]\nrestyler = "flow"\nsteps = 2500\ntrials = 100\n'


@torch.inference_mode()
def features(model, frames):
    """Each patch's, of unit length."""
    pixels = torch.nn.functional.interpolate(
        torch.from_numpy(frames).permute(0, 3, 1, 2) / 255, (126, 168), mode="bicubic"
    )
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return torch.nn.functional.normalize(model((pixels - mean) / deviation).last_hidden_state[:, 1:], dim=2)


def flicker(clip, rendered):
    """The change from frame to frame, where the render shows nothing moving."""
    moving = np.abs(np.diff(rendered.astype(np.float32), axis=0)).max(axis=3) > 12
    return np.abs(np.diff(clip.astype(np.float32), axis=0))[~moving].mean()


def measures(model, restyler, pairs):
    real = features(model, pairs.real[::9])
    raw = restyler.guided(pairs.rendered, pairs.labels, pairs.depths)
    result = restyled(pairs.rendered, pairs.labels, restyler, pairs.depths)
    distances = [float((1 - (features(model, clip[::9]) * real).sum(2)).mean()) for clip in (result, pairs.rendered)]
    flickers = [flicker(clip, pairs.rendered) for clip in (result, pairs.real)]
    return *distances, *flickers, *(drift(pairs.rendered, clip, pairs.labels, "item") for clip in (raw, result))


def frames():
    """The twin and the restylers see episodes 5:15, and are scored on 15:20, around each grasp."""
    real, unseen = (gt.read(data("so100-video"), episodes=episodes) for episodes in ("5:15", "15:20"))
    twin = gt.Twin.load(stored("so100-5-15", lambda out: gt.fit(real).save(out))).narrowed(FINE_WIDTH)
    with pool(None) as executor:
        restylers, scores = learn_restyling(real, twin, videos=gt.Videos(restyler="flow"), executor=executor)
    model, episodes = AutoModel.from_pretrained("facebook/dinov2-small"), twin.performed(unseen)
    demos = demos_to_pose(twin, episodes)
    for camera, restyler in restylers.items():
        rows = []
        for episode in (episode for episode in episodes if episode.index in demos):
            grasp = demos[episode.index].carries[0].grasp
            span = list(range(len(episode)))[max(grasp - FRAMES // 2, 0) :][:FRAMES]
            pairs = pairs_of(twin, view_of(twin, camera, episode.index), episode, demos[episode.index], span)
            rows.append(measures(model, restyler, pairs))
        after, before, own_flicker, real_flicker = np.mean(rows, axis=0)[:4]
        name, errors = (
            camera.rpartition(".")[2],
            "pixel error {grounded:.1f} to {restyled:.1f}".format(**scores[camera]),
        )
        show(
            f"{name}: DINOv2 distance over the render's",
            after / before,
            None,
            0.5,
            f"{after:.3f} and {before:.3f}; {errors}",
        )
        show(f"{name}: flicker over the real video's", own_flicker / real_flicker, most=1)
        unguarded, guarded = np.max(rows, axis=0)[4:]
        show(f"{name}: objects move, pixels", guarded, most=2, beside=f"before the check, {unguarded:.1f}")
    small = np.array([resized(frame) for frame in pairs.rendered])
    for clip, step in ((small, 2), (pairs.rendered, 1)):
        seconds = cpu_seconds(restyler.guided, clip, pairs.labels[:, ::step, ::step], pairs.depths[:, ::step, ::step])[
            1
        ]
        show(f"frames a second on one core, {clip.shape[2]} pixels across", len(clip) / seconds, 20)
    effect(real, unseen, twin, restylers)


def effect(real, unseen, twin, restylers):
    """Two small policies, from the same generated demos with restyling and without."""
    with pool(None) as executor:
        scene = gt.reconstruct_scene(real, twin, executor=executor)
        make = partial(
            gt.generate, real, twin, scene.task(twin), gt.Human(real, twin, scene), settings=gt.Generation(DEMOS)
        )
        videos = {"unrestyled": gt.Videos(), "restyled": gt.Videos(restyle=restylers)}
        sims = [gt.read(stored(name, partial(make, videos=one, executor=executor))) for name, one in videos.items()]
        train = partial(gt.train, real, settings=replace(gt.Training(), steps=STEPS), twin=twin, scene=scene)
        policies = dict(zip(videos, ordered(train, [[sim] for sim in sims], executor), strict=True))
        for name, score in score_on(unseen, policies, twin, executor)["offline"].items():
            reaches = [round(one["error_mm"]) if one["closed"] else None for one in score["reach_by_episode"].values()]
            show(
                f"{name}: the policy's action error on real frames", score["action_error"], beside=f"reaches {reaches}"
            )


def study():
    kept("restyled.toml").write_text(STUDY)
    flags = ["--pixels", "--world-seed", WORLD, "--out", kept("restyled-study"), "--json"]
    output, seconds, _ = command("study", kept("restyled.toml"), *flags)
    summary = json.loads(output)
    for name, score in (summary["conditions"] | summary["second_question"]).items():
        show(
            f"study, {name}",
            share(score),
            beside=f"[{score['low']:.2f}, {score['high']:.2f}]; all took {seconds:.0f} s",
        )


if __name__ == "__main__":
    main(frames, study)
