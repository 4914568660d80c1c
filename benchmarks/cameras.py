"""Camera grounding: on real footage, where color thresholds give the references, and on the stand-in."""

import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from common import QUICK_FIT, command, cpu_seconds, data, main, show
from scipy.ndimage import label
from scipy.spatial.transform import Rotation
from torch import nn

import groundtrip as gt
from groundtrip.arrays import stream
from groundtrip.behavior.generate import Generator
from groundtrip.behavior.videos import restyled
from groundtrip.data.formats.video import read_frames
from groundtrip.parallel import ordered, pool
from groundtrip.reconstruct.carries import find_demos
from groundtrip.reconstruct.replay import replay_rig
from groundtrip.rig.inputs import resized
from groundtrip.sim.twin_rig import QPOS
from groundtrip.standin.recorder import record_dataset
from groundtrip.workflows.footage import learn_restyling
from groundtrip.world.cameras.evidence import overlap

FIXED = "observation.images.secondary_0"


@cache
def fitted():
    """Fitted to the even episodes, so the odd ones are held out."""
    even = gt.read(data("so100-video"), episodes="0:20:2")
    return even, *cpu_seconds(gt.fit, even)


def view_of(twin, episode):
    """The camera was moved between episodes 4 and 5."""
    return next(v for v in twin.views if v.name == FIXED and (v.episodes[0] < 5) == (episode.index < 5))


def green(pictures):
    red, green, blue = np.moveaxis(pictures.astype(int), -1, 0)
    return (green > red + 4) & (green > blue + 8) & (green > 40)


def orange(picture):
    """The centre of the object, or None if it is hidden."""
    red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
    patches, count = label((red > 120) & (red > 1.9 * green) & (red > 3 * blue))
    pixels = np.argwhere(patches == 1 + np.argmax(np.bincount(patches.ravel())[1:])) if count else []
    return pixels.mean(axis=0)[::-1] + 0.5 if len(pixels) > 25 else None


def footage():
    (_, twin, seconds), everything = fitted(), gt.read(data("so100-video"))
    episodes, places = twin.episodes_of(everything), [view for view in twin.views if view.name == FIXED]
    show("fit: CPU time over 3 minutes", seconds / 180, most=1, beside=f"{seconds:.0f} s")
    show("places of the fixed camera", len(places), 2, 2, beside=str([view.episodes for view in places]))
    show("its lag, frames", places[0].camera.latency * twin.fps, beside="the recording's notes say 4 to 5")
    demos, rendered, real = find_demos(twin, episodes)[0], [], []
    for episode, demo in list(zip(episodes, demos, strict=True))[1::2]:
        studio, frames = (
            replay_rig(twin, [demo.scenario]).studio(replace(demo.scenario, items=())),
            range(10, len(episode), 15),
        )
        qpos = np.tile(studio.qpos, (len(episode), 1))
        twin.robot.set_pose(qpos, episode.state)
        printed = np.append((studio.labels[:-1] == 1) & (studio.model.geom_rgba[:, :3].sum(axis=1) > 0.7), False)
        rendered += [printed[shot.geoms] for shot in studio.clip(view_of(twin, episode), qpos, twin.fps, 0, frames)]
        real += list(green(read_frames(episode, FIXED, None, frames)))
    show("held-out overlap of the arm's printed parts", overlap(rendered, real), least=0.7)
    misses = np.array(
        [
            np.linalg.norm(view_of(twin, e).camera.project(demo.carries[0].item.position)[:2] - seen)
            if (seen := orange(read_frames(e, FIXED, None, [0])[0])) is not None
            else np.inf
            for e, demo in zip(episodes, demos, strict=True)
        ]
    )
    beside = f"median {np.median(misses):.1f} px; held out {(misses[1::2] < 10).sum()}/10"
    show("first frames with the object within 10 pixels", (misses < 10).sum(), least=16, beside=beside)


class Locator(nn.Module):
    """Finds the object and the tool as the peaks of two heat maps."""

    def __init__(self):
        super().__init__()
        layers = [nn.Conv2d(3, 16, 4, 2, 1), *(nn.Conv2d(16, 16, 3, 1, d, d) for d in (1, 2, 4))]
        self.layers = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())), nn.Conv2d(16, 2, 1))
        self.grid = (torch.cartesian_prod(torch.arange(30.0), torch.arange(40.0)).flip(1) + 0.5) * 8

    def forward(self, pictures):
        return self.layers((torch.from_numpy(pictures).permute(0, 3, 1, 2) - 110.0) / 50).flatten(2).log_softmax(2)

    def learn(self, pictures, places):
        torch.set_num_threads(1)
        optimizer, rng = torch.optim.Adam(self.parameters()), np.random.default_rng(0)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=1200)
        for rows in rng.integers(len(pictures), size=(1200, 32)):
            wanted = (-((self.grid - torch.tensor(places[rows]).float()[:, :, None]) ** 2).sum(3) / 50).softmax(2)
            optimizer.zero_grad()
            (-(wanted * self(pictures[rows])).sum(2).mean()).backward()
            optimizer.step()
            schedule.step()
        return self

    def locate(self, pictures):
        with torch.no_grad():
            return ((4 * self(pictures)).softmax(2) @ self.grid).numpy()


def randomized(view, rng):
    """Randomization alone: any colors, light and blotchy background, and nothing taken from the footage."""
    colors = {name: rng.uniform(0, 255, 3) for name in ("item", "container", "arm")}
    blotches = rng.integers(0, 256, (*rng.integers(2, 12, 2), 3), np.uint8)
    return replace(view.raw(), colors=colors, backdrop=blotches, noise=3.0, blur=0.5).varied(rng, 2.0)


