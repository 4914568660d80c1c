"""Count what became of the attempts, and keep a few to look at."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from groundtrip.behavior.attempts import Attempt
from groundtrip.sim.takes import Take, Takes

KEPT = "kept"
KEPT_EXAMPLES = 3
FAILED_EXAMPLES = 2  # Of each kind of failure.
MOST_EXAMPLES = 15
MOST_KEPT_TAKES = 1000


class Tally:
    def __init__(self, wanted: int) -> None:
        self.results: Counter[str] = Counter()  # `KEPT`, and each failure.
        self.examples: list[Attempt] = []
        self.takes = Takes(MOST_KEPT_TAKES)
        self.wanted = wanted
        self._by_source: dict[int, Counter[str]] = defaultdict(Counter)
        self._speeds: Counter[float] = Counter()
        self._frames = 0
        self._disturbed = 0

    @property
    def kept(self) -> int:
        return self.results[KEPT]

    def add(self, attempt: Attempt) -> None:
        result = attempt.failure or KEPT
        take = Take("", self.results.total() if attempt.failure else self.kept, attempt.failure)
        self.takes.add(take, attempt.scenario, np.empty((0, 0)) if attempt.poses is None else attempt.poses)
        self.results[result] += 1
        self._frames += attempt.frames
        if attempt.source is not None:
            self._by_source[attempt.source][result] += 1
        if result == KEPT:
            self._speeds[attempt.speed] += 1
            self._disturbed += attempt.disturbed
        shown = KEPT_EXAMPLES if result == KEPT else FAILED_EXAMPLES
        if self.results[result] <= shown and (result == KEPT or len(self.examples) < MOST_EXAMPLES):
            self.examples.append(replace(attempt, episode=None))

    def summary(self) -> dict[str, Any]:
        attempts = self.results.total()
        return {
            "attempts": attempts,
            "kept": self.kept,
            "wanted": self.wanted,
            "yield": self.kept / attempts,
            "failures": {result: count for result, count in self.results.most_common() if result != KEPT},
            "by_source": {source: dict(results) for source, results in sorted(self._by_source.items())},
            "kept_by_speed": dict(self._speeds),
            "kept_disturbed": self._disturbed,
            "simulated_frames": self._frames,
        }
