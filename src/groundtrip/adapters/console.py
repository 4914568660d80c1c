"""The person beside the robot, asked at the terminal."""

import select
import sys
from contextlib import suppress

import numpy as np

from groundtrip.data.formats.sheet_words import score_in
from groundtrip.errors import GroundtripError
from groundtrip.rig.scenario import Outcome, Scenario


class Console:
    score_given: float | None = None  # Of the last trial, from 0 to 1.

    def say(self, text: str) -> None:
        with suppress(OSError):  # A terminal that has hung up must not keep the arm from being stopped.
            print(text, file=sys.stderr, flush=True)

    def ask(self, question: str) -> str:
        if sys.stdin.isatty():
            _discard_earlier_keys()
        print(question, end=" ", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            raise GroundtripError("There is no one to answer at the terminal. The same command goes on from here.")
        return answer.strip()

    def arrange(self, scenario: Scenario) -> None:
        if scenario.text:
            self.say(f"  The task: {scenario.text}")
        for item in scenario.items:
            x, y = 100 * item.position[:2]
            goal_x, goal_y = 100 * item.goal[:2]
            self.say(
                f"  Put the object {x:.1f} cm ahead of the base and {y:.1f} cm to its left, turned by "
                f"{np.degrees(item.yaw):.0f}°. It should end at {goal_x:.1f}, {goal_y:.1f} cm."
            )
        if scenario.items:
            self.ask("  Enter starts the trial, and Enter again ends it. Ctrl-C stops the arm.")
        else:
            self.ask("Clear the table, and keep a hand on the power switch. Enter starts the motion.")
        self._scored = bool(scenario.items)

    def wants_to_end(self) -> bool:
        if not sys.stdin.isatty():
            return False
        if sys.platform == "win32":
            import msvcrt

            return msvcrt.kbhit() and msvcrt.getwch() == "\r"
        return bool(select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline())

    def score(self) -> Outcome:
        while self._scored:
            word, _, note = self.ask("  Success? y, n, or a partial score like 0.5; a note may follow:").partition(" ")
            self.score_given = score_in(word)
            if self.score_given == 1:
                return Outcome(True)
            if self.score_given is not None:
                return Outcome(False, note.strip() or "failed")
        return Outcome(True)


def _discard_earlier_keys() -> None:
    """An Enter that was pressed before the question must not move the arm."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
