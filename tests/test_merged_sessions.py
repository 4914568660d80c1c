"""A recording that is changed in part is read to the clean values, or the change is named with the way out."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import (
    FRAMES,
    NAMES,
    ROWS,
    SPANS,
    changed,
    counting,
    demos,
    edit_table,
    filmed,
    messages,
    per_tick,
    same_values,
    stored,
)

import groundtrip as gt
from groundtrip.data.checks.shifts import shifted_joints
from groundtrip.data.episode import episode_ranges, parse_episodes
from groundtrip.data.units import SO_JOINTS, infer_joint_map

quickly = settings(max_examples=12)
SEEDS = st.integers(0, 1000)
JOINTS = st.integers(0, 4)
UNITS = st.sampled_from(["degrees", "normalized", "radians"])
SESSIONS = st.sampled_from([[4, 5], [0, 1], [3, 4, 5]])
EVERY = range(6)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return lambda recording: stored(tmp_path_factory.mktemp("set"), recording)


def in_column(joint, change):
    def apply(rows):
        rows[:, joint] = change(rows[:, joint])
        return rows

    return apply


def assert_named(root, joint, odd):
    """A finding names the joint, and its flag leaves out the odd episodes and the finding with them."""
    said = messages(gt.read(root).findings)
    assert NAMES[joint] in said
    flag = re.search(r"--episodes ([\d:,]+\d|\d)", said)[1]
    others = sorted(set(EVERY) - set(odd))
    assert parse_episodes(flag) in ([others, odd] if len(odd) == 3 else [others])
    assert not messages(gt.read(root, episodes=flag).findings)


@quickly
@given(SEEDS, UNITS)
def test_a_clean_recording_is_left_alone(store, seed, units):
    read = gt.read(store(demos(seed, units=units)))
    assert not read.findings
    assert same_values(read, demos(seed, units=units))


@quickly
@given(SEEDS, st.permutations(["degrees", "normalized", "radians"]), st.sampled_from([[4, 5], [0], [2, 3]]))
def test_sessions_in_other_units_are_converted(store, seed, units, odd):
    clean = demos(seed, units=units[0])
    factors = per_tick(units[1]) / per_tick(units[0])
    read = gt.read(store(changed(clean, odd, lambda rows: rows * factors, lambda rows: rows * factors)))
    assert same_values(read, clean)
    assert str(odd[0]) in messages(read.findings, "units_converted")


def test_a_session_in_other_units_and_another_calibration_is_left_out(store):
    factors = per_tick("degrees", SPANS + 90) / per_tick("normalized")
    root = store(changed(demos(units="normalized"), [4, 5], lambda rows: rows * factors, lambda rows: rows * factors))
    assert list(gt.read(root).lost) == [4, 5]
    assert gt.inspect(gt.read(root, episodes="4:6"))["units"] == "degrees"


@quickly
@given(SEEDS, JOINTS, SESSIONS, st.integers(25, 200))
def test_another_span_is_named(store, seed, joint, odd, ticks):
    rescale = in_column(joint, lambda values: values * SPANS[joint] / (SPANS[joint] - ticks))
    assert_named(store(changed(demos(seed, units="normalized"), odd, rescale, rescale)), joint, odd)


@quickly
@given(SEEDS, JOINTS, SESSIONS, st.integers(140, 600) | st.floats(3, 90).map(lambda ticks: round(ticks) + 0.5))
def test_another_zero_is_named(store, seed, joint, odd, ticks):
    shift = in_column(joint, lambda values: values + ticks * 360 / 4095)
    assert_named(store(changed(demos(seed), odd, shift, shift)), joint, odd)


@quickly
@given(SEEDS, st.integers(1, 4), SESSIONS)
def test_a_joint_that_changes_sign_is_named(store, seed, joint, odd):
    flip = in_column(joint, np.negative)
    assert_named(store(changed(demos(seed), odd, flip, flip)), joint, odd)


@quickly
@given(SEEDS, JOINTS, st.sampled_from([[4, 5], [2]]), st.sampled_from([(1.8, 0), (0.55, 0), (-1, 0), (1, 20)]))
def test_commands_that_differ_in_some_episodes_are_named(store, seed, joint, odd, change):
    scale, offset = change
    spoil = in_column(joint, lambda values: scale * (values - values.mean()) + values.mean() + offset)
    assert_named(store(changed(demos(seed), odd, action=spoil)), joint, odd)


@quickly
@given(SEEDS, JOINTS, st.integers(0, 5))
def test_an_encoder_that_stops_part_way_is_named(store, seed, joint, odd):
    freeze = in_column(joint, lambda values: np.append(values[:45], np.full(FRAMES - 45, values[45])))
    assert_named(store(changed(demos(seed), [odd], state=freeze)), joint, [odd])


@quickly
@given(SEEDS, SESSIONS)
def test_commands_in_radians_in_some_episodes_are_converted(store, seed, odd):
    factors = per_tick("radians") / per_tick("degrees")
    read = gt.read(store(changed(demos(seed), odd, action=lambda rows: rows * factors)))
    assert same_values(read, demos(seed))
    assert str(odd) in messages(read.findings, "units_converted")


@quickly
@given(SEEDS, JOINTS, st.sampled_from([1.5, 1.8, 0.55, -1]))
def test_one_joint_commanded_at_another_scale_is_named_with_its_factor(store, seed, joint, scale):
    read = gt.read(store(changed(demos(seed), EVERY, action=in_column(joint, lambda values: scale * values))))
    said = messages(read.findings, "scale_differs")
    assert NAMES[joint] in said
    assert float(re.search(r"command_scale = (\S+)", said)[1]) == pytest.approx(1 / scale, rel=0.06)


@quickly
@given(SEEDS, UNITS, st.integers(-150, 150), st.sampled_from([1, -1]))
def test_a_joint_that_wraps_is_unwrapped(store, seed, units, from_seam, side):
    tick = per_tick(units)[4]
    turn = 4095 * tick
    shift = in_column(4, lambda values: values + (side * 2047 + 120 + from_seam) * tick)
    wrap = in_column(4, lambda values: (values + turn / 2) % turn - turn / 2)
    clean = changed(demos(seed, units=units), EVERY, shift, shift)
    read = gt.read(store(changed(clean, EVERY, wrap, wrap)))
    whole_turns = turn * round((clean.episodes[0].state[0, 4] - read.episodes[0].state[0, 4]) / turn)
    back = in_column(4, lambda values: values + whole_turns)
    assert same_values(changed(read, EVERY, back, back), clean)
    assert gt.inspect(read)["units"] == units
    assert [finding.code for finding in read.findings] == ["joint_wraps"]


def wrapping():
    """One episode whose wrist crosses the seam, and the same as it is recorded."""
    shift = in_column(4, lambda values: values + 2167 * 360 / 4095)
    wrap = in_column(4, lambda values: (values + 180) % 360 - 180)
    clean = changed(demos(count=1), [0], shift, shift)
    return clean.episodes[0], changed(clean, [0], wrap, wrap)


def assert_unwrapped_to(read, action, state):
    [episode] = read.episodes
    whole_turns = 360 * round((episode.state[0, 4] - state[0]) / 360)
    assert episode.state[:100, 4] - whole_turns == pytest.approx(state[:100], abs=0.5)
    assert episode.action[:100, 4] - whole_turns == pytest.approx(action[:100], abs=2)


def test_a_blank_where_a_joint_wraps_is_filled_the_short_way(store):
    clean, wrapped = wrapping()
    seam = np.abs(np.diff(wrapped.episodes[0].state[:, 4])).argmax()
    blank = in_column(4, lambda values: np.where(np.arange(FRAMES) == seam, np.nan, values))
    assert_unwrapped_to(gt.read(store(changed(wrapped, [0], state=blank))), clean.action[:, 4], clean.state[:, 4])


def test_an_uneven_log_is_resampled_the_short_way_across_a_wrap(tmp_path):
    clean, wrapped = wrapping()
    clock = (np.arange(FRAMES) + 0.4 * (np.arange(FRAMES) % 10 > 0)) / 30
    header = ",".join(["t", *(f"{part}.{joint}" for part in ("cmd", "pos") for joint in SO_JOINTS)])
    rows = np.column_stack([clock, wrapped.episodes[0].action, wrapped.episodes[0].state])
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header=header, comments="")
    read = gt.read(tmp_path / "log.csv")
    action, state = (np.interp(np.arange(FRAMES) / read.fps, clock, rows[:, 4]) for rows in (clean.action, clean.state))
    assert_unwrapped_to(read, action, state)


@quickly
@given(
    SEEDS,
    st.sampled_from(["action", "observation.state"]),
    st.integers(0, 6 * FRAMES - 1),
    JOINTS,
    st.sampled_from([None, float("nan"), float("inf"), 1e30, -5000.0, "row"]),
)
def test_one_bad_cell_is_filled_in(store, seed, feature, row, joint, value):
    def spoil(columns):
        columns[feature][row][joint] = value
        columns[feature][row] = None if value == "row" else columns[feature][row]

    root = store(demos(seed))
    edit_table(root / ROWS, spoil)
    read = gt.read(root)
    assert same_values(read, demos(seed), tolerance=1.5)
    assert f"episode {row // FRAMES} " in messages(read.findings, "glitches_filled")


@pytest.mark.parametrize("column", ["episode_index", "frame_index", "timestamp", "task_index"])
@pytest.mark.parametrize("row", [FRAMES, 2 * FRAMES - 1])
def test_a_blank_in_the_bookkeeping_changes_nothing(store, column, row):
    root = store(demos())
    edit_table(root / ROWS, lambda columns: columns[column].__setitem__(row, None))
    assert same_values(gt.read(root), demos())


def test_a_reading_that_leaps_within_its_range_is_filled_in(store):
    leap = in_column(1, lambda values: values + 60 * (np.arange(FRAMES) == 50))
    assert same_values(gt.read(store(changed(demos(), [3], state=leap))), demos(), tolerance=0.5)


def test_a_command_spike_is_filled_in_unless_the_joint_jolts(store):
    spike = in_column(1, lambda values: values + 120 * in_frames(50, 1))
    unsent = gt.read(store(changed(demos(), [3], action=spike)))
    assert same_values(unsent, demos(), tolerance=1.5)
    assert "episode 3 " in messages(unsent.findings, "glitches_filled")

    jolted = changed(demos(), [3], action=spike, state=in_column(1, lambda values: values + 5 * in_frames(52, 2)))
    sent = gt.read(store(jolted))
    assert same_values(sent, jolted)
    assert f"{NAMES[1]} in episode 3 " in messages(sent.findings, "command_spikes")


def in_frames(first, count):
    return np.isin(np.arange(FRAMES), range(first, first + count))


def test_three_wild_readings_are_filled_in_and_more_are_not_taken_for_other_units(store):
    def with_wild(count):
        spoil = in_column(1, lambda values: np.where(in_frames(50, count), 3000, values))
        return gt.read(store(changed(demos(), [3], state=spoil)))

    assert same_values(with_wild(3), demos(), tolerance=1.5)
    assert "far beyond" in with_wild(6).lost[3]


@quickly
@given(SEEDS, JOINTS, st.integers(0, 5), st.sampled_from([4, FRAMES]))
def test_a_joint_that_jumps_within_an_episode_is_named(store, seed, joint, odd, frames):
    jump = in_column(joint, lambda values: values + 455 * 360 / 4095 * in_frames(80, frames))
    assert_named(store(changed(demos(seed), [odd], jump, jump)), joint, [odd])


def test_a_joint_whose_commands_stop_in_some_episodes_is_named(store):
    constant = in_column(3, lambda values: np.full(FRAMES, np.median(values)))
    assert_named(store(changed(demos(), [4, 5], action=constant)), 3, [4, 5])


@pytest.mark.parametrize("fault", ["stuck", "commands reversed", "reversed"])
def test_a_gripper_that_differs_in_some_episodes_is_named(store, fault):
    reverse = in_column(5, lambda values: 100 - values)
    stick = in_column(5, lambda values: np.full(FRAMES, values[0]))
    changes = {"stuck": (None, stick), "commands reversed": (reverse, None), "reversed": (reverse, reverse)}
    assert_named(store(changed(demos(), [4, 5], *changes[fault])), 5, [4, 5])


@pytest.mark.parametrize(("odd", "remedy"), [([4, 5], "--episodes 0:4"), (EVERY, "--states and --commands")])
def test_commands_and_positions_that_are_exchanged_are_named(store, odd, remedy):
    clean = demos()
    episodes = tuple(replace(e, action=e.state, state=e.action) if e.index in odd else e for e in clean.episodes)
    assert remedy in messages(gt.read(store(replace(clean, episodes=episodes))).findings, "commands_late")


def test_a_long_blank_loses_only_its_episode(store):
    blank = in_column(2, lambda values: np.where(np.arange(FRAMES) // 10 == 4, np.nan, values))
    assert "elbow_flex" in gt.read(store(changed(demos(), [3], state=blank))).lost[3]


@given(st.sets(st.integers(0, 40), min_size=1))
def test_the_flag_names_exactly_its_episodes(episodes):
    assert parse_episodes(episode_ranges(episodes)) == sorted(episodes)


def scene(number):
    """A textured view with a light that moves through it."""
    pictures = np.random.default_rng(number).integers(0, 200, (1, 4, 6, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    pictures = pictures.repeat(FRAMES, 0)
    for frame, picture in enumerate(pictures):
        picture[8:16, frame % 40 : frame % 40 + 8] = 255
    return pictures


def test_cameras_that_swap_are_refused_and_one_that_moves_is_not(cli, refusal, tmp_path):
    cameras = {"top": lambda n: scene(0 if n < 3 else 1), "side": lambda n: scene(1 if n < 3 else 0)}
    root = filmed(tmp_path / "swapped", demos(count=4), cameras)
    assert "--episodes 0:3" in messages(cli("inspect", root)["findings"], "cameras_swapped")
    assert "swapped" in refusal("mix", root, root, "--real-share", 0.5, "--out", tmp_path / "mix")
    cameras = {"top": lambda n: scene(0 if n < 3 else 2), "side": lambda n: scene(1)}
    assert not messages(
        cli("inspect", filmed(tmp_path / "moved", demos(count=4), cameras))["findings"], "cameras_swapped"
    )


@pytest.mark.parametrize("last_frame", [0, 50])
def test_a_camera_that_freezes_is_named_by_inspect_and_mix(cli, tmp_path, last_frame):
    def clip(index):
        return scene(0)[np.arange(FRAMES).clip(0, last_frame if index == 1 else FRAMES)]

    root = filmed(tmp_path / "set", demos(count=3), {"top": clip})
    for result in (cli("inspect", root), cli("mix", root, root, "--real-share", 0.5, "--out", tmp_path / "mix")):
        assert "--episodes 0,2" in messages(result["findings"], "camera_frozen")


def test_a_camera_whose_size_changes_is_named(tmp_path):
    root = filmed(tmp_path, demos(count=3), {"top": lambda n: counting().repeat(1 + (n == 2), 2)})
    assert "48x16 in episode 2" in messages(gt.inspect(gt.read(root))["findings"], "size_mismatch")


def test_a_scale_that_is_assumed_is_named():
    smoothed = changed(demos(units="normalized"), EVERY, state=in_column(2, lambda values: values + np.sin(values)))
    said = messages(gt.inspect(replace(smoothed, units="normalized"))["findings"], "scale_assumed")
    assert "elbow_flex" in said
    assert "shoulder_pan" not in said


@quickly
@given(SEEDS, st.integers(0, 3), st.sampled_from([("degrees", "radians"), ("radians", "degrees")]))
def test_one_joint_in_other_units_gets_the_same_angles(store, seed, joint, units):
    clean = demos(seed, units=units[0])
    convert = in_column(joint, lambda values: values * per_tick(units[1])[joint] / per_tick(units[0])[joint])
    read = gt.read(store(changed(clean, EVERY, convert, convert)))
    [angles, expected] = (infer_joint_map(recording).episodes(recording)[2] for recording in (read, clean))
    assert angles.state == pytest.approx(expected.state, abs=1e-4)
    assert NAMES[joint] in messages(read.findings, "units_converted")


def test_a_joint_that_is_shifted_out_of_range_leaves_the_units_as_they_are():
    shift = in_column(2, lambda values: values + 700 * per_tick("normalized")[2])
    result = gt.inspect(changed(demos(units="normalized"), EVERY, shift, shift))
    assert result["units"] == "normalized"
    assert messages(result["findings"], "out_of_range")


def test_a_gripper_commanded_at_another_scale_is_named(store):
    read = gt.read(store(changed(demos(), EVERY, action=in_column(5, lambda values: 2 * values))))
    scale = re.search(r"gripper.pos .* command_scale = (\S+)", messages(read.findings, "scale_differs"))[1]
    assert float(scale) == pytest.approx(0.5, rel=0.06)


def test_a_failed_read_is_filled_in_for_every_joint(store):
    dropped = changed(demos(), [3], state=lambda rows: rows * (np.arange(FRAMES) != 50)[:, None])
    assert same_values(gt.read(store(dropped)), demos(), tolerance=0.5)


def test_a_session_that_was_merged_twice_is_named(store):
    first = demos(count=4)
    again = tuple(replace(episode, index=episode.index + 4) for episode in first.episodes[:2])
    read = gt.read(store(replace(first, episodes=first.episodes + again)))
    assert "--episodes 0:4 " in messages(read.findings, "episodes_repeated")


def test_episodes_whose_actions_copy_their_states_are_named(store):
    clean = demos()
    copying = tuple(replace(episode, action=episode.state) for episode in clean.episodes[4:])
    read = gt.read(store(replace(clean, episodes=clean.episodes[:4] + copying)))
    assert "--episodes 0:4 " in messages(read.findings, "actions_copy_states")


@pytest.mark.parametrize(("joint", "degrees"), [(0, 25), (2, 15), (3, -40), (4, 90)])
def test_a_new_zero_shows_among_real_demos_that_vary(data, joint, degrees):
    clean = gt.read(data / "so101-desk", arm="left", episodes="0:6")
    shift = in_column(joint, lambda values: values + round(degrees * 4095 / 360) * 360 / 4095)
    [(column, episodes, _)] = shifted_joints(changed(clean, [4, 5], shift, shift))
    assert (column, episodes) == (joint, [4, 5])
    assert not list(shifted_joints(clean))


@pytest.mark.parametrize(("name", "arm"), [("so100-video", "both"), ("so101-desk", "left"), ("so101-desk", "right")])
def test_no_stretch_of_one_real_session_shows_a_new_zero(data, name, arm):
    clean = gt.read(data / name, arm=arm)
    for count in (4, 5, 6, 10):
        for first in range(len(clean.episodes) - count + 1):
            assert not list(shifted_joints(clean.only_episodes(range(first, first + count)))), (first, count)
