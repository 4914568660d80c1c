"""Each job on a local Dask cluster that loses a worker halfway, beside the same job on threads."""

import json
import os
import signal
import threading
import time
from pathlib import Path

from common import command, data, kept, main, show, stored
from distributed import Client, LocalCluster

import groundtrip as gt
from groundtrip import storage

TASKS = Path(__file__).parents[1] / "examples/tasks/so101"
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def compare(name, outcome, *words, busy_s=2.0):
    """`outcome` reads a result from the output's folder and its JSON. A worker dies after `busy_s` of work."""
    local, seconds, _ = command(*words, "--out", kept(f"{name}-local"), "--json")
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        pids, killed, done = client.run(os.getpid), [], threading.Event()

        def kill():
            worked = 0.0
            while not killed and not done.wait(0.2):
                busy = [worker for worker, jobs in client.processing().items() if jobs]
                worked += 0.2 * bool(busy)
                if busy and worked > busy_s:
                    os.kill(pids[busy[0]], signal.SIGKILL)
                    killed.append(time.time())

        threading.Thread(target=kill, daemon=True).start()
        remote, on_dask, _ = command(
            *words, "--out", kept(f"{name}-dask"), "--json", "--scheduler", cluster.scheduler_address
        )
        done.set()
    ours, theirs = outcome(kept(f"{name}-local"), json.loads(local)), outcome(kept(f"{name}-dask"), json.loads(remote))
    show(
        f"{name}: the same result with a worker lost",
        bool(killed) and ours == theirs,
        1,
        beside=f"{seconds:.0f} s, and {on_dask:.0f} s on Dask",
    )


def episodes(folder, _):
    return gt.read(folder).provenance()["sha256"]


def mpc():
    compare(
        "mpc", episodes, "generate", "--robot", "so101", "--task", TASKS / "peg.toml", "--behavior", "mpc", "--count", 4
    )


def advise():
    small = ("--demos", 5, "--count", 20, "--steps", 100, "--trials", 2)
    run = stored("cluster-run", lambda out: command("demo", "--out", out, *small))
    only = ("--only", "sense", "--trials", 20)
    compare("advise", lambda _, found: [(row["name"], row["gain"]) for row in found["changes"]], "advise", run, *only)


def scan():
    words = ("scan", data("mouse-photos"), "--bench", "--steps", 200, "--pixels", 128)
    compare("scan", lambda _, found: found["psnr_db"], *words)


def restyling():
    flags = (data("so100-video"), "--episodes", "5:15")
    run = stored("so100-run", lambda out: command("run", *flags, "--out", out))
    held_out = ",".join(map(str, storage.read_json(run / "summary.json")["offline"]["episodes"]))
    words = ("generate", *flags, "--hold-out", f"episode={held_out}", "--twin", run, "--scene", run / "scene")
    small = ("--count", 2, "--video-width", 96, "--restyler", "filter")
    compare("restyling", lambda folder, _: storage.digest(folder / "videos"), *words, *small, busy_s=6)


if __name__ == "__main__":
    main(mpc, advise, scan, restyling)
