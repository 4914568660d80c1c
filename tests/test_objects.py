"""Objects fitted to tracks."""

import shutil
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import groundtrip as gt
from groundtrip.data.formats.poses import POSE, VELOCITY
from groundtrip.data.formats.tracks import Track, marker_names
from groundtrip.diagnose.object_errors import object_parameters
from groundtrip.rig.playback import play_back
from groundtrip.standin.materials import CUP, HiddenCloth, HiddenPour
from groundtrip.world.objects.cloth import Cloth
from groundtrip.world.objects.estimation import Estimate
from groundtrip.world.objects.poured import CANNOT_SHOW, Poured
from groundtrip.world.objects.rope import Rope

BOX = """<mujoco><worldbody><geom type="plane" size="1 1 1" friction="0.45"/>
<body><freejoint/><geom type="box" size="0.02 0.015 0.008" mass="0.05" friction="0.45"/></body></worldbody></mujoco>"""
RADIUS, FRICTION, DAMPING = 0.09, 0.4, 3.0
EXAMPLE = Path(__file__).parents[1] / "examples/door"


def written(path, tracks):
    columns = {name: np.concatenate([track.columns[name] for track in tracks]) for name in tracks[0].columns}
    pq.write_table(pa.table({"track": [t.number for t in tracks for _ in range(len(t))], **columns}), path)
    return path


def blanked(track, names, first):
    hidden = np.where(np.arange(len(track)) < first, 0, np.nan)
    return replace(track, columns={**track.columns, **{name: track.columns[name] + hidden for name in names}})


def door(number, scale=1.0):
    """It opens toward the robot, at a pace of its own."""
    rng, times = np.random.default_rng(number), np.arange(0, 3, 0.02)
    angles = 1.1 * np.sin(np.pi * times / (3 + number)) ** 2
    speeds = RADIUS * np.gradient(angles, times)
    along = np.column_stack([-np.cos(angles), np.sin(angles), 0 * angles])
    places = RADIUS * np.column_stack([-np.sin(angles), -np.cos(angles), 0 * angles]) + [0.3, 0, 0.04]
    pulls = FRICTION * np.sign(speeds) + DAMPING * speeds + 0.1 * np.gradient(speeds, times)
    values = np.hstack([scale * places + rng.normal(0, 2e-4, places.shape), pulls[:, None] * along])
    return Track(
        number, {"t": times, **dict(zip(("x", "y", "z", "force.x", "force.y", "force.z"), values.T, strict=True))}
    )


@pytest.fixture(scope="module")
def door_folder(tmp_path_factory):
    gt.fit_tracks([door(number) for number in range(4)], gt.ObjectSettings("jointed")).save(
        folder := tmp_path_factory.mktemp("door") / "door"
    )
    return folder


def test_a_door_has_its_hinge_friction_and_damping(door_folder):
    record = gt.FittedObject.load(door_folder).record
    assert (record["joint"]["type"], record["held_out"]) == ("hinge", [3])
    assert record["joint"]["radius_m"] == pytest.approx(RADIUS, rel=0.02)
    assert record["joint"]["axis"] == pytest.approx([0, 0, -1], abs=0.02)
    found = {row["name"]: row for row in record["parameters"]}
    assert [found[name]["value"] for name in ("friction", "damping")] == pytest.approx([FRICTION, DAMPING], rel=0.15)
    assert found["friction"]["status"] == "measured"


def test_a_short_first_pull_does_not_tilt_the_hinge():
    noise = np.random.default_rng(1).normal(0, 5e-4, (3, 25))
    short = Track(9, {name: door(0).columns[name][:25] + own for name, own in zip("xyz", noise, strict=True)})
    joint = gt.fit_tracks([short, door(1)], gt.ObjectSettings("jointed", hold_out=0)).record["joint"]
    assert joint["axis"] == pytest.approx([0, 0, -1], abs=0.02)


def test_a_door_does_not_pass_for_a_larger_one(door_folder):
    fitted = gt.FittedObject.load(door_folder)
    assert fitted.score([door(5)])["path_mm"] < 1 < 20 < fitted.score([door(5, scale=5)])["path_mm"]


def test_one_component_of_force_shows_a_drawers_friction():
    times = np.arange(0, 3, 0.02)
    travel = 0.2 * np.sin(np.pi * times / 3) ** 2
    pull = 4 * np.sign(np.gradient(travel))
    track = Track(0, {"t": times, "x": 0 * times, "y": travel, "z": 0 * times, "force.y": pull})
    assert gt.fit_tracks([track], gt.ObjectSettings("jointed")).estimate.values["friction"] == pytest.approx(4, rel=0.1)


