"""`inspect` describes what it cannot use, and its proposed mapping makes that usable."""

from dataclasses import replace

import numpy as np
import pytest
from recordings import NAMES, ROWS, changed, demos, edit_info, edit_table, messages, same_values, stored
from scipy.spatial.transform import Rotation

import groundtrip as gt
from groundtrip.data.reading import read_again
from groundtrip.data.units import SO_JOINTS, infer_joint_map, unit_findings
from groundtrip.workflows.inspection import CHECK_UNITS, HOW_TO_RECORD, INSPECT_AGAIN, NO_GRIPPER, inspect_on
from groundtrip.world.plausibility import score_findings


def with_columns(root, recording, action=None, state=None, names=(None, None)):
    """Stored with other columns, and with `names` for the action and the state."""
    spoiled = changed(recording, range(len(recording.episodes)), action, state)

    def rows(columns):
        columns["action"] = np.concatenate([episode.action for episode in spoiled.episodes]).tolist()
        columns["observation.state"] = np.concatenate([episode.state for episode in spoiled.episodes]).tolist()

    def declared(info):
        info["features"]["action"]["names"], info["features"]["observation.state"]["names"] = names

    edit_table(stored(root, recording) / ROWS, rows)
    edit_info(root, declared)
    (root / "meta/stats.json").unlink()
    return root


def proposal(cli, root):
    path = root.with_name("mapping.toml")
    path.write_text(cli("inspect", root)["proposed_mapping"])
    return path


def test_the_proposal_finds_a_numbered_gripper_that_comes_first_and_closes_upward(cli, recording, tmp_path):
    def reordered(rows):
        return np.column_stack([100 - rows[:, 5], rows[:, :5]])

    names = [f"joint{number}" for number in range(6)]
    root = with_columns(tmp_path / "set", recording, reordered, reordered, (names, names))
    mapping = proposal(cli, root)
    assert 'gripper = { state = "joint0", sign = -1 }' in mapping.read_text()
    assert (
        cli("inspect", root, "--mapping", mapping)["demos_with_carries"] == gt.inspect(recording)["demos_with_carries"]
    )
    read = gt.read(root, mapping=mapping)
    assert read_again(root, read.read_with, 30, "degrees").digests() == read.digests()


def test_signs_units_and_zeros_go_into_the_joint_map(tmp_path):
    def mixed_up(rows):
        return np.column_stack([-rows[:, 0], np.radians(rows[:, 1]), rows[:, 2] + 90, rows[:, 3:]])

    options = {"shoulder_pan": ", sign = -1", "shoulder_lift": ', units = "radians"', "elbow_flex": ", zero = 90"}
    lines = [f'{joint} = {{ state = "motor_{k + 1}"{options.get(joint, "")} }}' for k, joint in enumerate(SO_JOINTS)]
    (tmp_path / "m.toml").write_text("\n".join(["[joints]", *lines]))
    read = gt.read(with_columns(tmp_path / "set", demos(), mixed_up, mixed_up), mapping=tmp_path / "m.toml")
    [angles, clean] = (infer_joint_map(recording).episodes(recording)[0] for recording in (read, demos()))
    assert angles.state == pytest.approx(clean.state, abs=1e-4)
    assert not messages(read.findings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "joints is missing"),
        ('[joints]\na = { state = "gripper.pos", sing = 1 }', "sing"),
        ('[joints]\na = { state = "gripper.pos", sign = 2 }', "not 1 or -1"),
        ('[joints]\na = { state = "gripper.pos", units = "feet" }', "joints.a.units .* none of degrees, normalized"),
        ('[joints]\na = { state = "gripper.pos" }\nb = { state = "gripper.pos" }', "two joints"),
        ('[joints]\na = { state = "jaw" }', "gripper.pos"),
        ('[joints]\na = { state = "gripper.pos", units = "fraction" }', "only for a joint named gripper"),
        ('[joints]\na = "gripper.pos"', "a line like"),
    ],
)
def test_a_mistake_in_the_mapping_is_named(tmp_path, text, cause):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(gt.GroundtripError, match=cause):
        gt.read(stored(tmp_path / "set", demos(count=1)), mapping=tmp_path / "m.toml")


def test_unnamed_commands_find_their_positions_among_more_states(tmp_path):
    root = with_columns(tmp_path, demos(), state=lambda rows: np.hstack([np.gradient(rows, axis=0), rows]))
    read = gt.read(root)
    assert same_values(read, demos())
    assert "motor_1 to motor_7" in messages(read.findings, "paired_by_signal")
    assert len(read.extra_names) == 6


@pytest.mark.parametrize("spelling", ["arm_{}.pos", "{}_position", "Follower {}", "observation.state.{}"])
def test_other_spellings_of_the_joints_fit_the_built_in_arm(tmp_path, spelling):
    names = [spelling.format(joint) for joint in SO_JOINTS]
    targets = {"motors": [f"target_{joint}" for joint in SO_JOINTS[::-1]]}
    read = gt.read(with_columns(tmp_path, demos(), np.fliplr, names=(targets, [names])))
    assert same_values(read, demos())
    assert (gt.load_robot(read.names).joints, read.findings) == (SO_JOINTS, ())


