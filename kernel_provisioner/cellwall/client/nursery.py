"""Has supervisors forked by a nursery, which `supervisor/nursery.py` describes.

A program's first supervisor is started in the ordinary way, since many programs want only one. The second
start also starts the nursery, and later ones use it if it is ready. Nothing ever waits for it.
"""

import marshal
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from cellwall_guest import linux

# What Python and the C library read only as a process starts.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "MALLOC_", "GLIBC_", "HOME")
_INHERITED = ("Umask", "Uid", "Gid", "Groups", "Cap", "NoNewPrivs", "Seccomp", "Cpus_allowed")
_PATIENCE = 5
_STATUS_UNKNOWN = 255


class Forked:
    """As much of a `Popen` as Jupyter and the SDK use."""

    stdin = stdout = stderr = None

    def __init__(self, pid: int, process: int, reports: socket.socket) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self._process = open(process, "rb", buffering=0)  # noqa: SIM115
        self._reports = reports
        self._lock = threading.Lock()

    def poll(self) -> int | None:
        return self._status_within(0)

    def wait(self, timeout: float | None = None) -> int:
        if (status := self._status_within(timeout)) is None:
            raise subprocess.TimeoutExpired("cellwall.supervisor", timeout or 0)
        return status

    def _status_within(self, seconds: float | None) -> int | None:
        with self._lock:
            if self.returncode is not None:
                return self.returncode
            process = os.dup(self._process.fileno())  # Another thread may close the first meanwhile.
        try:
            (poll := select.poll()).register(process, select.POLLIN)
            has_ended = poll.poll(None if seconds is None else seconds * 1000)
        finally:
            os.close(process)
        with self._lock:
            if has_ended and self.returncode is None:
                self.returncode = _STATUS_UNKNOWN
                with self._process, self._reports, suppress(OSError, ValueError):
                    self.returncode = int(self._reports.recv(16))
        return self.returncode

    def send_signal(self, number: int) -> None:
        with self._lock, suppress(ProcessLookupError):
            if self.returncode is None:
                linux.pidfd_send_signal(self._process.fileno(), number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _heritage() -> list[object]:
    """What a child of this thread would inherit. A nursery with other rights or limits must not stand in."""
    own = Path("/proc/thread-self")
    return [
        [line for line in (own / "status").read_text().splitlines() if line.startswith(_INHERITED)],
        [(own / name).read_text() for name in ("limits", "cgroup")],
        [os.readlink(own / "ns" / kind) for kind in ("user", "mnt", "net", "pid_for_children", "ipc")],
        os.getpriority(os.PRIO_PROCESS, 0),
        os.stat(__file__).st_mtime_ns,  # An upgrade of Cellwall changes it.
    ]


class Nursery:
    def __init__(self) -> None:
        self._forget()
        os.register_at_fork(after_in_child=self._disown)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._key: object = None
        self._requests: socket.socket | None = None
        self._is_ready = False

    def _disown(self) -> None:
        self._dismiss()
        self._forget()

    def _dismiss(self) -> None:
        if self._requests is not None:
            self._requests.close()
        self._requests, self._is_ready = None, False

    def close(self) -> None:
        """It ends once its supervisors have. The next start counts as a first one."""
        with self._lock:
            self._dismiss()
            self._key = None

    def fork(self, channel: int, env: Mapping[str, str], out: int, err: int) -> Forked | None:
        """None if the caller must start the supervisor itself, and with another channel."""
        early = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
        with self._lock:
            try:
                if (key := (early, _heritage())) != self._key:
                    self._dismiss()
                    self._key = key
                elif self._requests is None:
                    self._start(early)
                elif self._has_greeted(self._requests):
                    return self._ask(self._requests, channel, env, out, err)
            except (OSError, ValueError):
                self._dismiss()
        return None

    def _start(self, env: Mapping[str, str]) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "cellwall.supervisor", "--nursery", str(theirs.fileno())],
                cwd="/",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        threading.Thread(target=process.wait, name="cellwall-reaper", daemon=True).start()

    def _has_greeted(self, requests: socket.socket) -> bool:
        """Also true if it has ended, which the request will show."""
        with suppress(BlockingIOError):
            if not self._is_ready:
                requests.recv(16, socket.MSG_DONTWAIT)
                requests.settimeout(_PATIENCE)
                self._is_ready = True
        return self._is_ready

    def _ask(
        self, requests: socket.socket, channel: int, env: Mapping[str, str], out: int, err: int
    ) -> Forked:
        reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ExitStack() as on_failure:
            on_failure.enter_context(reports).settimeout(_PATIENCE)
            with theirs, open(linux.memfd_create("variables"), "wb") as variables:
                marshal.dump(
                    {os.fsencode(name): os.fsencode(value) for name, value in env.items()}, variables
                )
                variables.flush()
                socket.send_fds(requests, [b"."], [channel, theirs.fileno(), out, err, variables.fileno()])
            pid, (process,), _, _ = socket.recv_fds(reports, 16, 1)
            os.set_inheritable(process, False)
            on_failure.pop_all()
        return Forked(int(pid), process, reports)


nursery = Nursery()
