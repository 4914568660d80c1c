"""Set an object's shape, size and color, and a container's."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from groundtrip.arrays import Array
from groundtrip.corrections.file import ContainerSetting, Corrections, ObjectSetting
from groundtrip.corrections.scene import containers_of, new_container, objects_of
from groundtrip.sim.render.views import CONTAINER, ITEM
from groundtrip.viewer.page import TYPING_S, Page

NONE = "None"
USUAL_COLORS = {ITEM: (217, 64, 51), CONTAINER: (128, 128, 128)}


def _meters(millimeters: Sequence[float]) -> tuple[float, ...]:
    return tuple(round(length / 1000, 4) for length in millimeters)


def _millimeters(meters: Array) -> tuple[float, ...]:
    return tuple(np.round(1000.0 * meters).tolist())


def _color(page: Page, given: Sequence[int] | None, name: str, kind: str) -> tuple[int, ...]:
    seen = (view.colors[key] for key in (name, kind) for view in page.session.twin.views if key in view.colors)
    return tuple(int(np.clip(level, 0, 255)) for level in given or next(seen, USUAL_COLORS[kind]))


class ObjectControls:
    def __init__(self, page: Page) -> None:
        self._page = page
        gui = page.server.gui
        self._name = gui.add_dropdown("Object", [NONE])
        self._shape = gui.add_dropdown("Object shape", ["box", "cylinder", "sphere"])
        hint = "Its length, its width between the fingers, and its height. A round one takes its width."
        self._size = gui.add_vector3("Object size, mm", (0.0, 0.0, 0.0), step=1.0, hint=hint)
        self._color = gui.add_rgb("Object color", USUAL_COLORS[ITEM])
        page.when(self._name, lambda _: self._refresh())
        page.when(self._shape, lambda shape: self._set(shape=shape))
        page.when(self._size, lambda size: self._set(size=_meters(size)), TYPING_S)
        page.when(self._color, lambda color: self._set(color=tuple(color)), TYPING_S)
        page.on_twin.append(self._refresh)

    def _refresh(self) -> None:
        page, session = self._page, self._page.session
        objects = objects_of(session.twin, session.opened.recording)
        self._name.options = tuple(objects)
        shown, given = objects[self._name.value], session.corrections.objects.get(self._name.value, ObjectSetting())
        page.fill(self._shape, shown.shape)
        page.fill(self._size, _millimeters(np.array(given.size or shown.size_m)))
        page.fill(self._color, _color(page, given.color, shown.name, ITEM))

    def _set(self, **values: Any) -> None:
        name = self._name.value

        def edit(old: Corrections) -> Corrections:
            return replace(
                old, objects={**old.objects, name: replace(old.objects.get(name, ObjectSetting()), **values)}
            )

        self._page.change(edit, f"{name} {list(values)}")


class ContainerControls:
    def __init__(self, page: Page) -> None:
        self._page = page
        gui = page.server.gui
        self._name = gui.add_dropdown("Container", [NONE])
        self._shape = gui.add_dropdown("Container shape", ["box", "round"])
        hint = "Outside, at its rim. A round one takes its length."
        self._size = gui.add_vector3("Container size, mm", (0.0, 0.0, 0.0), step=1.0, hint=hint)
        hint = "Ahead of the robot's base and to its left. Once set, it stands there in every episode."
        self._place = gui.add_vector2("Container place, mm", (0.0, 0.0), step=1.0, hint=hint)
        self._yaw = gui.add_number("Container turn, °", 0.0, step=1.0)
        self._color = gui.add_rgb("Container color", USUAL_COLORS[CONTAINER])
        self._remove = gui.add_button("Remove this container")
        page.when(gui.add_button("Add a container"), lambda _: self._add())
        page.when(self._name, lambda _: self._refresh())
        page.when(self._shape, lambda shape: self._set(shape=shape))
        page.when(self._size, lambda size: self._set(size=_meters(size)), TYPING_S)
        page.when(self._place, lambda place: self._set(place=_meters(place)), TYPING_S)
        page.when(self._yaw, lambda degrees: self._set(yaw_deg=degrees), TYPING_S)
        page.when(self._color, lambda color: self._set(color=tuple(color)), TYPING_S)
        page.when(self._remove, lambda _: self._take_away())
        page.on_staged.append(self._refresh)

    def _refresh(self) -> None:
        page, containers = self._page, containers_of(self._page.session.twin)
        self._name.options = tuple(containers) or (NONE,)
        for control in (self._name, self._shape, self._size, self._place, self._yaw, self._color, self._remove):
            control.visible = bool(containers)
        if containers:
            shown = containers[self._name.value]
            given = page.session.corrections.containers.get(self._name.value, ContainerSetting())
            pose = shown.pose_in(page.staged.episode.index)
            page.fill(self._shape, shown.shape)
            page.fill(self._size, _millimeters(np.array(given.size or shown.size_m)))
            page.fill(self._place, _millimeters(pose[:2]))
            page.fill(self._yaw, float(round(np.degrees(pose[2]))))
            page.fill(self._color, _color(page, given.color, CONTAINER, CONTAINER))

    def _add(self) -> None:
        session = self._page.session
        taken = {*containers_of(session.twin), *session.corrections.containers}
        name = next(name for number in count() if (name := f"{CONTAINER}{number}") not in taken)
        box = new_container(session.twin, session.opened.recording)
        setting = ContainerSetting(
            "box", _meters(_millimeters(box.size_m)), _meters(_millimeters(box.places[0].pose[:2]))
        )
        self._page.change(lambda old: replace(old, containers={**old.containers, name: setting}))
        self._name.value = name
        self._refresh()

    def _take_away(self) -> None:
        name = self._name.value
        removal = {name: ContainerSetting("none")} if name in containers_of(self._page.session.opened.twin) else {}

        def edit(old: Corrections) -> Corrections:
            return replace(old, containers={key: one for key, one in old.containers.items() if key != name} | removal)

        self._page.change(edit)

    def _set(self, **values: Any) -> None:
        name = self._name.value

        def edit(old: Corrections) -> Corrections:
            setting = replace(old.containers.get(name, ContainerSetting()), **values)
            return replace(old, containers={**old.containers, name: setting})

        self._page.change(edit, f"{name} {list(values)}")