def transfer():
    """The tool's reference is the fitted projection, since no threshold finds it; the object's is its color."""
    even, twin, _ = fitted()
    scene = gt.reconstruct_scene(even, twin)
    task, arm, restyle = (
        scene.task(twin),
        twin.robot.arms[0],
        learn_restyling(even, twin)[0].get(FIXED, lambda clip: clip),
    )
    attempts = Generator(twin, task, gt.Human(even, twin, scene), gt.Generation(seed=3)).attempt(range(140))
    looks = {
        "raw": lambda view, rng: view.raw().varied(rng, 1.0),
        "randomized": randomized,
        "grounded": lambda view, rng: view.varied(rng, 1.0),
        "restyled": lambda view, rng: view.varied(rng, 1.0),
    }
    rig, sets = gt.TwinRig(twin, task), {name: ([], []) for name in looks}
    for number, attempt in enumerate(attempt for attempt in attempts if attempt.episode):
        studio, qpos = rig.studio(attempt.scenario), attempt.episode.extras[QPOS]
        place, frames = (
            [view for view in twin.views if view.name == FIXED][number % 2],
            np.arange(number % 12, len(qpos), 12),
        )
        for name, look in looks.items():
            view = look(place, stream(0, "look", number))
            shots = list(
                studio.clip(replace(view, camera=replace(view.camera, latency=0.0)), qpos, twin.fps, number, frames)
            )
            clip = np.array([shot.color for shot in shots])
            clip = (
                restyled(clip, np.array([studio.labels[s.geoms] for s in shots]), restyle)
                if name == "restyled"
                else clip
            )
            sets[name][0].extend(map(resized, clip))
            sets[name][1].extend(
                view.camera.project(np.stack([qpos[frames, 6:9], arm.poses(qpos[frames, :6])[0]], axis=1))[..., :2]
            )

    pictures, places = [], []
    for episode in twin.episodes_of(gt.read(data("so100-video"), episodes="1:20:2")):
        camera, frames = view_of(twin, episode).camera, np.arange(0, len(episode), 6)
        tools = camera.project(arm.poses(episode.state_at(frames - camera.latency * twin.fps))[0])[:, :2]
        for picture, tool in zip(read_frames(episode, FIXED, None, frames), tools, strict=True):
            if (seen := orange(picture)) is not None and (tool > 0).all():
                pictures.append(resized(picture))
                places.append([seen, tool])
    torch.manual_seed(0)
    jobs = [(Locator(), *map(np.array, pair)) for pair in sets.values()]
    with pool(None) as executor:
        locators = dict(zip(sets, ordered(lambda job: job[0].learn(*job[1:]), jobs, executor), strict=True))
    errors = {
        name: np.linalg.norm(one.locate(np.array(pictures)) - places, axis=2).mean(axis=0)
        for name, one in locators.items()
    }
    for name, error in errors.items():
        beside = f"object {error[0]:.1f} px, tool {error[1]:.1f} px"
        show(
            f"transfer, {name}: error over raw",
            error.mean() / errors["raw"].mean(),
            most=0.5 if name == "grounded" else None,
            beside=beside,
        )


def _on_the_stand_in(seed):
    rig = gt.stand_in(seed)
    with tempfile.TemporaryDirectory() as folder:
        record_dataset(rig, 5, seed, Path(folder), with_camera=True)
        recording = gt.read(folder)
        twin = gt.fit(recording, settings=QUICK_FIT)
    if not twin.views:
        return np.full(5, np.inf)
    found, truth, readings = (
        twin.views[0].camera,
        rig.camera.truth,
        np.concatenate([e.state for e in recording.episodes]),
    )
    true_angles = rig.joint_map.to_sim(readings) - rig._hidden.zeros
    zeros = np.degrees(twin.joint_map.to_sim(readings) - true_angles).mean(axis=0)[:5]
    turn = np.degrees(Rotation.from_matrix(found.rotation @ truth.rotation.T).magnitude())
    return (
        100 * np.linalg.norm(found.position - truth.position),
        turn,
        np.abs(zeros[:4]).max(),
        abs(zeros[4]),
        abs(found.latency - truth.latency) * rig.fps,
    )


def standin(seeds=range(41, 46)):
    with pool(None) as executor:
        errors = np.array(list(ordered(_on_the_stand_in, seeds, executor)))
    for name, column in zip(
        (
            "position, cm",
            "rotation, degrees",
            "four joint zeros, degrees",
            "the roll's zero, degrees",
            "latency, frames",
        ),
        errors.T,
        strict=True,
    ):
        show(f"stand-in, worst error of {name}", column.max(), most=1, beside=str(column.round(2)))


def run():
    with tempfile.TemporaryDirectory() as out:
        output, seconds, memory = command(
            "run", data("so100-video"), "--out", out, "--count", 200, "--trials", 100, "--json"
        )
    scores = {name: score["slices"] for name, score in json.loads(output)["evaluate"]["policies"].items()}
    show("run with cameras: time over 30 minutes", seconds / 1800, most=1, beside=f"{seconds:.0f} s")
    show("run with cameras: memory over 6 GB", memory / 6, most=1, beside=f"{memory:.1f} GB; {scores}")


if __name__ == "__main__":
    main(footage, transfer, standin, run)
