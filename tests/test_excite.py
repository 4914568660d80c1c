"""A log that was measured on a robot is never lost."""

import numpy as np
import pytest

import groundtrip as gt
from groundtrip.adapters.device import Stopped
from groundtrip.workflows.deploy.robots import RobotSetup, played
from groundtrip.world.excite import Excitation


@pytest.mark.parametrize("flags", [[], ["--on", "absent.toml"], ["--on", "absent.toml", "--dry-run"]])
def test_a_measured_log_is_refused_as_output_before_anything_is_read(refusal, tmp_path, flags):
    log = tmp_path / "log.csv"
    commands = Excitation(np.zeros((3, 2)), ("a.pos", "b.pos"), 30, [])
    commands.save(log)
    Excitation(commands.commands, commands.names, 30, [], np.ones((3, 2))).save(log)
    measured = log.read_bytes()
    assert "measured on a robot" in refusal("excite", "absent", "--twin", "absent", "--out", log, *flags)
    with pytest.raises(gt.GroundtripError, match="another --out"):
        commands.save(log)
    assert log.read_bytes() == measured


def test_the_log_is_saved_though_the_arm_fails_to_return(stored, monkeypatch):
    setup = RobotSetup.of(stored / "session/robot.toml")
    go_slowly = setup.rig.go_slowly

    def only_to_the_start(pose):
        if setup.rig.commanded:
            raise Stopped("The way is blocked.")
        go_slowly(pose)

    monkeypatch.setattr(setup.rig, "go_slowly", only_to_the_start)
    joint_map = setup.twin.joint_map
    excitation = Excitation(joint_map.to_robot(np.tile(setup.twin.home, (20, 1))), joint_map.names, 30, [])
    with pytest.raises(Stopped, match="blocked"):
        played(excitation, setup, stored / "log.csv", dry_run=False)
    log = np.loadtxt(stored / "log.csv", delimiter=",", skiprows=1)
    assert log.shape == (20, 2 + 2 * len(joint_map.names))
