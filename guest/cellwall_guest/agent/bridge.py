"""The kernel's process and its ZeroMQ sockets, as the agent holds them."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import zmq

from cellwall_guest.protocol import paths
from cellwall_guest.protocol.frames import MAX_PARTS, Lane
from cellwall_guest.protocol.ports import ADDRESS, PORTS

_DELIMITER = b"<IDS|MSG>"
_TEXT_PIECE = 256 * 1024


def _or_say_why(become_user: Callable[[], None]) -> None:
    """subprocess would report only that something failed. The host shows what is written here."""
    try:
        become_user()
    except OSError as error:
        os.write(2, f"The kernel's process could not give up its privileges: {error}\n".encode())
        os._exit(1)


class Bridge:
    """Messages cross the stream as header, parent, metadata, content and buffers: unsigned, unaddressed."""

    def __init__(self, preload: list[str], become_user: Callable[[], None]) -> None:
        self.limit = 1 << 20
        self.muted = b""
        self.process = subprocess.Popen(
            [sys.executable, "-Xfrozen_modules=off", f"{paths.PROGRAM}/start.py", "kernel", *preload],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=partial(_or_say_why, become_user),
        )
        context = zmq.Context()
        self.sockets: dict[Lane, zmq.Socket[bytes]] = {}
        for lane, port in PORTS.items():
            socket = context.socket(zmq.SUB if lane is Lane.IOPUB else zmq.DEALER)
            socket.rcvhwm = socket.sndhwm = 0
            socket.reconnect_ivl = 20
            if lane is Lane.IOPUB:
                socket.subscribe(b"")
            else:
                # ipykernel sends input_request to the identity that sent the shell request.
                socket.routing_id = b"agent"
            socket.connect(f"ipc://{paths.VIEW}{ADDRESS}-{port}")
            self.sockets[lane] = socket

    def send(self, lane: Lane, parts: list[bytes]) -> None:
        self.sockets[lane].send_multipart([_DELIMITER, b"", *parts])

    def receive(self, lane: Lane) -> Iterator[list[bytes]]:
        """One message from the kernel, as the messages that carry it to the host. Raises `zmq.Again`."""
        frames = self.sockets[lane].recv_multipart(zmq.NOBLOCK)
        parts = frames[frames.index(_DELIMITER) + 2 :] if _DELIMITER in frames else []
        if len(parts) < 4:
            return
        if lane is Lane.IOPUB and b'"stream"' in parts[0]:
            if self.muted and self.muted in parts[1]:
                return
            if len(parts[3]) > _TEXT_PIECE:
                yield from self._pieces(parts)
                return
        if sum(map(len, parts)) > self.limit or len(parts) > MAX_PARTS:
            # Empty content tells the host that something was left out.
            parts = [parts[0], parts[1], b"{}", b""]
        yield parts

    def _pieces(self, parts: list[bytes]) -> Iterator[list[bytes]]:
        with suppress(ValueError, KeyError, TypeError):
            content = json.loads(parts[3])
            text = content["text"][: self.limit + 1]
            for start in range(0, len(text), _TEXT_PIECE):
                piece = {"name": content["name"], "text": text[start : start + _TEXT_PIECE]}
                yield [*parts[:3], json.dumps(piece, ensure_ascii=False).encode(errors="replace")]

    def interrupt(self) -> None:
        # A signal gets through even when the kernel's control thread cannot run.
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
