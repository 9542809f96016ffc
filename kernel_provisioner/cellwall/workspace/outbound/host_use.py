"""Finds the files of a project that programs on this machine have open."""

import os
from contextlib import suppress
from pathlib import Path

from cellwall.store.home import Home
from cellwall.store.running import live_runs
from cellwall.workspace.rules import databases


class HostUse:
    """As of when it is first asked. Only processes that this user may inspect are seen."""

    def __init__(self, home: Home, project: Path) -> None:
        self._home = home
        self._start = f"{project}/"
        self._open: dict[str, list[str]] | None = None  # By path: each descriptor's place in /proc.

    def why_in_use(self, path: str) -> str | None:
        if self._open is None:
            self._open = self._scan()
        for each in databases.family_of(path) if self._open else ():
            if each in self._open and databases.is_database(self._start + each):
                return f"{_name_of(self._open[each][0])} on this machine has that database open"
        for descriptor in self._open.get(path, ()):
            with suppress(OSError):
                if os.lstat(descriptor).st_mode & 0o200:
                    return f"{_name_of(descriptor)} on this machine has it open for writing"
        return None

    def _scan(self) -> dict[str, list[str]]:
        # A supervisor holds files open for its sandbox, which only reads them.
        supervisors = {str(run.pid) for run in live_runs(self._home).values()}
        found: dict[str, list[str]] = {}
        for pid in filter(str.isdecimal, set(os.listdir("/proc")) - supervisors):
            with suppress(OSError):
                for number in os.listdir(folder := f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        if (path := os.readlink(f"{folder}/{number}")).startswith(self._start):
                            found.setdefault(path.removeprefix(self._start), []).append(f"{folder}/{number}")
        return found


def _name_of(descriptor: str) -> str:
    return f"process {descriptor.split('/')[2]}"
