import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from tutorial import SMALL, follow

import groundtrip as gt
from groundtrip.cli import execute
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.standin.recorder import record_dataset, record_demos

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _no_downloads(tmp_path_factory):
    """Menagerie's models are looked for in an empty folder, unless a test lays one out."""
    os.environ["MENAGERIE_ROOT"] = str(tmp_path_factory.mktemp("menagerie"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("GROUNDTRIP_DATA"):
        pytest.skip("GROUNDTRIP_DATA does not name the folder of real recordings")
    return Path(os.environ["GROUNDTRIP_DATA"])


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Eight stand-in demos, stored as LeRobot would store them."""
    root, demos = tmp_path_factory.mktemp("standin") / "dataset", record_demos(gt.stand_in(3), 8)
    write_lerobot(root, demos.episodes, demos, {})
    return root


@pytest.fixture(scope="session")
def recording(dataset):
    return gt.read(dataset)


@pytest.fixture(scope="session")
def twin(recording):
    return gt.fit(recording)


@pytest.fixture(scope="session")
def twin_folder(twin, tmp_path_factory):
    twin.save(folder := tmp_path_factory.mktemp("twin") / "twin")
    return folder


@pytest.fixture(scope="session")
def scene(recording, twin):
    return gt.reconstruct_scene(recording, twin)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Two guides' commands, made small. The one for a LeRobot checkpoint is run in conformance/."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "lab"  # The workers share it.
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            _follow_the_guides(folder)
    return folder


def _follow_the_guides(folder):
    record_dataset(gt.conveyor_stand_in(1), 6, 1, folder / "my-dataset", False)
    (folder / "robot.toml").write_text('run = "out"\nseconds = 4\n[robot]\ntype = "conveyor"\nseed = 1\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        follow("tutorial.md", SMALL)
        follow("guides/failures.md", SMALL)


@pytest.fixture(scope="session")
def fitted(lab):
    return gt.Twin.load(lab / "out")


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the work that the first release stored, as the working directory."""
    copy = shutil.copytree(Path(__file__).parent / "stored" / "1", tmp_path / "stored")
    monkeypatch.chdir(copy)
    return copy


@pytest.fixture
def cli(capsys):
    """Run a command with --json, and return its object."""

    def run(*arguments):
        code = execute([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert code == 0, printed.err
        return json.loads(printed.out)

    return run


@pytest.fixture
def refusal(capsys):
    """Run a command that must exit 2 with one message, and return that message."""

    def run(*arguments):
        assert execute(list(map(str, arguments))) == 2
        printed = capsys.readouterr()
        [message] = [line for line in printed.err.splitlines() if not line.startswith("[")]
        assert not printed.out
        return message

    return run
