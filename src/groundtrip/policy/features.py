"""A network's inputs, made alike from recorded episodes and from live observations."""

from collections.abc import Sequence

import numpy as np

from groundtrip.arrays import Array
from groundtrip.policy.shape import NetworkShape
from groundtrip.policy.texts import encoded
from groundtrip.rig.protocols import Observation
from groundtrip.sim.sensors.objects import FIELDS, XY

MOST_MOTION = 0.02  # Meters between two looks.
MOST_CHANGE = 0.5  # Likewise, in radians or in halves of a picture.


def features(state: Array, last_command: Array, objects: Array, earlier: Array | None = None) -> Array:
    """The last command's lead over the arm tells where it is heading, and whether the jaw is squeezing.

    `earlier` are the objects at the last look. Their motion is bounded, so that a carry does not drown out a belt.
    """
    parts = [state, last_command - state, objects]
    if earlier is not None:
        moved = (objects - earlier).reshape(len(objects), -1, len(FIELDS))[..., XY]
        parts.append(np.clip(moved, -MOST_MOTION, MOST_MOTION).reshape(len(objects), -1))
    return np.concatenate(parts, axis=-1).astype(np.float32)


def look_of(shape: NetworkShape, state: Array, sight: Array) -> Array:
    located = [shape.survey.located(state, sight, shape.slots)] if shape.survey else []
    return np.hstack([state, sight, *located])


def features_with_history(last_command: Array, look: Array, earlier: Sequence[Array]) -> Array:
    """A look is the joint angles and then the sight. Its changes since the `earlier` looks come last."""
    state, sight = np.split(look, [last_command.shape[1]], axis=1)
    changes = [np.clip(look - before, -MOST_CHANGE, MOST_CHANGE) for before in earlier]
    return np.hstack([features(state, last_command, sight), *changes], dtype=np.float32)


def with_context(inputs: Array, shape: NetworkShape, channels: Observation, texts: Sequence[str | None]) -> Array:
    """The further channels and each row's task go in after the joints. One text may stand for all rows."""
    words = np.array([encoded(shape.texts, text) for text in texts])
    context = [channels[channel.name] for channel in shape.channels]
    context.append(np.broadcast_to(words, (len(inputs), words.shape[1])))
    joints, rest = np.split(inputs, [2 * shape.joints], axis=1)
    return np.hstack([joints, *context, rest], dtype=np.float32)
