"""Click named points of the arm in a camera's frames, to place that camera."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import viser

from groundtrip.arrays import Array
from groundtrip.corrections.file import Click, Corrections
from groundtrip.data.formats.video import read_frames
from groundtrip.sim.render.camera import Camera
from groundtrip.sim.render.views import View
from groundtrip.viewer.markup import html
from groundtrip.viewer.page import Page
from groundtrip.viewer.pictures import outlined
from groundtrip.viewer.scenery import Scenery
from groundtrip.world.cameras.landmarks import landmarks_of
from groundtrip.world.cameras.standing.links import Links

CANVAS_WIDTH = 960
FILL = 0.95  # Of the window, that the picture takes at first.
UPRIGHT = (0.5**0.5, -(0.5**0.5), 0.0, 0.0)  # The picture stands in the plane y = 0, a unit wide, and is seen from -y.
GUIDE_SIZE = (320, 200)
MARK = (255, 30, 30)
HOW = (
    "For a fixed camera. Click about eight points, spread over two or three frames in which the arm is slow and "
    "posed differently. A joint's point is the middle of its axle, inside the arm."
)


class CameraControls:
    def __init__(self, page: Page, scenery: Scenery) -> None:
        self._page = page
        self._scenery = scenery
        gui, opened = page.server.gui, page.session.opened
        self._sizes = opened.recording.filmed
        self._landmarks = landmarks_of(opened.twin.robot)
        gui.add_html(html("note", HOW))
        riding = {view.name for view in opened.twin.views if view.camera.arm is not None}
        names = sorted(self._sizes, key=lambda name: (name in riding, name in opened.twin.cameras))
        self._camera = gui.add_dropdown("Camera", names)
        self._clicking = gui.add_checkbox("Click on its picture", False)
        self._point = gui.add_dropdown("Point", list(self._landmarks))
        self._guide = gui.add_image(np.zeros((2, 2, 3), np.uint8), format="jpeg", visible=False)
        self._note = gui.add_html("")
        self._remove = gui.add_button("Remove this point from this frame")
        self._refine = gui.add_button("Refine on the video")
        self._clear = gui.add_button("Clear this camera's clicks")
        self._canvas: viser.ImageHandle | None = None
        self._refining = False
        page.when(self._camera, lambda _: self._switch())
        page.when(self._clicking, lambda _: self._switch())
        page.when(self._point, lambda _: self._draw())
        page.when(self._remove, lambda _: page.change(self._without_this_click))
        page.when(self._refine, lambda _: self._begin_refining())
        page.when(self._clear, lambda _: page.change(self._without_clicks))
        page.on_staged.append(self._refresh)
        page.on_frame.append(self._draw)
        page.server.on_client_connect(self._aim)

    @cached_property
    def _links(self) -> Links:
        return Links.of(self._page.session.twin.robot)

    @property
    def _clicks(self) -> list[Click]:
        return [click for click in self._page.session.corrections.clicks if click.camera == self._camera.value]

    @property
    def _height(self) -> float:
        """Of the picture, in its own widths."""
        width, height = self._sizes[self._camera.value]
        return height / width

    def _without_clicks(self, old: Corrections) -> Corrections:
        return replace(old, clicks=tuple(click for click in old.clicks if click.camera != self._camera.value))

    def _is_chosen(self, click: Click) -> bool:
        chosen = (self._camera.value, self._page.staged.episode.index, self._page.frame, self._point.value)
        return (click.camera, click.episode, click.frame, click.point) == chosen

    def _without_this_click(self, old: Corrections) -> Corrections:
        return replace(old, clicks=tuple(click for click in old.clicks if not self._is_chosen(click)))

    def _refresh(self) -> None:
        page, count = self._page, len(self._clicks)
        self._clicking.disabled = not page.shows_recorded
        if self._clicking.value and not page.shows_recorded:
            self._clicking.value = False
            self._switch()
        self._clear.disabled = not count
        self._refine.disabled = self._refining or not count
        note = "Refining, which takes about half a minute…" if self._refining else page.session.camera_note
        self._note.content = html("note", f"Points clicked: {count}. {note}")

    def _switch(self) -> None:
        """The picture takes the 3D scene's place."""
        page, clicking = self._page, self._clicking.value
        if self._canvas:
            self._canvas.remove()
        self._canvas = None
        self._scenery.root.visible = not clicking
        self._guide.visible = clicking
        if clicking:
            blank = np.zeros((2, 2, 3), np.uint8)
            self._canvas = page.server.scene.add_image(
                "/picture", blank, 1.0, self._height, format="jpeg", jpeg_quality=92, wxyz=UPRIGHT,
                cast_shadow=False, receive_shadow=False,
            )  # fmt: skip
            self._canvas.on_click(self._heard)
        for client in page.server.get_clients().values():
            self._aim(client)
        self._refresh()
        self._draw()

    def _aim(self, client: viser.ClientHandle) -> None:
        camera = client.camera
        eye, target = self._scenery.eye, self._scenery.look_at
        if self._clicking.value:
            distance = max(self._height, 1 / camera.aspect) / (2 * FILL * np.tan(camera.fov / 2))
            eye, target = np.array([0, -distance, 0]), np.zeros(3)
        with client.atomic():
            camera.position, camera.look_at = eye, target

    async def _heard(self, event: viser.SceneNodePointerEvent[Any]) -> None:
        origin, direction = np.array(event.ray_origin), np.array(event.ray_direction)
        across, _, up = origin - direction * origin[1] / direction[1]
        size = np.array(self._sizes[self._camera.value])
        pixel = np.clip(size / 2 + size[0] * np.array([across, -up]), 0, size).round(1)
        page = self._page
        click = Click(
            self._camera.value, page.staged.episode.index, page.frame, self._point.value, tuple(pixel.tolist())
        )

        def edit(old: Corrections) -> Corrections:
            others = (one for one in old.clicks if replace(one, pixel=click.pixel) != click)
            return replace(old, clicks=(*others, click))

        page.worker.later(lambda: page.change(edit))

    def _begin_refining(self) -> None:
        page = self._page

        def refine() -> None:
            try:
                show = page.session.refined()
                page.worker.later(lambda: page.after(show))
            finally:
                page.worker.later(lambda: self._set_refining(False))

        self._set_refining(True)
        page.background.later(refine)

    def _set_refining(self, refining: bool) -> None:
        self._refining = refining
        self._refresh()

    def _draw(self) -> None:
        self._remove.disabled = not any(map(self._is_chosen, self._clicks))
        if self._canvas:
            self._canvas.image = self._picture()
            self._guide.image = self._guide_picture()

    def _picture(self) -> Array:
        page, name = self._page, self._camera.value
        staged, size = page.staged, (CANVAS_WIDTH, round(CANVAS_WIDTH * self._height))
        picture = cv2.resize(
            read_frames(staged.episode, name, None, [page.frame])[0], size, interpolation=cv2.INTER_CUBIC
        )
        if view := staged.views.get(name):
            picture = outlined(picture, staged.renderer.labels[staged.picture(view, page.frame).geoms], 2)
        for click in self._clicks:
            if (click.episode, click.frame) == (staged.episode.index, page.frame):
                _mark(picture, np.array(click.pixel) * CANVAS_WIDTH / self._sizes[name][0], click.point, 0.7)
        return picture

    def _guide_picture(self) -> Array:
        """The model in this frame's pose, with the point marked. It is seen from the camera, once that is placed."""
        staged, frame = self._page.staged, self._page.frame
        view = staged.views.get(self._camera.value)
        stands = view and view.camera.arm is None and view.camera.position[2] > (staged.twin.table or 0.0)
        eye = view.camera.position if view and stands else self._scenery.eye
        poses = self._links.poses(staged.episode.state[[frame]])[0]
        points = {name: poses[mark.link] @ np.append(mark.point, 1) for name, mark in self._landmarks.items()}
        middle = np.mean(list(points.values()), axis=0)
        focal = GUIDE_SIZE[1] * float(np.linalg.norm(eye - middle)) / (0.7 * self._links.reach)
        camera = Camera.looking(eye + 1e-6, middle, focal, GUIDE_SIZE)
        picture = staged.picture(View("", camera, ()), frame).color
        _mark(picture, camera.project(points[self._point.value])[:2], self._point.value, 0.45)
        return picture


def _mark(picture: Array, pixel: Array, name: str, scale: float) -> None:
    column, line = pixel.astype(int).tolist()
    cv2.circle(picture, (column, line), 6, MARK, 2, cv2.LINE_AA)
    (width, height), drop = cv2.getTextSize(name, cv2.FONT_HERSHEY_SIMPLEX, scale, 1)
    left, base = min(column + 9, picture.shape[1] - width), max(line - 9 - drop, height)
    cv2.rectangle(picture, (left - 1, base - height - 1), (left + width, base + drop), (255, 255, 255), cv2.FILLED)
    cv2.putText(picture, name, (left, base), cv2.FONT_HERSHEY_SIMPLEX, scale, MARK, 1, cv2.LINE_AA)
