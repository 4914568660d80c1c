"""Scans: a real mouse from photos, a stand-in's bench for a wrist camera, and the speed of drawing."""

import json
import os
from functools import partial

import mujoco
import numpy as np
from common import QUICK_FIT, command, cpu_seconds, data, kept, main, share, show, stored

import groundtrip as gt
from groundtrip.behavior.videos import Videos
from groundtrip.parallel import ordered, pool, processes
from groundtrip.rig.protocols import FINE_WIDTH
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.splats.cloud import Splats
from groundtrip.sim.render.splats.drawing import draw
from groundtrip.standin.recorder import record_dataset
from groundtrip.standin.room import photograph
from groundtrip.stats.borrowing import mmrv, pearson
from groundtrip.workflows.rigs import room_stand_in

MOUSE = 0.12  # Its length is not recorded. This is a usual one.
WORLD = int(os.environ.get("SEEDS", "1111"))
DEMOS, TRIALS = 10, 60
# The demos' twin, real demos, generated demos and training steps. The first two are compared.
POLICIES = (
    ("scan", 10, 80, 2000),
    ("plain", 10, 80, 2000),
    ("scan", 0, 80, 1500),
    ("scan", 10, 80, 300),
    ("scan", 5, 10, 1000),
    ("scan", 10, 30, 700),
    ("scan", 10, 0, 1000),
    ("scan", 3, 0, 700),
)
TASK = """version = 2
entities.mouse = {{ model = "{}", start = [[0.42, -0.15], [0.55, -0.05]], yaw = [-0.8, 0.8] }}
stages = [{{ move = "mouse", to = [0.48, 0.15] }}]
"""


def mouse():
    out = kept("mouse")
    output, seconds, memory = command(
        "scan", data("mouse-photos"), "--size", MOUSE, "--find-poses", "--out", out, "--json"
    )
    found = json.loads(output)
    beside = "{registered} of {photos} registered; {psnr_unmetered_db:.1f} dB with no exposure".format(**found)
    show("mouse: held-out photos at a quarter size, dB", found["psnr_db"], 25, beside=beside)
    show("mouse: its own pixels, dB", found["object_psnr_db"], beside=f"it measures {np.round(found['size_m'], 3)} m")
    show("mouse: time over 20 minutes", seconds / 1200, most=1, beside=f"{seconds:.0f} s")
    show("mouse: memory over 4 GB", memory / 4, most=1, beside=f"{memory:.1f} GB")
    picked()


def picked():
    spec = mujoco.MjSpec.from_file(str(kept("mouse") / "object.xml"))
    spec.body("object").add_freejoint()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1])
    state = mujoco.MjData(model := spec.compile())
    state.qpos[2:7] = [0.005, np.cos(0.05), np.sin(0.05), 0, 0]  # From 5 mm up, tilted by 6°.
    mujoco.mj_step(model, state, round(5 / model.opt.timestep))
    beside = f"at rest to {1000 * np.abs(state.qvel[:3]).max():.2f} mm/s"
    show("mouse: its tilt 5 s after a drop, degrees", np.degrees(np.arccos(min(state.xmat[1, 8], 1))), None, 2, beside)
    kept("mouse.toml").write_text(TASK.format("mouse"))
    flags = ["--model", data("../models/panda/panda.xml"), "--task", kept("mouse.toml"), "--count", 20]
    made = json.loads(command("generate", *flags, "--out", kept("mouse-demos"), "--json")[0])
    show("mouse: the Panda's yield", made["yield"], 0.5, beside=str(made["failures"]))


def drawing():
    """A table's worth of Gaussians of all sizes, all in view."""
    rng, count = np.random.default_rng(0), 100_000
    means, scales = rng.uniform(-0.25, 0.25, (count, 3)) * [1, 1, 0.1], rng.normal(np.log(0.002), 0.5, (count, 3))
    looks = rng.normal(1, 1, count), rng.random((count, 3)), rng.normal(0, 0.05, (count, 3, 3))
    splats = Splats(means, scales, rng.normal(size=(count, 4)), *looks)
    camera = Camera.looking(np.array([0.4, 0, 0.5]), np.zeros(3), 130.0, (160, 120))
    seconds = np.median([cpu_seconds(draw, splats, camera)[1] for _ in range(30)])
    show("100,000 Gaussians at 160x120: frames a second on one core", 1 / seconds, 20)


def room(name):
    return kept(f"room-{WORLD}") / name


def _prepared():
    rig = room_stand_in(WORLD)
    if not room("photos").exists():
        photograph(rig, room("photos"), WORLD)
    if not room("real").exists():
        record_dataset(rig, DEMOS, WORLD, room("real"), True)
    real = gt.read(room("real"))
    stored(room("plain"), lambda out: gt.fit(real, settings=QUICK_FIT).save(out))
    stored(
        room("bench"),
        lambda out: print(command("scan", room("photos"), "--twin", room("plain"), "--steps", 2000, "--out", out)[0]),
    )
    twins = {"plain": gt.Twin.load(room("plain")), "scan": gt.Twin.load(room("bench/twin"))}
    with pool(None) as executor:
        stored(
            room("scene"),
            lambda out: gt.save_scene(
                gt.reconstruct_scene(real, twins["plain"], executor=executor), real, twins["plain"], out
            ),
        )
        scene = gt.Scene.load(room("scene"))
        for name, twin in twins.items():
            settings, videos = gt.Generation(80, recovery=0.25, seed=WORLD), Videos(width=FINE_WIDTH)
            make = partial(gt.generate, real, twin, scene.task(twin), gt.Human(real, twin, scene), scene=scene)
            stored(room(f"sim-{name}"), partial(make, settings=settings, videos=videos, executor=executor))


def _successes(job):
    """On the stand-in, and in the twin with the scan."""
    source, real_count, sim_count, steps = job
    twin, real, sim = gt.Twin.load(room("bench/twin")), gt.read(room("real")), gt.read(room(f"sim-{source}"))
    policy = gt.train(
        real.only_episodes(range(real_count)) if real_count else None,
        [sim.only_episodes(range(sim_count))] if sim_count else [],
        gt.Training(steps=steps),
        twin=twin,
    )
    task, settings = gt.Scene.load(room("scene")).task(twin), gt.Evaluation(TRIALS, seed=WORLD)
    rigs = ((partial(room_stand_in, WORLD), room_stand_in(WORLD).task), (partial(gt.TwinRig, twin, task), task))
    row = [share(gt.evaluate_policies({"": policy}, *pair, settings).summary()["policies"][""]) for pair in rigs]
    print(" ", job, np.round(row, 2), flush=True)
    return row


def wrist():
    """Without the scan, the twin has the panorama that the wrist's own video gives."""
    _prepared()
    with processes(None) as executor:
        truth, predicted = np.array(list(ordered(_successes, POLICIES, executor))).T
    show("wrist policy: points that the scan gains", 100 * (truth[0] - truth[1]), 15, beside=f"of {TRIALS} trials each")
    show(
        "eight policies: r between the twin and the stand-in",
        pearson(truth, predicted),
        0.9,
        None,
        f"MMRV {mmrv(truth, predicted):.2f}",
    )


if __name__ == "__main__":
    main(drawing, mouse, wrist)
