"""A supervisor's connection to the broker, which it starts if there is none."""

import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cellwall.backends.children import spawn
from cellwall.backends.protocol import ClusterError
from cellwall.backends.ray import wire
from cellwall.model.errors import ErrorCode
from cellwall.store.disk import locked
from cellwall.store.home import Home
from cellwall.store.images import key_of

_LOG = "cluster.log"
_MAX_LOG = 1 << 20
_MAX_LINE = 64 << 20


def socket_of(home: Home, address: str) -> Path:
    """One for each token too, so that no caller rides on another's."""
    credentials = {name: value for name, value in os.environ.items() if name.startswith("RAY_AUTH")}
    return home.locks / f"broker-{key_of(address, wire.VERSION, sys.executable, __file__, credentials)}"


def lock_of(path: Path) -> Path:
    """Held to connect to a broker's socket, to make it and to remove it."""
    return path.with_suffix(".lock")


@contextmanager
def _short_name(path: Path) -> Iterator[str]:
    fd = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{path.name}"
    finally:
        os.close(fd)


def _start_broker(home: Home, address: str, path: Path, listener: socket.socket) -> None:
    log_path = home.logs / _LOG
    is_full = log_path.exists() and log_path.stat().st_size > _MAX_LOG
    broker = [sys.executable, "-P", "-m", "cellwall.backends.ray.broker", address, str(path)]
    with open(log_path, "wb" if is_full else "ab") as log:
        # Left to init by the shell, since it outlives this supervisor.
        spawn(
            ["/bin/sh", "-c", '"$@" &', "cellwall-broker", *broker, str(listener.fileno())],
            cwd="/",
            env=os.environ | {"CELLWALL_HOME": str(home.path), "RAY_USAGE_STATS_ENABLED": "0"},
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ).wait()


def _connect(home: Home, address: str, descriptors: Sequence[int]) -> socket.socket:
    path, connection = socket_of(home, address), socket.socket(socket.AF_UNIX)
    with locked(lock_of(path)), _short_name(path) as name:
        if connection.connect_ex(name) != 0:
            path.unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(name)
                listener.listen(socket.SOMAXCONN)
                connection.connect(name)
                _start_broker(home, address, path, listener)
        socket.send_fds(connection, [bytes([wire.VERSION])], descriptors)
    return connection


class Contact:
    def __init__(self, home: Home, address: str, descriptors: Sequence[int] = ()) -> None:
        self.memory_used = 0
        self._gone = (
            f"The connection to the Ray cluster at {address} ended. Is the cluster up, and is this machine "
            f"one of its nodes? {home.logs / _LOG} may say more."
        )
        self._socket = _connect(home, address, descriptors)
        self._numbers = itertools.count()
        self._waits: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._listening = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=self._socket, limit=_MAX_LINE)
        try:
            with suppress(OSError):
                while (line := await reader.readline()).endswith(b"\n"):
                    fields = json.loads(line)
                    if "memory" in fields:
                        self.memory_used = fields["memory"]
                    elif (wait := self._waits.pop(fields["id"], None)) and not wait.done():
                        wait.set_result(fields)
        finally:
            writer.close()
            for wait in self._waits.values():
                if not wait.done():
                    wait.set_result(None)

    async def call(self, name: str, /, **arguments: Any) -> Any:
        answer = None
        if not self._listening.done():
            number = next(self._numbers)
            wait = self._waits[number] = asyncio.get_running_loop().create_future()
            with suppress(OSError):
                # A request is small, and the broker reads it at once.
                self._socket.sendall(wire.line_of({"id": number, "call": name, "arguments": arguments}))
                answer = await wait
        if answer is None:
            raise ClusterError(ErrorCode.BACKEND_UNAVAILABLE, self._gone)
        if "error" in answer:
            raise wire.error_from(answer["error"])
        return answer["result"]

    async def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        await self._listening
