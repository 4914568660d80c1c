"""Input past each stated limit is refused within 2 seconds, in a process that may use 3 GB."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import main, show

import groundtrip as gt
from groundtrip.data.formats.lerobot.writer import write_lerobot

MEMORY_CAP = 3 * 2**30
MOST_SECONDS = 2.0


def refused(name, *arguments, saying="limit"):
    """Show how long the command takes to exit with 2 and a message that holds `saying`."""

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))

    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    began = time.perf_counter()
    line = [sys.executable, "-m", "groundtrip", *map(str, arguments)]
    process = subprocess.run(line, capture_output=True, text=True, preexec_fn=cap_memory)
    seconds = time.perf_counter() - began
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode != 2 or saying not in process.stderr:
        sys.exit(f"{name} was not refused as expected (exit {process.returncode}): {process.stderr[-500:]}")
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    show(f"{name}: seconds to refuse", seconds, most=MOST_SECONDS, beside=f"{cpu_seconds:.2f} s of CPU")


def small_dataset(root, joints=6):
    angles = np.sin(np.arange(90)[:, None] / 20 + np.arange(joints))
    recording = gt.Recording((gt.Episode(0, angles, 0.99 * angles),), tuple(f"j{j}" for j in range(joints)), 30)
    write_lerobot(root, recording.episodes, recording, {})
    return root


def sparse_file(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def recordings():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        with h5py.File(folder / "long.hdf5", "w") as file:
            file.create_dataset("action", (10**10, 6), "f4", chunks=True)
            file.create_dataset("observations/qpos", (10**10, 6), "f4", chunks=True)
        refused("HDF5 of 120 billion numbers", "inspect", folder / "long.hdf5")

        block = pa.table({name: np.zeros(2_000_000, np.int8) for name in ("t", "cmd", "pos")})
        with pq.ParquetWriter(folder / "long.parquet", block.schema) as writer:
            for _ in range(17):
                writer.write_table(block)
        refused("Parquet log of 102 million numbers", "inspect", folder / "long.parquet")

        refused("257 joints", "inspect", small_dataset(folder / "wide", 257), saying="256")
        refused("CSV of 257 MB", "inspect", sparse_file(folder / "long.csv", 257 * 2**20))

        root = small_dataset(folder / "described")
        info = json.loads((root / "meta/info.json").read_text())
        (root / "meta/info.json").write_text(json.dumps(info | {"note": " " * 17 * 2**20}))
        refused("info.json of 17 MB", "inspect", root)
        (root / "meta/info.json").write_text("[" * 100_000)
        refused("info.json nested 100,000 deep", "inspect", root, saying="Cannot read")


def counts():
    with tempfile.TemporaryDirectory() as scratch:
        absent = Path(scratch) / "absent"
        out = ("--out", Path(scratch) / "out")
        for flag, command in (
            ("--count", ("generate", absent, "--twin", absent, *out)),
            ("--budget", ("generate", absent, "--twin", absent, *out)),
            ("--steps", ("train", "--real", absent, *out)),
            ("--trials", ("evaluate", absent, "--on", "standin")),
            ("--twin-trials", ("improve", absent, "--rollouts", absent, *out)),
            ("--demos", ("demo", *out)),
        ):
            refused(f"{flag} of a billion", *command, flag, 10**9)
        refused("--workers 513", "demo", *out, "--workers", 513, saying="512")


def trial_sheets():
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "trials.csv"
        for name, rows in (
            ("101 policies", (f"p{k},,1" for k in range(101))),
            ("1,001 slices", (f"p,s{k},1" for k in range(1001))),
            ("200,001 rows", ["p,,1"] * 200_000),
        ):
            path.write_text("\n".join(["policy,slice,success", *rows]))
            refused(f"Sheet of {name}", "compare", path)
        path.write_text("policy,success\na,1\nb,0\n")
        refused("Sequential budget of 401", "compare", path, "--budget", 401, saying="400")
        refused("Sheet of 51 MB", "compare", sparse_file(path, 51 * 2**20), saying="50 MB")


if __name__ == "__main__":
    main(counts, trial_sheets, recordings)
