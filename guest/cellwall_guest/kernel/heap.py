"""Keeps some freed memory for the next allocation, since a fresh page is dear in a sandbox."""

import asyncio

from cellwall_guest import linux

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
# Left alone, glibc recycles blocks of up to 32 MiB, and keeps up to 64 MiB of its heap's free end.
_LARGEST_RECYCLED, _MOST_KEPT = 64 << 20, 256 << 20
_LEAST_MEMORY = 16 * _MOST_KEPT
_KEPT_FOR = 10


class Heap:
    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None

    def tune_for(self, memory: int) -> None:
        """Only where what is kept is a small part of the limit."""
        if memory >= _LEAST_MEMORY:
            linux.set_allocator_option(_MMAP_THRESHOLD, _LARGEST_RECYCLED)
            linux.set_allocator_option(_TRIM_THRESHOLD, _MOST_KEPT)

    def trim_when_idle(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_KEPT_FOR, linux.return_free_memory)