@pytest.mark.parametrize("action_names", [[f"{joint}.vel" for joint in SO_JOINTS], list(NAMES), None])
def test_velocity_commands_are_refused_as_such_and_converted_on_request(cli, refusal, tmp_path, action_names):
    clean = demos()
    episodes = tuple(replace(e, action=np.vstack([e.state[1:], e.state[-1:]])) for e in clean.episodes)
    velocities = replace(clean, episodes=tuple(replace(e, action=30 * (e.action - e.state)) for e in episodes))
    root = with_columns(tmp_path / "set", velocities, names=(action_names, list(NAMES)))
    result = cli("inspect", root)
    assert (result["episodes"], result["run_supported"]) == (6, False)
    assert "velocities" in messages(result["findings"], "actions_not_positions")
    assert "velocities" in refusal("fit", root, "--out", tmp_path / "twin")
    assert same_values(gt.read(root, mapping=proposal(cli, root)), replace(clean, episodes=episodes))


def tool_pose(rows, as_quaternion):
    pan, lift = np.radians(rows[:, :2]).T
    place = 0.25 * np.column_stack([np.cos(pan) * np.cos(lift), np.sin(pan) * np.cos(lift), 1 + np.sin(lift)])
    turn = Rotation.from_euler("xyz", rows[:, 2:5], degrees=True)
    orientation = turn.as_quat() if as_quaternion else rows[:, 2:5]
    return np.column_stack([place, orientation, rows[:, 5]])


@pytest.mark.parametrize(
    ("names", "as_quaternion", "states_too"),
    [
        (["x", "y", "z", "roll", "pitch", "yaw", "gripper"], False, True),
        ([f"eef_{k}" for k in range(8)], True, False),
        (None, True, True),
        (None, False, False),
    ],
)
def test_tool_poses_are_refused_as_such(cli, refusal, tmp_path, names, as_quaternion, states_too):
    def change(rows):
        return tool_pose(rows, as_quaternion)

    state_names = names if states_too else list(NAMES)
    root = with_columns(tmp_path / "set", demos(), change, change if states_too else None, (names, state_names))
    assert "Cartesian" in messages(cli("inspect", root)["findings"], "tool_poses")
    assert "Cartesian" in refusal("run", root, "--out", tmp_path / "run")


def test_inspect_describes_a_dataset_without_commands_and_a_log_that_it_cannot_pair(cli, tmp_path):
    root = stored(tmp_path / "set", replace(demos(), task="Wave"))
    edit_table(root / ROWS, lambda columns: columns.pop("action"))
    result = cli("inspect", root)
    assert (result["tasks"], result["channels"], result["commands"]) == ({"Wave": 6}, list(NAMES), [])
    read = gt.read(root, mapping=proposal(cli, root))
    assert np.array_equal(read.episodes[0].action[:-1], read.episodes[0].state[1:])

    (tmp_path / "log.csv").write_text("t,u,y\n0,1,2\n0.1,2,3\n0.2,3,4\n")
    result = cli("inspect", tmp_path / "log.csv")
    assert (result["frames"], list(result["features"])) == (3, ["t", "u", "y"])
    (tmp_path / "m.toml").write_text('[joints]\nhinge = { state = "y", command = "u" }')
    assert gt.read(tmp_path / "log.csv", mapping=tmp_path / "m.toml").episodes[0].action[:, 0].tolist() == [1, 2, 3]


def test_inspect_gives_the_reason_that_run_refuses_with(cli, refusal, recording, tmp_path):
    root = stored(tmp_path / "set", replace(recording, episodes=recording.episodes[:1]))
    flags = ("--fps", 300)  # Its one demo is then too short to fit.
    result = cli("inspect", root, *flags)
    assert (result["demos_with_carries"], result["run_supported"]) == (1, False)
    assert messages(result["findings"], "run_unsupported") in refusal("run", root, *flags, "--out", tmp_path / "run")


def test_a_table_far_under_the_base_is_doubted(recording):
    def lowered(rows):
        return rows + np.array([0, 50, 0, 0, 0, 0])

    assert not messages(gt.inspect(recording)["findings"], "geometry_implausible")
    findings = gt.inspect(changed(recording, range(8), lowered, lowered))["findings"]
    assert "cm under" in messages(findings, "geometry_implausible")


def test_a_score_from_few_frames_is_doubted():
    assert "24 frames" in messages(score_findings(24, 30))
    assert not score_findings(300, 30)


def test_a_missing_model_is_no_reason_to_record_other_demos(recording):
    def offline(_):
        raise gt.GroundtripError("Cannot get the model.")

    assert inspect_on(recording, offline, None)["advice"] == [INSPECT_AGAIN]
    arm_alone = recording.only_channels(recording.names[:5])
    assert inspect_on(arm_alone, offline, None)["advice"] == [INSPECT_AGAIN, NO_GRIPPER]
    never_grips = changed(
        demos(), range(6), lambda rows: rows * [1, 1, 1, 1, 1, 0], lambda rows: rows * [1, 1, 1, 1, 1, 0]
    )
    assert gt.inspect(never_grips)["advice"] == [HOW_TO_RECORD]


