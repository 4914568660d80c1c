"""Dead workers, killed processes and full disks."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
from distributed import Client, LocalCluster

import groundtrip as gt
from groundtrip import progress, storage
from groundtrip.behavior.generate import Generator
from groundtrip.cli import execute
from groundtrip.cluster import cluster as on_cluster
from groundtrip.data.formats.lerobot import layouts
from groundtrip.parallel import alone
from groundtrip.sim.task import TaskWrapper
from groundtrip.storage.parts import parts_of
from groundtrip.workflows.runs.run_folder import open_run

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


STACK = Path(__file__).parents[1] / "examples/tasks/so101/stack.toml"


@pytest.fixture
def small_parts(monkeypatch):
    """Returns the numbers of the attempts that are made."""
    made, attempt = [], Generator.attempt
    monkeypatch.setattr("groundtrip.behavior.generate.BATCH", 2)
    monkeypatch.setattr(layouts, "EPISODES_PER_FILE", 3)
    monkeypatch.setattr(Generator, "attempt", lambda self, numbers: made.extend(numbers) or attempt(self, numbers))
    return made


def test_an_interrupted_generate_goes_on_from_its_episodes(cli, small_parts, tmp_path):
    words = ["generate", "--robot", "so101", "--task", STACK, "--count", 7, "--workers", 1]

    def interrupt(label, done, total):
        if (label, done) == ("Generating demos", 5):
            raise KeyboardInterrupt

    def stop_early():
        with progress.listening(interrupt), pytest.raises(SystemExit):
            cli(*words, "--out", tmp_path / "sim")
        small_parts.clear()

    cli(*words, "--out", tmp_path / "unbroken")
    stop_early()
    assert not (tmp_path / "sim").exists()
    [damaged] = tmp_path.glob(".sim*/*/attempts-2")
    damaged.write_bytes(damaged.read_bytes()[:-100])
    cli(*words, "--out", tmp_path / "sim")
    assert small_parts == [2, 3, 6, 7]
    assert storage.digest(tmp_path / "sim") == storage.digest(tmp_path / "unbroken")
    assert {path.name for path in tmp_path.iterdir()} == {"sim", "unbroken"}

    stop_early()
    cli(*words, "--out", tmp_path / "sim", "--spread", 0.01)
    assert small_parts[0] == 0


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_workers_that_see_no_files_give_the_same_dataset(small_parts, tmp_path, version):
    class Elsewhere(Executor):
        def submit(self, work, *arguments):
            before = sorted(tmp_path.rglob("*"))
            unseen = mock.Mock(side_effect=FileNotFoundError)
            with mock.patch.object(Path, "resolve", unseen), mock.patch.object(Path, "write_bytes", unseen):
                (future := Future()).set_result(work(*arguments))
            assert before == sorted(tmp_path.rglob("*"))
            return future

    twin = gt.stock_twin()
    job = (None, twin, task := gt.load_task(STACK, twin), gt.TaskPlanner(twin, task))
    for name, executor in (("here", None), ("elsewhere", Elsewhere())):
        gt.generate(*job, tmp_path / name, gt.Generation(4, version=version), executor=executor)
    assert storage.digest(tmp_path / "here") == storage.digest(tmp_path / "elsewhere")
    assert [len(gt.read(tmp_path / "here").episodes), len(list(tmp_path.glob("here/data/*/*")))] == [
        4,
        2 + 2 * (version == "v2.1"),
    ]


def test_a_scenario_of_the_users_own_type_reaches_the_preview(small_parts, tmp_path):
    class Own(gt.Scenario):
        pass

    class OwnTask(TaskWrapper):
        def draw(self, rng, spread):
            return Own(**vars(self.task.draw(rng, spread)))

    def preview(rig, examples, summary):
        return type(examples[0].scenario).__name__

    twin = gt.stock_twin()
    task = gt.load_task(STACK, twin)
    gt.generate(
        None, twin, OwnTask(task), gt.TaskPlanner(twin, task), tmp_path / "sim", gt.Generation(1), preview=preview
    )
    assert (tmp_path / "sim/preview.html").read_text() == "Own"


def test_a_rerun_keeps_the_parts_of_its_first_stage(tmp_path):
    def interrupted():
        with parts_of(folder.path / "sim", "key") as parts:
            list(parts.made(lambda job: ({}, {}), [("first", 1)], None))
            raise KeyboardInterrupt

    with open_run(tmp_path / "run") as folder:
        folder.stage("generate", 1, [], dict)
        folder.finish("")
    with pytest.raises(KeyboardInterrupt), open_run(tmp_path / "run") as folder:
        folder.stage("generate", 2, [], interrupted)
    assert list(tmp_path.rglob("first"))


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

        def kill():
            while len(victims) == 2 and client.status == "running":
                if busy := [worker for worker, jobs in client.processing().items() if jobs]:
                    os.kill(victims.pop(busy[0]), signal.SIGKILL)
                time.sleep(0.2)

        threading.Thread(target=kill, daemon=True).start()
        cli(*words, "--out", tmp_path / "cluster", "--scheduler", cluster.scheduler_address)
    assert len(victims) == 1
    local, remote = (gt.read(tmp_path / name).provenance()["sha256"] for name in ("local", "cluster"))
    assert local == remote


def test_only_a_lone_job_on_a_cluster_tells_its_progress(tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    heard = queue.Queue()
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, local_directory=tmp_path, **options) as workers,
        on_cluster(workers.scheduler_address) as executor,
        progress.listening(lambda *told: heard.put(told)),
    ):
        executor.submit(progress.advance, "One of many", 1, 2).result()
        alone(partial(progress.advance, "Fitting Gaussians", 1, 2), executor)
        assert heard.get(timeout=30) == ("Fitting Gaussians", 1, 2)