def test_forces_with_the_wrong_sign_are_named():
    track = door(0)
    felt = replace(track, columns={k: -v if k.startswith("force") else v for k, v in track.columns.items()})
    notes = [" ".join(gt.fit_tracks([one], gt.ObjectSettings("jointed")).record["notes"]) for one in (track, felt)]
    assert ["oppose the motion" in said for said in notes] == [False, True]


def test_without_forces_a_door_claims_no_friction():
    bare = Track(0, {name: door(0).columns[name] for name in "xyz"})
    record = gt.fit_tracks([bare], gt.ObjectSettings("jointed")).record
    assert {row["status"] for row in record["parameters"]} == {"assumed"}
    assert not record["held_out"]


def test_a_door_is_predicted_from_the_pull_on_it(cli, door_folder, tmp_path):
    truth = door(2)
    tracks = written(tmp_path / "pulls.parquet", [blanked(truth, "xyz", 2)])
    assert cli("replay", tracks, "--twin", door_folder, "--out", tmp_path / "filled.csv")["filled"] == 3 * 148
    [filled] = gt.TrackTable.read(tmp_path / "filled.csv").tracks
    assert np.abs(filled["xyz"] - truth["xyz"]).max() < 0.015


def door_task(door_folder, tmp_path):
    shutil.copytree(door_folder, tmp_path / "fitted")
    return shutil.copy(EXAMPLE / "task.toml", tmp_path)


def test_the_examples_door_is_fitted_and_opened(cli, tmp_path):
    cli("fit-object", EXAMPLE / "pulls.csv", "--kind", "jointed", "--out", tmp_path / "fitted")
    task = shutil.copy(EXAMPLE / "task.toml", tmp_path)
    summary = cli("generate", "--robot", "so101", "--task", task, "--count", 3, "--out", tmp_path / "sim")
    assert summary["yield"] > 0.7


def test_sensitivity_can_make_the_fitted_door_too_stiff_to_open(door_folder, tmp_path):
    twin = gt.stock_twin("so101")
    task = gt.load_task(door_task(door_folder, tmp_path), twin)
    [friction] = [one for one in object_parameters(task) if one.name == "friction"]
    stiffer = friction.task_with(900, 1, task, twin).entities[0].model
    assert stiffer.dof_frictionloss == pytest.approx(10 * task.entities[0].model.dof_frictionloss, rel=1e-3)


def test_real_handles_have_the_right_joints(cli, data, tmp_path):
    for name, joint in (("drawer", "slide"), ("cabinet-door", "hinge"), ("left-door", "hinge")):
        found = cli("fit-object", data / f"handles/{name}.parquet", "--kind", "jointed", "--out", tmp_path / name)
        assert found["joint"]["type"] == joint
        assert found["error"] < 10


def test_real_pushes_are_predicted_without_their_ends_or_forces(cli, data, tmp_path):
    pushes, out = data / "pushes/flat.parquet", tmp_path / "triangle"
    flags = ("--kind", "pushed", "--model", data / "pushes/triangle.xml", "--episodes", "0:8", "--hold-out", 0)
    cli("fit-object", pushes, *flags, "--out", out)
    scored = cli("replay", pushes, "--twin", out, "--episodes", "7:20")
    assert scored["seen_by_fit"] == 1
    assert scored["errors"]["end_mm"] < 3 and scored["errors"]["force_percent"] < 15

    truth = gt.TrackTable.read(pushes, "15:20").tracks
    hidden = [blanked(track, ("x", "y", "yaw", "force.x", "force.y"), 1) for track in truth]
    cli("replay", written(tmp_path / "new.parquet", hidden), "--twin", out, "--out", tmp_path / "filled.parquet")
    filled = gt.TrackTable.read(tmp_path / "filled.parquet").tracks
    assert np.mean([np.linalg.norm(a["xy"][-1] - b["xy"][-1]) for a, b in zip(filled, truth, strict=True)]) < 0.003

    (task := tmp_path / "push.toml").write_text(
        'version = 2\nentities.plate = { model = "triangle", start = [0.22, 0.05], yaw = 0 }\n'
        'stages = [{ by = "push", move = "plate", to = [0.22, -0.03] }]'
    )
    [plate] = gt.load_task(task, gt.stock_twin("so101")).entities
    fitted = gt.FittedObject.load(out).estimate.values
    frictions = plate.model.geom_friction[plate.model.geom_contype > 0, 0]
    assert "pusher_friction" in (out / "report.html").read_text()
    assert set(frictions.round(3)) == {round(fitted[name], 3) for name in ("friction", "pusher_friction")}


