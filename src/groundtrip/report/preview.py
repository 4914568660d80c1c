"""A page with pictures of the attempts that `generate` kept, and of those that failed."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from groundtrip.behavior.attempts import Attempt
from groundtrip.report.figures import data_uri
from groundtrip.report.overview import Overview
from groundtrip.report.pages import page
from groundtrip.sim.task import with_defaults
from groundtrip.sim.twin_rig import TwinRig

SIZE = (640, 520)


def generation_preview(rig: TwinRig, examples: Sequence[Attempt], summary: Mapping[str, Any]) -> str:
    strips = [(attempt, _strip(rig, attempt)) for attempt in examples]
    return page("generation.html", summary=summary, text=with_defaults(rig.task).text, strips=strips)


def _strip(rig: TwinRig, attempt: Attempt) -> str:
    """Its key frames side by side, or its start if it had no plan."""
    overview = Overview(rig, attempt.scenario, SIZE)
    moments = [overview.start] if attempt.key_frames is None else attempt.key_frames
    strip = Image.fromarray(np.hstack([overview.picture(qpos) for qpos in moments])).reduce(2)
    buffer = io.BytesIO()
    strip.save(buffer, "JPEG", quality=85)
    return data_uri(buffer.getvalue(), "jpeg")
