"""The camera steps of a fit: where the cameras are, how things look through them, and whether to trust them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from groundtrip import progress
from groundtrip.arrays import Array, thinned
from groundtrip.corrections.file import Click
from groundtrip.corrections.joints import KnownJoints
from groundtrip.data.episode import Episode, Recording
from groundtrip.data.units import JointMap
from groundtrip.errors import CorrectableError
from groundtrip.reconstruct.posing import demos_to_pose
from groundtrip.sim.measured import SeenSizes
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import CONTAINER, View
from groundtrip.sim.robots.robot import Robot
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.footage import PER_EPISODE, EpisodeFrames, take_of
from groundtrip.world.cameras.look.metering import with_metering
from groundtrip.world.cameras.placing import places_of_cameras
from groundtrip.world.cameras.scene.lifting import with_close_ups, with_fixed_views
from groundtrip.world.cameras.standing.clicks import Clicks, by_place, why_too_few
from groundtrip.world.cameras.standing.fitting import Attempt, FixedFit, fit_fixed, freedom_of, with_rolls
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.solution import Solution
from groundtrip.world.cameras.verdicts import Verdict, camera_findings, with_likeness
from groundtrip.world.cameras.wrist.grounding import with_wrist_views
from groundtrip.world.cameras.wrist.locating import Wrists, locate_wrists
from groundtrip.world.geometry import FACTORY_JOINTS, with_jaws_closed

MOST_PLACES = 8
MOST_TAKES = 24
ROLL_TOLERANCE = np.radians(6)
FEWEST_FRAMES = 64  # That a place's look is fitted to.


@dataclass(frozen=True, eq=False)
class CameraFit:
    robot: Robot  # With a bracket on the hand, if the pictures show one.
    joint_map: JointMap
    zeros: Mapping[int, float] = field(default_factory=dict)  # The shift of each joint whose zero the cameras fix.
    fixed: list[tuple[View, list[EpisodeFrames]]] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)  # On the fixed cameras, so far.
    wrists: Wrists | None = None  # None where no camera was sought.


@dataclass(frozen=True, eq=False)
class Hints:
    """What the user has said of the cameras and the joints."""

    given: Mapping[str, Camera] = field(default_factory=dict)
    refine: bool = False  # Whether those are only starting points.
    clicks: Sequence[Click] = ()
    joints: KnownJoints = field(default_factory=KnownJoints)

    @property
    def held(self) -> Mapping[str, Camera]:
        return {} if self.refine else self.given


def locate(robot: Robot, joint_map: JointMap, recording: Recording, hints: Hints, seed: int) -> CameraFit:
    """Find the fixed cameras and then those on the hands, with the joints as each has corrected them."""
    given, held = hints.given, hints.held
    jaws_mapped = with_jaws_closed(robot, joint_map, recording) if robot.command == "position" else joint_map
    episodes = jaws_mapped.episodes(replace(recording, episodes=(*recording.episodes, *recording.held_out)))
    clicked = {click.camera for click in hints.clicks}
    places = places_of_cameras(recording, episodes[: len(recording.episodes)], given, clicked)
    riding = [name for name, groups in places.items() if groups is None]
    standing = {name: groups for name, groups in places.items() if groups}
    placements, left_out = _placements(robot, recording, episodes, standing, hints.clicks)
    start = CameraFit(robot, joint_map, verdicts=left_out)
    freedom = freedom_of(robot, is_calibrated_by_hand(robot, joint_map), held, hints.joints)
    has_bracket = bool(riding) and len(robot.arms) == 1

    def wrists_of(fixed: CameraFit) -> Wrists:
        return locate_wrists(
            fixed.robot, fixed.joint_map, recording, riding, fixed.zeros, given, hints.refine, seed, hints.joints
        )

    fit = fit_fixed(robot, placements, given, freedom, has_bracket, seed)
    located = _with_fixed(start, fit, recording, given, held)
    wrists = wrists_of(located)
    rolls = _rolls_corrected(robot, located.joint_map, wrists.joint_map)
    if fit.solution and rolls.any():
        located = _with_fixed(start, with_rolls(fit, robot, rolls, freedom, has_bracket), recording, given, held)
        wrists = wrists_of(located)
    return replace(located, joint_map=wrists.joint_map, zeros=wrists.zeros, wrists=wrists)


def is_calibrated_by_hand(robot: Robot, joint_map: JointMap) -> bool:
    return len(robot.arms[0].joints) < FACTORY_JOINTS or joint_map.units != "radians"


def _rolls_corrected(robot: Robot, by_fixed: JointMap, by_wrists: JointMap) -> Array:
    """(J,) a wrist camera sees the hand's roll far better. Fixed ones that had it wrong have other zeros wrong too."""
    shifts = by_wrists.zero - by_fixed.zero
    is_roll = np.isin(range(len(shifts)), [arm.joints[-1] for arm in robot.arms])
    return np.where(is_roll & (np.abs(shifts) > ROLL_TOLERANCE), shifts, 0.0)


