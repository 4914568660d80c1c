"""Which engine steps the physics. Choosing needs no simulator."""

from functools import cache
from importlib.util import find_spec
from typing import Literal

from groundtrip.errors import GroundtripError

# C MuJoCo, or mujoco-warp on the best device that it finds. `auto` takes mujoco-warp only where that is a GPU.
Physics = Literal["auto", "cpu", "warp"]


def uses_warp(physics: Physics) -> bool:
    if physics == "warp" and not find_spec("mujoco_warp"):
        raise GroundtripError("--physics warp needs mujoco-warp. In Groundtrip's folder, run: pip install '.[gpu]'")
    return physics == "warp" or runs_on_gpu(physics)


@cache
def runs_on_gpu(physics: Physics) -> bool:
    if physics == "cpu" or not find_spec("mujoco_warp"):
        return False
    import torch  # Warp prints an error wherever it finds no driver.

    if not torch.cuda.is_available():
        return False
    import warp

    return bool(warp.is_cuda_available())
