"""The corrections as they stand, the twin that they give, and the way back."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from groundtrip import storage
from groundtrip.corrections.file import Corrections
from groundtrip.corrections.joints import KnownJoints
from groundtrip.corrections.scene import check_none_dropped, correct
from groundtrip.data.units import JointMap, infer_joint_map
from groundtrip.errors import GroundtripError
from groundtrip.viewer.opening import Opened
from groundtrip.world.cameras.clicked import Clicked, with_clicked_camera
from groundtrip.world.cameras.standing.clicks import check_clicks

ONE_GESTURE_S = 2.0  # Changes to one value that follow each other so closely are undone together.

Edit = Callable[[Corrections], Corrections]


class Session:
    """A change is checked first, and saved before it shows. The file is read again each time, as it may be typed in."""

    def __init__(self, opened: Opened, file: Path) -> None:
        for path in filter(None, (opened.path, Path(opened.recording.path))):
            if file.resolve().is_relative_to(path.resolve()):
                raise GroundtripError(f"Writing {file} would change {path}. Name a file elsewhere with --corrections.")
        self.opened = opened
        self.file = file
        self.corrections = opened.corrections
        self._fitted = (opened.twin.measured.fit_corrections, Clicked(opened.twin, ""))
        self._earlier: list[Corrections] = []
        self._gesture = ("", 0.0)
        self._show(self._on_disk())

    @property
    def can_undo(self) -> bool:
        return bool(self._earlier)

    @property
    def camera_note(self) -> str:
        return self._fitted[1].note

    @cached_property
    def as_recorded(self) -> JointMap:
        return infer_joint_map(self.opened.recording.only_channels(self.opened.twin.joint_map.names))

    def change(self, edit: Edit, gesture: str = "") -> None:
        before = self._on_disk()
        after = edit(before).checked()
        if before != self.corrections:  # Going back past that would erase what was typed.
            self._earlier, self._gesture = [], ("", 0.0)
        if after != before:
            self._show(after, save=True)
            name, ended = self._gesture
            if not (gesture and gesture == name and time.monotonic() - ended < ONE_GESTURE_S):
                self._earlier.append(before)
            self._gesture = (gesture, time.monotonic())

    def undo(self) -> None:
        if self._on_disk() != self.corrections:
            self._earlier.clear()
            self._show(self._on_disk())
            raise GroundtripError(f"{self.file} was changed elsewhere, so nothing is undone. Its changes now show.")
        if self._earlier:
            self._show(self._earlier[-1], save=True)
            self._earlier.pop()
            self._gesture = ("", 0.0)

    def refined(self) -> Callable[[], None]:
        """Refine the clicked cameras on the video, which takes a while. What is returned shows the result."""
        fitted = self.corrections.for_the_fit()
        refined = self._as_fitted(fitted, refine=True)

        def show() -> None:
            if self.corrections.for_the_fit() == fitted:
                self._fitted = (_key(fitted), refined)
                self._show(self.corrections)

        return show

    def _on_disk(self) -> Corrections:
        return Corrections.read(self.file) if self.file.exists() else self.corrections

    def _show(self, corrections: Corrections, save: bool = False) -> None:
        recording, fitted = self.opened.recording, corrections.for_the_fit()
        kept = corrections.kept(recording)
        check_clicks(corrections.clicks if recording.filmed else (), self.opened.twin.robot, kept)
        self.opened.task_file.with_regions(corrections)
        if self.opened.corrections.for_the_scene():
            check_none_dropped(self.opened.twin, corrections)
        key = _key(fitted)
        clicked = self._fitted[1] if key == self._fitted[0] else self._as_fitted(fitted, refine=False)
        twin = correct(clicked.twin, recording, corrections.for_the_scene())
        if save:
            corrections.save(self.file)
        self.corrections, self.twin, self._fitted = corrections, twin, (key, clicked)

    def _as_fitted(self, corrections: Corrections, refine: bool) -> Clicked:
        """Nearly the twin that a fit with these joints and clicks would give."""
        twin, recording = self.opened.twin, self.opened.recording
        if _key(corrections) == twin.measured.fit_corrections and not refine:
            return Clicked(twin, "")
        known = KnownJoints.of(corrections.joints, twin.robot, twin.joint_map)
        if known.signs:
            twin = replace(twin, joint_map=known.in_place_of(twin.joint_map, self.as_recorded))
        notes = []
        for camera in recording.filmed:
            if clicks := [click for click in corrections.clicks if click.camera == camera]:
                clicked = with_clicked_camera(twin, recording, clicks, known, refine)
                twin = clicked.twin
                notes.append(f"{camera}: {clicked.note}")
        return Clicked(twin, " ".join(notes))


def _key(fitted: Corrections) -> str:
    return storage.key_of(fitted) if fitted else ""
