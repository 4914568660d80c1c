"""`run` and `demo` with their defaults, as a user starts them."""

import json
import tempfile

from common import QUICK_FIT, command, data, main, show

import groundtrip as gt


def successes(name, trials, part, least=None):
    ours, alone = (trials["policies"][policy]["slices"][part] for policy in ("co_trained", "real_only"))
    beside = "{successes}/{trials}; ".format(**ours) + "real-only {successes}/{trials}".format(**alone)
    show(f"{name}, {part} the demonstrated region", ours["successes"] / ours["trials"], least, beside=beside)


def run():
    with tempfile.TemporaryDirectory() as out:
        output, seconds, memory = command("run", data("so101-chess"), "--out", out, "--seed", 11, "--json")
    summary = json.loads(output)
    errors = summary["fit"]["rmse_deg"]
    show("run: time over 5 minutes", seconds / 300, most=1, beside=f"{seconds:.0f} s")
    show("run: memory over 3 GB", memory / 3, most=1, beside=f"{memory:.2f} GB")
    show("run: error over the stock model's", errors["twin"] / errors["stock"], most=1 / 3, beside=str(errors))
    show("run: demos reconstructed", summary["reconstruct"]["reconstructed"], least=18)
    show("run: demos that replay", summary["reconstruct"]["replay_successes"], least=16)
    show("run: demos generated", summary["generate"]["kept"], least=500)
    for part in ("inside", "outside"):
        successes("run: success in the twin", summary["evaluate"], part, 0.8)


def demo():
    with tempfile.TemporaryDirectory() as out:
        output, seconds, _ = command("demo", "--out", out, "--seed", 11, "--json")
    show("demo: time over 3 minutes", seconds / 180, most=1, beside=f"{seconds:.0f} s")
    for part in ("inside", "outside"):
        successes("demo: success on the stand-in", json.loads(output)["evaluate_standin"], part)


def replays():
    for name, arm in (
        ("so101-chess", "both"),
        ("so101-chess-messy", "both"),
        ("so101-desk", "left"),
        ("so101-desk", "right"),
    ):
        recording = gt.read(data(name), arm=arm)
        found = gt.reconstruct_scene(recording, gt.fit(recording, settings=QUICK_FIT)).summary()
        beside = "{replay_successes} of {episodes}, {reconstructed} reconstructed".format(**found)
        show(
            f"{name}, {arm}: whole demos",
            found["replay_successes"] / found["episodes"],
            None if arm == "right" else 0.7,
            beside=beside,
        )
        for key in ("refined", "unrefined", "stock_unrefined"):
            carries, total = found["carries"][key], found["carries"]["detected"]
            beside = f"{carries['successes']}/{total}, placed within {carries['median_placing_error_mm']:.1f} mm"
            show(
                f"{name}, {arm}: carries, {key}",
                carries["successes"] / total,
                0.9 if key == "refined" else None,
                beside=beside,
            )


def franka():
    flags = ["--episodes", "0:3", "--model", data("../models/panda"), "--no-cameras", "--seed", 11, "--json"]
    with tempfile.TemporaryDirectory() as out:
        output, seconds, memory = command("run", data("franka-tabletop"), *flags, "--out", out)
    summary = json.loads(output)
    show("franka: seconds", seconds, beside=f"{memory:.2f} GB")
    show("franka: demos that replay", summary["reconstruct"]["replay_successes"], least=2, beside="of 3")
    show("franka: demos generated", summary["generate"]["kept"], least=500)
    show("franka: yield", summary["generate"]["yield"])
    for part in ("inside", "outside"):
        successes("franka: success in the twin", summary["evaluate"], part)


if __name__ == "__main__":
    main(run, demo, replays, franka)
