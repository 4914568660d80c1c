"""World grounding on real recordings, beside the stock model, the lag filter and tuned `mujoco.sysid`."""

import contextlib
import io
from dataclasses import replace

import numpy as np
from common import QUICK_FIT, cpu_seconds, data, main, show
from sysid_baseline import TunedSysid
from threadpoolctl import threadpool_limits

import groundtrip as gt
from groundtrip.parallel import pool
from groundtrip.standin.recorder import record_commands, record_demos
from groundtrip.world.export import play_plain
from groundtrip.world.objects.tossed import stock_object
from groundtrip.world.replay import predict, rmse_deg
from groundtrip.world.servos.lag_filter import fit_filter

SYSID_FRAMES = 1500  # Of each episode. Only the sweeps are longer, and on all of them it takes over ten minutes.


def compare(name, seen, unseen, most=None, with_sysid=True):
    gt.fit(replace(seen, episodes=(seen.episodes[0].cut(0, 200),)))  # Compile before timing.
    twin, seconds = cpu_seconds(gt.fit, seen, settings=QUICK_FIT)
    fitting, episodes = twin.episodes_of(seen), twin.episodes_of(unseen)
    lag_filter = fit_filter(fitting, twin.fps)
    others = {
        "stock": predict(replace(twin.stock(), table=None), episodes),
        "filter": [lag_filter.predict(episode) for episode in episodes],
        "export": play_plain(twin, episodes),
    }
    if with_sysid:
        with threadpool_limits(1), contextlib.redirect_stdout(io.StringIO()):
            sysid, sysid_seconds = cpu_seconds(TunedSysid, twin, [e.cut(0, SYSID_FRAMES) for e in fitting])
        others["sysid"] = [sysid.predict(episode) for episode in episodes]
    errors = {key: rmse_deg(angles, episodes, twin.robot.scored) for key, angles in others.items()}
    with pool(None) as executor:
        found = gt.replay(unseen, twin, executor=executor).summary()
    show(
        f"{name}: error, degrees",
        found["rmse_deg"],
        most=most,
        beside=", ".join(f"{k} {v:.3f}" for k, v in errors.items()),
    )
    show(f"{name}: error over the filter's", found["rmse_deg"] / errors["filter"], most=0.8)
    beside = f"sysid {sysid.coverage([e.cut(0, SYSID_FRAMES) for e in episodes[:5]]):.2f}" if with_sysid else ""
    show(f"{name}: coverage of the 90% band", found["coverage"], 0.87, 0.93, beside)
    show(f"{name}: half-width over error", found["half_width_deg"] / found["rmse_deg"], most=2.5)
    if with_sysid:
        show(
            f"{name}: CPU time over sysid's",
            seconds / sysid_seconds,
            most=0.5,
            beside=f"{seconds:.1f} s, {sysid_seconds:.1f} s",
        )
    return seconds


def desk():
    seen, unseen, large = (gt.read(data("so101-desk"), arm="right", episodes=part) for part in ("0:4", "25:50", "0:50"))
    seconds = compare("desk, right", seen, unseen, most=0.5)
    growth = cpu_seconds(gt.fit, large, settings=QUICK_FIT)[1] / seconds
    frames = large.frames / seen.frames
    show(
        "desk, right: growth of time over growth of frames",
        growth / frames,
        most=1,
        beside=f"{frames:.1f} times the frames",
    )


def chess():
    compare("chess", *(gt.read(data("so101-chess"), episodes=part) for part in ("0:10", "10:20")))


def sweeps():
    """The first fold is the one that `fit` itself holds out. The others show how the figure depends on the motions."""
    motions = gt.read(data("so101-sweeps"))
    for fold in (3, 2, 1, 0):
        seen, unseen = (
            motions.only_episodes([k for k in range(12) if (k % 4 == fold) == side]) for side in (False, True)
        )
        compare(f"sweeps {fold}:12:4", seen, unseen, with_sysid=fold == 3)


def cube():
    stored, model = np.load(data("cube-tosses/tosses.npz")), data("cube-tosses/contactnets_cube.urdf")
    tosses = np.split(stored["state"].astype(float), stored["offsets"][1:-1])
    tracks = [
        gt.PoseTrack(t[:, 4:7], t[:, :4], 1 / float(stored["dt"]), np.append(t[0, 10:], t[0, 7:10])) for t in tosses
    ]
    with pool(None) as executor:
        twin = gt.fit_object(tracks[:64], model, QUICK_FIT, executor=executor)
    ours, stock = twin.score(tracks[300:]), stock_object(model, tracks[:64]).score(tracks[300:])
    for key, most in (("position_percent", 10), ("rotation_deg", 12)):
        show(f"cube: {key}", ours[key], most=most, beside=f"stock {stock[key]:.1f}")


def others():
    legs = np.load(data("go2-legs/traj_0.npz"))
    cases = {
        "go2": (gt.from_arrays(legs["des_dof_pos"], legs["dof_pos"], fps=200), "go2-legs/go2.xml", (20, 1.5)),
        "double pendulum": (gt.read(data("double-pendulum")), "double-pendulum/acrobot.urdf", None),
    }
    for name, (recording, model, gains) in cases.items():
        robot = gt.load_robot(recording.names, data(model), command=recording.command, gains=gains)
        errors = gt.fit(recording, robot).record["rmse_deg"]
        beside = ", ".join(f"{key} {value:.2f}" for key, value in errors.items() if value)
        show(f"{name}: error over the nominal model's", errors["twin"] / errors["stock"], most=0.5, beside=beside)


def excitation():
    """On the stand-in: twenty more seconds of `excite`'s trajectory, against as much more of ordinary demos."""
    for seed in (21, 22, 23):
        rig = gt.stand_in(seed)
        demos = record_demos(rig, 10, seed)
        seen = demos.only_episodes(range(8))
        twin = gt.fit(seen, settings=QUICK_FIT)
        played = record_commands(rig, [gt.excite(seen, twin).commands]).episodes[0]
        excited = replace(seen, episodes=(*seen.episodes, replace(played, index=8)))
        weak = [k for k, row in enumerate(twin.record["parameters"]) if row["in_use"] and row["status"] != "measured"]
        twins = [twin, *(gt.fit(more, settings=QUICK_FIT) for more in (demos, excited))]
        widths = [np.mean([one.record["parameters"][k]["remaining"] for k in weak]) for one in twins]
        beside = "before {:.2f}, more demos {:.2f}, excited {:.2f} of the prior".format(*widths)
        show(f"stand-in {seed}: weak widths, excited over more demos", widths[2] / widths[1], most=1, beside=beside)
        # Another operator's demos, at twice the pace: a motion that no fit saw.
        brisk = record_commands(rig, [episode.action[::2] for episode in record_demos(rig, 4, seed + 100).episodes])
        errors = [
            rmse_deg(predict(one, one.episodes_of(brisk)), one.episodes_of(brisk), one.robot.scored) for one in twins
        ]
        beside = "before {:.3f}, more demos {:.3f}, excited {:.3f} degrees".format(*errors)
        show(f"stand-in {seed}: error on faster motion, the same", errors[2] / errors[1], beside=beside)


if __name__ == "__main__":
    main(desk, chess, sweeps, cube, others, excitation)
