"""`run` and `demo` with their defaults, as a user starts them."""

import json
import tempfile
from functools import cache

from common import QUICK_FIT, command, data, first_release, main, show

import groundtrip as gt

SEED = 1201


def successes(name, trials, part, least=None):
    ours, alone = (trials["policies"][policy]["slices"][part] for policy in ("co_trained", "real_only"))
    beside = "{successes}/{trials}; ".format(**ours) + "real-only {successes}/{trials}".format(**alone)
    show(f"{name}, {part} the demonstrated region", ours["successes"] / ours["trials"], least, beside=beside)


@cache
def warm_up():
    """Each release compiles its loops on first use."""
    for source in (None, first_release()):
        with tempfile.TemporaryDirectory() as out:
            command("demo", "--out", out, "--demos", 2, "--count", 2, "--steps", 2, "--trials", 1, source=source)


def timed(name, scored, *words):
    """Today's summary, after a comparison with the first release's."""
    warm_up()
    results = []
    for source in (None, first_release()):
        with tempfile.TemporaryDirectory() as out:
            output, seconds, memory = command(name, *words, "--out", out, "--seed", SEED, "--json", source=source)
        results.append((json.loads(output), seconds, memory))
    (summary, seconds, memory), (first, first_seconds, _) = results
    beside = f"{seconds:.0f} s and {first_seconds:.0f} s"
    show(f"{name}: time over the first release's", seconds / first_seconds, most=0.45, beside=beside)
    show(f"{name}: memory over 3 GB", memory / 3, most=1, beside=f"{memory:.2f} GB")
    for part in ("inside", "outside"):
        successes(f"{name}: first release", first[scored], part)
        successes(f"{name}: success", summary[scored], part, 0.8)
    return summary


def run():
    summary = timed("run", "evaluate", data("so101-chess"))
    errors = summary["fit"]["rmse_deg"]
    show("run: error over the stock model's", errors["twin"] / errors["stock"], most=1 / 3, beside=str(errors))
    show("run: demos reconstructed", summary["reconstruct"]["reconstructed"], least=18)
    show("run: demos that replay", summary["reconstruct"]["replay_successes"], least=16)
    show("run: demos generated", summary["generate"]["kept"], least=500)


def demo():
    timed("demo", "evaluate_standin")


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
    flags = ["--episodes", "0:3", "--model", data("../models/panda"), "--no-cameras", "--seed", SEED, "--json"]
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
