"""Decides which of a guest's files may go to their own path in the project, and puts them there."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from cellwall.model.grants import WRITE, Forbidden, Wish, is_within
from cellwall.model.units import format_size
from cellwall.store.artifacts import Artifact, Artifacts
from cellwall.store.home import Home
from cellwall.store.ledger import FileStamp
from cellwall.store.quota import over_quota, storage_used_lately
from cellwall.workspace.carried.survey import ENVIRONMENT_MARKS, stamp_of
from cellwall.workspace.outbound.export import TakenError
from cellwall.workspace.outbound.saving import put_in_place
from cellwall.workspace.rules.kinds import why_active
from cellwall.workspace.rules.project import is_too_wide, may_be_offered
from cellwall.workspace.rules.sharing import Rules
from cellwall_guest import linux

EDITED = "it was edited on the host meanwhile"
UNKNOWN: FileStamp = (0, 0, 0)  # As a base: a version of the host's that nothing may replace.
_LEFT_FREE = 256 << 20


def _file_time() -> int:
    """Now, as files are stamped. Since Linux 6.13 that lies between the coarse clock and the exact one."""
    with open(linux.memfd_create("now"), "rb", buffering=0) as new:
        return os.fstat(new.fileno()).st_mtime_ns


class WriteBack:
    def __init__(self, home: Home, project: Path, globs: list[str], forbidden: Forbidden, quota: int) -> None:
        self.granted: Sequence[Wish] = ()
        self.project = project
        self._home = home
        self._store = Artifacts(home)
        self._globs = Rules(project, globs, "writable") if globs else None
        if self._globs:
            self._globs.flat = False
        self._named = {glob.strip().replace("\\", "/").removeprefix("./").lstrip("/") for glob in globs}
        self._forbidden = forbidden
        self._quota = quota
        self._ours: dict[Path, FileStamp | None] = {}
        self._looks = (0, 0)

    @property
    def notices(self) -> list[str]:
        return self._globs.notices if self._globs else []

    def note_look(self) -> None:
        """The guest has just been shown the host's files as they are."""
        self._looks = (self._looks[1], _file_time())

    def base_for(self, target: Path, written: str) -> FileStamp | None:
        """The host's file, unless it has changed since the guest that wrote its own could have seen it."""
        try:
            status = os.lstat(target)
        except OSError:
            return None
        earlier, latest = self._looks
        was_between_cells = written.isdecimal() and earlier <= int(written) < latest
        # Sharing a file by a hard link renews its ctime.
        changed = min(status.st_ctime_ns, status.st_mtime_ns) if status.st_nlink > 1 else status.st_ctime_ns
        stamp = status.st_ino, status.st_size, status.st_mtime_ns
        is_seen = changed <= (earlier if was_between_cells else latest) or self._ours.get(target) == stamp
        return stamp if is_seen else UNKNOWN

    def why_active(self, target: Path) -> str | None:
        below = target.relative_to(self.project)
        folders = (self.project / folder for folder in below.parents[:-1])
        is_installed = any((folder / mark).exists() for folder in folders for mark in ENVIRONMENT_MARKS)
        return "part of a Python environment" if is_installed else why_active(str(below))

    def _is_under_a_folder_rule(self, target: Path) -> bool:
        wish = Wish(WRITE, str(target))
        if any(each.covers(wish) for each in self.granted):
            return True
        return self._globs is not None and self._globs.shares(str(target.relative_to(self.project)))

    def covers(self, target: Path) -> bool:
        if not (self.granted or self._named) or self._forbidden.rule_against(WRITE, str(target)):
            return False
        if (
            Wish(WRITE, str(target), True) in self.granted
            or str(target.relative_to(self.project)) in self._named
        ):
            return True
        return self._is_under_a_folder_rule(target) and not self.why_active(target)

    def why_not_covered(self, target: Path) -> str:
        if rule := self._forbidden.rule_against(WRITE, str(target)):
            return f"the policy forbids {rule!r}"
        active = self.why_active(target)
        return f"{active} needs a grant of its own" if active else "no grant lets it be written back"

    def wish_for(self, target: Path, is_shared_folder: Callable[[Path], bool]) -> Wish | None:
        """The narrowest grant that spares a person one request for each file."""
        if not may_be_offered(str(target), self.project):
            return None
        if self.why_active(target):
            return Wish(WRITE, str(target), True)
        folders = [each for each in target.parents if is_within(str(each), str(self.project))][:-1]
        # The deepest that the guest has seen on the host; runs often make a new folder each time.
        folder = next(filter(is_shared_folder, folders), folders[-1] if folders else target)
        return None if is_too_wide(str(folder)) else Wish(WRITE, str(folder))

    def put(self, artifact: Artifact, target: Path, base: FileStamp | None) -> Artifact | None:
        """Gives the version that was replaced. Raises TakenError, OSError or SandboxError."""

        def check(old: os.stat_result) -> None:
            if (old.st_ino, old.st_size, old.st_mtime_ns) != base:
                raise TakenError(EDITED)
            if (log := stamp_of(f"{target}-wal")) and log[1]:
                raise TakenError("a program on the host has that database open")
            if not old.st_mode & 0o200:
                raise TakenError("the host's file is read-only")
            if (used := storage_used_lately(self._home)) + old.st_size > self._quota:
                why = over_quota(self._quota, old.st_size, used)
                raise TakenError(f"the file that it replaces could not be kept: {why}")

        if shutil.disk_usage(self.project).free - artifact.size < min(_LEFT_FREE, 10 * artifact.size):
            raise TakenError(f"the host's disk has too little room for {format_size(artifact.size)}")
        replaced = put_in_place(
            self._store, artifact, self.project, str(target.relative_to(self.project)), check
        )
        self._ours[target] = stamp_of(target)
        return replaced
