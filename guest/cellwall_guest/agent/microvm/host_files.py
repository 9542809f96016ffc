"""Asks the host about the shared files. No request depends on an earlier one, so a snapshot may cut any."""

import os
import select
import socket
from collections.abc import Iterator
from typing import NamedTuple

from cellwall_guest.agent.microvm import vsock
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol.microvm import Operation


class Status(NamedTuple):
    mode: int
    identity: int
    size: int
    seconds: int
    nanoseconds: int


class HostFiles:
    """Each call raises OSError as the host's did, and waits while the device is unplugged."""

    def __init__(self) -> None:
        self._listener = vsock.listen(wire.FILES_PORT)
        self._connection: socket.socket | None = None

    def wait_for(self, fd: int) -> None:
        """Takes new connections meanwhile, or those of many restores would fill the listener's queue."""
        while self._listener.fileno() in select.select([fd, self._listener.fileno()], [], [])[0]:
            self._accept()

    def _accept(self) -> socket.socket:
        if self._connection is not None:
            self._connection.close()
        self._connection = self._listener.accept()[0]
        return self._connection

    def status(self, path: bytes, identity: int = 0) -> Status:
        return Status(*wire.STATUS.unpack(self._ask(Operation.STATUS, path, identity)))

    def read_link(self, path: bytes) -> bytes:
        return self._ask(Operation.READ_LINK, path)

    def read(self, path: bytes, identity: int, offset: int, size: int) -> bytes:
        return self._ask(Operation.READ, path, identity, offset, size)

    def entries(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        listing = b""
        while True:
            listing += (more := self._ask(Operation.LIST, path, 0, len(listing), wire.WINDOW))
            if len(more) < wire.WINDOW:
                return ((entry[0], entry[1:]) for entry in listing.split(b"\0")[:-1])

    def _ask(
        self, operation: Operation, path: bytes, identity: int = 0, offset: int = 0, size: int = 0
    ) -> bytes:
        request = wire.REQUEST.pack(operation, identity, offset, size, len(path)) + path
        while True:
            connection = self._connection or self._accept()
            try:
                connection.sendall(request)
                error, length = wire.ANSWER.unpack(vsock.receive(connection, wire.ANSWER.size))
                answer = vsock.receive(connection, length)
            except OSError:
                connection.close()
                self._connection = None
                continue
            if error:
                raise OSError(error, os.strerror(error))
            return answer
