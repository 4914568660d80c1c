"""World grounding: from a recording to a twin, with a score on episodes that the fit did not see."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from groundtrip import storage
from groundtrip.corrections.file import Corrections
from groundtrip.corrections.joints import KnownJoints
from groundtrip.corrections.scene import correct
from groundtrip.corrections.wording import set_by_hand
from groundtrip.data.audit import COPIED
from groundtrip.data.checks.footage import check_videos
from groundtrip.data.episode import Recording
from groundtrip.data.motor_calibration import recorded_calibration
from groundtrip.data.units import JointMap, infer_joint_map
from groundtrip.errors import CorrectableError, GroundtripError
from groundtrip.parallel import ordered
from groundtrip.sim.measured import HeldOutSlice
from groundtrip.sim.robots.models import robot_of
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Range, Twin, stock_servos
from groundtrip.world.cameras.calibrations import read_calibrations
from groundtrip.world.cameras.grounding import CameraFit, Hints, locate, with_views
from groundtrip.world.cameras.standing.clicks import check_clicks
from groundtrip.world.examination import examine, long_enough, with_ranges
from groundtrip.world.export import play_plain
from groundtrip.world.geometry import ground_geometry
from groundtrip.world.gripper_range import with_gripper_ranges
from groundtrip.world.objects.tracking import with_tracking
from groundtrip.world.plausibility import geometry_findings, score_findings
from groundtrip.world.replay import predict, rmse_deg, scored_joints
from groundtrip.world.scans.registering import with_scan_if_placed
from groundtrip.world.scans.stored import load_bench
from groundtrip.world.senses.fitting import with_senses
from groundtrip.world.senses.recognition import recognized
from groundtrip.world.servos.lag_filter import fit_filter
from groundtrip.world.servos.position_fit import fit_servos
from groundtrip.world.servos.torque_fit import fit_torques
from groundtrip.world.servos.torque_law import fit_law, torque_scores, was_walking

_BULKY = ("example", "search", "usual_error", "home", "command_range", "episode_digests", "plain_servos")


@dataclass(frozen=True)
class FitSettings:
    """Settings of `fit`."""

    hold_out: float = 0.25  # The share kept back for the score. With 0 there is no score.
    calibration: Path | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)  # Given by hand, in place of the fitted spread.
    seed: int = 0
    camera_calibration: Path | None = None  # Cameras to use as given.
    refine_cameras: bool = False  # Take those as starting points instead.
    corrections: Corrections = field(default_factory=Corrections)
    scan: Path | None = None  # Of the bench, to place through the cameras.

    def __post_init__(self) -> None:
        if not 0 <= self.hold_out <= 0.9:
            raise GroundtripError(f"--hold-out is a share of the episodes, from 0 to 0.9, not {self.hold_out}.")
        if self.refine_cameras and not self.camera_calibration:
            raise GroundtripError("--refine-cameras refines given cameras. Pass them with --camera-calibration.")


def fit(
    recording: Recording,
    robot: Robot | None = None,
    settings: FitSettings | None = None,
    *,
    executor: Executor | None = None,
) -> Twin:
    """Score a fit to most of the recording on the rest, then fit all of it. `twin.record` holds the results.

    If the recording has a held-out slice, that is what is scored on, and it is never fitted.
    """
    robot = (robot or robot_of(recording)).pinned()
    settings = settings or FitSettings()
    recording = long_enough(settings.corrections.kept(recording))
    joint_map = infer_joint_map(recording, settings.calibration)
    record = examine(recording, robot, joint_map, settings.calibration)
    hints = _hints(recording, robot, joint_map, settings)
    joint_map = hints.joints.applied(joint_map)
    if robot.command == "position":  # The cameras are located before the geometry, and must see the fingers rightly.
        joint_map = with_gripper_ranges(robot, joint_map, recording)
    record["saw"] = {**recording.provenance(), "settings": settings}
    if settings.calibration:
        record["calibration"] = recorded_calibration(settings.calibration, recording.names)
    if recording.held_out:
        indices = tuple(episode.index for episode in recording.held_out)
        digests = tuple(episode.digest() for episode in recording.held_out)
        record["held_out_slice"] = HeldOutSlice(recording.held_by, indices, digests)
    cameras = CameraFit(robot, joint_map)
    bench = load_bench(settings.scan) if settings.scan else None
    if bench and not recording.filmed:
        raise GroundtripError("A --scan is placed through the robot's cameras, and there is no video. Leave it out.")
    sensors, _ = recognized(recording, robot)  # A wrong declaration is refused before any long work.

    with threadpool_limits(1):  # The matrices are small: more threads only spin.
        if recording.filmed and robot.arms:
            record["findings"] += check_videos(recording)
            cameras = locate(robot, joint_map, recording, hints, settings.seed)
            # The held-out fit takes only the joints' signs from the videos, which cover the held-out episodes too.
            signs = np.sign(cameras.joint_map.scale / joint_map.scale)
            joint_map = replace(joint_map, scale=signs * joint_map.scale, zero=signs * joint_map.zero)
            record["reversed_joints"] = [joint for joint, sign in zip(robot.joints, signs, strict=True) if sign < 0]

        stock = _stock_twin(
            recording, cameras.robot, cameras.joint_map, record, {**cameras.zeros, **hints.joints.zeros}
        )
        if cameras.wrists and cameras.wrists.table is not None and not stock.measured.states_are_commands:
            stock = replace(stock, table=cameras.wrists.table)
        has_commands = stock.measured.servos_fitted
        has_geometry = stock.table is not None or cameras.wrists or settings.corrections.table is not None
        if not (has_commands or has_geometry or sensors):
            raise CorrectableError(
                f"{COPIED.message} There are no grasps to fit the geometry to either. "
                "`fit` goes on if its --corrections set the table."
            )
        doubts = geometry_findings(stock, stock.episodes_of(recording))
        fit_dynamics, score = _method_for(stock, recording)
        if fit_dynamics is fit_law:  # Under the robot's weight, joints stay far from their targets.
            stock = stock.with_report(findings=[one for one in record["findings"] if one.code != "zeros_differ"])
        twin = stock
        scores: dict[str, Any] = {}
        if has_commands:
            jobs: list[Callable[[], Any]] = [
                partial(fit_dynamics, stock, stock.episodes_of(recording), settings.seed, "Fitting all episodes", True)
            ]
            if settings.hold_out and not recording.held_out:
                train_split, test_split, lead = split(recording, settings.hold_out)
                trial_stock = _stock_twin(train_split, robot, joint_map, record, hints.joints.zeros)
                jobs.append(
                    partial(_trial, fit_dynamics, score, settings.seed, trial_stock, train_split, test_split, lead)
                )
                doubts += score_findings(test_split.frames - lead, recording.fps)
            twin, *trials = ordered(call, jobs, executor)
            scores = trials[0] if trials else {}
            if recording.held_out:
                scores = score(twin, stock, recording, recording.only_held_out(), 0)
                doubts += score_findings(recording.only_held_out().frames, recording.fps)
        twin = with_senses(with_tracking(twin, twin.episodes_of(recording)), recording)
        if cameras.wrists:
            twin = with_views(twin, cameras, recording, hints.given)
    twin = with_ranges(with_scan_if_placed(twin, bench) if bench else twin, settings.ranges)
    twin = twin.with_report(**scores, findings=[*twin.record["findings"], *doubts])
    return _corrected(twin, recording, settings.corrections)


def _trial(
    fit_dynamics: Callable[..., Twin], score: Callable[..., dict[str, Any]], seed: int,
    stock: Twin, train_split: Recording, test_split: Recording, lead: int,
) -> dict[str, Any]:  # fmt: skip
    """The scores of a fit that has not seen `test_split`."""
    twin = fit_dynamics(stock, stock.episodes_of(train_split), seed, "Fitting for the held-out score", False)
    return score(twin, stock, train_split, test_split, lead)


def _method_for(stock: Twin, recording: Recording) -> tuple[Callable[..., Twin], Callable[..., dict[str, Any]]]:
    """How to fit the dynamics, and how to score them."""
    if was_walking(stock, stock.episodes_of(recording)):
        return fit_law, _score_torques
    return fit_servos if stock.robot.command == "position" else fit_torques, _score


def _score_torques(twin: Twin, stock: Twin, train_split: Recording, test_split: Recording, lead: int) -> dict[str, Any]:
    return torque_scores(twin, stock, [episode.cut(lead, len(episode)) for episode in twin.episodes_of(test_split)])


def _hints(recording: Recording, robot: Robot, joint_map: JointMap, settings: FitSettings) -> Hints:
    given = read_calibrations(settings.camera_calibration, recording, len(robot.arms))
    clicks = settings.corrections.clicks if recording.filmed else ()
    check_clicks(clicks, robot, recording)
    if both := given.keys() & {click.camera for click in clicks}:
        raise GroundtripError(f"{min(both)} is both calibrated and clicked. Take it out of one of the two files.")
    return Hints(given, settings.refine_cameras, clicks, KnownJoints.of(settings.corrections.joints, robot, joint_map))


def _corrected(twin: Twin, recording: Recording, corrections: Corrections) -> Twin:
    if fitted := corrections.for_the_fit():
        twin = replace(twin, measured=replace(twin.measured, fit_corrections=storage.key_of(fitted)))
    if lines := set_by_hand(replace(fitted, leave_out=corrections.leave_out)):
        twin = twin.with_report(corrections=lines)
    return correct(twin, recording, corrections)


def fit_summary(twin: Twin) -> dict[str, Any]:
    """What the fit found, without the bulky parts."""
    return {
        "parameters": [],
        "cameras": [],
        "sensors": [],
        "unknown_at_tool_mm": None,
        **{key: value for key, value in twin.record.items() if key not in _BULKY},
        "table_height_m": twin.table,
        "tracker": storage.plain(twin.sensor),
        "belt": storage.plain(twin.belt),
    }


def held_back(count: int, share: float) -> set[int]:
    """Evenly spaced positions among `count`: at least one, and never all."""
    kept = min(max(1, round(share * count)), count - 1)
    return {(k + 1) * count // kept - 1 for k in range(kept)}


def split(recording: Recording, share: float) -> tuple[Recording, Recording, int]:
    """Keep back evenly spaced episodes, or the end of a lone one.

    That end is predicted from the episode's start, so the number of frames before it is returned too.
    """
    episodes = recording.episodes
    if len(episodes) == 1:
        cut = round(len(episodes[0]) * (1 - np.clip(share, 0.1, 0.6)))
        return replace(recording, episodes=(episodes[0].cut(0, cut),)), recording, cut
    test_places = held_back(len(episodes), share)
    train_split = tuple(episode for place, episode in enumerate(episodes) if place not in test_places)
    test_split = tuple(episode for place, episode in enumerate(episodes) if place in test_places)
    return replace(recording, episodes=train_split), replace(recording, episodes=test_split), 0


def ungrounded(recording: Recording, robot: Robot | None = None, calibration: Path | None = None) -> Twin:
    """Stock servos, with the units, zeros and table that the recording shows. It takes no time to make."""
    return _stock_twin(
        recording,
        (robot or robot_of(recording)).pinned(),
        infer_joint_map(recording, calibration),
        {"calibration": recorded_calibration(calibration, recording.names)} if calibration else {},
    )


def _stock_twin(
    recording: Recording,
    robot: Robot,
    joint_map: JointMap,
    record: Mapping[str, Any],
    camera_zeros: Mapping[int, float] | None = None,
) -> Twin:
    """The model's own servos, with the geometry that the recording shows."""
    geometry = ground_geometry(robot, joint_map, recording, camera_zeros)
    servos = stock_servos(robot)
    record = {**record, **geometry.record}
    twin = Twin(robot, geometry.joint_map, recording.fps, servos, servos[None], geometry.table, record=record)
    episodes = geometry.joint_map.episodes(recording)
    commands = np.concatenate([episode.action for episode in episodes])
    return twin.with_measured(
        home=np.median([episode.state[0] for episode in episodes], axis=0),
        command_range=np.column_stack([commands.min(0), commands.max(0)]),
    )


