from dataclasses import replace

import mujoco
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.ndimage import gaussian_filter1d

import groundtrip as gt
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.sim.physics import servo
from groundtrip.sim.physics.simulator import play
from groundtrip.sim.twin import World, parse_range
from groundtrip.standin.recorder import record_commands
from groundtrip.world.fit import ungrounded
from groundtrip.world.replay import predict
from groundtrip.world.servos.position_fit import tracks_of

NO_SCORE = gt.FitSettings(hold_out=0)
PLANTED = {"delay": 0.045, "kp": 14.0, "damping": 0.8, "armature": 0.025, "friction": 0.12, "acceleration": 30.0}


def planted_recording(still=()):
    """Six lively episodes of a twin with the values above. Joints in `still` are never commanded to move."""
    rng = np.random.default_rng(0)
    commands = [gaussian_filter1d(np.repeat(rng.normal(0, 0.35, (20, 6)), 15, axis=0), 2, axis=0) for _ in range(6)]
    for rows in commands:
        rows[:, 5] = 0.8 + rows[:, 5] / 2
        rows[:, list(still)] = 0
    twin, values = ungrounded(gt.from_arrays(commands, commands, fps=30)), servo.ideal(6)
    for name, value in PLANTED.items():
        values[servo.ROW[name]] = value
    states = play(replace(twin, table=None), [World(values)] * 6, commands, [rows[0] for rows in commands])
    return gt.from_arrays(commands, [rows + rng.normal(0, 3e-4, rows.shape) for rows in states], fps=30)


def rows_of(twin, name):
    return [row for row in twin.record["parameters"] if row["name"] == name]


def test_planted_servo_values_are_recovered():
    twin = gt.fit(planted_recording(), settings=NO_SCORE)
    for name, value in PLANTED.items():
        lift = rows_of(twin, name)[1]
        assert lift["value"] == pytest.approx(value, rel=0.15), name
    assert {rows_of(twin, name)[1]["status"] for name in ("delay", "kp", "damping", "friction")} == {"measured"}
    kept = {term["term"] for term in twin.record["terms"] if term["kept"]}
    assert "acceleration limit" in kept
    assert not kept & {"speed limit", "torque limit"}


def test_a_parameter_with_no_effect_is_not_identifiable():
    twin = gt.fit(planted_recording(still=[4]), settings=NO_SCORE)
    roll = rows_of(twin, "acceleration")[4]
    assert roll["status"] == "assumed"
    assert "not identifiable" in roll["note"]


def test_the_surrogate_agrees_with_mujoco(twin, recording):
    episode = twin.episodes_of(recording)[0]
    [track] = tracks_of(twin, episode)
    difference = track.predict(twin.servos[None])[:, 0] - predict(replace(twin, table=None), [episode])[0]
    assert np.degrees(np.abs(difference[:, :5])).mean() < 0.05


def test_the_score_does_not_depend_on_a_fit_to_the_held_out_episodes(twin, recording):
    held_out = twin.record["held_out_episodes"]
    alone = gt.fit(recording.only_episodes(sorted(set(range(8)) - set(held_out))), settings=NO_SCORE)
    found = gt.replay(recording.only_episodes(held_out), alone).summary()
    assert found["rmse_deg"] == pytest.approx(twin.record["rmse_deg"]["twin"], rel=1e-6)
    assert found["seen_by_fit"] == 0
    assert 0.8 < found["coverage"] < 0.97


def test_replay_reads_only_commands_and_the_first_state(cli, recording, twin_folder, tmp_path):
    episode, tables = recording.episodes[0], []
    for name, state in (("true", episode.state), ("scrambled", np.vstack([episode.state[:1], episode.state[:0:-1]]))):
        write_lerobot(tmp_path / name, [replace(episode, state=state)], recording, {})
        cli("replay", tmp_path / name, "--twin", twin_folder, "--out", tmp_path / "out.parquet")
        tables.append(pq.read_table(tmp_path / "out.parquet"))
    assert tables[0].equals(tables[1])
    low, predicted, high = (np.array(tables[0][name].to_pylist()) for name in ("low", "predicted", "high"))
    assert ((low <= predicted) & (predicted <= high)).all()
    assert np.abs(predicted - episode.state)[:, :5].mean() < 0.3


