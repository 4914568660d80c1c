"""Touch, force, load and inertial sensors: declared or recognized, fitted, generated, replayed and checked."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import groundtrip as gt
from groundtrip.adapters.openpi_inputs import channel_in
from groundtrip.data.formats.lerobot.writer import write_lerobot
from groundtrip.diagnose.sense_gaps import sense_checks
from groundtrip.evaluate.trials import draw_scenarios
from groundtrip.rig.loop import rollout
from groundtrip.rig.playback import play_back
from groundtrip.sim.robots.loading.sensor_file import SensorEntry
from groundtrip.sim.senses.gauge import Gauge, Quantity, Sense
from groundtrip.sim.stock import with_declared
from groundtrip.standin.recorder import record_demos
from groundtrip.standin.senses import LOAD, PADS, WRIST
from groundtrip.stats.bands import Band
from groundtrip.tasks.bare import BareTable
from groundtrip.workflows.deploy.robots import RobotSetup
from groundtrip.world.senses.fitting import refitted_senses, with_senses
from groundtrip.world.senses.recognition import recognized

EXAMPLES = Path(__file__).parents[1] / "examples"
TASKS = EXAMPLES / "tasks/so101"


@pytest.fixture(scope="module")
def sensed():
    return record_demos(gt.stand_in(3, senses=True), 8, 1)


@pytest.fixture(scope="module")
def feeling(twin, sensed):
    return with_senses(twin, sensed.only_episodes(range(5)))


def altered(recording, name, change):
    episodes = (replace(e, extras={**e.extras, name: change(e.extras[name])}) for e in recording.episodes)
    return replace(recording, episodes=tuple(episodes))


def test_a_fit_finds_a_planted_sensor(twin, recording):
    planted = Gauge(
        "elbow_flex.load", Quantity("load", "elbow_flex"), delay=0.08, smoothing=0.06, scale=-300, bias=40, drift=1.5,
        noise=2.0, echoes=(0.7,), step=2.0, high=220,
    )  # fmt: skip
    truth = replace(twin.with_servos(twin.servos), senses=(Sense("observation.load", (planted,), twin.fps),))
    demos = twin.episodes_of(recording)[:5]
    scenarios = [gt.Scenario(demo.state[0], (), seed=1 + demo.index) for demo in demos]
    commands = [np.vstack([np.repeat(demo.action[:1], 60, axis=0), demo.action]) for demo in demos]
    takes = play_back(gt.TwinRig(replace(truth, table=None), BareTable(twin.home)), scenarios, commands)
    episodes = tuple(twin.joint_map.recorded(take.episode) for take in takes)
    log = replace(recording, episodes=episodes, extra_names={"observation.load": [planted.name]})

    [found] = with_senses(twin, log).senses[0].gauges
    assert (found.scale, found.bias, found.drift) == pytest.approx((-300, 40, 1.5), rel=0.25)
    assert found.delay + found.smoothing == pytest.approx(0.14, abs=0.02)
    assert (found.step, found.high, found.power) == pytest.approx((2, 220, 1), abs=0.12)
    assert found.noise_deviation == pytest.approx(planted.noise_deviation, rel=0.35)
    assert found.echoes[0] > 0.3


@pytest.mark.parametrize(
    ("feature", "columns", "kinds"),
    [
        ("observation.wrench", [f"wrench_{k}" for k in range(6)], ["force"] * 3 + ["torque"] * 3),
        ("observation.ft", ["tx", "ty", "tz", "fx", "fy", "fz"], ["torque"] * 3 + ["force"] * 3),
        ("observation.effort", [f"effort_{k}" for k in range(6)], ["load"] * 6),
        ("observation.state.elbow_flex.load", ["elbow_flex.load"], ["load"]),
        ("observation.tactile", [f"tactile_{k}" for k in range(24)], ["pressure"] * 24),
        ("observation.imu", ["accel_x", "gyro_z"], ["accelerometer", "gyro"]),
        ("observation.ee_pose", ["x", "y", "z", "wx", "wy", "wz"], []),
        ("observation.ee_pose", ["tx", "ty", "tz", "rx", "ry", "rz"], []),
        ("action.torque", [f"torque_{k}" for k in range(6)], []),
        ("observation.current_pose", [f"current_pose_{k}" for k in range(6)], []),
        ("observation.joint_acc", [f"joint_acc_{k}" for k in range(6)], []),
        ("observation.tactile_force", ["fx", "fy", "fz"], []),
        ("imu.mx", ["imu.mx"], []),
        ("vel.elbow_flex", ["vel.elbow_flex"], []),
    ],
)
def test_sensors_are_recognized_by_their_names(twin, recording, feature, columns, kinds):
    found, _ = recognized(replace(recording, extra_names={feature: columns}), twin.robot)
    assert [quantity.kind for quantity in found.get(feature, ())] == kinds


def test_a_sensor_that_is_absent_constant_or_saturated_is_named_and_left_out(twin, sensed):
    rails = altered(sensed, WRIST, lambda values: np.where(values > np.median(values, axis=0), 50.0, -50.0))
    declared = replace(twin, robot=replace(twin.robot, sensors=(SensorEntry("imu"),)))
    fitted = with_senses(declared, altered(rails, PADS, np.zeros_like).only_episodes([0, 1]))
    messages = " ".join(finding["message"] for finding in fitted.record["findings"])
    assert [sense.name for sense in fitted.senses] == [LOAD]
    assert "observation.imu is left out: the recording lacks it" in messages
    assert f"{PADS} is left out: it is constant" in messages
    assert f"{WRIST} is left out: it is saturated throughout" in messages


def test_a_recorded_switch_stays_a_switch(twin, sensed):
    switched = altered(sensed.only_episodes([0, 1, 2]), PADS, lambda counts: 255.0 * (counts < 400))
    [gauge, _] = next(sense for sense in with_senses(twin, switched).senses if sense.name == PADS).gauges
    assert gauge.step == 255
    assert gauge.expected(np.repeat([0.0, 30.0], 20), twin.fps)[[0, -1]].tolist() == [255, 0]


def test_replay_predicts_new_episodes_within_its_band(cli, feeling, sensed, tmp_path):
    feeling.save(tmp_path / "twin")
    write_lerobot(tmp_path / "new", sensed.episodes[5:], sensed, sensed.extra_names)
    scores = cli("replay", tmp_path / "new", "--twin", tmp_path / "twin", "--out", tmp_path / "a.parquet")["sensors"]
    assert all(0.7 < scores[name]["coverage"] < 0.99 for name in (WRIST, PADS, LOAD))
    assert scores[PADS]["rmse"] < 0.3 * sensed.episodes[0].extras[PADS].std()
    assert f"{LOAD}.high" in pq.read_schema(tmp_path / "a.parquet").names


@pytest.mark.parametrize(
    ("name", "fault", "fired"),
    [
        (PADS, lambda values: values, []),
        (PADS, lambda values: values * [1, 0] + [0, 17], [f"{PADS} life"]),
        (WRIST, lambda values: values + 0.8 * np.eye(6)[2], [f"{WRIST} drift"]),
    ],
)
def test_a_sensor_that_has_died_or_drifted_is_named(feeling, sensed, name, fault, fired):
    deployed = feeling.episodes_of(altered(sensed.only_episodes([5, 6, 7]), name, fault))
    assert [check.name for check in sense_checks(feeling, deployed) if check.fires] == fired


def test_a_refit_follows_a_drift_and_keeps_what_it_cannot_see(feeling, sensed):
    deployed = altered(altered(sensed.only_episodes([5, 6]), PADS, np.zeros_like), WRIST, lambda values: values + 1)
    refitted = refitted_senses(feeling, feeling.episodes_of(deployed), feeling.senses)
    before, after = ({sense.name: sense.gauges for sense in twin.senses} for twin in (feeling, refitted))
    assert after[PADS] == before[PADS]
    assert after[WRIST][0].bias - before[WRIST][0].bias == pytest.approx(1, abs=0.2)


def test_lost_samples_do_not_spoil_training(feeling, sensed):
    lossy = altered(sensed.only_episodes([0]), PADS, lambda values: np.where(values % 7 == 0, np.nan, values))
    policy = gt.train(lossy, settings=gt.Training(steps=2, channels=(PADS,)), twin=feeling)
    assert all(weights.isfinite().all() for weights in policy.network.state_dict().values())


def test_a_policy_reads_touch_in_the_twin_on_a_robot_and_when_served(feeling, sensed, scene, recording, tmp_path):
    task = scene.task(feeling)
    gt.generate(
        sensed, feeling, task, gt.Human(recording, feeling, scene), tmp_path / "sim", gt.Generation(2, 0.0, budget=4)
    )
    sim = gt.read(tmp_path / "sim")
    assert list(sim.extra_names[PADS]) == ["fixed", "moving"]
    made, real = (side.episodes[0].extras[PADS] for side in (sim, sensed))
    assert made[0] == pytest.approx(real[0], abs=15)
    assert made.max() > real.max() / 3

    policy = gt.train(None, [sim], gt.Training(steps=5, channels=("*.tactile",)))
    feeling.save(tmp_path / "twin")
    (tmp_path / "robot.toml").write_text('run = "twin"\n[robot]\ntype = "sensing"\nseed = 3\n')
    rig = RobotSetup.of(tmp_path / "robot.toml", TASKS / "stack.toml").rig
    rig.device.connect()
    assert rig.channels[PADS] == policy.needs[PADS]
    assert rig.read()[PADS][0] == pytest.approx(real[0], abs=15)
    assert channel_in({"tactile": [3, 4]}, policy.inputs[-1]).tolist() == [3, 4]


def test_declared_sensors_are_generated_with_no_recording(cli, tmp_path):
    flags = ("--task", TASKS / "stack.toml", "--count", 1, "--budget", 2, "--spread", 0, "--out", tmp_path / "sim")
    cli("generate", "--robot", "so101", "--sensors", EXAMPLES / "sensors.toml", *flags)
    felt = gt.read(tmp_path / "sim").episodes[0].extras
    assert np.unique(felt["observation.switch"]).tolist() == [0, 1]
    assert np.linalg.norm(felt["observation.wrist_ft"][5, :3]) == pytest.approx(9.81 * 0.099, abs=0.3)
    cells = felt["observation.pressure"].reshape(-1, 2, 4, 3).max(axis=(0, 3))
    assert cells[:, :2].max(axis=1).min() > 1 > cells[:, 3].max()


def test_a_standing_robot_feels_its_weight():
    legs = gt.stock_twin("quadruped", fps=50).on_its_feet()
    rig = gt.TwinRig(
        with_declared(legs, [SensorEntry("foot_force"), SensorEntry("imu")]),
        gt.Walk(legs.robot, ground=None, payload=0.0),
    )
    rig.reset([rig.task.draw(np.random.default_rng(0), 0.0)])
    *_, felt = (rig.step(legs.robot.home[None], np.ones(1, bool)) for _ in range(75))
    assert felt["observation.foot_force"].sum() == pytest.approx(9.81 * legs.robot.model.body_mass.sum(), rel=0.05)
    assert np.linalg.norm(felt["observation.imu"].reshape(2, 3), axis=1) == pytest.approx([0, 9.81], abs=0.8)


def test_a_log_of_sensors_alone_is_fitted(cli, data, tmp_path):
    columns = ("--time", "Time(s)", "--states", "JointPos*", "--commands", "JointPos*")
    rows = cli("fit", data / "go1-sensors", *columns, "--robot", "quadruped", "--out", tmp_path / "twin")["sensors"]
    assert sorted(row["kind"] for row in rows) == ["accelerometer"] * 3 + ["foot"] * 4 + ["gyro"] * 3
    assert all(0.002 < row["noise"] < 0.03 for row in rows if row["kind"] == "gyro")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sensors = [{ kind = "sonar" }]', '"wrench" or'),
        ('sensors = [{ kind = "load", joint = "knee" }]', "which the model lacks"),
        ('sensors = [{ kind = "touch" }, { kind = "touch" }]', "under one name"),
        ('sensors = [{ kind = "foot_force" }]', "has no feet"),
        ("effectors = []", "declares no sensor"),
    ],
)
def test_a_wrong_declaration_is_refused(refusal, dataset, tmp_path, text, cause):
    (tmp_path / "sensors.toml").write_text(text)
    assert cause in refusal("fit", dataset, "--sensors", tmp_path / "sensors.toml", "--out", tmp_path / "twin")


def test_a_twin_whose_sensor_is_damaged_is_refused(feeling, tmp_path):
    feeling.save(tmp_path / "twin")
    assert gt.Twin.load(tmp_path / "twin").senses == feeling.senses
    manifest = json.loads((path := tmp_path / "twin/groundtrip.json").read_text())
    manifest["senses"][0]["gauges"][0]["delay"] = -1
    path.write_text(json.dumps(manifest))
    with pytest.raises(gt.GroundtripError, match="is impossible"):
        gt.Twin.load(tmp_path / "twin")


def test_a_band_widens_with_the_prediction_where_the_misses_do():
    rng = np.random.default_rng(0)
    sizes = rng.uniform(0, 10, 20_000)
    band = Band.of(sizes, rng.normal(0, 0.5 + 0.2 * sizes))
    assert (band.floor, band.share) == pytest.approx((0.82, 0.33), rel=0.15)


@pytest.mark.parametrize("name", ["hidden-hole", "fruit"])
def test_the_planner_feels_its_way_where_a_blind_one_fails(twin, name):
    task = gt.load_task(TASKS / f"{name}.toml", twin)
    blind = replace(task.description, entities=tuple(replace(one, unseen=0, breaks=0) for one in task.entities))
    scenarios = draw_scenarios(task, gt.Evaluation(4, 0.0), ())
    feeling, gripping = (gt.TaskPlanner(twin, one) for one in (task, type(task)(blind, twin)))
    felt = rollout(gt.TwinRig(twin, task, signals=True), feeling, scenarios, 450, feeling.lengths)
    assert sum(one.outcome.success for one in felt) >= 3
    if name == "fruit":
        gripped = rollout(gt.TwinRig(twin, task, signals=True), gripping, scenarios, 300, gripping.lengths)
        assert "fruit crushed" in [one.outcome.failure for one in gripped]
    else:  # The same commands, with the hole elsewhere.
        others = [replace(scenario, seed=scenario.seed + 1) for scenario in scenarios]
        again = play_back(gt.TwinRig(twin, task), others, [one.executed for one in felt])
        assert sum(one.outcome.success for one in again) <= 2


def test_demos_can_be_made_with_the_joints_zeros_off(twin, tmp_path):
    task, starts = gt.load_task(TASKS / "stack.toml", twin), []
    for zeros in (0.0, 1.0):
        gt.generate(
            None, twin, task, gt.TaskPlanner(twin, task), tmp_path / "sim", gt.Generation(3, 0.0, budget=5, zeros=zeros)
        )
        starts.append([episode.state[0] for episode in twin.episodes_of(gt.read(tmp_path / "sim"))])
    exact, off = np.degrees(np.abs(np.array(starts) - twin.home).mean(axis=(1, 2)))
    assert exact < 0.2 < 0.4 < off < 1.5


@pytest.mark.parametrize(("old", "new"), [("mass = 0.02", "unseen = 0.01"), ("unseen = 0.006", "breaks = 3")])
def test_what_is_felt_must_suit_its_entity(refusal, tmp_path, old, new):
    (tmp_path / "task.toml").write_text((TASKS / "hidden-hole.toml").read_text().replace(old, new))
    assert "is only for" in refusal(
        "generate", "--robot", "so101", "--task", tmp_path / "task.toml", "--out", tmp_path / "sim"
    )
