"""Keeps an idle sandbox off the processor.

gVisor's kernel, the sentry, wakes two thousand times a second even when the guest does nothing, which takes
3% of a core. While no request is open and no guest process runs, its timers may fire late, and together.
"""

import os
from contextlib import suppress

from cellwall.backends.children import children_of
from cellwall_guest import linux

_QUIET_NANOSECONDS = 3_000_000  # Of CPU between two looks. Answering a ping takes less.
_DOZING, _USUAL = 50_000_000, 50_000  # The timers' slack, in nanoseconds.
_MOST_WATCHED = 64


def sentry_of(runsc: int) -> int | None:
    return next((pid for pid in children_of(runsc) if children_of(pid)), None)


class Dozing:
    def __init__(self, runsc: int) -> None:
        self._runsc = runsc
        self._sentry: int | None = None
        self._watched: list[int] = []  # The sentry's descendants, which run the guest's code.
        self._used = 0
        self._slack = _USUAL

    def rouse(self) -> None:
        self._used = 0
        self._set(dozing=False)

    def doze_if_quiet(self) -> None:
        # A guest cannot start a process without running.
        if self._slack != _DOZING:
            self._find_processes()
        before, self._used = self._used, sum(map(_cpu_time, self._watched))
        self._set(dozing=before > 0 and 0 <= self._used - before < _QUIET_NANOSECONDS)

    def _find_processes(self) -> None:
        self._sentry = sentry_of(self._runsc)
        self._watched = children_of(self._sentry) if self._sentry else []
        for pid in self._watched:
            self._watched += children_of(pid)
            if len(self._watched) > _MOST_WATCHED:
                self._watched = []
                return

    def _set(self, *, dozing: bool) -> None:
        if (slack := _DOZING if dozing else _USUAL) != self._slack and self._sentry is not None:
            self._slack = slack
            with suppress(OSError):
                for thread in os.listdir(f"/proc/{self._sentry}/task"):
                    linux.write_setting(f"/proc/{thread}/timerslack_ns", str(slack))


def _cpu_time(pid: int) -> int:
    try:
        with open(f"/proc/{pid}/schedstat", "rb", buffering=0) as file:
            return int(file.read(64).split()[0])
    except OSError:
        return 0