def test_a_stuck_joint_is_a_hardware_fault(recording):
    def stuck(episode):
        return replace(episode, state=np.where(np.arange(6) == 0, 0.0, episode.state))

    twin = gt.fit(replace(recording, episodes=tuple(map(stuck, recording.episodes[:4]))))
    assert twin.record["faulty_joints"] == ["shoulder_pan"]
    assert "hardware_fault" in [finding["code"] for finding in twin.record["findings"]]
    assert twin.record["rmse_deg"]["twin"] < 0.3
    assert {row["status"] for row in twin.record["parameters"] if row["joint"] == "shoulder_pan"} == {"assumed"}


def test_copied_actions_keep_the_stock_servos(recording):
    copied = replace(recording, episodes=tuple(replace(e, action=e.state) for e in recording.episodes))
    twin = gt.fit(copied)
    assert not twin.record["servos_fitted"]
    assert np.array_equal(twin.servos, twin.stock().servos)
    with pytest.raises(gt.GroundtripError, match="no servo can be fitted"):
        gt.fit(replace(copied, episodes=tuple(episode.cut(0, 40) for episode in copied.episodes)))


def test_ranges_given_by_hand_are_drawn(twin):
    ranges = dict(map(parse_range, ("friction=0.5:1.5", "mass=±20%", "servo.delay=0.1:0.2")))
    worlds = [replace(twin, ranges=ranges).draw(seed) for seed in range(300)]
    drawn = np.array([(world.friction, world.mass_factor, world.servos[servo.DELAY, 0]) for world in worlds])
    assert drawn.min(axis=0) == pytest.approx([0.5, 0.8, 0.1], abs=0.02)
    assert drawn.max(axis=0) == pytest.approx([1.5, 1.2, 0.2], abs=0.02)
    for text in ("friction=2:1", "mass=150%", "colour=1:2", "friction", "friction=nan:1"):
        with pytest.raises(gt.GroundtripError):
            parse_range(text)


def test_the_export_is_plain_mjcf_with_its_own_score(cli, refusal, dataset, twin_folder, tmp_path):
    held_out = cli("export", twin_folder, "--out", tmp_path / "arm.xml")["rmse_deg"]
    rescored = cli("export", twin_folder, "--out", tmp_path / "arm.xml", "--dataset", dataset)["rmse_deg"]
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "arm.xml")).nu == 6
    assert held_out["export"] != held_out["twin"]
    assert max(held_out["export"], rescored["export"]) < 0.3
    assert "not written by this command" in refusal("export", twin_folder, "--out", twin_folder / "robot.xml")


def test_excitation_is_safe_and_measures_the_weak_parameters(twin, recording, tmp_path):
    excitation = gt.excite(recording, twin)
    actions = [episode.action for episode in recording.episodes]
    assert (excitation.commands >= np.vstack(actions).min(axis=0) - 1e-6).all()
    assert (excitation.commands <= np.vstack(actions).max(axis=0) + 1e-6).all()
    fastest = np.vstack([np.abs(np.diff(rows, axis=0)) for rows in actions]).max(axis=0)
    assert (np.abs(np.diff(excitation.commands, axis=0)) <= fastest + 1e-6).all()

    played = record_commands(gt.stand_in(3), [excitation.commands]).episodes[0]
    after = gt.fit(replace(recording, episodes=(*recording.episodes, replace(played, index=8))), settings=NO_SCORE)
    widths = [np.mean([row["remaining"] for row in rows_of(one, "armature")]) for one in (twin, after)]
    assert widths[1] < 0.9 * widths[0]


def test_one_grasp_point_leaves_the_joint_zeros_unknown(data):
    record = gt.fit(gt.read(data / "so101-chess", episodes="0:10")).record
    assert record["rmse_deg"]["twin"] < record["rmse_deg"]["stock"] / 3
    assert record["unknown_at_tool_mm"] > 10
    assert "measured" not in {zero["status"] for zero in record["joint_zeros"].values()}


def test_a_table_pins_a_planted_joint_zero():
    from groundtrip.world.geometry import _zeros_from_table

    arm, rng, grasps = gt.load_robot().arms[0], np.random.default_rng(0), []
    for reach, pitch in rng.uniform([0.15, 0.7], [0.34, 1.5], (60, 2)):
        frame = np.array([[np.cos(pitch), 0, np.sin(pitch)], [0, 1, 0], [-np.sin(pitch), 0, np.cos(pitch)]])
        grasps.append(arm.solve(np.zeros(6), np.array([reach, 0, 0.01]), frame, np.zeros(3), arm.limits)[0])
    shift, deviation, _ = _zeros_from_table(arm, np.array(grasps) - np.radians([0, 3, 0, 0, 0, 0]))
    assert np.degrees(shift[1]) == pytest.approx(3, abs=1)
    assert deviation[1] < deviation[0] / 2  # No table can tell the pan's zero.
