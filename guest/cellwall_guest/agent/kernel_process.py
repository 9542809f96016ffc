"""The kernel's process, as the agent starts and signals it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from cellwall_guest.agent.processes import is_stopped, living, stop_all, with_descendants
from cellwall_guest.protocol import paths

_STOP_PATIENCE = 10
_NO_PROCESS = 1 << 30  # Above every id.


def _or_say_why(become_user: Callable[[], None]) -> None:
    """subprocess would report only that something failed. The host shows what is written here."""
    try:
        become_user()
    except OSError as error:
        os.write(2, f"The kernel's process could not give up its privileges: {error}\n".encode())
        os._exit(1)


@dataclass(frozen=True)
class Interpreter:
    python: list[str]
    program: str  # As start.py knows it.
    preload: list[str]
    variables: dict[str, str] | None  # None for the agent's own.


class KernelProcess:
    def __init__(
        self, interpreter: Interpreter | None, become_user: Callable[[], None], given: list[int]
    ) -> None:
        """`given` are its channel, the board and perhaps the file events; see `kernel.app.main`."""
        self.pid = _NO_PROCESS
        self._stopped: list[int] = []
        if interpreter is not None:
            start = ["-Xfrozen_modules=off", f"{paths.PROGRAM}/start.py", interpreter.program]
            self._process = subprocess.Popen(
                [*interpreter.python, *start, ",".join(map(str, given)), *interpreter.preload],
                env=interpreter.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=given,
                start_new_session=True,
                preexec_fn=partial(_or_say_why, become_user),
            )
            self.pid = self._process.pid

    def interrupt(self) -> None:
        # A signal gets through even when the kernel's control thread cannot run.
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGINT)

    def interrupt_cell(self, elders: Collection[int]) -> None:
        """Spares the processes that were there before the cell, and their children."""
        table = living()
        for pid in with_descendants({self.pid}, table, but=elders) & table.keys():
            with suppress(ProcessLookupError):
                if table[pid].group == self.pid:
                    os.kill(pid, signal.SIGINT)

    def stop(self) -> None:
        """Return once none of its threads runs, nor any other process that could write a file.

        This needs no help from them, so a busy one stops too.
        """
        if not is_stopped(self.pid, self.pid):  # Otherwise, whoever stopped it lets it go on.
            self._stop_itself()
        self._stopped += stop_all()

    def _stop_itself(self) -> None:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, signal.SIGSTOP)
            self._stopped.append(self.pid)
            deadline = time.monotonic() + _STOP_PATIENCE
            stopped_or_ended = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG
            while not os.waitid(os.P_PID, self.pid, stopped_or_ended) and time.monotonic() < deadline:
                time.sleep(0.0005)

    def go_on(self) -> None:
        while self._stopped:
            with suppress(ProcessLookupError):
                os.kill(self._stopped.pop(), signal.SIGCONT)