def _score(twin: Twin, stock: Twin, train_split: Recording, test_split: Recording, lead: int) -> dict[str, Any]:
    """The errors on `test_split`, from frame `lead` on, of the twin and of its baselines."""
    episodes = twin.episodes_of(test_split)
    joints = scored_joints(twin)
    predictions = {"twin": predict(twin, episodes), "stock": predict(replace(stock, table=None), episodes)}
    if twin.robot.command == "position":
        baseline = fit_filter(twin.episodes_of(train_split), twin.fps)
        predictions["filter"] = [baseline.predict(episode) for episode in episodes]
    predictions["export"] = play_plain(twin, episodes)
    predictions = {name: [rows[lead:] for rows in predicted] for name, predicted in predictions.items()}
    episodes = [episode.cut(lead, len(episode)) for episode in episodes]
    scores = {name: rmse_deg(predicted, episodes, joints) for name, predicted in predictions.items()}
    frames = slice(0, None, 1 + len(episodes[0]) // 400)
    curves = {"real": episodes[0].state, "twin": predictions["twin"][0], "stock": predictions["stock"][0]}
    return {
        "rmse_deg": {name: scores.get(name) for name in ("twin", "stock", "filter")},
        "export_rmse_deg": scores["export"],
        "held_out_episodes": [episode.index for episode in episodes],
        "example": {
            "seconds": (np.arange(len(episodes[0])) / twin.fps)[frames].round(3),
            **{name: np.degrees(angles[frames]).round(2) for name, angles in curves.items()},
        },
    }