def _placements(
    robot: Robot,
    recording: Recording,
    episodes: Sequence[Episode],
    places: Mapping[str, list[list[Episode]]],
    clicks: Sequence[Click],
) -> tuple[list[Placement], list[Verdict]]:
    """A camera that was moved very often is fitted where it was clicked, and in the places of most episodes.

    The others get verdicts.
    """
    by_index = {episode.index: episode for episode in episodes}
    placements, verdicts = [], []
    for name, found in places.items():
        size, own = recording.filmed[name], [click for click in clicks if click.camera == name]
        groups = by_place([[episode.index for episode in group] for group in found], own)
        groups.sort(key=lambda group: (not group[1], -len(group[0])))
        for indices, clicked in groups[:MOST_PLACES]:
            if clicked and (why := why_too_few(clicked, size[0])):
                raise CorrectableError(f"The corrections cannot place {name}: {why}. Click more, or remove them.")
            evidence = Clicks.of(clicked, robot, episodes, recording) if clicked else None
            placements.append(Placement(name, [by_index[index] for index in indices], size, recording.fps, evidence))
        if rest := sorted(index for indices, _ in groups[MOST_PLACES:] for index in indices):
            verdicts.append(Verdict(name, tuple(rest), "it stands in a new place too often", {"kind": "fixed"}))
    return placements, verdicts


def _with_fixed(
    start: CameraFit, fit: FixedFit, recording: Recording, given: Mapping[str, Camera], held: Mapping[str, Camera]
) -> CameraFit:
    robot, joint_map, verdicts = start.robot, start.joint_map, list(start.verdicts)
    fixed = []
    for attempt in _with_given_kept(fit.attempts, held):
        placement = attempt.placement
        kept = placement.name in held and (not attempt.doubt or attempt.camera is held[placement.name])
        kept |= bool(placement.clicks and attempt.camera)
        verdicts.append(_verdict(attempt, recording, placement.name in given, kept))
        if attempt.camera and (kept or not attempt.doubt):
            camera = attempt.camera.resized(recording.filmed[placement.name])
            fixed.append((View(placement.name, camera, placement.episodes), _takes(placement, recording)))
    if not fit.solution:
        return replace(start, fixed=fixed, verdicts=verdicts)
    signs, zeros = fit.solution.signs, fit.solution.zeros
    mapped = replace(joint_map, scale=joint_map.scale * signs, zero=joint_map.zero * signs + zeros)
    return CameraFit(fit.robot, mapped, _seen_zeros(robot, fit.solution, held), fixed, verdicts)


def _with_given_kept(attempts: Sequence[Attempt], held: Mapping[str, Camera]) -> list[Attempt]:
    """A given camera that passes nowhere is still used, in its place of most episodes."""
    attempts = list(attempts)
    for name in held.keys() - {attempt.placement.name for attempt in attempts if not attempt.doubt}:
        own = [k for k, attempt in enumerate(attempts) if attempt.placement.name == name]
        if own:
            k = max(own, key=lambda k: len(attempts[k].placement.episodes))
            attempts[k] = replace(attempts[k], camera=held[name])
    return attempts


