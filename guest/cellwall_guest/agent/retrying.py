"""Lets a snapshot be taken of a program that waits for the host's file server.

No snapshot can hold a call that the host has not answered. So every process is stopped, and the host then
fails the call with `TRY_AGAIN`. Its thread stops before it can see that, and is set to make the call again.
"""

import ctypes
import os
import signal
import time
from contextlib import suppress

from cellwall_guest import linux
from cellwall_guest.agent.processes import is_stopped, living
from cellwall_guest.protocol.fuse import TRY_AGAIN

_GET_REGISTERS, _SET_REGISTERS, _DETACH, _SEIZE = 12, 13, 17, 0x4206
_ANY_THREAD = 0x40000000
_REGISTERS, _RESULT = 27, 10  # On x86-64.
_RESTART = 513  # As a call's error, it has the kernel make the call again.
_PATIENCE = 5


def _threads() -> dict[int, int]:
    """Each one's process. The agent's own helpers are left out, since in a microVM one carries the answer."""
    found: dict[int, int] = {}
    for pid, kin in living().items():
        with suppress(OSError):
            if kin.session != os.getsid(0):
                found |= dict.fromkeys(map(int, os.listdir(f"/proc/{pid}/task")), pid)
    return found


def _retry(thread: int) -> bool:
    """Gives whether its call had been failed. It stays stopped."""
    registers = (ctypes.c_int64 * _REGISTERS)()
    linux.ptrace(_SEIZE, thread)
    try:
        os.waitpid(thread, _ANY_THREAD)
        linux.ptrace(_GET_REGISTERS, thread, ctypes.addressof(registers))
        if was_failed := registers[_RESULT] == -TRY_AGAIN:
            registers[_RESULT] = -_RESTART
            linux.ptrace(_SET_REGISTERS, thread, ctypes.addressof(registers))
        return bool(was_failed)
    finally:
        linux.ptrace(_DETACH, thread)


class Retrying:
    def __init__(self) -> None:
        self._stopped: dict[int, int] = {}  # Each thread's process.

    def stop(self) -> bool:
        """It does not wait for them. Gives whether `retry` can be done here."""
        if os.uname().machine != "x86_64":
            return False
        while running := {thread: pid for thread, pid in _threads().items() if thread not in self._stopped}:
            for thread, pid in running.items():
                with suppress(OSError):  # Each has its own signal, so none can run on before another acts.
                    linux.signal_thread(pid, thread, signal.SIGSTOP)
            self._stopped |= running
        return True

    def retry(self) -> int:
        """Gives the number of calls that will be made again."""
        deadline, count = time.monotonic() + _PATIENCE, 0
        for thread, pid in self._stopped.items():
            while not is_stopped(pid, thread) and time.monotonic() < deadline:
                time.sleep(0.001)
            with suppress(OSError):
                count += is_stopped(pid, thread) and _retry(thread)
        return count

    def go_on(self) -> None:
        stopped, self._stopped = self._stopped, {}
        for pid in set(stopped.values()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
