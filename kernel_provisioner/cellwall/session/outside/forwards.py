"""Forwarded ports: a listener on the host's loopback for a server that runs in the guest."""

import asyncio
import socket
from contextlib import suppress

from cellwall.backends.children import readable
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.loopback import is_from_this_user
from cellwall.model.tasks import Tasks
from cellwall.sandbox.connections import Connections
from cellwall.session.core import events
from cellwall.session.core.activity import Activity
from cellwall.session.core.session import Session
from cellwall_guest.protocol import calls, outside
from cellwall_guest.protocol.splices import Splice

# Cookies ignore the port. On Jupyter's own address, a browser would hand the guest's server the login.
HOST = "127.0.0.2"
_MOST = 32


class _Forward:
    def __init__(self, port: int, session: Session, activity: Activity) -> None:
        self.moved = 0
        self.listener = socket.create_server((HOST, 0))
        self.listener.setblocking(False)
        self._port = port
        self._session = session
        self._activity = activity
        self._open: dict[Splice, Connections] = {}
        self._tasks = Tasks(session.tasks)
        self._tasks.start(self._serve())

    async def _serve(self) -> None:
        while True:
            await readable(self.listener.fileno())
            try:
                connection, _ = self.listener.accept()
            except OSError:
                await asyncio.sleep(0.1)
                continue
            if not is_from_this_user(connection):
                connection.close()
                continue
            with connection, suppress(SandboxError, OSError), self._activity.request():
                connections = (await self._session.awake()).link.connections
                if (splice := connections.open(f"{outside.PORT}{self._port}")) is not None:
                    self._join(connections, splice, connection.dup())

    def _join(self, connections: Connections, splice: Splice, connection: socket.socket) -> None:
        def count(written: int, read: int) -> None:
            self.moved += written + read
            if self._session.guest is not None:
                self._session.send(events.Used())

        def forget() -> None:
            del self._open[splice]

        self._open[splice], splice.on_bytes, splice.on_close = connections, count, forget
        connections.join(splice, connection)

    async def close(self) -> None:
        self._tasks.cancel()
        await self._tasks.wait()
        self.listener.close()
        for splice, connections in list(self._open.items()):
            connections.cut(splice)


class Forwards:
    def __init__(self, session: Session, activity: Activity) -> None:
        self._session = session
        self._activity = activity
        self._by_host_port: dict[int, _Forward] = {}

    @property
    def moved(self) -> int:
        return sum(each.moved for each in self._by_host_port.values())

    async def open(self, port: object) -> int:
        """Gives the host's port."""
        if type(port) is not int or not 0 < port < 65536:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{repr(port)[:50]} is not a port, from 1 to 65535."
            )
        if len(self._by_host_port) >= _MOST:
            raise SandboxError(ErrorCode.QUOTA_EXCEEDED, f"{_MOST} ports are forwarded already. Close one.")
        (await self._session.awake()).link.require(calls.OpenGate([], b""))
        forward = _Forward(port, self._session, self._activity)
        self._by_host_port[host_port := int(forward.listener.getsockname()[1])] = forward
        return host_port

    async def close(self, host_port: int) -> None:
        if (forward := self._by_host_port.pop(host_port, None)) is not None:
            await forward.close()
