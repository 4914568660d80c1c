"""A page with pictures of the attempts that `generate` kept, and of those that failed."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from groundtrip.arrays import Array
from groundtrip.behavior.attempts import Attempt
from groundtrip.report.figures import data_uri
from groundtrip.report.overview import Overview
from groundtrip.report.pages import page
from groundtrip.rig.scenario import Scenario
from groundtrip.sim.task import with_defaults
from groundtrip.sim.twin_rig import TwinRig

SIZE = (640, 520)


def generation_preview(rig: TwinRig, examples: Sequence[Attempt], summary: Mapping[str, Any]) -> str:
    strips = [(attempt, strip(rig, attempt.scenario, attempt.key_frames)) for attempt in examples]
    return page("generation.html", summary=summary, text=with_defaults(rig.task).text, strips=strips)


def strip(rig: TwinRig, scenario: Scenario, poses: Array | None) -> str:
    """The model's poses side by side, or without any the scenario's start."""
    overview = Overview(rig, scenario, SIZE)
    moments = [overview.start] if poses is None else poses
    row = Image.fromarray(np.hstack([overview.picture(qpos) for qpos in moments])).reduce(2)
    buffer = io.BytesIO()
    row.save(buffer, "JPEG", quality=85)
    return data_uri(buffer.getvalue(), "jpeg")
