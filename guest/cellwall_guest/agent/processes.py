"""The guest's processes: their family tree, and the time and files that they use, by the kernel's paths."""

import os
import re
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from cellwall_guest.protocol import paths

_BLOCK = re.compile(rb"^\S+ rw-p \S+ 00:00 0 .*\nSize: +(\d+) kB\n(?:\w+PageSize.*\n)*Rss: +(\d+)", re.M)


def _processes() -> list[str]:
    return [f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit() and name != "1"]


class Kin(NamedTuple):
    parent: int
    group: int
    session: int


def living() -> dict[int, Kin]:
    found = {}
    for process in _processes():
        with suppress(OSError, ValueError), open(f"{process}/stat", "rb", buffering=0) as status:
            state, *numbers = status.read().rpartition(b") ")[2].split()[:4]
            if state != b"Z":
                found[int(os.path.basename(process))] = Kin(*map(int, numbers))
    return found


def _states() -> dict[int, bytes]:
    found = {}
    for process in _processes():
        with suppress(OSError), open(f"{process}/stat", "rb", buffering=0) as status:
            found[int(os.path.basename(process))] = status.read().rpartition(b") ")[2][:1]
    return found


def is_stopped(pid: int, thread: int) -> bool:
    """Also if it has ended."""
    with suppress(OSError), open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as status:
        return status.read().rpartition(b") ")[2][:1] in b"TtZX"
    return True


def stop_all() -> list[int]:
    """Return once none runs, or after a second. Gives those that were not stopped before."""
    stopped: dict[int, None] = {}
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline and (
        running := [pid for pid, state in _states().items() if state not in b"TtZX"]
    ):
        for pid in running:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
                stopped[pid] = None
        time.sleep(0.0005)
    return list(stopped)


def most_untouched() -> int:
    """Of any one block of memory that a process may write. It is likely to be what is being filled."""
    most = 0
    for process in _processes():
        with suppress(OSError), open(f"{process}/smaps", "rb") as blocks:
            for size, resident in _BLOCK.findall(blocks.read(1 << 26)):
                most = max(most, int(size) - int(resident))
    return most * 1024


def with_descendants(roots: set[int], table: dict[int, Kin], but: Collection[int] = ()) -> set[int]:
    while more := {pid for pid, kin in table.items() if kin.parent in roots and pid not in but} - roots:
        roots = roots | more
    return roots


def kill_session(leader: int) -> None:
    """With all descendants. Only a daemon, which has left both its session and its parent, is spared."""
    killed: set[int] = set()
    for _ in range(20):  # Some may have forked meanwhile.
        table = living()
        members = {pid for pid, kin in table.items() if leader in (pid, kin.session)}
        if not (left := with_descendants(members, table) - killed):
            return
        for pid in (-leader, *left):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        killed |= left


def cpu_time(*, without_calls: bool = False) -> float:
    """Seconds, of the living and of those that have ended; the agent's own are left out."""
    ticks = 0
    for process in _processes():
        with suppress(OSError), open(f"{process}/stat", "rb", buffering=0) as status:
            times = status.read().rpartition(b") ")[2].split()[11:15]  # User and system, twice.
            ticks += sum(map(int, times[::2] if without_calls else times))
    reaped = os.times()
    return ticks / os.sysconf("SC_CLK_TCK") + reaped.children_user + reaped.children_system


def _guest_path(found: str) -> str:
    return found.removeprefix(paths.VIEW).removesuffix(" (deleted)")


def mapped_files(*, writable: bool) -> set[str]:
    found = []
    for process in _processes():
        with suppress(OSError), open(f"{process}/maps", errors="surrogateescape") as maps:
            rows = (line.rstrip("\n").split(None, 5) for line in maps if "/" in line)
            found += [row[-1] for row in rows if not writable or row[1][1::2] == "ws"]
    return set(map(_guest_path, set(found)))


def working_folders() -> dict[int, str]:
    found = {}
    for process in _processes():
        with suppress(OSError):
            found[int(os.path.basename(process))] = _guest_path(os.readlink(f"{process}/cwd"))
    return found


def open_files() -> set[str]:
    found = []
    for process in _processes():
        with suppress(OSError):
            for entry in os.scandir(f"{process}/fd"):
                with suppress(OSError):
                    found.append(os.readlink(entry.path))
    return set(map(_guest_path, found))


def in_use() -> set[str]:
    return {*working_folders().values(), *open_files(), *mapped_files(writable=False)}
