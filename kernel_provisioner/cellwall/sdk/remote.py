"""A sandbox on another machine: starting and stopping it, and reaching its ports."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from cellwall.client.rest_calls import RestCalls
from cellwall.client.server import Server
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.loopback import is_from_this_user
from cellwall.model.tasks import beside
from cellwall.sdk.waiting import Errand, uncancelled

MOST_AT_ONCE = 10_000  # The server has its own limit.
# See docs/sdk.md for why it is not 127.0.0.1. Only Linux has the others.
_LOOPBACK = "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"


@dataclass(frozen=True)
class Remote:
    id: str
    home: Server
    control: RestCalls
    is_own: bool

    @classmethod
    def at(cls, server: Server, sandbox_id: str, is_own: bool = False) -> Self:
        return cls(sandbox_id, server, RestCalls(server, sandbox_id), is_own)

    @classmethod
    async def start(
        cls, server: Server, checkpoint: str | None, profile: Mapping[str, Any], metadata: object
    ) -> Self:
        order = {"program": True, "checkpoint": checkpoint, "profile": dict(profile), "metadata": metadata}
        if "kernel_name" in profile:
            order |= {"profile": {key: profile[key] for key in profile.keys() - {"kernel_name"}}}
            order |= {"kernel_name": profile["kernel_name"]}
        return await cls._started(server, server.json("POST", "/sandboxes", order))

    async def fork(self, checkpoint: str, reseed: bool) -> Self:
        return await self._started(
            self.home, self.control.call(api.Fork(checkpoint=checkpoint, reseed=reseed, program=True))
        )

    @classmethod
    async def _started(cls, server: Server, starting: Awaitable[Any]) -> Self:
        """A start that is cancelled may have happened, so it is seen through and then stopped."""
        task = asyncio.ensure_future(starting)
        try:
            return cls.at(server, (await asyncio.shield(task))["id"], is_own=True)
        except asyncio.CancelledError:
            with suppress(SandboxError):
                await cls.at(server, (await task)["id"]).stop()
            raise

    async def stop(self) -> None:
        try:
            await uncancelled(self.control.call(api.Stop()))
        except SandboxError as error:
            if error.code not in (ErrorCode.SANDBOX_NOT_FOUND, ErrorCode.SANDBOX_DIED):
                raise

    async def forward(self, port: object) -> tuple[str, int, Errand]:
        """Listens on this machine. Each connection is a WebSocket, on which an empty message is its end."""
        if type(port) is not int or not 0 < port < 65536:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{repr(port)[:50]} is not a port, from 1 to 65535."
            )
        await self.control.call(api.Info())
        listener = socket.create_server((_LOOPBACK, 0))
        listener.setblocking(False)
        return _LOOPBACK, listener.getsockname()[1], Errand(self._listen(listener, port))

    async def _listen(self, listener: socket.socket, port: int) -> None:
        with listener:
            async with asyncio.TaskGroup() as group:
                while True:
                    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                    group.create_task(self._carry(connection, port))

    async def _carry(self, connection: socket.socket, port: int) -> None:
        loop = asyncio.get_running_loop()
        with connection, suppress(SandboxError, OSError):
            if not is_from_this_user(connection):
                return
            async with self.home.socket(f"{self.control.route}/ports/{port}") as far:

                async def send() -> None:
                    with suppress(OSError):
                        while data := await loop.sock_recv(connection, 1 << 18):
                            await far.send_bytes(data)
                        return await far.send_bytes(b"")
                    await far.close()

                async with beside(send()):
                    async for message in far:
                        if message.data:
                            await loop.sock_sendall(connection, message.data)
                        else:
                            connection.shutdown(socket.SHUT_WR)
