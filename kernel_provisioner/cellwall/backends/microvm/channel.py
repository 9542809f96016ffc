"""Carries the stream over virtio-vsock, and keeps it whole while the device is unplugged.

The host speaks only to vhost-device-vsock's Unix socket, in the hybrid protocol that Firecracker has too.
"""

import asyncio
import os
import socket
import time
from contextlib import ExitStack, suppress

from cellwall.backends.microvm import qemu
from cellwall.backends.microvm.console import Console
from cellwall.backends.microvm.monitor import MachineError, Monitor
from cellwall.backends.microvm.tree_relay import serve_relay
from cellwall.workspace.inbound.fuse import Fuse
from cellwall_guest.protocol import microvm as wire

_DEVICE = "vsock"
_ATTEMPTS = 3
_CONNECT_PATIENCE = 5


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Channel:
    """`stream` and `file_server` are sockets to the supervisor's link and to the file server."""

    def __init__(
        self, monitor: Monitor, console: Console, stream: socket.socket, file_server: socket.socket
    ) -> None:
        self._monitor = monitor
        self._console = console
        self._stream = stream
        self._file_server = file_server
        self._loop = asyncio.get_running_loop()
        self._connections = ExitStack()
        self._pumps: list[asyncio.Task[None]] = []

    async def plug(self, jail_run: int, fuse: Fuse | None) -> None:
        """`fuse` is None for a guest that has no port for the tree."""
        for _ in range(_ATTEMPTS):
            await self._add_device()
            await self._console.until_device_is_ready()
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(_CONNECT_PATIENCE):
                    files = await self._connect(jail_run, wire.FILES_PORT)
                    tree = await self._connect(jail_run, wire.TREE_PORT) if fuse else None
                    guest = await self._connect(jail_run, wire.STREAM_PORT)
                break
            await self.unplug()
        else:
            raise MachineError("the vsock device does not answer")
        socket.send_fds(self._file_server, [b"."], [files.fileno()])
        if fuse is not None and tree is not None:
            self._connections.callback(_shut_down, tree)
            serve_relay(fuse, tree.dup())
        await self._loop.sock_sendall(guest, wire.PREAMBLE.pack(time.time_ns(), os.urandom(64)))
        self._pumps = [
            asyncio.create_task(self._pump(*ends)) for ends in ((guest, self._stream), (self._stream, guest))
        ]

    async def _add_device(self) -> None:
        address = {"type": "unix", "data": {"path": qemu.VHOST_SOCKET}}
        backend = {"type": "socket", "data": {"addr": address, "server": False}}
        while True:
            try:
                await self._monitor.call("chardev-add", {"id": _DEVICE, "backend": backend})
                break
            except MachineError as error:
                # The device's process listens only once it is up, and anew after each unplugging.
                if "Failed to connect" not in str(error):
                    raise
            await asyncio.sleep(0.005)
        device = {"driver": "vhost-user-vsock-pci", "id": _DEVICE, "chardev": _DEVICE}
        await self._monitor.call("device_add", device)

    async def _connect(self, jail_run: int, port: int) -> socket.socket:
        # A new device counts its ports from zero, and the guest refuses one that a dead connection holds.
        with suppress(ConnectionRefusedError):
            return await self._connect_once(jail_run, port)
        return await self._connect_once(jail_run, port)

    async def _connect_once(self, jail_run: int, port: int) -> socket.socket:
        connection = self._connections.enter_context(socket.socket(socket.AF_UNIX))
        connection.setblocking(False)
        # A link put there from inside the jail must not lead to another socket of the host's.
        place = os.open(qemu.HYBRID_SOCKET, os.O_PATH | os.O_NOFOLLOW, dir_fd=jail_run)
        try:
            await self._loop.sock_connect(connection, f"/proc/self/fd/{place}")
        finally:
            os.close(place)
        await self._loop.sock_sendall(connection, b"CONNECT %d\n" % port)
        answer = b""
        while not answer.endswith(b"\n") and len(answer) < 32:
            answer += await self._loop.sock_recv(connection, 1) or b"\n"
        if not answer.startswith(b"OK "):
            raise ConnectionRefusedError
        return connection

    async def _pump(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := await self._loop.sock_recv(source, wire.PIECE):
                await self._loop.sock_sendall(target, data)
                await asyncio.sleep(0)
        self.break_stream()

    def break_stream(self) -> None:
        _shut_down(self._stream)

    async def disconnect(self) -> None:
        pumps, self._pumps = self._pumps, []
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
        self._connections.close()

    async def unplug(self) -> None:
        """The stream is drained, so nothing is on its way."""
        await self.disconnect()
        await self._monitor.unplug(_DEVICE)
        await self._monitor.call("chardev-remove", {"id": _DEVICE})
