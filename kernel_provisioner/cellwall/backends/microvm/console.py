"""The guest's serial console, together with what QEMU and its neighbours print. All of it is hostile text."""

import asyncio
import os
import socket
from contextlib import suppress

from cellwall_guest.protocol import microvm as wire

_TAIL = 4096
_PANIC = b"Kernel panic - not syncing: "
_OUT_OF_MEMORY = (_PANIC + b"Out of memory", _PANIC + b"System is deadlocked on memory")


class Console:
    def __init__(self, serial: socket.socket, errors: int) -> None:
        self._serial = serial
        self._loop = asyncio.get_running_loop()
        self._tails = dict.fromkeys((serial.fileno(), errors), b"")
        self._heard = {line: asyncio.Event() for line in (wire.BOOTED, wire.READY)}
        self._before_panic: bytes | None = None
        self.ran_out_of_memory = False
        for fd in self._tails:
            os.set_blocking(fd, False)
            self._loop.add_reader(fd, self._read, fd)

    def _read(self, fd: int) -> bool:
        try:
            data = os.read(fd, 1 << 16)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(fd)
        text = self._tails[fd] + data
        for line, event in self._heard.items():
            if line in text:
                text = text.replace(line, b"")
                event.set()
        self.ran_out_of_memory |= any(words in text for words in _OUT_OF_MEMORY)
        if self._before_panic is None and b"\n" in text.partition(_PANIC)[2]:
            # What follows is a long dump of the kernel's stack.
            self._before_panic = text[: text.index(b"\n", text.index(_PANIC))][-_TAIL:]
        self._tails[fd] = text[-_TAIL:]
        return bool(data)

    async def until_booted(self) -> None:
        await self._heard[wire.BOOTED].wait()

    async def until_device_is_ready(self) -> None:
        self._heard[wire.READY].clear()
        with suppress(BlockingIOError):
            self._serial.send(wire.PLUGGED)
        await self._heard[wire.READY].wait()

    def close(self) -> str:
        """Call once all writers have ended. Gives their last words."""
        for fd in self._tails:
            while self._read(fd):
                pass
            self._loop.remove_reader(fd)
        guest, host = self._tails.values()
        if self._before_panic is not None:
            # The agent's own end is such a panic, and its cause comes before.
            guest = self._before_panic
            guest = guest.rpartition(b"\n")[0] if b"kill init" in guest else guest
        return (guest + host).decode(errors="replace").replace("\r", "")
