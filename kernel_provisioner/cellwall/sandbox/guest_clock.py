"""Time in which the sandbox could run, for the deadlines that cost a user their variables.

On a busy machine a guest may wait seconds for a processor, and that is no fault of its own. Linux
says how long each thread has run and how long it has waited to. The sandbox's threads are those of this
process's descendants. A sandbox on another machine has none here, so its time is the wall's.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cellwall.backends.children import children_of

# However busy the machine is, a deadline passes after this many times its length on the wall.
MOST_STRETCH = 20
_STEP = 0.2
# Running or ready to, waiting for a disk, or stopped.
_HELD_UP = (b"R", b"D", b"T")


def _threads() -> Iterator[str]:
    processes = children_of(os.getpid())
    for pid in processes:
        processes += children_of(pid)
        with suppress(OSError):
            yield from [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(1024)


class GuestClock:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[int, int]] = {}

    def could_run(self, seconds: float) -> float:
        """How much of the `seconds` since the last call. The first call only starts the clock."""
        before, self._seen = self._seen, {}
        ran = waited = 0.0
        for thread in _threads():
            with suppress(OSError, ValueError):
                running, waiting = map(int, _read(f"{thread}/schedstat").split()[:2])
                self._seen[thread] = (running, waiting)
                earlier = before.get(thread, self._seen[thread])
                ran += (running - earlier[0]) / 1e9
                waited += (waiting - earlier[1]) / 1e9
                # A wait is added to the count only when it ends.
                is_still = before.get(thread) == self._seen[thread]
                if is_still and _read(f"{thread}/stat").rpartition(b") ")[2].startswith(_HELD_UP):
                    waited += seconds
        # A guest that sleeps of its own accord neither runs nor waits, and all that time counts.
        lost = min(waited, seconds * waited / (ran + waited)) if waited else 0
        return min(seconds, max(seconds / MOST_STRETCH, ran, seconds - lost))


async def wait_in_guest_time(
    work: "asyncio.Future[Any]", seconds: float, most_stretch: float = MOST_STRETCH
) -> bool:
    """Whether the work was done before the guest had had that long."""
    clock, end = GuestClock(), time.monotonic() + seconds * most_stretch
    while seconds > 0 and time.monotonic() < end:
        # A step counts as its own length at most, since this process may have been held up too.
        if (await asyncio.wait([work], timeout=_STEP))[0]:
            return True
        seconds -= clock.could_run(_STEP)
    return work.done()
