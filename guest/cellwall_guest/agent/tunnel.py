"""Carries the kernel's channel as a substream, where the backend gives the sandbox only one stream."""

import socket
from contextlib import suppress

from cellwall_guest.protocol.substreams import Substreams

_READ = 1 << 17


class Tunnel:
    def __init__(self, substreams: Substreams) -> None:
        self._ours, self.kernels_end = socket.socketpair()
        self._ours.setblocking(False)
        self._substreams = substreams
        self.number: int | None = None  # Of the substream. Each new host opens its own.
        self._for_kernel = bytearray()
        self._uncounted = 0  # How much of that an earlier host sent.

    def fileno(self) -> int:
        return self._ours.fileno()

    def attach(self, number: int | None) -> None:
        self.number, self._uncounted = number, len(self._for_kernel)

    @property
    def room(self) -> int:
        return 0 if self.number is None else self._substreams.room(self.number)

    @property
    def has_input(self) -> bool:
        return bool(self._for_kernel)

    def to_host(self) -> None:
        """What the host has no room for stays in the socket, so it is part of any snapshot."""
        with suppress(BlockingIOError):
            if self.number is not None and self.room:
                self._substreams.write(self.number, self._ours.recv(min(self.room, _READ)))

    def to_kernel(self, data: bytes = b"") -> None:
        self._for_kernel += data
        with suppress(BlockingIOError):
            sent = self._ours.send(self._for_kernel)
            del self._for_kernel[:sent]
            earlier = min(sent, self._uncounted)
            self._uncounted -= earlier
            if self.number is not None:
                self._substreams.used(self.number, sent - earlier)
