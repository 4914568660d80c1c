"""Place a clicked camera in a twin that is already fitted, to show what a new fit would find."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from groundtrip.corrections.file import Click
from groundtrip.corrections.joints import KnownJoints
from groundtrip.data.episode import Recording
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.grounding import is_calibrated_by_hand
from groundtrip.world.cameras.standing.by_hand import SLIP, click_misses, solved_from_clicks
from groundtrip.world.cameras.standing.clicks import NOISE, Clicks, by_place, why_too_few
from groundtrip.world.cameras.standing.fitting import fit_fixed, freedom_of
from groundtrip.world.cameras.standing.links import Links
from groundtrip.world.cameras.standing.placement import Placement
from groundtrip.world.cameras.standing.solution import Solution

ENOUGH_CLICKS = 7


@dataclass(frozen=True, eq=False)
class Clicked:
    twin: Twin
    note: str  # How well it went.


def with_clicked_camera(
    twin: Twin, recording: Recording, clicks: Sequence[Click], known: KnownJoints, refine: bool
) -> Clicked:
    """`clicks` are one camera's. The joints are refined with it only if no other camera has settled them."""
    name, size = clicks[0].camera, recording.filmed[clicks[0].camera]
    episodes = twin.episodes_of(recording)
    places = [row["episodes"] for row in twin.record.get("cameras", ()) if row["camera"] == name]
    notes = []
    for indices, own in by_place(places or [[episode.index for episode in episodes]], clicks):
        if own and (why := why_too_few(own, size[0])):
            notes.append(f"{why.capitalize()}.")
        elif own:
            there = [episode for episode in episodes if episode.index in indices] or episodes
            placement = Placement(name, there, size, twin.fps, Clicks.of(own, twin.robot, episodes, recording))
            placed = _refined(twin, placement, own, size, known) if refine else _solved(twin, placement, own, size)
            twin, episodes = placed.twin, placed.twin.episodes_of(recording)
            notes.append(placed.note)
    return Clicked(twin, " ".join(notes))


def _solved(twin: Twin, placement: Placement, clicks: Sequence[Click], size: tuple[int, int]) -> Clicked:
    links, joints = Links.of(twin.robot), len(twin.robot.joints)
    held = freedom_of(twin.robot, False, {}, KnownJoints(zeros=dict.fromkeys(range(joints), 0.0)))
    solution = solved_from_clicks(links, [Solution.unshifted(joints)], placement, held)
    if solution is None:
        return Clicked(twin, "No camera sees those points so. Click others, in other poses.")
    note = f"Solved from the clicks. {_misses(links, solution, clicks, size)}"
    return Clicked(_with_view(twin, solution, size), note)


def _refined(
    twin: Twin, placement: Placement, clicks: Sequence[Click], size: tuple[int, int], known: KnownJoints
) -> Clicked:
    robot = twin.robot
    if twin.cameras.keys() - {placement.name}:
        known = KnownJoints(zeros=dict.fromkeys(robot.scored, 0.0))
    freedom = freedom_of(robot, is_calibrated_by_hand(robot, twin.joint_map), {}, known)
    fit = fit_fixed(robot, [placement], {}, freedom, False, 0)
    if fit.solution is None:
        solved = _solved(twin, placement, clicks, size)
        return replace(solved, note=f"{solved.note} It cannot be refined: {fit.attempts[0].doubt}.")
    signs, old = fit.solution.signs, twin.joint_map
    twin = replace(twin, joint_map=replace(old, scale=old.scale * signs, zero=old.zero * signs + fit.solution.zeros))
    note = f"Refined on the video. {_misses(Links.of(robot), fit.solution, clicks, size)}"
    return Clicked(_with_view(twin, fit.solution, size), note)


def _misses(links: Links, solution: Solution, clicks: Sequence[Click], size: tuple[int, int]) -> str:
    misses, scale = np.hypot(*click_misses(links, solution, 0).T), size[0] / solution.cameras[0].size[0]
    worst = clicks[misses.argmax()]
    said = f"It misses the typical click by {scale * np.median(misses):.0f} pixels."
    if misses.max() > SLIP * NOISE:
        where = f"{worst.point} in frame {worst.frame} of episode {worst.episode}"
        return f"{said} Check {where}, which it misses by {scale * misses.max():.0f}."
    return said if len(clicks) >= ENOUGH_CLICKS else f"{said} So few clicks also suit a wrong camera: add more."


def _with_view(twin: Twin, solution: Solution, size: tuple[int, int]) -> Twin:
    """An earlier view from that place lends it its look."""
    [placement], camera = solution.placements, solution.cameras[0].resized(size)
    earlier = [view for view in twin.views if view.name == placement.name and {*view.episodes} & {*placement.episodes}]
    standing = next((view for view in earlier if view.camera.arm is None), View(placement.name, camera, ()))
    others = (view for view in twin.views if view not in earlier)
    return replace(twin, views=(*others, replace(standing, camera=camera, episodes=placement.episodes)))