def _takes(placement: Placement, recording: Recording) -> list[EpisodeFrames]:
    episodes = thinned(placement.all_episodes, MOST_TAKES)
    count = max(PER_EPISODE, FEWEST_FRAMES // len(episodes))
    size = recording.filmed[placement.name]
    return [take_of(episode, placement.name, size, recording.fps, count) for episode in episodes]


def _verdict(attempt: Attempt, recording: Recording, given: bool, kept: bool) -> Verdict:
    placement, check = attempt.placement, attempt.check
    figures = {"kind": "fixed", "given": given, "overlap": attempt.overlap}
    figures |= {"clicks": len(placement.clicks.frames)} if placement.clicks else {}
    if attempt.camera:
        camera = attempt.camera.resized(recording.filmed[placement.name])
        figures |= {"position_m": camera.position, "focal_px": camera.focal, "latency_s": camera.latency}
    if check:
        figures |= {"explained": check.agreement, "mismatched_episodes": check.mismatched}
    pictures = (check.pictures, check.outlines) if check else ()
    return Verdict(placement.name, placement.episodes, attempt.doubt, figures, pictures, kept)


def _seen_zeros(robot: Robot, solution: Solution, held: Mapping[str, Camera]) -> dict[int, float]:
    """An arm's first zero is the same as turning the cameras, unless one is given or shows the base."""
    unseen = set()
    for arm in robot.arms:
        seen = [camera.project(arm.base * [1, 1, 0]) / [*camera.size, 1] for camera in solution.cameras]
        in_view = any(depth > 0 and 0 < across < 1 and 0 < down < 1 for across, down, depth in seen)
        if not in_view and not any(placement.name in held for placement in solution.placements):
            unseen.add(arm.joints[0])
    return {j: float(solution.zeros[j]) for j in robot.scored if j not in unseen}


def with_views(twin: Twin, located: CameraFit, recording: Recording, given: Mapping[str, Camera]) -> Twin:
    """The twin with a view for each camera and place that passes, the things that they show, and the overlays."""
    assert located.wrists
    widths = [fit.held_width for fit in located.wrists.fits.values() if fit.held_width]
    if widths:
        twin = twin.with_measured(held_width_m=widths[0], seen=SeenSizes(widths[0]))
    progress.advance(label := "Fitting the scene's looks", 0, 3)
    twin, footage = with_fixed_views(twin, located.fixed, recording)
    progress.advance(label, 1, 3)
    shared = {key: color for view in twin.views for key, color in view.colors.items() if key == CONTAINER}
    twin, rows = with_wrist_views(twin, recording, located.wrists, given, shared)
    progress.advance(label, 2, 3)
    twin = with_close_ups(twin, footage, recording)
    progress.advance(label, 3, 3)
    on_wrists = [
        Verdict(row["camera"], tuple(row["episodes"]), row["note"] or None, row, kept=row.get("given", False))
        for row in rows
    ]
    return _judged(twin, [*located.verdicts, *on_wrists], recording)


def _judged(twin: Twin, verdicts: list[Verdict], recording: Recording) -> Twin:
    episodes = twin.performed(recording)
    demos = demos_to_pose(twin, episodes) if twin.measured.joint_zeros else {}
    twin = replace(twin, views=tuple(with_metering(twin, view, episodes, demos) for view in twin.views))
    for number, verdict in enumerate(verdicts):
        progress.advance("Scoring the cameras", number, len(verdicts))
        if own := _views_of(twin, verdict):
            verdicts[number] = verdict = with_likeness(verdict, twin, own, episodes, demos)
        if not verdict.pictures:
            episode = next(episode for episode in episodes if episode.index == verdict.episodes[0])
            take = take_of(episode, verdict.camera, recording.filmed[verdict.camera], recording.fps, 4)
            verdicts[number] = replace(verdict, pictures=(take.pictures,))
    progress.advance("Scoring the cameras", 1, 1)

    grounded = {verdict.camera for verdict in verdicts if not verdict.doubt}
    verdicts = [
        replace(verdict, kept=verdict.kept and (verdict.is_clicked or verdict.camera not in grounded))
        for verdict in verdicts
    ]
    views = [view for verdict in verdicts if verdict.kept or not verdict.doubt for view in _views_of(twin, verdict)]
    untrusted = tuple(dict.fromkeys(verdict.camera for verdict in verdicts if verdict.kept and verdict.doubt))
    twin = replace(twin, views=tuple(views), overlays={verdict.file: verdict.overlay() for verdict in verdicts})
    twin = replace(twin, measured=replace(twin.measured, cameras_sought=True, untrusted_cameras=untrusted))
    findings = [*twin.record["findings"], *camera_findings(verdicts)]
    return twin.with_report(cameras=[verdict.row() for verdict in verdicts], findings=findings)


def _views_of(twin: Twin, verdict: Verdict) -> list[View]:
    return [view for view in twin.views if view.name == verdict.camera and view.episodes[0] in verdict.episodes]
