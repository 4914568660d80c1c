"""Notice a joint that does not follow its command, and readings that have stopped changing."""

from collections.abc import Mapping, Sequence

import numpy as np

from groundtrip.adapters.device import Stopped
from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError

# A joint has stalled if it stays this far from its command, for this long, and moves less than this meanwhile.
STALL_GAP = np.radians(15)
STALL_SECONDS = 0.5
STALL_MOTION = np.radians(2)
UNANSWERED = np.radians(10)  # Readings that stay the same while the commands move this far are stale.


class Blocked(GroundtripError):
    """The hardware works, and the arm was driven against something."""


class Watchdog:
    """Grippers are not watched, since a grasp is a stall."""

    def __init__(self, names: Sequence[str], arm_joints: Sequence[int], stale_seconds: float) -> None:
        self._names = [names[j] for j in arm_joints]
        self._arm_joints = list(arm_joints)
        self._stale_seconds = stale_seconds
        self._stalled_at = np.full(len(arm_joints), np.inf)  # Where each joint was when it last followed or moved.
        self._stalled_for = np.zeros(len(arm_joints))
        self._state: Array | None = None
        self._command_at_last_change: Array | None = None
        self._frozen_for = 0.0
        self._unanswered_for = 0.0
        self._pictures: dict[str, Array] = {}
        self._pictures_stale_for: dict[str, float] = {}

    def check_joints(self, state: Array, command: Array | None, elapsed: float) -> None:
        """`elapsed` is the seconds since the last reading."""
        frozen = self._state is not None and np.array_equal(state, self._state)
        self._state = state
        self._frozen_for = self._frozen_for + elapsed if frozen else 0.0
        if command is None:
            return
        if not frozen or self._command_at_last_change is None:
            self._command_at_last_change = command
        asked = np.abs(command - self._command_at_last_change)[self._arm_joints]
        self._unanswered_for = self._unanswered_for + elapsed if asked.max() > UNANSWERED else 0.0
        gaps = np.abs(command - state)[self._arm_joints]
        stalled = self._stalled(state[self._arm_joints], gaps, elapsed)
        if self._unanswered_for > self._stale_seconds or (stalled.any() and self._frozen_for > STALL_SECONDS / 2):
            raise Stopped(
                f"The readings of the joints have not changed for {self._frozen_for:.1f} s, though "
                f"{self._names[gaps.argmax()]} was told to move. Clear its way if it is blocked; if not, check the "
                "cable and the power."
            )
        if stalled.any():
            j = int(np.argmax(gaps * stalled))
            raise Blocked(
                f"The joint {self._names[j]} has stalled {np.degrees(gaps[j]):.0f}° from its command. "
                "Clear whatever blocks it, and check its motor."
            )

    def _stalled(self, angles: Array, gaps: Array, elapsed: float) -> Array:
        stuck = (gaps > STALL_GAP) & (np.abs(angles - self._stalled_at) < STALL_MOTION)
        self._stalled_at = np.where(stuck, self._stalled_at, angles)
        self._stalled_for = np.where(stuck, self._stalled_for + elapsed, 0.0)
        return self._stalled_for > STALL_SECONDS

    def check_pictures(self, pictures: Mapping[str, Array], frame_seconds: float) -> None:
        """A real sensor's noise changes every picture."""
        for key, picture in pictures.items():
            frozen = np.array_equal(picture, self._pictures.get(key, ()))
            seconds = self._pictures_stale_for[key] + frame_seconds if frozen else 0.0
            self._pictures_stale_for[key] = seconds
            if seconds > self._stale_seconds:
                raise Stopped(f"The readings of {key} have not changed for {seconds:.1f} s. Check its cable and power.")
        self._pictures = dict(pictures)
