import json
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import groundtrip as gt
from groundtrip import storage
from groundtrip.sim.physics import servo


def test_a_failed_write_leaves_the_old_output(tmp_path):
    with storage.new_folder(tmp_path / "out", "twin") as (staged, _):
        (staged / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), storage.new_folder(tmp_path / "out", "twin") as (staged, _):
        (staged / "a").write_text("new")
        raise KeyboardInterrupt
    assert (tmp_path / "out" / "a").read_text() == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("command", ["run", "fit"])
def test_a_strangers_folder_is_never_overwritten(refusal, dataset, tmp_path, command):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "is not a Groundtrip" in refusal(command, dataset, "--out", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_file_added_to_our_folder_is_kept(twin, tmp_path):
    twin.save(tmp_path / "twin")
    (tmp_path / "twin" / "notes.txt").write_text("mine")
    with pytest.raises(gt.GroundtripError, match=r"notes\.txt"):
        twin.save(tmp_path / "twin")


def test_an_output_inside_the_input_is_refused(refusal, dataset):
    assert "would change the input" in refusal("fit", dataset, "--out", dataset / "twin")


def test_a_twin_opens_as_it_was_saved(twin, twin_folder):
    again = gt.Twin.load(twin_folder)
    assert np.array_equal(again.draw(5).servos, twin.draw(5).servos)
    assert np.array_equal(again.joint_map.zero, twin.joint_map.zero)
    assert (again.table, again.record) == (twin.table, twin.record)


def test_a_newer_or_damaged_twin_is_refused(twin_folder, tmp_path):
    copy = shutil.copytree(twin_folder, tmp_path / "twin")
    (copy / "worlds.safetensors").write_bytes(b"")
    with pytest.raises(gt.GroundtripError, match="damaged"):
        gt.Twin.load(copy)
    (copy / storage.MANIFEST).write_text(json.dumps({"format": "twin", "format_version": 99}))
    with pytest.raises(gt.GroundtripError, match="Upgrade"):
        gt.Twin.load(copy)


def test_work_stored_in_format_1_still_opens_and_runs():
    """The folders in stored/1 were made on the stand-in. Never make them again: add a folder for each new format."""
    stored = Path(__file__).parent / "stored" / "1"
    twin, scene = gt.Twin.load(stored / "dataset/meta/twin"), gt.Scene.load(stored / "scene")
    found = gt.replay(gt.read(stored / "dataset"), twin).summary()
    assert found["rmse_deg"] < 0.3
    assert scene.summary()["replay_successes"] == 2
    assert scene.task(twin).slots == 1


def test_a_stored_conveyor_twin_keeps_its_belt_and_tracker():
    twin = gt.Twin.load(Path(__file__).parent / "stored" / "1" / "conveyor")
    assert (np.linalg.norm(twin.belt.velocity), twin.sensor.latency) == pytest.approx((0.039, 0.046), abs=0.005)


def saved_again(folder):
    """The same twin or policy in today's format."""
    loaded = (gt.Twin if storage.kind_of(folder) == "twin" else gt.ChunkPolicy).load(folder)
    loaded.save(folder)
    return folder


def edit_manifest(folder, key, value):
    manifest = json.loads((folder / storage.MANIFEST).read_text())
    *parents, last = [int(part) if part.isdecimal() else part for part in key.split(".")]
    table = manifest
    for part in parents:
        table = table[part]
    table[last] = value
    (folder / storage.MANIFEST).write_text(json.dumps(manifest))


@pytest.mark.parametrize("checksummed", [False, True])
@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("run/policy/weights.safetensors", "evaluate run/policy --on standin --trials 1"),
        ("run/twin/worlds.safetensors", "generate demos --twin run/twin --count 1 --out sim"),
    ],
)
def test_half_zeroed_arrays_are_refused(refusal, stored, file, command, checksummed):
    if checksummed:
        saved_again((stored / file).parent)
    content = (stored / file).read_bytes()
    (stored / file).write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert "is damaged" in refusal(*command.split())


def test_one_changed_bit_fails_the_checksum(stored):
    weights = saved_again(stored / "run/policy") / "weights.safetensors"
    content = bytearray(weights.read_bytes())
    content[-4] ^= 1
    weights.write_bytes(content)
    with pytest.raises(gt.GroundtripError, match="does not match its checksum"):
        gt.ChunkPolicy.load(stored / "run/policy")


