"""Keys that say whether stored work was made from the same inputs, and that stay the same when a type gains a field."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from groundtrip.storage.codec import plain

# The fields that the first keys held whatever their values. This table describes stored work, so it never changes.
_ALWAYS_HELD = {
    "Camera": "position rotation focal size distortion latency arm stretch",
    "Cell": "real sim grounded behavior width real_share recipe",
    "Disturbance": "kind shift joints seconds",
    "Evaluation": "trials spread disturb seed delay",
    "FitSettings": "hold_out calibration ranges seed camera_calibration",
    "Generation": "count spread recovery speed limits labels budget seed width version",
    "Item": "position goal size yaw arm upright slides velocity shape color",
    "Limits": "tool_speed keep_out",
    "Range": "low high relative",
    "Scenario": "start items distractors slice seed disturbance",
    "Training": "real_share steps batch chunk_seconds executed_seconds width depth learning_rate seed domain_label "
    "alignment fine_tune head choose_share",
    "Videos": "codec variation masks restyle opengl",
}


def key_form(value: Any) -> Any:
    """`value` in JSON's types, with a later field of a dataclass only where it differs from its default."""
    if is_dataclass(value) and not isinstance(value, type):
        always_held = _ALWAYS_HELD.get(type(value).__name__, "").split()
        return {
            field.name: key_form(getattr(value, field.name))
            for field in fields(value)
            if field.name in always_held or not _is_default(field, getattr(value, field.name))
        }
    if isinstance(value, Mapping):
        return {str(key): key_form(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [key_form(item) for item in value]
    return plain(value)


def key_of(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(key_form(inputs)).encode()).hexdigest()


def _is_default(field: Field[Any], value: Any) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return default is not MISSING and plain(default) == plain(value)
