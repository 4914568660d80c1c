"""Reading and generating much data, and starting quickly."""

import subprocess
import sys
import time

from common import QUICK_FIT, command, cpu_seconds, data, kept, main, show

import groundtrip as gt
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.parallel import processes
from groundtrip.standin.recorder import record_dataset


def reading():
    desk, seconds, peaks = gt.read(data("so101-desk")), [], []
    for times in (1, 10):
        write_lerobot(folder := kept(f"desk-{times}"), desk.episodes * times, desk, {})
        seconds.append(min(cpu_seconds(gt.read, folder)[1] for _ in range(3)))
        peaks.append(command("inspect", folder)[2])
    show("ten times so101-desk: time over once", seconds[1] / seconds[0], most=12, beside=f"{seconds[1]:.2f} s")
    show("its peak memory in `inspect`, over once", peaks[1] / peaks[0], most=3, beside=f"{peaks[1]:.2f} GB")


def generating():
    """CPU seconds for each kept demo of the conveyor, and the part that one process must do in order."""
    record_dataset(gt.conveyor_stand_in(0), 10, 0, kept("belt"), False)
    twin = gt.fit(real := gt.read(kept("belt")), settings=QUICK_FIT)
    scene = gt.reconstruct_scene(real, twin)
    job = (real, twin, scene.task(twin), gt.Human(real, twin, scene), kept("generated"))
    whole = cpu_seconds(gt.generate, *job, gt.Generation(200))[1] / 200
    with processes(2) as executor:
        own = cpu_seconds(gt.generate, *job, gt.Generation(1000), executor=executor)[1] / 1000
    show("the main process's share of generation", own / whole, beside=f"{whole:.3f} s for each demo")


def starting():
    def seconds(*words):
        began = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        return time.perf_counter() - began

    bare, ours = (min(seconds(*words) for _ in range(5)) for words in (("-c", ""), ("-m", "groundtrip", "--help")))
    show("--help: time over 0.5 s", ours / 0.5, most=1, beside=f"{ours:.2f} s; Python alone {bare:.2f} s")


if __name__ == "__main__":
    main(reading, generating, starting)
