"""Set the table's height, and a joint's sign and zero."""

from dataclasses import replace
from typing import Any

from groundtrip.corrections.file import Corrections, JointSetting
from groundtrip.corrections.joints import KnownJoints, settable_joints, setting_of
from groundtrip.viewer.page import TYPING_S, Page


class GeometryControls:
    def __init__(self, page: Page) -> None:
        self._page = page
        gui, robot = page.server.gui, page.session.twin.robot
        self._numbers = {robot.joints[j]: j for j in settable_joints(robot)}
        self._table = gui.add_number("Table, mm", 0.0, step=0.5, hint="Its height over the robot's base.")
        page.when(self._table, self._set_table, TYPING_S)
        page.on_staged.append(lambda: page.fill(self._table, round(1000 * (page.session.twin.table or 0.0), 1)))
        if not self._numbers:
            return
        self._joint = gui.add_dropdown("Joint", list(self._numbers))
        self._reversed = gui.add_checkbox("Reversed", False)
        self._zero = gui.add_number("Zero, °", 0.0, step=0.5, hint="What is added to the recorded angle.")
        page.when(self._joint, lambda _: self._refresh())
        page.when(self._reversed, lambda ticked: self._set_joint(sign=-1 if ticked else 1))
        page.when(self._zero, lambda degrees: self._set_joint(zero_deg=degrees), TYPING_S)
        page.on_staged.append(self._refresh)

    def _current(self) -> JointSetting:
        session = self._page.session
        return setting_of(session.twin.joint_map, session.as_recorded, self._numbers[self._joint.value])

    def _refresh(self) -> None:
        current = self._current()
        self._page.fill(self._reversed, current.sign < 0)
        self._page.fill(self._zero, round(current.zero_deg or 0.0, 1))

    def _set_table(self, millimeters: float) -> None:
        self._page.change(lambda old: replace(old, table=round(millimeters / 1000, 5)), "table")

    def _set_joint(self, **values: Any) -> None:
        name, twin = self._joint.value, self._page.session.twin

        def is_this_joint(typed: str) -> bool:
            return self._numbers[name] in KnownJoints.of({typed: JointSetting(1)}, twin.robot, twin.joint_map).signs

        def edit(old: Corrections) -> Corrections:
            key = next(filter(is_this_joint, old.joints), name)
            setting = old.joints.get(key, JointSetting(self._current().sign))
            return replace(old, joints={**old.joints, key: replace(setting, **values)})

        self._page.change(edit, f"{name} {list(values)}")
