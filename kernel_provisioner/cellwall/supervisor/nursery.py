"""The nursery: a process that has imported a supervisor's code, and forks one whenever its owner asks.

A fork needs no time for imports, and shares their memory. The nursery itself never sees a setting, a cell or
a guest. `client/nursery.py` is the other end.

A request is one packet with five descriptors: the supervisor's channel, a socket for reports, its stdout, its
stderr, and a file with its variables. The reports are its id, with a descriptor of the process, and later its
exit status.
"""

import gc
import importlib
import marshal
import os
import select
import socket
import time
from contextlib import suppress

from cellwall_guest import linux

# A supervisor on its own imports these only when it needs them.
_MODULES = (
    *("cellwall.supervisor.service", "cellwall.supervisor.sockets", "cellwall.supervisor.spare"),
    *("cellwall.backends.gvisor.backend", "cellwall.store.checkpoints.snapshots"),
    *("concurrent.futures.thread", "jupyter_core.paths", "nh3"),
)


def _become_supervisor(out: int, err: int, variables: int) -> None:
    os.setsid()
    os.dup2(out, 1)
    os.dup2(err, 2)
    os.environb.clear()
    os.environb.update(marshal.loads(os.pread(variables, os.fstat(variables).st_size, 0)))
    time.tzset()
    for fd in (out, err, variables):
        os.close(fd)


class _Nursery:
    def __init__(self, owner: int) -> None:
        self._owner = socket.socket(fileno=owner)
        self._children: dict[int, tuple[int, socket.socket]] = {}  # By descriptor: the id, and its reports.
        self._is_wanted = True

    def serve(self) -> int | None:
        with suppress(ConnectionError):
            self._owner.send(b"ready")
        # Once it is not wanted, it stays only while someone waits for an exit status.
        while awaited := [each for _, each in self._children.values() if each.fileno() >= 0] + (
            [self._owner] if self._is_wanted else []
        ):
            poll = select.poll()
            for watched in (*self._children, *(each.fileno() for each in awaited)):
                poll.register(watched, select.POLLIN)
            ready = dict(poll.poll())
            self._tend(ready)
            if self._owner.fileno() in ready and (channel := self._take_request()) is not None:
                return channel
        return None

    def _tend(self, ready: dict[int, int]) -> None:
        for process, (pid, reports) in list(self._children.items()):
            if process in ready:
                status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                with suppress(OSError):
                    reports.send(str(status).encode())
                del self._children[process]
                os.close(process)
            if process in ready or reports.fileno() in ready:
                reports.close()

    def _take_request(self) -> int | None:
        """Gives the channel in the child, and nothing in the nursery."""
        given: list[int] = []
        with suppress(ConnectionError):
            given = socket.recv_fds(self._owner, 1, 5)[1]
        if not given:
            self._is_wanted = False
            return None
        channel, for_reports, *rest = given
        reports = socket.socket(fileno=for_reports)
        if not (pid := os.fork()):
            self._close_all(reports)
            _become_supervisor(*rest)
            return channel
        self._children[process := linux.pidfd_open(pid)] = pid, reports
        with suppress(OSError):
            socket.send_fds(reports, [str(pid).encode()], [process])
        for fd in (channel, *rest):
            os.close(fd)
        return None

    def _close_all(self, newest: socket.socket) -> None:
        self._owner.close()
        newest.close()
        for process, (_, reports) in self._children.items():
            os.close(process)
            reports.close()


def serve(owner: int) -> int | None:
    """Returns in each forked supervisor, with its channel. In the nursery it returns None, at the end."""
    for module in _MODULES:
        importlib.import_module(module)
    gc.collect()
    linux.return_free_memory()
    # Or a child's first collection would write to every shared page.
    gc.freeze()
    return _Nursery(owner).serve()
