"""A batch that mujoco-warp steps. Everything else about it stays on the host, where tasks and the servo law work."""

import threading
from dataclasses import fields
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp
from mujoco.batch import MODEL_FIELDS, Batch
from scipy.spatial.transform import Rotation

from groundtrip.arrays import Array
from groundtrip.errors import GroundtripError

STATE = ("qpos", "qvel", "act")
INPUTS = (*STATE, "ctrl", "mocap_pos", "mocap_quat", "qfrc_applied")
CONTACTS, CONSTRAINTS = 64, 320  # Room in each world.
_PER_WORLD = {part.name for part in fields(mjw.Model) if getattr(part.type, "shape", (0,))[:1] == ("*",)}
_SHAPING = ("geom_type", "jnt_limited")  # These change the result, and mujoco-warp shares them between worlds.
_DEVICE = threading.Lock()  # Graphs are captured and launched on one stream.

wp.config.log_level = wp.LOG_WARNING


class WarpBatch:
    """Used as a `mujoco.batch.Batch` is. Of the model's fields, only joint friction may change between steps.

    Outputs are kept up to date only where they come from `bind`, and not through named views.
    """

    def __init__(self, model: mujoco.MjModel, nsim: int, insists: bool) -> None:
        """Unless it `insists`, C MuJoCo steps a scene that mujoco-warp cannot."""
        self._insists = insists
        self._is_refused = False
        self._host = Batch(model, nsim, nthread=1)
        self._outputs: dict[str, Array] = {}
        self._graph: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)

    def bind(self, name: str) -> Array:
        bound: Array = self._host.bind(name)
        return bound if bound.flags.writeable else self._outputs.setdefault(name, bound.copy())

    def set_const(self) -> None:
        self._host.set_const()
        self._graph = None

    def forward(self) -> None:
        self._host.forward()
        self._take_outputs_from_host()

    def _take_outputs_from_host(self) -> None:
        for name, values in self._outputs.items():
            values[:] = self._host.bind(name)

    def step(self, ids: Array | None = None) -> None:
        if self._graph is None and not self._is_refused:
            with _DEVICE:
                refusal = self._upload_model()
            if refusal and self._insists:
                raise GroundtripError(f"mujoco-warp cannot simulate this scene: {refusal}. Pass --physics cpu.")
            self._is_refused = bool(refusal)
        if self._is_refused:
            self._host.step(ids)
            return self._take_outputs_from_host()
        rows = slice(None) if ids is None else ids
        with _DEVICE:
            _assign(self._model.dof_frictionloss, self._host.expand("dof_frictionloss"))
            for name in INPUTS:
                _assign(getattr(self._data, name), self._host.bind(name))
            wp.capture_launch(self._graph)
            for name in (*STATE, *self._outputs):
                values = self.bind(name)
                values[rows] = self._download(name).reshape(values.shape)[rows]

    def _download(self, name: str) -> Array:
        if name == "xmat":  # mujoco-warp keeps only the bodies' quaternions.
            return np.asarray(Rotation.from_quat(self._download("xquat").reshape(-1, 4), scalar_first=True).as_matrix())
        return np.asarray(getattr(self._data, name).numpy())

    def _upload_model(self) -> str | None:
        """Returns why it cannot, if so."""
        host = self._host
        host.expand("dof_frictionloss")
        varied = {name: values for name in MODEL_FIELDS if (values := host.expanded(name)) is not None}
        if any(name in varied and np.ptp(varied[name].astype(int), axis=0).any() for name in _SHAPING):
            return "its objects differ in shape between worlds"
        model = host.get_model(0)
        model.dof_frictionloss[:] = np.maximum(model.dof_frictionloss, 1e-9 * (host.expand("dof_armature")[0] > 0))
        try:
            self._model = mjw.put_model(model, dict.fromkeys(varied.keys() & _PER_WORLD, host.nsim))
        except NotImplementedError as error:
            return str(error)
        for name in varied.keys() & _PER_WORLD:
            _assign(getattr(self._model, name), varied[name])
        self._model.opt.warn_overflow &= ~(mjw.OverflowType.LS_ITERATIONS | mjw.OverflowType.ITERATIONS)  # As in C.
        self._data = mjw.make_data(model, host.nsim, nconmax=CONTACTS, njmax=CONSTRAINTS)
        with wp.ScopedCapture() as capture:
            mjw.step(self._model, self._data)
        self._graph = capture.graph
        return None


def _assign(target: wp.array, values: Array) -> None:
    if values.size:
        target.assign(
            np.ascontiguousarray(values, np.float32).reshape(*target.shape, *getattr(target.dtype, "_shape_", ()))
        )
