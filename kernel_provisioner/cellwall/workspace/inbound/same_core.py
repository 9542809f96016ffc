"""Keeps a quick run of requests and answers on one core.

Linux wakes a thread on an idle core, though the thread that woke it is about to sleep. Rousing that core
takes longer than most answers do, above all in a virtual machine, and it happens twice for each request. So
while one thread asks in quick succession, the server stays on its core, and has that thread woken there.
"""

import ctypes
import os
import time
from contextlib import suppress

_SPELL = 0.05  # After so many seconds Linux may choose again, in case the core has other work.
_LEAST_REQUESTS = 20  # In one spell.

_current_core = ctypes.CDLL(None).sched_getcpu


def _is_crowded() -> bool:
    """With no core idle there is none to rouse, and Linux knows best where the wait is shortest."""
    with open("/proc/loadavg", "rb", buffering=0) as load:
        running = load.read(100).split()[3].partition(b"/")[0]
    return int(running) > (os.cpu_count() or 1)


class SameCore:
    """Only the server's thread may use it. A refusal by Linux costs speed, and nothing else."""

    def __init__(self) -> None:
        self._core: set[int] = set()  # Empty while the server may run anywhere.
        self._own: set[int] = set()  # Where it may run otherwise.
        self._theirs: set[int] = set()  # Where the sandbox may.
        self._asker = self._requests = 0
        self._until = 0.0

    def draw(self, asker: int) -> bool:
        """Before the answer to a thread that sleeps until it comes. If true, call `let_go` after it."""
        if (now := time.monotonic()) > self._until:
            self._end_spell(asker)
            self._until = now + _SPELL
        was, self._asker = self._asker, asker
        if asker != was or not asker:  # Several that ask at once are better off on cores of their own.
            return False
        self._requests += 1
        try:
            if self._requests == _LEAST_REQUESTS:
                self._settle(asker)
            if self._core:
                os.sched_setaffinity(asker, self._core)
        except OSError:
            return False
        return bool(self._core)

    def let_go(self, asker: int) -> None:
        try:  # noqa: SIM105 (this is one of the busiest lines)
            os.sched_setaffinity(asker, self._theirs)
        except OSError:
            pass

    def _settle(self, asker: int) -> None:
        self._own, self._theirs = os.sched_getaffinity(0), os.sched_getaffinity(asker)
        core = _current_core()
        if len(self._theirs) > 1 and core in self._theirs and not _is_crowded():
            os.sched_setaffinity(0, {core})
            self._core = {core}

    def _end_spell(self, asker: int) -> None:
        if self._core:
            with suppress(OSError):
                os.sched_setaffinity(0, self._own)
                # A thread that was started between `draw` and `let_go` has inherited the one core.
                for thread in map(int, os.listdir(f"/proc/{asker}/task")):
                    if os.sched_getaffinity(thread) == self._core:
                        self.let_go(thread)
        self._core, self._requests = set(), 0
