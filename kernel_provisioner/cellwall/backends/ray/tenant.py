"""One gVisor sandbox on a node, for the threads on which Ray calls an actor."""

import asyncio
import os
import select
import weakref
from collections.abc import Iterator
from contextlib import suppress

from cellwall.backends.gvisor.backend import GvisorBackend
from cellwall.backends.protocol import Ending, Launch
from cellwall.store.home import Home

_TICK = 0.5
_WATCHDOG_TICK = 0.1
_NOTABLE = 1 << 20
# Ray passes a result of up to 100 KiB with the reply, and a larger one through its object store.
_READ = 96 << 10
# Ray runs a generator without waiting for its reader, so each ends after this much and is asked for again.
_MOST_BYTES, _MOST_ITEMS = 2 << 20, 500


class Tenant:
    """Made on the event loop, whose thread must live as long as the sandbox."""

    def __init__(self, cache: Home, launch: Launch) -> None:
        self.instance = GvisorBackend(cache).start(launch)
        # Copies of its own, which no ending closes beneath a thread that waits on them.
        self._reader, self._writer = os.dup(self.instance.reader), os.dup(self.instance.writer)
        for fd in (self._reader, self._writer):
            weakref.finalize(self, os.close, fd)
        os.set_blocking(self._writer, True)
        self._memory = self._told = 0
        self._ending: asyncio.Task[Ending] | None = None
        self._watch = asyncio.create_task(self._watch_memory())

    async def _watch_memory(self) -> None:
        tick = _WATCHDOG_TICK if self.instance.enforcement.needs_watchdog else _TICK
        while not self.instance.over_memory_limit():
            self._memory = self.instance.memory_used()
            await asyncio.sleep(tick)
        self._ending = asyncio.create_task(self.instance.destroy())

    async def end(self) -> Ending:
        self._watch.cancel()
        self._ending = self._ending or asyncio.create_task(self.instance.destroy())
        return await self._ending

    def write(self, data: bytes) -> None:
        with suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._writer, data) :]

    def read(self) -> Iterator[bytes | int]:
        """The guest's bytes, with none at the end of the stream; and the memory in use, when that moves."""
        poll, room = select.poll(), _MOST_BYTES
        poll.register(self._reader, select.POLLIN)
        for _ in range(_MOST_ITEMS):
            if abs(self._memory - self._told) > _NOTABLE:
                self._told = self._memory
                yield self._told
            elif poll.poll(_TICK * 1000):
                yield (data := os.read(self._reader, _READ))
                if not data or (room := room - len(data)) <= 0:
                    return
