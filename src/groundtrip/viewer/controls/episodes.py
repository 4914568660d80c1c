"""Move a grasp or a release, or leave an episode out."""

from dataclasses import replace
from functools import partial

from groundtrip.corrections.file import CarrySetting
from groundtrip.corrections.scene import SHORTEST_CARRY
from groundtrip.viewer.page import Page

NEW = "A new one"


class EpisodeControls:
    def __init__(self, page: Page) -> None:
        self._page = page
        gui, arms = page.server.gui, page.session.twin.robot.arms
        self._leave_out = gui.add_checkbox("Leave out", False)
        self._carry = gui.add_dropdown("Carry", [NEW], visible=bool(arms))
        names = [f"{number} {arm.prefix.strip('_/')}" for number, arm in enumerate(arms)]
        self._arm = gui.add_dropdown("Arm", names or ["0"], visible=len(arms) > 1)
        self._grasp = gui.add_button("Grasp at this frame", visible=bool(arms))
        self._release = gui.add_button("Release at this frame", visible=bool(arms))
        self._forget = gui.add_button("Use the carries that were found", visible=bool(arms))
        page.when(self._leave_out, self._set_left_out)
        page.when(self._grasp, partial(self._move, "grasp"))
        page.when(self._release, partial(self._move, "release"))
        page.when(self._forget, lambda _: self._set_carries([]))
        page.on_staged.append(self._refresh)

    def _carries(self) -> list[CarrySetting]:
        """Those set by hand, even if they move nothing far enough to count, or else those that were found."""
        page, index = self._page, self._page.staged.episode.index
        found = [CarrySetting(index, carry.grasp, carry.release, carry.item.arm) for carry in page.staged.carries]
        return [carry for carry in page.session.corrections.carries if carry.episode == index] or found

    def _refresh(self) -> None:
        page, corrections = self._page, self._page.session.corrections
        index, had_none = page.staged.episode.index, self._carry.options == (NEW,)
        for control in (self._leave_out, self._carry, self._arm, self._grasp, self._release):
            control.disabled = not page.shows_recorded
        self._forget.disabled = not (page.shows_recorded and any(one.episode == index for one in corrections.carries))
        page.fill(self._leave_out, page.shows_recorded and index in corrections.leave_out)
        self._carry.options = (*(str(number + 1) for number in range(len(self._carries()))), NEW)
        if had_none or self._carry.value == NEW:
            self._carry.value = self._carry.options[0]

    def _set_left_out(self, left_out: bool) -> None:
        index = self._page.staged.episode.index

        def listed(episodes: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(sorted({*episodes, index} if left_out else set(episodes) - {index}))

        self._page.change(lambda old: replace(old, leave_out=listed(old.leave_out)))

    def _move(self, end: str, _: object) -> None:
        """A new carry reaches as far as it can, until its other end is set."""
        page, carries = self._page, self._carries()
        episode, arm = page.staged.episode, self._arm.options.index(self._arm.value)
        if self._carry.value == NEW:
            own = [carry for carry in carries if carry.arm == arm]
            first = max((carry.release + 1 for carry in own if carry.release < page.frame), default=0)
            last = min((carry.grasp - 1 for carry in own if carry.grasp > page.frame), default=len(episode) - 1)
            carries.append(CarrySetting(episode.index, min(first, last - SHORTEST_CARRY), last, arm))
        number = len(carries) - 1 if self._carry.value == NEW else int(self._carry.value) - 1
        moved = carries[number] = replace(carries[number], **{end: page.frame})
        carries.sort(key=lambda carry: carry.grasp)
        self._set_carries(carries)
        self._carry.value = str(carries.index(moved) + 1)

    def _set_carries(self, carries: list[CarrySetting]) -> None:
        index = self._page.staged.episode.index
        self._page.change(
            lambda old: replace(old, carries=(*(one for one in old.carries if one.episode != index), *carries))
        )