def test_a_real_rope_is_predicted_from_its_ends_and_survives_storage(data, tmp_path):
    tracks = gt.TrackTable.read(data / "ropes/rope2.parquet", "0:4").tracks
    short = [replace(track, columns={k: v[:200] for k, v in track.columns.items()}) for track in tracks]
    fitted = gt.fit_tracks(short[:3], gt.ObjectSettings("rope", hold_out=0))
    assert fitted.score(short[3:])["marker_mm"] < 0.7 * fitted.unfitted().score(short[3:])["marker_mm"]
    fitted.save(tmp_path / "rope")
    assert mujoco.MjModel.from_xml_path(str(tmp_path / "rope/object.xml")).nflex == 1
    loose = marker_names(fitted.physics.loose)
    [seeing], [blind] = (
        fitted.predict(short[3:]),
        gt.FittedObject.load(tmp_path / "rope").predict([blanked(short[3], loose, 2)]),
    )
    assert all(np.array_equal(seeing[name], blind[name]) for name in loose)


def test_a_stand_in_cloth_has_its_grid_found_and_is_predicted_better():
    tracks = [HiddenCloth.draw(1).track(number) for number in range(2)]
    short = [replace(track, columns={k: v[:60] for k, v in track.columns.items()}) for track in tracks]
    record = gt.fit_tracks(short, gt.ObjectSettings("cloth")).record
    assert (record["held"], record["table_m"]) == ([0, 4], None)
    assert record["error"] < record["errors"]["stock"]["marker_mm"]


@pytest.mark.parametrize(
    ("kind", "stage", "wrong"),
    [
        ("rope", '{ move = "it/end", to = [0.2, -0.1] }', "bending"),
        ("cloth", '{ move = "it/near", on = "it/far" }', "stretching"),
        ("poured", '{ move = "it/contents", inside = "tray" }', "friction"),
    ],
)
def test_a_loose_fitted_object_is_an_entity_whose_parameters_can_be_wrong(kind, stage, wrong, tmp_path):
    line, (x, y) = np.outer(np.arange(7) * 0.02, [1, 0, 0]), np.meshgrid(np.arange(4) * 0.03, np.arange(3) * 0.03)
    physics = {
        "rope": Rope(line, (0, 6), 0.01, None),
        "cloth": Cloth(np.dstack([x, y, 0 * x]).reshape(-1, 3), (0, 3), 0.01, None, 4),
        "poured": Poured(0.034, 0.05, 0.02),
    }[kind]
    gt.FittedObject(physics, Estimate.unfitted(physics.priors)).save(tmp_path / "fitted")
    (tmp_path / "task.toml").write_text(
        'version = 2\nentities.it = { model = "fitted", start = [0.24, 0.1] }\n'
        f"entities.tray = {{ bin = [0.08, 0.08, 0.02], start = [0.33, -0.1] }}\nstages = [{stage}]"
    )
    twin = gt.stock_twin("so101")
    task = gt.load_task(tmp_path / "task.toml", twin)
    [parameter] = [one for one in object_parameters(task) if one.name == wrong]
    assert parameter.task_with(0, 1, task, twin).entities[0].model.nbody == task.entities[0].model.nbody
    changed = parameter.task_with(100, 1, task, twin)
    assert changed.entities[0].xml != parameter.task_with(0, 1, task, twin).entities[0].xml
    scenario = changed.draw(np.random.default_rng(0), 0)
    [still] = play_back(gt.TwinRig(twin, changed, signals=True), [scenario], [np.tile(scenario.start, (5, 1))])
    points = still.episode.extras["label.it.points"][-1].reshape(-1, 3)
    assert len(points) == {"rope": 7, "cloth": 12, "poured": 40}[kind]
    assert points.mean(axis=0) == pytest.approx([0.24, 0.1, 0.005], abs=0.012)


def test_stand_in_water_pours_sooner_than_beans_and_the_limits_are_said():
    hidden = HiddenPour.draw(0)
    track = hidden.track(0)
    record = gt.fit_tracks([track], gt.ObjectSettings("poured", cup=(*CUP, hidden.depth))).record
    assert record["error"] < record["errors"]["stock"]["poured_percent"] / 2
    assert record["notes"] == [CANNOT_SHOW]