@pytest.mark.parametrize(
    ("folder", "key", "value", "cause"),
    [
        ("camera_twin", "fps", 0, "rate"),
        ("camera_twin", "fps", "thirty", "fps is wrong"),
        ("camera_twin", "format_version", "one", "format_version"),
        ("camera_twin", "table", 1e30, "table"),
        ("camera_twin", "joints", ["elbow"], "elbow"),
        ("camera_twin", "servos.kp.0", None, "kp"),
        ("camera_twin", "servos.delay.2", 1e9, "delay"),
        ("camera_twin", "servos.armature.2", -1, "armature"),
        ("camera_twin", "joint_map.scale.1", 0, "joint map"),
        ("camera_twin", "joint_map.zero", [0], "joint map"),
        ("camera_twin", "ranges", {}, "friction"),
        ("camera_twin", "record.home", [1, 2], "home"),
        ("camera_twin", "views.0.camera.size", [0, 0], "images.front"),
        ("conveyor", "sensor.offset_spread", -1, "tracker"),
        ("conveyor", "belt.velocity", [0, 0], "belt"),
        ("run/policy", "shape.width", 10**7, "shape"),
        ("run/policy", "shape.executed", 0, "shape"),
        ("run/policy", "limits", [[1, 0]] * 6, "limits"),
        ("run/policy", "fps", -30, "rate"),
        ("run/scene", "scene.demos.0.carries.0.grasp", 10**6, "frames"),
        ("run/scene", "scene.demos.0.carries.0.item.size", [0, -1, 0], "item"),
        ("run/scene", "scene.table", None, "table"),
    ],
)
def test_an_impossible_stored_value_is_named(stored, folder, key, value, cause):
    kind = {"twin": gt.Twin, "policy": gt.ChunkPolicy, "scene": gt.Scene}[storage.kind_of(stored / folder)]
    edit_manifest(stored / folder, key, value)
    with pytest.raises(gt.GroundtripError, match=f"is damaged: .*{cause}"):
        kind.load(folder)


def test_a_servo_parameter_that_a_twin_lacks_is_switched_off(stored):
    worlds = load_file(stored / "run/twin/worlds.safetensors")
    manifest = json.loads((stored / "run/twin" / storage.MANIFEST).read_text())
    del worlds["early_for"], manifest["servos"]["early_for"]
    save_file(worlds, stored / "run/twin/worlds.safetensors")
    edit_manifest(stored / "run/twin", "servos", manifest["servos"])
    twin = gt.Twin.load("run")
    assert (twin.samples[:, servo.EARLY_FOR] == 1).all()
    assert (twin.servos[servo.EARLY_FOR] == 1).all()
    assert twin.servos[servo.KP].tolist() == manifest["servos"]["kp"]


def test_the_record_is_a_report_that_a_caller_may_still_set(stored):
    twin = gt.Twin.load("run")
    assert twin.home.tolist() == twin.record["home"]
    assert replace(twin, record={**twin.record, "home": [0.1] * 6}).home.tolist() == [0.1] * 6
    built = gt.Twin(twin.robot, twin.joint_map, 30, twin.servos, twin.samples, record={"task": "Wave"})
    assert built.measured.task == "Wave"

    replace(twin, record={}).save("bare")
    bare = gt.Twin.load("bare")
    assert bare.record == {}
    assert np.array_equal(bare.recorded_range, twin.record["command_range"])
    assert bare.measured.episode_digests == tuple(twin.record["episode_digests"])


def test_a_key_holds_a_later_field_only_where_it_is_set():
    @dataclass(frozen=True)
    class Limits:
        tool_speed: float | None = None
        keep_out: tuple = ()
        later: dict = field(default_factory=dict)

    assert storage.key_form(Limits()) == {"tool_speed": None, "keep_out": []}
    assert storage.key_of(Limits(later={"a": 1})) != storage.key_of(Limits())


GENERATE = "generate demos --twin run --scene run/scene --count 1 --out"
MIX = "mix demos run/sim --real-share 0.5 --out"


@pytest.mark.parametrize(
    ("command", "out", "held"),
    [
        (GENERATE, "session/trials-rollouts/policy", "rollouts"),
        (GENERATE, "mixed", "a mix"),
        (MIX, "session/trials-rollouts/policy", "rollouts"),
        (MIX, "dataset", "generated demos"),
    ],
)
def test_one_kind_of_dataset_never_replaces_another(cli, refusal, stored, command, out, held):
    cli(*MIX.split(), "mixed")
    before = storage.digest(stored / out)
    assert f"holds {held}" in refusal(*command.split(), out)
    assert storage.digest(stored / out) == before


def test_the_python_api_does_not_replace_rollouts_either(stored):
    real, twin, scene = gt.read("demos"), gt.Twin.load("run"), gt.Scene.load("run/scene")
    with pytest.raises(gt.GroundtripError, match="holds rollouts"):
        behavior = gt.Human(real, twin, scene)
        gt.generate(real, twin, scene.task(twin), behavior, "session/trials-rollouts/policy", gt.Generation(1))


@pytest.mark.parametrize("rig", ["run", "session/robot.toml"])
def test_a_robots_rollouts_outlive_its_sheet_and_session(refusal, stored, rig):
    shutil.rmtree("session/trials-session")
    Path("session/trials.csv").unlink()
    assert "rollouts of a robot" in refusal("evaluate", "run/policy", "--on", rig, "--out", "session/trials.csv")


def test_a_policy_leaves_torchs_threads_as_they_were(stored):
    import torch

    policy, before = gt.ChunkPolicy.load("run"), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        policy.act(load_file("commands.safetensors"))
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
