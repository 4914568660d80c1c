"""Show where things start and end, and drag those regions."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import viser

from groundtrip.arrays import Array, stream, thinned
from groundtrip.reconstruct.posing import demos_to_pose
from groundtrip.tasks.regions import Region, corners_of
from groundtrip.viewer.page import Page
from groundtrip.viewer.scenery import WORLD

COLORS = {"start": (70, 130, 220), "goal": (60, 170, 100)}
MOST_DEMOS, DRAWS = 50, 100
LEAST_SIDE = 0.01
ABOVE_TABLE = 0.001


class RegionControls:
    """Dragging a region moves it. Dragging one of its two knobs stretches it."""

    def __init__(self, page: Page, reach: float) -> None:
        self._page = page
        self._knob = 0.016 * reach
        opened = page.session.opened
        described = opened.task_file.description or (opened.scene and opened.scene.described)
        task_is_fixed = bool(opened.task_file.program or described or opened.twin.belt)
        allowed = opened.correctable and bool(opened.twin.robot.arms) and not task_is_fixed
        self._dragging = page.server.gui.add_checkbox("Drag the regions", False, visible=allowed)
        self._nodes: dict[str, list[Any]] = {}
        self._grabbed = np.zeros(2)
        self._drawn_at: list[float] = []
        page.when(self._dragging, lambda _: self._draw())
        page.on_twin.append(self._draw)
        page.on_staged.append(self._follow_table)

    @cached_property
    def _usual(self) -> dict[str, Array]:
        """The points that span each region, before any correction."""
        opened = self._page.session.opened
        twin, task_file = opened.twin, opened.task_file
        if task_file.description:
            task = task_file.task(twin, None)
            items = [item for number in range(DRAWS) for item in task.draw(stream(0, "regions", number), 0.0).items[:1]]
        elif opened.scene:
            items = [carry.item for demo in opened.scene.demos for carry in demo.carries]
        else:
            some = replace(opened.recording, episodes=tuple(thinned(opened.recording.episodes, MOST_DEMOS)))
            demos = demos_to_pose(twin, twin.performed(some)) if twin.robot.command == "position" else {}
            items = [carry.item for demo in demos.values() for carry in demo.carries]
        shown = {"start": [item.position[:2] for item in items], "goal": [item.goal[:2] for item in items]}
        overrides = task_file.overrides or {}
        if by_hand := opened.corrections.regions():  # A run's task holds those that it was corrected with.
            overrides = {key: value for key, value in overrides.items() if key not in by_hand}
        return {end: np.array(overrides.get(f"{end}.region", points)) for end, points in shown.items()}

    def _corners(self, end: str) -> Array | None:
        given = self._page.session.corrections.regions().get(f"{end}.region")
        points = corners_of(np.array(given)) if given else self._usual[end]
        if not len(points):
            return None
        corners = Region(points).corners
        if np.ptp(corners, axis=0).min() < LEAST_SIDE:  # Too thin to see or to grab.
            return Region(
                (corners[:, None] + corners_of(LEAST_SIDE / 2 * np.array([[-1, -1], [1, 1]]))).reshape(-1, 2)
            ).corners
        return corners

    def _level(self, end: str) -> float:
        """The goal lies on the containers' rims, which would hide it."""
        twin = self._page.staged.twin
        rims = [one.size_m[2] for one in twin.measured.scene.containers if end == "goal"]
        return float((twin.table or 0.0) + max(rims, default=0.0) + ABOVE_TABLE)

    def _follow_table(self) -> None:
        if self._drawn_at != list(map(self._level, COLORS)):
            self._draw()

    def _draw(self) -> None:
        scene, self._drawn_at = self._page.server.scene, list(map(self._level, COLORS))
        for end, color in COLORS.items():
            for node in self._nodes.pop(end, ()):
                node.remove()
            corners = self._corners(end)
            if corners is None:
                continue
            fan = np.array([(0, k, k + 1) for k in range(1, len(corners) - 1)])
            name, flat = f"{WORLD}/regions/{end}", {"cast_shadow": False, "receive_shadow": False}
            patch = scene.add_mesh_simple(
                f"{name}-patch", self._lifted(end, corners), fan, color=color, opacity=0.55, **flat
            )
            knobs = [
                scene.add_icosphere(f"{name}-knob{number}", self._knob, color, position=place, subdivisions=2, **flat)
                for number, place in enumerate(self._knob_places(end, corners) if self._dragging.value else ())
            ]
            self._nodes[end] = [patch, *knobs]
            for grip, node in enumerate(self._nodes[end] if self._dragging.value else ()):
                self._listen(node, end, corners, grip)

    def _lifted(self, end: str, points: Array) -> Array:
        return np.column_stack([points, np.full(len(points), self._level(end))])

    def _knob_places(self, end: str, corners: Array) -> Array:
        return self._lifted(end, np.array([corners.min(axis=0), corners.max(axis=0)]))

    def _listen(self, node: Any, end: str, corners: Array, grip: int) -> None:
        async def dragged(event: viser.SceneNodeDragEvent[Any]) -> None:
            eye, point = event.client.camera.position, np.array(event.end_position)
            if point[2] >= eye[2]:  # The pointer is over the horizon.
                point[2] = eye[2] - 1e-3
            place = (eye + (point - eye) * (self._level(end) - eye[2]) / (point[2] - eye[2]))[:2]
            if event.phase == "start":
                self._grabbed = place
            moved = _moved(corners, place - self._grabbed, grip)
            job = self._set if event.phase == "end" else self._preview
            self._page.worker.later(lambda: job(end, moved), end)

        node.on_drag("left")(dragged)

    def _preview(self, end: str, corners: Array) -> None:
        patch, *knobs = self._nodes[end]
        patch.vertices = self._lifted(end, corners).astype(np.float32)
        for knob, place in zip(knobs, self._knob_places(end, corners), strict=False):
            knob.position = place

    def _set(self, end: str, corners: Array) -> None:
        rounded = tuple(dict.fromkeys(map(tuple, corners.round(3).tolist())))
        try:
            self._page.change(lambda old: replace(old, **{f"{end}_region": rounded}))  # type: ignore[arg-type]
        finally:
            self._draw()


def _moved(corners: Array, shift: Array, grip: int) -> Array:
    """`grip` is 0 for the region itself, and 1 or 2 for the knob at its lowest or highest corner."""
    low, high = corners.min(axis=0), corners.max(axis=0)
    if grip == 0:
        return corners + shift
    new_low = np.minimum(low + shift, high - LEAST_SIDE) if grip == 1 else low
    new_high = np.maximum(high + shift, low + LEAST_SIDE) if grip == 2 else high
    return np.asarray(new_low + (corners - low) / (high - low) * (new_high - new_low))
