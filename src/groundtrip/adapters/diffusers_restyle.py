"""Restyle with a pipeline of the diffusers library: image to image, or video to video."""

import inspect
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np
from PIL import Image

from groundtrip import progress
from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError

_ONE_AT_A_TIME = threading.Lock()  # A pipeline's scheduler holds the state of one call.


@dataclass(frozen=True)
class DiffusersRestyler:
    """Restyles a camera's clips with a diffusers pipeline. Pass it in `Videos.restyle`."""

    name: str  # A folder, or a model's id on Hugging Face.
    prompt: str = "a webcam photo of a robot arm at a table"
    strength: float = 0.3
    steps: int = 10
    width: int = 512  # At which it works.
    frames: int = 16  # That a video pipeline takes at once.

    def load(self) -> Any:
        return _pipeline(self.name)

    def __call__(self, clip: Array) -> Array:
        with _ONE_AT_A_TIME:
            redrawn = progress.counted("Restyling one clip", self._redrawn(clip), len(clip))
            pictures = (cv2.convertScaleAbs(one, alpha=255) for one in redrawn)
            return np.array([cv2.resize(one, clip.shape[2:0:-1], interpolation=cv2.INTER_AREA) for one in pictures])

    def guided(self, clip: Array, labels: Array, depths: Array, stride: int = 1) -> Array:
        """It reads neither, but its results are checked as those of one that does."""
        return self(clip)

    def _redrawn(self, clip: Array) -> Iterator[Array]:
        """Every call has the same noise."""
        import torch

        pipeline = self.load()
        takes = inspect.signature(pipeline.__call__).parameters
        size = (self.width, max(round(self.width * clip.shape[1] / clip.shape[2] / 16), 1) * 16)
        offered = {"prompt": self.prompt, "strength": self.strength, "num_inference_steps": self.steps}
        options = {
            key: value for key, value in {**offered, "width": size[0], "height": size[1]}.items() if key in takes
        }
        count = self.frames if "video" in takes else 1
        for start in range(0, len(clip), count):
            pictures = [Image.fromarray(one).resize(size) for one in clip[start : start + count]]
            given = (
                {"video": pictures + pictures[-1:] * (count - len(pictures))}
                if "video" in takes
                else {"image": pictures}
            )
            try:
                result = pipeline(**given, **options, generator=torch.Generator().manual_seed(0), output_type="np")
            except (TypeError, ValueError, RuntimeError) as error:
                raise GroundtripError(f"The pipeline {self.name} failed: {error!r:.300}. Choose another.") from error
            yield from (result.frames[0] if "video" in takes else result.images)[: len(pictures)]


@cache
def _pipeline(name: str) -> Any:
    """No code or pickle of the model's own is loaded. A text-to-image model is turned into its image-to-image kin."""
    if not find_spec("diffusers"):
        raise GroundtripError("That restyler takes diffusers. Install it: pip install '.[diffusion]' in our folder.")
    import diffusers
    import torch

    diffusers.logging.set_verbosity_error()
    diffusers.logging.disable_progress_bar()
    try:
        pipeline = diffusers.DiffusionPipeline.from_pretrained(name, use_safetensors=True)
        if not {"image", "video"} & set(inspect.signature(pipeline.__call__).parameters):
            pipeline = diffusers.AutoPipelineForImage2Image.from_pipe(pipeline)
    except (OSError, ValueError, LookupError, AttributeError, ImportError) as error:
        raise GroundtripError(
            f"Cannot load {name} as a pipeline that takes images or video: {error!r:.300}. "
            "Name a diffusers folder with safetensors, or a model on Hugging Face."
        ) from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to("cuda" if torch.cuda.is_available() else "cpu")
