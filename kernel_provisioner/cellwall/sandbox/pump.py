"""Moves the stream's bytes between its codec and the sandbox's descriptors, without ever blocking."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from cellwall_guest.protocol.frames import Stream


class Pump:
    def __init__(
        self,
        stream: Stream,
        reader: int,
        writer: int,
        on_data: Callable[[bytes], None],
        on_drained: Callable[[], object],
    ) -> None:
        """`on_data` is given no bytes when the stream has ended."""
        self._stream = stream
        self._ends: tuple[int, int] | None = None
        self._on_data = on_data
        self._on_drained = on_drained
        self._loop = asyncio.get_running_loop()
        self._unwritten = b""
        self._is_blocked = self.is_closed = False
        self.plug(reader, writer)

    def plug(self, reader: int, writer: int) -> None:
        self._ends = reader, writer
        self._loop.add_reader(reader, self._read, reader)

    def unplug(self) -> None:
        if self._ends is not None:
            self._loop.remove_reader(self._ends[0])
            self._loop.remove_writer(self._ends[1])
        self._ends = None

    def _read(self, reader: int) -> None:
        with suppress(BlockingIOError):
            try:
                data = os.read(reader, 1 << 17)
            except ConnectionError:
                data = b""
            self._on_data(data)

    def write(self) -> None:
        if self._ends is None:
            return
        writer = self._ends[1]
        try:
            while data := self._unwritten or self._stream.outgoing():
                self._unwritten = data
                self._unwritten = data[os.write(writer, data) :]
        except BlockingIOError:
            pass
        except OSError:
            return self._on_data(b"")
        if self._is_blocked != bool(self._unwritten):
            self._is_blocked = not self._is_blocked
            if self._is_blocked:
                self._loop.add_writer(writer, self.write)
            else:
                self._loop.remove_writer(writer)
        if not self._is_blocked and self._stream.is_drained:
            self._on_drained()

    def close(self) -> None:
        self.is_closed = True
        self.unplug()


class SubstreamCarrier:
    """Carries the kernel's channel inside the stream, which is drained before every snapshot."""

    def __init__(self, stream: Stream, pump: Pump, purpose: str) -> None:
        self._substreams = stream.substreams
        self._pump = pump
        self.number = stream.substreams.open(purpose)

    def write(self, data: memoryview) -> int:
        taken = self._substreams.write(self.number, data)
        self._pump.write()
        return taken

    def catch_up(self) -> None:
        """It comes in order with the rest of the stream."""

    def take_back(self) -> bytes:
        return b""

    def close(self) -> None:
        """It ends with the stream."""
