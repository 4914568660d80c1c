"""Corrections as a typed file, and what they do to each command."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import groundtrip as gt
from groundtrip import progress
from groundtrip.cli import execute
from groundtrip.corrections.file import CarrySetting, ContainerSetting, JointSetting, ObjectSetting
from groundtrip.data.episode import OBJECTS
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.reconstruct.carries import find_demos
from groundtrip.sim.sensors.objects import XY
from groundtrip.sim.takes import StoredTakes
from groundtrip.storage import key_of

SMALL = ("--count", 6, "--steps", 20, "--trials", 2, "--hold-out", 0)
TYPED = """\
# The bench was measured with a ruler.
table = -0.004  # Under the base.
leave_out = [2]

[joints.elbow_flex]
sign = 1
zero_deg = 2  # From the protractor.

[[carries]]
episode = 1
grasp = 90  # By eye.
release = 200
"""


def typed(folder, text):
    (path := folder / "by-hand.toml").write_text(text, encoding="utf-8")
    return path


def first_items(twin, recording):
    return [demo.carries[0].item for demo in find_demos(twin, twin.episodes_of(recording))[0]]


def test_saving_keeps_what_was_typed(tmp_path):
    path = typed(tmp_path, "\ufeff" + TYPED)
    before = gt.Corrections.read(path)
    joints = {**before.joints, "wrist_roll": JointSetting(-1)}
    after = replace(before, leave_out=(), joints=joints, start_region=((0.1, 0.0), (0.2, 0.1)))
    after = replace(after, carries=(CarrySetting(0, 5, 50), *before.carries, CarrySetting(3, 9, 99)))
    after.save(path)
    assert gt.Corrections.read(path) == after
    assert all(
        comment in path.read_text()
        for comment in ("# The bench", "# Under the base.", "# From the protractor.", "# By eye.")
    )
    gt.Corrections().save(path)
    assert not gt.Corrections.read(path)


def test_saving_among_dotted_keys_swallows_none(tmp_path):
    path = typed(tmp_path, "joints.a.sign = 1\ntable = 0.1  # Measured.\n")
    after = gt.Corrections(table=0.1, joints={"a": JointSetting(1), "b": JointSetting(-1)})
    after.save(path)
    assert gt.Corrections.read(path) == after
    assert "# Measured." in path.read_text()


def test_the_order_in_the_file_redoes_nothing():
    joints, carries = (
        [("a", JointSetting(1)), ("b", JointSetting(-1))],
        (CarrySetting(0, 5, 50), CarrySetting(1, 5, 50)),
    )
    one, other = (gt.Corrections(joints=dict(joints[::way]), carries=carries[::way]) for way in (1, -1))
    assert key_of(one.for_the_fit(), one.for_the_scene()) == key_of(other.for_the_fit(), other.for_the_scene())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("table = -4", "meters"),
        ("table = ", "as TOML"),
        ("tabel = 0", "no setting"),
        ("version = 2", "upgrade"),
        ("leave_out = 3", "a list of episode numbers"),
        ("leave_out = [80]", "episode 80"),
        ("leave_out = [0, 1, 2, 3, 4, 5, 6, 7]", "every episode"),
        ("[carries]\nepisode = 1", "[[ ]]"),
        ("[[carries]]\nepisode = 1\ngrasp = 90", "lacks carries.0.release"),
        ("[[carries]]\nepisode = 1\ngrasp = 90\nrelease = 9000", "before frame"),
        ("[[carries]]\nepisode = 1\ngrasp = 9\nrelease = 90\n" * 2, "overlap"),
        ("[objects.cup]\nshape = 'box'", "Choose from object0"),
        ("[objects.object0]\nsize = [30, 30, 30]", "meters"),
        ("[joints.elbow_flex]\nsign = 1\nzero_deg = 2", "`groundtrip fit`"),
        ("[joints.elbow_flex]\nzero_deg = 2", "lacks joints.elbow_flex.sign"),
        ("[joints.wrist]\nsign = -1", "Choose from shoulder_pan"),
    ],
)
def test_a_wrong_file_is_named_and_left_alone(text, cause, refusal, dataset, twin_folder, tmp_path):
    path = typed(tmp_path, text)
    assert cause in refusal("reconstruct", dataset, "--twin", twin_folder, "--corrections", path)
    assert path.read_text() == text


def test_a_fit_holds_the_joints_that_are_set_and_skips_what_is_left_out(recording, twin):
    joints = {"elbow_flex.pos": JointSetting(1, 2.0), "shoulder_pan": JointSetting(-1, 0.0)}
    corrections = gt.Corrections(leave_out=(3, 4, 5, 6, 7), table=-0.004, joints=joints)
    fitted = gt.fit(recording, settings=gt.FitSettings(hold_out=0, corrections=corrections))
    assert np.degrees(fitted.joint_map.zero[[0, 2]]) == pytest.approx([0, 2])
    assert fitted.joint_map.scale[0] == -twin.joint_map.scale[0]
    assert (fitted.table, fitted.record["saw"]["episodes"]) == (-0.004, [0, 1, 2])
    assert "Joint shoulder_pan: reversed, zero 0°" in fitted.record["corrections"]
    with pytest.raises(gt.GroundtripError, match="Choose from shoulder_pan"):
        gt.fit(recording, settings=gt.FitSettings(corrections=gt.Corrections(joints={"gripper": JointSetting(1)})))


def test_an_object_is_as_it_was_set_and_stands_on_the_table(recording, twin):
    corrections = gt.Corrections(objects={"object0": ObjectSetting("cylinder", (0.01, 0.025, 0.04))})
    for item in first_items(gt.correct(twin, recording, corrections), recording):
        assert (item.shape, item.size.tolist()) == ("cylinder", [0.025, 0.025, 0.04])
        assert item.position[2] == pytest.approx(twin.table + 0.02)


def test_a_color_changes_no_size(recording, twin):
    painted = gt.correct(twin, recording, gt.Corrections(objects={"object0": ObjectSetting(color=(0, 0, 255))}))
    for before, after in zip(first_items(twin, recording), first_items(painted, recording), strict=True):
        assert (after.look, *after.size, *after.position) == ("object0", *before.size, *before.position)


def test_a_corrected_twin_does_not_pretend_to_take_a_correction_back(recording, twin):
    lowered = gt.correct(twin, recording, gt.Corrections(table=-0.006))
    assert gt.correct(lowered, recording, gt.Corrections(table=-0.002)).table == -0.002
    with pytest.raises(gt.GroundtripError, match="made with table set by hand"):
        gt.correct(lowered, recording, gt.Corrections(leave_out=(1,)))


def test_removing_a_container_twice_removes_no_other(recording, twin):
    two = {"cup": ContainerSetting("round", place=(0.3, 0.2)), "tray": ContainerSetting("box")}
    furnished = gt.correct(twin, recording, gt.Corrections(containers=two))
    for _ in range(2):
        one = two | {"cup": replace(two["cup"], shape="none")}
        furnished = gt.correct(furnished, recording, gt.Corrections(containers=one))
    assert [one.name for one in furnished.measured.scene.containers] == ["tray"]
    assert all(item.container for item in first_items(furnished, recording))


def test_a_carry_by_hand_rescues_an_episode_but_not_another_datasets(recording, twin, scene):
    [carry], whole = scene.demos[0].carries, recording.episodes[0]
    unreleased = replace(recording, episodes=(whole.cut(0, carry.release - 30), *recording.episodes[1:]))
    assert 0 in find_demos(twin, twin.episodes_of(unreleased))[1]
    corrected = gt.correct(
        twin, unreleased, gt.Corrections(carries=(CarrySetting(0, carry.grasp, carry.release - 31),))
    )
    assert find_demos(corrected, twin.episodes_of(unreleased))[0][0].carries[0].release == carry.release - 31
    assert find_demos(corrected, twin.episodes_of(recording))[0][0].carries[0].release == carry.release
    namesake = replace(recording.episodes[1].cut(0, len(unreleased.episodes[0])), index=0)
    others = twin.episodes_of(replace(recording, episodes=(namesake, *recording.episodes[1:])))
    assert find_demos(corrected, others)[0][0].carries[0].release != carry.release - 31


def test_a_stored_scene_goes_only_with_its_own_corrections(cli, refusal, dataset, twin_folder, tmp_path):
    given, flags = (dataset, "--twin", twin_folder, "--episodes", "0:3"), ("--scene", tmp_path / "scene", "--count", 2)
    by_hand = ("--corrections", typed(tmp_path, "table = -0.006\nstart_region = [[0.2, 0.06], [0.21, 0.07]]"))
    assert cli("reconstruct", *given, *by_hand, "--out", tmp_path / "scene")["table_height_m"] == -0.006
    assert "other --corrections" in refusal("generate", *given, *flags, "--out", tmp_path / "sim")
    summary = cli("generate", *given, *flags, *by_hand, "--spread", 0, "--out", tmp_path / "sim")
    assert summary["corrections"][0] == "Table: at -6 mm"
    for episode in gt.read(tmp_path / "sim").episodes:
        assert episode.extras[OBJECTS][0, XY] == pytest.approx([0.205, 0.065], abs=0.0052)


@pytest.fixture(scope="module")
def first_run(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("uncorrected") / "run"
    assert execute([*map(str, ("run", dataset, "--episodes", "0:3", *SMALL, "--out", out))]) == 0
    return out


def test_a_run_redoes_only_what_a_correction_touches(first_run, recording, tmp_path):
    out = shutil.copytree(first_run, tmp_path / "run")

    def rerun(corrections):
        fit = gt.FitSettings(hold_out=0.0, corrections=corrections)
        settings = gt.RunSettings(
            fit, generation=gt.Generation(6), training=gt.Training(steps=20), evaluation=gt.Evaluation(2)
        )
        labels = set()
        with progress.listening(lambda label, *_: labels.add(label)):
            gt.run(recording.only_episodes([0, 1, 2]), out, settings)
        return {label.split()[-1] for label in labels if label.startswith("Keeping")}

    table = gt.Corrections(table=-0.006)
    assert rerun(table) == {"inspect", "fit"}
    assert gt.Twin.load(out).table == -0.006 != gt.Twin.load(out / "twin").table
    assert rerun(replace(table, goal_region=((0.2, -0.08),))) == {"inspect", "fit", "correct", "reconstruct"}
    assert "<li>Goal region: 200, -80 mm</li>" in (out / "report.html").read_text()
    assert rerun(gt.Corrections()) == {"inspect", "fit"}
    assert "corrections" not in json.loads((out / "summary.json").read_text())
    assert not (out / "twin_corrected").exists()


def test_a_run_keeps_its_attempts_and_trials_for_watching(first_run):
    summary = json.loads((first_run / "summary.json").read_text())
    attempts, trials = StoredTakes(first_run / "sim/meta/takes").takes, StoredTakes(first_run / "takes").takes
    assert [take.number for take in attempts if not take.failure] == list(range(6))
    assert len(attempts) == summary["generate"]["attempts"]
    assert {(take.maker, take.number) for take in trials} == {
        (a, b) for a in ("co_trained", "real_only") for b in (0, 1)
    }


def test_a_refusal_names_the_viewer_with_its_path_quoted(refusal, recording, scene, tmp_path):
    early = [
        one.cut(0, demo.carries[0].release - 30) for one, demo in zip(recording.episodes, scene.demos, strict=True)
    ]
    write_lerobot(root := tmp_path / "it's; cut", early, recording, {})
    message = refusal("run", root, "--robot", "so101", "--out", tmp_path / "run")
    assert message.endswith(f"groundtrip view '{tmp_path}/it'\"'\"'s; cut' --robot=so101")
