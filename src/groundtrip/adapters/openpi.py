"""openpi's protocol: MessagePack maps over a WebSocket. The server speaks first, and then answers each observation."""

import copy
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgpack
import numpy as np
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect
from websockets.sync.server import Server, ServerConnection, serve

from groundtrip.arrays import Array
from groundtrip.data.episode import STATE
from groundtrip.data.units import JointMap, grippers
from groundtrip.errors import GroundtripError
from groundtrip.rig.inputs import resized
from groundtrip.rig.protocols import RGB, Policy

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
        if not isinstance(value[b"dtype"], str) or (kind := np.dtype(value[b"dtype"])).kind not in "biufU":
            raise ValueError(f"arrays of {value[b'dtype']!r:.20} are not accepted")
        return np.frombuffer(value[b"data"], kind).reshape(value[b"shape"])

    try:
        message = msgpack.unpackb(frame, object_hook=decode)
    except (ValueError, TypeError, KeyError, SyntaxError, OverflowError, msgpack.UnpackException) as error:
        raise GroundtripError(f"The message is not openpi's MessagePack ({error!r:.200}).") from error
    if not isinstance(message, dict):
        raise GroundtripError("The message is not a MessagePack map.")
    return message


class Remote:
    """A server's policy. An address that ends in `?ITS_KEY=CHANNEL&...` sends just those, under its names."""

    def __init__(self, address: str) -> None:
        self._address, self._keys = address.partition("?")[0], dict(parse_qsl(address.partition("?")[2]))
        self._socket: ClientConnection | None = None
        self._open = ExitStack()
        metadata = self.reset().get("groundtrip")
        ours = metadata if isinstance(metadata, dict) else {}
        self.needs, self.units, self.fps = (
            list(self._keys.values()) or ours.get("needs"),
            ours.get("units"),
            ours.get("fps"),
        )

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
        renamed = {key: observation[channel] for key, channel in self._keys.items()}
        return self._answer({**renamed, "prompt": observation["prompt"]} if renamed else observation)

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


def policy_server(
    policy: Policy, joint_map: JointMap, fps: float, host: str, port: int, most_bytes: int = MOST_BYTES
) -> Server:
    """A server that is listening, and answers once `serve_forever()` is called. Each connection has its own state."""
    facts = {"needs": list(policy.needs), "units": joint_map.units, "fps": fps, "names": list(joint_map.names)}
    arm = [j for j in range(len(joint_map.names)) if j not in grippers(joint_map.names)]

    def talk(socket: ServerConnection) -> None:
        own, last = copy.copy(policy), None
        try:
            socket.send(pack({"groundtrip": facts}))
            for frame in socket:
                began, message = time.perf_counter(), unpack(frame)
                seen = {
                    key: _channel(message, key, len(names), tuple(names) == RGB)[None]
                    for key, names in policy.needs.items()
                }
                seen[STATE] = joint_map.to_sim(seen[STATE])
                if last is None or message.get("reset") is True or np.abs(seen[STATE][0] - last)[arm].max() > JUMP:
                    own.reset(())
                last = (chunk := own.act(seen)[0])[-1]
                timing = {"infer_ms": 1000 * (time.perf_counter() - began)}
                socket.send(pack({"actions": joint_map.to_robot(chunk).astype(np.float32), "server_timing": timing}))
        except GroundtripError as error:
            socket.send(str(error))
            socket.close(1011)
        except ConnectionClosed:
            pass

    def health(socket: ServerConnection, request: Any) -> Any:
        return socket.respond(HTTPStatus.OK, "OK\n") if request.path == "/healthz" else None

    # Browsers name their page as the origin. Refusing those keeps web pages away from a server on loopback.
    return serve(talk, host, port, compression=None, max_size=most_bytes, process_request=health, origins=[None])


def _channel(message: Mapping[Any, Any], key: str, size: int, picture: bool) -> Array:
    short, images = key.rpartition(".")[2], message.get("images")
    options = (
        message.get(key),
        message.get(key.replace(".", "/")),
        message.get(short),
        images.get(short) if isinstance(images, dict) else None,
    )
    given = next((value for value in options if value is not None), None)
    try:
        values = np.asarray(given) if picture else np.asarray(given, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if picture and values.dtype == np.uint8 and values.ndim == 3 and 3 in values.shape[::2] and values.size:
        return resized(values if values.shape[2] == 3 else values.transpose(1, 2, 0))
    if not picture and values.shape == (size,) and (np.abs(values) < 1e6).all():
        return values
    wanted = "a (height, width, 3) array of bytes" if picture else f"{size} finite numbers"
    raise GroundtripError(f"The observation must hold {key} as {wanted}.")
