"""What the guest's processes are using: processor time, and files. Paths are relative to the workspace."""

import os
from collections.abc import Iterable
from contextlib import suppress

from cellwall_guest.protocol import paths


def _processes() -> list[str]:
    return [f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def cpu_time() -> float:
    """Seconds, of the living and of those that have ended; the agent's own are left out."""
    ticks = 0
    for process in _processes():
        with suppress(OSError), open(f"{process}/stat", "rb", buffering=0) as status:
            ticks += sum(map(int, status.read().rpartition(b") ")[2].split()[11:15]))
    reaped = os.times()
    return ticks / os.sysconf("SC_CLK_TCK") + reaped.children_user + reaped.children_system


def in_workspace(found: Iterable[str]) -> set[str]:
    prefix = paths.WORKSPACE + "/"
    plain = (path.removeprefix(paths.VIEW).removesuffix(" (deleted)") for path in found)
    return {path.removeprefix(prefix) for path in plain if path.startswith(prefix)}


def mapped_files(*, writable: bool) -> set[str]:
    found = []
    for process in _processes():
        with suppress(OSError), open(f"{process}/maps", errors="surrogateescape") as maps:
            rows = (line.rstrip("\n").split(None, 5) for line in maps if paths.WORKSPACE in line)
            found += [row[-1] for row in rows if not writable or row[1][1::2] == "ws"]
    return in_workspace(found)


def open_files() -> set[str]:
    """Working directories too."""
    found = []
    for process in _processes():
        with suppress(OSError):
            for link in [f"{process}/cwd", *(entry.path for entry in os.scandir(f"{process}/fd"))]:
                with suppress(OSError):
                    found.append(os.readlink(link))
    return in_workspace(found)
