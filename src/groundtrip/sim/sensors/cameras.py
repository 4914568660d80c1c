"""A twin's grounded cameras, for one batch of trials."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import FINE_WIDTH, Observation
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.render.scene_renderer import SceneRenderer
from groundtrip.sim.render.views import View
from groundtrip.sim.twin import Twin

LONGEST_LATENCY_S = 0.6


class TwinCameras:
    """Remembers the latest poses, since a camera shows the past, and draws only when asked."""

    def __init__(
        self, twin: Twin, scenarios: Sequence[Scenario], renderer_of: Callable[[Scenario], SceneRenderer]
    ) -> None:
        self._twin = twin
        self._scenarios = scenarios
        self._renderer_of = renderer_of
        self._past: deque[Array] = deque(maxlen=round(LONGEST_LATENCY_S * twin.fps))
        self._renderers: list[SceneRenderer] = []
        self._views: dict[bool, list[list[View]]] = {}  # Each trial's, at full size or not.

    def record(self, qpos: Array) -> None:
        self._past.append(qpos.copy())

    def pictures(self, cameras: Sequence[str], full: bool, frame: int) -> Observation:
        self._renderers = self._renderers or [self._renderer_of(scenario) for scenario in self._scenarios]
        if full not in self._views:
            self._views[full] = [self._views_of(scenario, full) for scenario in self._scenarios]
        past = np.stack(self._past, axis=1)
        latest = [past.shape[1] - 1]
        pictures = defaultdict(list)
        for n, scenario in enumerate(self._scenarios):
            for view in self._views[full][n]:
                if view.name in cameras:
                    [picture] = self._renderers[n].clip(view, past[n], self._twin.fps, scenario.seed + frame, latest)
                    pictures[view.name].append(picture.color if full else resized(picture.color))
        return {name: np.array(batch) for name, batch in pictures.items()}

    def _views_of(self, scenario: Scenario, full: bool) -> list[View]:
        return [view.narrowed(None if full else FINE_WIDTH) for view in self._twin.views_for(scenario.seed)]
