"""openpi's protocol: MessagePack maps over a WebSocket. The server speaks first, and then answers each observation."""

import copy
import os
import re
import time
from contextlib import ExitStack
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.sync.server import Server, ServerConnection, serve

from groundtrip.adapters.openpi_inputs import channel_in, check_state_units
from groundtrip.arrays import Array
from groundtrip.data.episode import STATE
from groundtrip.data.units import JointMap, grippers
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import declared_inputs
from groundtrip.rig.protocols import Policy, TakesText

MOST_BYTES = 16 * 2**20
PATIENCE_S = 60.0
JUMP = np.radians(25)  # An arm this far from the last command has been put back for a new trial.


def pack(message: Any) -> bytes:
    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {b"__ndarray__": True, b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}
        return value.item()

    return bytes(msgpack.packb(message, default=encode))


def unpack(frame: bytes | str) -> dict[Any, Any]:
    """Arrays of numbers only: nothing in a message is ever run."""

    def decode(value: dict[Any, Any]) -> Any:
        if b"__ndarray__" not in value:
            return value[b"data"] if b"__npgeneric__" in value else value
        if not isinstance(value[b"dtype"], str) or np.dtype(value[b"dtype"]).kind not in "biufU":
            raise ValueError(f"arrays of {value[b'dtype']!r:.20} are not accepted")
        return np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])

    try:
        message = msgpack.unpackb(frame, object_hook=decode)
    except (ValueError, TypeError, KeyError, SyntaxError, OverflowError, msgpack.UnpackException) as error:
        raise GroundtripError(f"The message is not openpi's MessagePack ({error!r:.200}).") from error
    if not isinstance(message, dict):
        raise GroundtripError("The message is not a MessagePack map.")
    return message


class Remote:
    """A server's policy. An address that ends in `?ITS_KEY=CHANNEL&...` sends just those, under its names.

    A key like `images/cam_high` goes into an `images` map, with its colors first as openpi's ALOHA policies take them.
    """

    def __init__(self, address: str) -> None:
        self._address, _, query = address.partition("?")
        self._keys = dict(parse_qsl(query))
        self._socket: Connection | None = None
        self._open = ExitStack()
        metadata = self.reset().get("groundtrip")
        ours = metadata if isinstance(metadata, dict) else {}
        self.needs = list(self._keys.values()) or ours.get("needs")
        self.units = ours.get("units")
        self.fps = ours.get("fps")

    def reset(self) -> dict[Any, Any]:
        """The protocol has no message for that, so each trial gets a connection of its own."""
        self.close()
        key = os.environ.get("OPENPI_API_KEY")
        try:
            self._socket = self._open.enter_context(
                connect(
                    self._address,
                    compression=None,
                    max_size=MOST_BYTES,
                    proxy=None,
                    ping_interval=None,
                    additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                )
            )
        except (OSError, WebSocketException, ValueError) as error:
            place = urlsplit(self._address).netloc.rpartition("@")[2]
            raise GroundtripError(f"Cannot reach a policy at {place} ({error}). Start its server.") from error
        return self._answer(None)

    def __call__(self, observation: dict[str, Any]) -> Any:
        if not self._keys:
            return self._answer(observation)
        message = {"prompt": observation["prompt"]}
        for key, channel in self._keys.items():
            nested = re.fullmatch(r"images[/.](.+)", key)
            if nested:
                message.setdefault("images", {})[nested[1]] = np.moveaxis(observation[channel], -1, 0)
            else:
                message[key] = observation[channel]
        return self._answer(message)

    def _answer(self, message: dict[str, Any] | None) -> dict[Any, Any]:
        assert self._socket is not None
        try:
            if message is not None:
                self._socket.send(pack(message))
            frame = self._socket.recv(PATIENCE_S)
        except (OSError, WebSocketException) as error:
            raise GroundtripError(f"The policy's server stopped answering ({error!r}). Check its log.") from error
        if isinstance(frame, str):
            raise GroundtripError(f"The policy's server failed: {frame[-300:]} Check the keys that it expects.")
        return unpack(frame)

    def close(self) -> None:
        self._open.close()


def server_facts(policy: Policy, joint_map: JointMap, fps: float) -> dict[str, Any]:
    """What a client must know. `action_horizon` is how many commands each answer has."""
    probe = copy.copy(policy)
    probe.reset(())
    blank = {channel.name: channel.blank() for channel in declared_inputs(policy)}
    return {
        "needs": list(policy.needs),
        "units": joint_map.units,
        "fps": fps,
        "names": list(joint_map.names),
        "action_horizon": probe.act(blank).shape[1],
    }


class _Connection:
    """One client's own copy of the policy."""

    def __init__(self, policy: Policy, joint_map: JointMap) -> None:
        self._policy = copy.copy(policy)
        self._map = joint_map
        self._limits = getattr(policy, "limits", None)
        self._arm = [j for j in range(len(joint_map.names)) if j not in grippers(joint_map.names)]
        self._last_command: Array | None = None

    def answer(self, frame: bytes | str) -> dict[str, Any]:
        began = time.perf_counter()
        message = unpack(frame)
        observation = {channel.name: channel_in(message, channel)[None] for channel in declared_inputs(self._policy)}
        [readings] = observation[STATE]
        state = self._map.to_sim(readings)
        starting = self._last_command is None or message.get("reset") is True
        starting = starting or bool(np.abs(state - self._last_command)[self._arm].max() > JUMP)
        if self._limits is not None:
            check_state_units(readings, self._map, self._limits, starting)
        prompt = message.get("prompt")
        if isinstance(self._policy, TakesText):
            self._policy = self._policy.told(prompt if isinstance(prompt, str) else "")
        if starting:
            self._policy.reset(())
        [chunk] = self._policy.act({**observation, STATE: state[None]})
        self._last_command = chunk[-1]
        timing = {"infer_ms": 1000 * (time.perf_counter() - began)}
        return {"actions": self._map.to_robot(chunk).astype(np.float32), "server_timing": timing}


def policy_server(
    policy: Policy, joint_map: JointMap, fps: float, host: str, port: int, most_bytes: int = MOST_BYTES
) -> Server:
    """A server that is listening, and answers once `serve_forever()` is called."""
    facts = server_facts(policy, joint_map, fps)
    metadata = pack({"groundtrip": facts, "action_horizon": facts["action_horizon"]})

    def talk(socket: ServerConnection) -> None:
        connection = _Connection(policy, joint_map)
        try:
            socket.send(metadata)
            for frame in socket:
                socket.send(pack(connection.answer(frame)))
        except GroundtripError as error:
            socket.send(str(error))
            socket.close(1011)
        except ConnectionClosed:
            pass

    def health(socket: ServerConnection, request: Any) -> Any:
        return socket.respond(HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None

    # Browsers name their page as the origin. Refusing those keeps web pages away from a server on loopback.
    return serve(talk, host, port, compression=None, max_size=most_bytes, process_request=health, origins=[None])
