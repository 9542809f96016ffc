"""Making and removing cgroups, with a list on disk so that a killed supervisor leaves none behind.

The ledger has one JSON object a line. A line is appended before its cgroup is made and is never taken out,
so the file needs no lock, and it may name cgroups that are long gone.
"""

import errno
import json
import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PREFIX = "cellwall-"
PATIENCE_SECONDS = 5.0
# The cgroup that a supervisor itself steps into. Supervisors that it started may still live there.
SUPERVISOR_LEAF = f"{PREFIX}supervisor"

_FORMAT = 1


def members(folder: Path) -> list[int]:
    return [int(pid) for pid in (folder / "cgroup.procs").read_text().split()]


def make_cgroup(folder: Path, ledger: Path) -> None:
    line = json.dumps({"format": _FORMAT, "cgroup": str(folder)})
    with open(os.open(ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file:
        # The newline comes first, so that a line torn by a full disk does not spoil the next.
        file.write(f"\n{line}")
    folder.mkdir()


def release_ledger(ledger: Path) -> None:
    """Remove the cgroups that a dead supervisor left, and end whatever still runs in them."""
    try:
        lines = ledger.read_bytes().splitlines()
    except OSError:
        return
    folders = []
    for line in lines:
        with suppress(ValueError, KeyError, TypeError):
            folders.append(Path(json.loads(line)["cgroup"]))
    if remove_cgroups(folder for folder in folders if _is_ours(folder)):
        ledger.unlink(missing_ok=True)


def _is_ours(folder: Path) -> bool:
    """A damaged ledger must not lead to anyone else's processes, so names and file system are checked."""
    if not folder.is_absolute() or not folder.name.startswith(PREFIX):
        return False
    try:
        # Control files have no size, which tells them from a look-alike that lists process ids.
        return folder.resolve() == folder and (folder / "cgroup.procs").lstat().st_size == 0
    except (OSError, ValueError):
        return False


def remove_cgroups(folders: Iterable[Path]) -> bool:
    """Empty and remove cgroups, waiting a bounded time for them. False if some sandbox's still stands."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    busy = list(folders)
    pause = 0.001
    while busy := [folder for folder in busy if _still_busy(folder)]:
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 2, 0.05)
    return True


def _still_busy(folder: Path) -> bool:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno != errno.EBUSY or folder.name == SUPERVISOR_LEAF:
            return False
        with suppress(OSError):
            _kill_members(folder)
        return True
    return False


def _kill_members(folder: Path) -> None:
    # A process of another PID namespace is listed as 0, which `kill` would take for our process group.
    for pid in set(members(folder)) - {0, os.getpid()}:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
