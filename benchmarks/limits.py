"""Input past each stated limit is refused within 2 seconds, in a process that may use 3 GB."""

import json
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import main, show
from PIL import Image

import groundtrip as gt
from groundtrip.data.formats.lerobot.writer import EpisodeWithVideo, write_lerobot
from groundtrip.data.formats.video import encode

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


def small_recording(joints=6, frames=90):
    angles = np.sin(np.arange(frames)[:, None] / 20 + np.arange(joints))
    return gt.Recording((gt.Episode(0, angles, 0.99 * angles),), tuple(f"j{j}" for j in range(joints)), 30)


def small_dataset(root, joints=6):
    recording = small_recording(joints)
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

        block = pa.table({"note": pa.array([bytes(2**20)] * 100)})
        with pq.ParquetWriter(folder / "packed.parquet", block.schema, use_dictionary=False) as writer:
            for _ in range(21):
                writer.write_table(block)
        refused("Parquet log that unpacks to 2.1 GB", "inspect", folder / "packed.parquet")

        (folder / "wide.csv").write_text("\n".join([",".join(f"c{k}" for k in range(5200)), "0," * 5200]))
        refused("CSV of 5,200 columns", "inspect", folder / "wide.csv")
        refused("257 joints", "inspect", small_dataset(folder / "wide", 257), saying="256")
        refused("CSV of 257 MB", "inspect", sparse_file(folder / "long.csv", 257 * 2**20))

        root = small_dataset(folder / "described")
        out = ("--out", folder / "out")
        refused("A mix of 10,000 copies", "mix", root, root, "--real-share", 0.9999, *out)
        large = sparse_file(folder / "calibration.json", 17 * 2**20)
        refused("Calibration of 17 MB", "fit", root, "--calibration", large, *out)
        sparse_file(root / "meta/stats.json", 17 * 2**20)
        refused("stats.json of 17 MB", "run", root, *out)
        sparse_file(root / "groundtrip.json", 257 * 2**20)
        refused("groundtrip.json of 257 MB", "inspect", root)
        info = json.loads((root / "meta/info.json").read_text())
        (root / "meta/info.json").write_text(json.dumps(info | {"note": " " * 17 * 2**20}))
        refused("info.json of 17 MB", "inspect", root)
        (root / "meta/info.json").write_text("[" * 100_000)
        refused("info.json nested 100,000 deep", "inspect", root, saying="Cannot read")


def pictures():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        out = ("--out", folder / "out")
        recording = replace(small_recording(frames=2), filmed={"observation.images.top": (4098, 4098)})
        black = np.zeros((2, 4098, 4098, 3), np.uint8)
        videos = dict.fromkeys(recording.filmed, encode(black, 30, "h264"))
        episode = EpisodeWithVideo(recording.episodes[0], videos, dict.fromkeys(recording.filmed, black[:, :8, :8]))
        write_lerobot(folder / "filmed", [episode], recording, {})
        refused("Video of 4098x4098, in mix", "mix", folder / "filmed", folder / "filmed", "--real-share", 0.5, *out)
        refused("Video of 4098x4098, in run", "run", folder / "filmed", *out)

        Image.new("1", (8000, 8000)).save(folder / "picture.png")
        rows = small_dataset(folder / "rows") / "data/chunk-000/file-000.parquet"
        cells = pa.array([{"bytes": (folder / "picture.png").read_bytes(), "path": ""}] * 90)
        pq.write_table(pq.read_table(rows).append_column("observation.images.top", cells), rows)
        refused("PNG of 8000x8000 in the rows", "fit", folder / "rows", *out)

        with h5py.File(folder / "filmed.hdf5", "w") as file:
            file.update({"action": np.eye(6), "observations/qpos": np.eye(6)})
            file.create_dataset("observations/images/top", (6, 50_000, 50_000, 3), "u1", chunks=True)
        refused("HDF5 pictures of 50,000x50,000", "fit", folder / "filmed.hdf5", *out)


def typed_files():
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "file.toml"
        out = ("--out", Path(scratch) / "out")
        commands = {
            "Task": ("generate", "--robot", "so101", "--task", path, *out),
            "Mapping": ("inspect", small_dataset(Path(scratch) / "set"), "--mapping", path),
            "Robot": ("evaluate", "policy", "--on", path),
            "Study": ("study", path, *out),
        }
        stage = '{ move = "e0", to = [0.2, 0] }'
        task = f"version = 2\nstages = [{stage}]\n"
        entities = "".join(f"entities.e{k} = {{ sphere = 0.02, start = [0.2, 0] }}\n" for k in range(13))
        corners = f"entities.e0 = {{ sphere = 0.02, start = {[[0.2, 0]] * 101} }}"
        joints = "".join(f'joints.j{k}.state = "j{k}"\n' for k in range(257))
        for kind, name, text, saying in (
            *((kind, "over 1 MB", "#" * 2**20 + "\n", "megabyte") for kind in commands),
            ("Task", "13 entities", task + entities, "more than 12"),
            ("Task", "13 stages", f"version = 2\nstages = [{', '.join([stage] * 13)}]", "1 to 12"),
            ("Task", "301 seconds", task + "seconds = 301", "to 300"),
            ("Task", "101 corners", task + corners, "corners"),
            ("Task", "9 distractors", "distractors = 9", "0 to 8"),
            ("Mapping", "257 joints", joints, "256"),
            ("Robot", "601 seconds", 'run = "out"\nseconds = 601\nrobot.type = "standin"', "to 600"),
            ("Study", "100,001 simulated demos", "sim_demos = 100001", "to 100000"),
        ):
            path.write_text(text)
            refused(f"{kind} file of {name}", *commands[kind], saying=saying)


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
        with zipfile.ZipFile(path.with_suffix(".xlsx"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
            book.writestr("xl/worksheets/sheet1.xml", bytes(201 * 2**20))
        refused("Workbook that unpacks to 201 MB", "compare", path.with_suffix(".xlsx"), saying="200 MB")


if __name__ == "__main__":
    main(counts, trial_sheets, recordings, pictures, typed_files)
