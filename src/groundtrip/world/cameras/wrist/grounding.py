"""The step of a fit that gives each camera on a hand its view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from groundtrip.arrays import Array
from groundtrip.data.episode import Recording
from groundtrip.reconstruct.carries import find_demos
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin
from groundtrip.world.cameras.wrist.mount import fit_wrist


def with_wrist_views(
    twin: Twin,
    recording: Recording,
    names: Sequence[str],
    given: Mapping[str, Camera],
    colors: Mapping[str, Array],
    seed: int,
    refine: bool = False,
) -> tuple[Twin, list[dict[str, Any]]]:
    """The twin with a view added for each named camera that the joints explain, and a report row for every one.

    `twin.views` holds the fixed cameras' views, and `colors` what those saw of things such as a container.
    """
    episodes = {episode.index: episode for episode in twin.episodes_of(recording)}
    demos = find_demos(twin, list(episodes.values()))[0] if names and twin.measured.joint_zeros else []
    rows = []
    for name in names:
        side = next((k for k, arm in enumerate(twin.robot.arms) if arm.prefix and arm.prefix[:-1] in name), 0)
        side = (given[name].arm or 0) if name in given else side
        firsts = {demo.episode: carry for demo in demos for carry in demo.carries[::-1] if carry.item.arm == side}
        carries = [(episodes[index], carry) for index, carry in firsts.items()]
        view, miss = None, None
        if carries:
            view, miss = fit_wrist(twin, name, recording.filmed[name], carries, given.get(name), seed)
        if name in given and not view:
            view = View(name, given[name], ())
        row = {"camera": name, "episodes": list(episodes), "grounded": view is not None, "note": ""}
        if view:
            view = replace(view, episodes=tuple(episodes), colors={**view.colors, **colors})
            twin = replace(twin, views=(*twin.views, view))
            camera = view.camera
            row |= {"kind": "wrist", "miss": miss, "given": name in given, "position_m": camera.position}
            row |= {"focal_px": camera.focal, "latency_s": camera.latency}
        else:
            row["note"] = "it moves, and does not show a carried object that the arm's poses explain"
        rows.append(row)
    return twin, rows
