"""The five ZeroMQ sockets that Jupyter's clients connect to."""

import asyncio
import json
import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, suppress
from functools import cache
from pathlib import Path
from typing import Any

import zmq

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import ClientMessage
from cellwall.supervisor.wire import Wire
from cellwall_guest.protocol.frames import Lane

_MESSAGE_OVERHEAD = 700
_TRACK_EVERY = 256 * 1024
_LINGER_MS = 1000
_log = logging.getLogger(__name__)

Header = Mapping[str, Any]


@cache
def running_context() -> "zmq.Context[zmq.Socket[bytes]]":
    """ZeroMQ starts its threads with the first socket."""
    context = zmq.Context()
    context.socket(zmq.PAIR).close()
    return context


class Sockets:
    def __init__(self, connection_file: Path, ipc_base: str) -> None:
        self._ipc_base = ipc_base
        self._context = running_context()
        self._on_message: Callable[[ClientMessage], None] | None = None
        self._in_flight: deque[tuple[zmq.MessageTracker, int]] = deque()
        self._backlog = self._untracked = 0
        self._drain_is_due = False
        try:
            self._connection = json.loads(connection_file.read_bytes())
            key, scheme = self._connection.get("key", ""), self._connection.get("signature_scheme")
            self._wire = Wire(key.encode(), scheme or "hmac-sha256")
            self._iopub = self._bind("iopub", zmq.XPUB)
            self._routers = {
                lane: self._bind(lane.name.lower(), zmq.ROUTER)
                for lane in (Lane.CONTROL, Lane.STDIN, Lane.SHELL)
            }
            heart = self._bind("hb", zmq.ROUTER)
        except (OSError, ValueError, KeyError, zmq.ZMQError) as error:
            message = f"The kernel cannot listen as {connection_file} says: {error!r}."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
        threading.Thread(target=_echo, args=[heart], daemon=True).start()

    def _bind(self, channel: str, kind: int) -> "zmq.Socket[bytes]":
        socket = self._context.socket(kind)
        socket.linger = _LINGER_MS
        socket.sndhwm = 0
        socket.setsockopt(zmq.XPUB_VERBOSE if kind == zmq.XPUB else zmq.ROUTER_HANDOVER, 1)
        if secret := self._connection.get("curve_secretkey"):
            socket.curve_secretkey = secret.encode()
            socket.curve_publickey = self._connection["curve_publickey"].encode()
            socket.curve_server = True
        transport, address = self._connection.get("transport", "tcp"), self._connection["ip"]
        port = self._connection[f"{channel}_port"]
        if transport == "tcp":
            socket.bind(f"tcp://{address}:{port}")
        else:
            # By changing folder, since a socket's path may be only 107 bytes long.
            with chdir(self._ipc_base):
                socket.bind(f"ipc://{address}-{port}")
        return socket

    @property
    def ports(self) -> dict[str, int]:
        return {name: value for name, value in self._connection.items() if name.endswith("_port")}

    def listen(self, on_message: Callable[[ClientMessage], None]) -> None:
        self._on_message = on_message
        for socket in (self._iopub, *self._routers.values()):
            asyncio.get_running_loop().add_reader(socket.fileno(), self.drain)
        self.drain()

    def drain(self) -> None:
        """Take in all that has arrived."""
        self._drain_is_due = False
        if self._on_message is None:
            return
        while _has_input(self._iopub):
            if (subscription := self._iopub.recv()).startswith(b"\x01"):
                welcome = self._wire.pack(
                    "iopub_welcome", {}, {}, {"subscription": subscription[1:].decode(errors="replace")}
                )
                self._iopub.send_multipart([subscription[1:], *welcome])
        for lane, socket in self._routers.items():
            while _has_input(socket):
                try:
                    message = self._wire.unpack(
                        lane, [each.buffer for each in socket.recv_multipart(copy=False)]
                    )
                except (ValueError, RecursionError) as error:
                    _log.warning("A client's message was ignored: %s", error)
                else:
                    self._on_message(message)

    def _drain_soon(self) -> None:
        # ZeroMQ's descriptor signals edges, and a send can swallow one.
        if not self._drain_is_due:
            self._drain_is_due = True
            asyncio.get_running_loop().call_soon(self.drain)

    def reply(self, request: ClientMessage, content: Header, metadata: Header | None = None) -> None:
        self._send(request.lane, request, request.reply_type, content, metadata or {})

    def ask_for_input(self, request: ClientMessage, content: Header) -> None:
        self._send(Lane.STDIN, request, "input_request", content, {})

    def _send(
        self, lane: Lane, request: ClientMessage, msg_type: str, content: Header, metadata: Header
    ) -> None:
        frames = self._wire.pack(msg_type, request.header, metadata, content)
        self._routers[lane].send_multipart([*request.identities, *frames])
        self._drain_soon()

    def publish(
        self,
        msg_type: str,
        content: Header,
        parent: Header,
        metadata: Header | None = None,
        buffers: Sequence[bytes] = (),
    ) -> None:
        frames: list[Any] = [
            msg_type.encode(),
            *self._wire.pack(msg_type, parent, metadata or {}, content),
            *buffers,
        ]
        self._untracked += _MESSAGE_OVERHEAD + sum(map(len, frames))
        if self._untracked >= _TRACK_EVERY:
            # Delivery is in order, so when this frame has left, all before it have.
            frames[-1] = last = zmq.Frame(frames[-1] or bytes(0), track=True, copy=False)
            if last.tracker is not None:
                self._in_flight.append((last.tracker, self._untracked))
                self._backlog += self._untracked
            self._untracked = 0
        self._iopub.send_multipart(frames)
        self._drain_soon()

    def backlog(self) -> int:
        """About how many bytes wait for the slowest subscriber."""
        while self._in_flight and self._in_flight[0][0].done:
            self._backlog -= self._in_flight.popleft()[1]
        return self._backlog

    def close(self) -> None:
        """Blocks until what was sent has left, or a second has passed."""
        self._on_message = None
        for socket in (self._iopub, *self._routers.values()):
            asyncio.get_running_loop().remove_reader(socket.fileno())
            socket.close()
        self._context.term()


def _has_input(socket: "zmq.Socket[bytes]") -> bool:
    return bool(int(socket.getsockopt(zmq.EVENTS)) & 1)


def _echo(heart: "zmq.Socket[bytes]") -> None:
    with heart, suppress(zmq.ZMQError):
        zmq.proxy(heart, heart)
