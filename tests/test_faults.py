"""Dead workers, killed processes and full disks."""

import os
import signal
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

import groundtrip as gt
from groundtrip import progress, storage
from groundtrip.cli import execute

KILLED_AT_A_RENAME = """
import os, pathlib, sys
from groundtrip import storage
rename, left = pathlib.Path.rename, [int(sys.argv[2])]
def dying(self, target):
    left[0] -= 1
    return rename(self, target) if left[0] else os.kill(os.getpid(), 9)
pathlib.Path.rename = dying
with storage.new_folder(pathlib.Path(sys.argv[1]), "twin") as (staged, _):
    (staged / "a").write_text("new")
"""


@pytest.mark.parametrize("rename", [1, 2])
def test_what_a_killed_write_was_replacing_comes_back(tmp_path, rename):
    with storage.new_folder(tmp_path / "out", "twin") as (staged, _):
        (staged / "a").write_text("old")
    assert subprocess.call([sys.executable, "-c", KILLED_AT_A_RENAME, tmp_path / "out", str(rename)]) == -signal.SIGKILL
    with pytest.raises(KeyboardInterrupt), storage.new_folder(tmp_path / "out", "twin"):
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.rglob("a")] == [(tmp_path / "out/a").read_text()] == ["old"]


def test_two_commands_never_write_one_folder(tmp_path):
    with storage.new_folder(tmp_path / "out", "twin") as (staged, _):
        with pytest.raises(gt.GroundtripError, match="Another command"), storage.new_folder(tmp_path / "out", "twin"):
            pass
        (staged / "a").write_text("first")
    assert (tmp_path / "out/a").exists()


def test_a_full_disk_leaves_the_old_output(dataset, tmp_path):
    words = ["mix", str(dataset), str(dataset), "--real-share", "0.5", "--out", str(tmp_path / "out")]
    assert execute(words) == 0
    before = storage.digest(tmp_path / "out")
    code = (
        "import resource as r, groundtrip.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (9999, 9999)); "
        f"exit(c.execute({words}))"
    )
    done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert (done.returncode, "disk space" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert (storage.digest(tmp_path / "out"), len(list(tmp_path.iterdir()))) == (before, 1)


def test_a_cluster_that_loses_a_worker_gives_the_local_episodes(cli, dataset, twin_folder, tmp_path):
    (tmp_path / "task.toml").write_text(
        "[object]\nsize = [0.024, 0.024, 0.024]\n[start]\nregion = [[0.2, 0.05], [0.24, "
        "0.1]]\n[goal]\nregion = [[0.2, -0.08]]\n"
    )
    words = [
        "generate",
        dataset,
        "--twin",
        twin_folder,
        "--task",
        tmp_path / "task.toml",
        "--behavior",
        "planner",
        "--count",
        "60",
    ]
    cli(*words, "--out", tmp_path / "local")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        victims = client.run(os.getpid)

        def kill(label, done, total):
            busy = [worker for worker, jobs in client.processing().items() if jobs] if done == 1 else []
            if busy and len(victims) == 2:
                os.kill(victims.pop(busy[0]), signal.SIGKILL)

        with progress.listening(kill):
            cli(*words, "--out", tmp_path / "cluster", "--scheduler", cluster.scheduler_address)
    assert len(victims) == 1
    local, remote = (gt.read(tmp_path / name).provenance()["sha256"] for name in ("local", "cluster"))
    assert local == remote