def as_log(path, recording, order=range(6)):
    """A CSV file whose columns enc1 to enc6, and goal1 to goal6, hold the joints in `order`."""
    header = ["episode", "t", *(f"{stem}{number}" for stem in ("enc", "goal") for number in range(1, 7))]
    rows = [
        np.column_stack([np.full(len(e), e.index), np.arange(len(e)) / 30, e.state[:, order], e.action[:, order]])
        for e in recording.episodes
    ]
    np.savetxt(path, np.vstack(rows), delimiter=",", header=",".join(header), comments="")
    return path


def test_the_proposal_for_a_log_works_alone_and_warns_of_its_order_until_checked(cli, recording, tmp_path):
    log = as_log(tmp_path / "log.csv", recording, [5, 2, 0, 4, 1, 3])
    result = cli("inspect", log, "--states", "enc*", "--commands", "goal*")
    assert "enc1 for shoulder_pan" in messages(result["findings"], "order_guessed")
    assert HOW_TO_RECORD not in result["advice"]
    assert 'gripper = { state = "enc1", command = "goal1"' in result["proposed_mapping"]

    (mapping := tmp_path / "mapping.toml").write_text(result["proposed_mapping"])
    result = cli("inspect", log, "--mapping", mapping)
    assert "enc2 for shoulder_pan" in messages(result["findings"], "order_guessed")
    mapping.write_text(mapping.read_text().replace("order_guessed = true", ""))
    assert not messages(cli("inspect", log, "--mapping", mapping)["findings"], "order_guessed")


def test_the_proposal_keeps_commands_that_were_paired_by_signal(cli, tmp_path):
    root = with_columns(tmp_path / "set", demos(), state=lambda rows: np.hstack([np.gradient(rows, axis=0), rows]))
    assert same_values(gt.read(root, mapping=proposal(cli, root)), demos())


@pytest.mark.parametrize(
    ("stem", "robot_type", "is_guess"), [("motor_", None, False), ("joint", "so101", False), ("joint", None, True)]
)
def test_motor_numbers_and_a_robot_type_settle_the_order(recording, stem, robot_type, is_guess):
    names = tuple(f"{stem}{number}" for number in range(1, 7))
    result = gt.inspect(replace(recording, names=names, robot_type=robot_type))
    assert bool(messages(result["findings"], "order_guessed")) == is_guess
    assert ("order_guessed" in (result["proposed_mapping"] or "")) == is_guess


def log_mapping(path, units, gripper=""):
    lines = [f'{joint} = {{ state = "enc{k}", command = "goal{k}" }}' for k, joint in enumerate(SO_JOINTS, 1)]
    lines[-1] = lines[-1].replace(" }", f"{gripper} }}")
    path.write_text("\n".join([f'units = "{units}"', "[joints]", *lines]))
    return path


@pytest.mark.parametrize("stated", ["degrees", "normalized", "ticks"])
def test_wrong_units_are_named_in_place_of_asking_for_new_demos(cli, refusal, tmp_path, stated):
    log = as_log(tmp_path / "log.csv", demos(units="radians"))
    flags = ("--mapping", log_mapping(tmp_path / "m.toml", stated))
    result = cli("inspect", log, *flags)
    assert f"stated as {stated}, but the readings look like radians" in messages(result["findings"], "run_unsupported")
    assert "Record " not in messages(result["findings"])
    assert HOW_TO_RECORD not in result["advice"]
    assert 'units = "radians"' in refusal("run", log, *flags, "--out", tmp_path / "run")


def test_no_demos_are_asked_for_while_the_units_are_in_doubt():
    assert gt.inspect(replace(demos(), units="radians"))["advice"] == [CHECK_UNITS]


@pytest.mark.parametrize("units", ["degrees", "normalized", "radians"])
def test_true_units_are_not_doubted(units):
    assert not unit_findings(replace(demos(units=units), units=units))


@pytest.mark.parametrize("units", ["degrees", "radians"])
def test_a_gripper_from_0_to_1_is_named_and_can_be_stated(tmp_path, units):
    def as_fraction(rows):
        return rows / [1, 1, 1, 1, 1, 100]

    clean = demos(units=units)
    log = as_log(tmp_path / "log.csv", changed(clean, range(6), as_fraction, as_fraction))
    unstated = gt.read(log, mapping=log_mapping(tmp_path / "m.toml", units))
    assert [finding.code for finding in unit_findings(unstated)] == ["gripper_units"]

    stated = gt.read(log, mapping=log_mapping(tmp_path / "m.toml", units, ', units = "fraction"'))
    assert not unit_findings(stated)
    [angles, expected] = (infer_joint_map(recording).episodes(recording)[0] for recording in (stated, clean))
    assert angles.state == pytest.approx(expected.state, abs=1e-4)