def test_tosses_are_fitted_and_predicted_from_their_first_row(cli, tmp_path):
    rng, model, tracks = np.random.default_rng(0), mujoco.MjModel.from_xml_string(BOX), []
    for number in range(4):
        data, rows = mujoco.MjData(model), []
        data.qpos[2], data.qvel[:2] = 0.009, rng.uniform(0.5, 0.9, 2)
        for _ in range(30):
            rows.append((data.time, *data.qpos, *data.qvel))
            mujoco.mj_step(model, data, 5)
        tracks.append(Track(number, dict(zip(("t", *POSE, *VELOCITY), np.array(rows).T, strict=True))))
    (tmp_path / "box.xml").write_text(BOX)
    flags = ("--kind", "tossed", "--model", tmp_path / "box.xml", "--hold-out", 0, "--out", tmp_path / "box")
    cli("fit-object", written(tmp_path / "tosses.parquet", tracks[:3]), *flags)
    new = written(tmp_path / "new.parquet", [blanked(tracks[3], POSE + VELOCITY, 1)])
    cli("replay", new, "--twin", tmp_path / "box", "--out", tmp_path / "filled.parquet")
    [filled] = gt.TrackTable.read(tmp_path / "filled.parquet").tracks
    assert filled["xy"][-1] == pytest.approx(tracks[3]["xy"][-1], abs=0.01)


def rope(scale=1.0, swing=0.1, rows=50):
    times = np.arange(rows) / 50
    markers = np.outer(np.arange(7), [0.1, 0, 0]) + swing * np.sin(3 * times)[:, None, None] * np.array([0, 1, 0])
    return Track(0, {"t": times, **dict(zip(marker_names(range(7)), scale * markers.reshape(rows, -1).T, strict=True))})


def test_a_rope_that_lies_on_a_table_stays_on_it():
    physics = Rope.of([rope()], None, None)
    [predicted] = physics.predict(Estimate.unfitted(physics.priors).values, [rope()])
    assert physics.table == 0
    assert np.abs(predicted["p3.z"]).max() < 0.003


def test_a_hanging_cloths_lowest_row_is_no_table():
    times, (rows, columns) = np.arange(50) / 50, np.divmod(np.arange(9), 3)
    markers = np.column_stack([0 * rows, 0.1 * columns, 1 - 0.1 * rows]) + np.multiply.outer(times, [[0.1, 0, 0]])
    track = Track(0, {"t": times, **dict(zip(marker_names(range(9)), markers.reshape(50, -1).T, strict=True))})
    assert Cloth.of([track], None, None).table is None


@pytest.mark.parametrize(
    ("track", "flags", "cause"),
    [
        (door(0, scale=1000), ("jointed",), "millimeters"),
        (door(0, scale=0.01), ("jointed",), "shows no joint"),
        (Track(0, {name: values[:4] for name, values in door(0).columns.items()}), ("jointed",), "too short"),
        (rope(scale=1000), ("rope",), "millimeters"),
        (rope(swing=0), ("rope",), "move less than"),
        (rope(rows=5), ("rope",), "too short"),
        (rope(), ("cloth",), "no grid"),
        (rope(), ("rope", "--held", "0,9"), "from 0 to 6"),
        (rope(), ("jointed",), "need a column x"),
        (rope(), ("pushed",), "--model"),
        (rope(), ("rope", "--cup", "1,1,1"), "--kind poured"),
        (rope(), ("rope", "--episodes", "3"), "no track 3"),
        (HiddenPour.draw(0).track(0), ("poured",), "--cup"),
    ],
)
def test_tracks_that_cannot_be_fitted_are_named(track, flags, cause, refusal, tmp_path):
    tracks = written(tmp_path / "tracks.parquet", [track])
    assert cause in refusal("fit-object", tracks, "--kind", *flags, "--out", tmp_path / "object")
    assert not (tmp_path / "object").exists()


def test_replay_replaces_no_table_of_the_users(refusal, door_folder, tmp_path):
    tracks, notes = written(tmp_path / "tracks.parquet", [door(0)]), tmp_path / "notes.csv"
    notes.write_text("mine")
    for out in (tracks, notes, written(tmp_path / "other.parquet", [door(1)])):
        before = out.read_bytes()
        assert "--out" in refusal("replay", tracks, "--twin", door_folder, "--out", out)
        assert out.read_bytes() == before
