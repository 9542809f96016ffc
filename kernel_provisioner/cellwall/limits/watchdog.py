"""Measuring a gVisor sandbox's memory from /proc, for machines that give Cellwall no memory cgroup.

    runsc
      gofer
      sentry         holds a memfd with all of the guest's memory, its tmpfs files included
        stub         one for each guest address space; maps parts of that memfd
          thread     a process to the host, but it shares its stub's address space

Summing resident sizes would count a page once for each process that maps it, and a tmpfs file, which
nothing need map, not at all. So the measure is the blocks of the memfds, plus each address space's private
memory and page tables.
"""

import os
import time
from collections import Counter
from contextlib import suppress

_GUEST_MEMORY = "/memfd:runsc-memory"
# A survey reads a file for each guest process. Between surveys only the sentry is looked at.
_SURVEY_SECONDS = 1.0


class MemoryProbe:
    def __init__(self) -> None:
        # Whether the last survey was refused the sentry's descriptors, and had to go by what is mapped.
        self.blind = False
        self._sentry: tuple[int, int] | None = None
        self._memfds: dict[str, int] = {}
        self._others = 0
        self._surveyed = 0.0

    def measure(self, root: int) -> int:
        """The bytes used by the process `root` and its descendants; 0 when they are gone."""
        if self._sentry and self._sentry[0] == root and time.monotonic() - self._surveyed < _SURVEY_SECONDS:
            files = _allocated(self._memfds)
            if files.keys() == set(self._memfds.values()):
                return sum(files.values()) + _private(_status(self._sentry[1])) + self._others
        return self._survey(root)

    def _survey(self, root: int) -> int:
        memfds: dict[str, int] = {}
        statuses: dict[int, Counter[str]] = {}
        sentry = None
        refused = False
        pending = [root]
        while pending:
            pid = pending.pop()
            statuses[pid] = _status(pid)
            try:
                held = _memfds_of(pid)
            except PermissionError:
                held, refused = {}, True
            for link in held:
                with suppress(OSError):
                    memfds[link] = os.stat(link).st_ino
            if any(name.startswith(_GUEST_MEMORY) for name in held.values()):
                sentry = pid
                statuses.update({stub: _status(stub) for stub in _children(pid)})
            else:
                pending += _children(pid)

        private = sum(map(_private, statuses.values()))
        shared = sum(_allocated(memfds).values())
        mapped = max(status["RssShmem"] for status in statuses.values())
        # A process that is exiting refuses too, but it has nothing mapped.
        self.blind = refused and sentry is None and mapped > shared
        self._sentry = None if sentry is None else (root, sentry)
        self._memfds = memfds
        self._others = private - (0 if sentry is None else _private(statuses[sentry]))
        self._surveyed = time.monotonic()
        return private + max(shared, mapped)


def _allocated(memfds: dict[str, int]) -> dict[int, int]:
    """The bytes in each memfd, by inode. Keeping one open instead would keep a dead guest's memory alive."""
    sizes = {}
    for link, inode in memfds.items():
        with suppress(OSError):
            if (found := os.stat(link)).st_ino == inode:
                sizes[inode] = found.st_blocks * 512
    return sizes


def _memfds_of(pid: int) -> dict[str, str]:
    """The name of each memfd that a process has open, by its link in /proc."""
    memfds = {}
    with suppress(FileNotFoundError, ProcessLookupError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{descriptor}"
            with suppress(FileNotFoundError):
                if (name := os.readlink(link)).startswith("/memfd:"):
                    memfds[link] = name
    return memfds


def _private(status: Counter[str]) -> int:
    return status["RssAnon"] + status["VmSwap"] + status["VmPTE"]


def _status(pid: int) -> Counter[str]:
    """The sizes in a process's status, in bytes."""
    sizes: Counter[str] = Counter()
    for line in _read(f"/proc/{pid}/status").splitlines():
        if line.startswith((b"Rss", b"Vm")):
            name, kibibytes, _ = line.split()
            sizes[name.decode().rstrip(":")] = int(kibibytes) * 1024
    return sizes


def _children(pid: int) -> list[int]:
    if not os.path.exists("/proc/thread-self/children"):
        return _children_by_search(pid)
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for tid in threads for child in _read(f"/proc/{pid}/task/{tid}/children").split()]


def _children_by_search(pid: int) -> list[int]:
    """For kernels built without CONFIG_PROC_CHILDREN."""
    parent_line = b"\nPPid:\t%d\n" % pid
    candidates = filter(str.isdigit, os.listdir("/proc"))
    return [int(other) for other in candidates if parent_line in _read(f"/proc/{other}/status")]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
