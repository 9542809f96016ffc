"""A client for QEMU's monitor (QMP), which bounds what it reads: a guest may have taken QEMU over."""

import asyncio
import json
import socket
from typing import Any

_LONGEST_LINE = 1 << 16
_MOST_DEVICE_STATE = 64 << 20


class MachineError(Exception):
    """QEMU refused something, or has gone. The message may be hostile text."""


class Monitor:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._unparsed = b""
        self._unplugged = False

    async def _next(self) -> dict[str, Any]:
        while b"\n" not in self._unparsed:
            if len(self._unparsed) > _LONGEST_LINE:
                raise MachineError("QEMU's answer is too long")
            if not (more := await self._loop.sock_recv(self._connection, _LONGEST_LINE)):
                raise MachineError("QEMU ended")
            self._unparsed += more
        line, _, self._unparsed = self._unparsed.partition(b"\n")
        await asyncio.sleep(0)  # A flood must not keep a timeout from firing.
        try:
            message = dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise MachineError("QEMU's answer cannot be read") from None
        # A device's parts have events of their own, which do not name it.
        self._unplugged |= message.get("event") == "DEVICE_DELETED" and b'"device"' in line
        return message

    async def call(self, name: str, arguments: dict[str, Any] | None = None, fd: int | None = None) -> Any:
        request = json.dumps({"execute": name, "arguments": arguments or {}}).encode()
        socket.send_fds(self._connection, [request], [] if fd is None else [fd])
        while True:
            answer = await self._next()
            if "return" in answer:
                return answer["return"]
            if "error" in answer:
                raise MachineError(f"QEMU refused {name}: {str(answer['error'])[:300]}")

    async def begin(self) -> None:
        await self.call("qmp_capabilities")
        # The memory is a file, which Cellwall saves and restores itself.
        capability = {"capability": "x-ignore-shared", "state": True}
        await self.call("migrate-set-capabilities", {"capabilities": [capability]})

    async def unplug(self, device: str) -> None:
        self._unplugged = False
        await self.call("device_del", {"id": device})
        while not self._unplugged:
            await self._next()

    async def save_devices(self) -> bytes:
        state = bytearray()
        with await self._migrate("migrate") as ours:
            while more := await self._loop.sock_recv(ours, 1 << 20):
                state += more
                if len(state) > _MOST_DEVICE_STATE:
                    raise MachineError("QEMU's state is too large")
        await self._until_migrated()
        return bytes(state)

    async def load_devices(self, state: bytes) -> None:
        with await self._migrate("migrate-incoming") as ours:
            await self._loop.sock_sendall(ours, state)
            await self._until_migrated()

    async def _migrate(self, command: str) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            await self.call("getfd", {"fdname": "state"}, theirs.fileno())
        await self.call(command, {"uri": "fd:state"})
        ours.setblocking(False)
        return ours

    async def _until_migrated(self) -> None:
        while "completed" not in (said := str(await self.call("query-migrate"))):
            if "failed" in said:
                raise MachineError(f"QEMU could not move the machine's state: {said[:300]}")
            await asyncio.sleep(0.005)
