"""What the guest's processes are using: processor time, and files. Paths are as the kernel sees them."""

import os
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
