"""Remembers which files a branch lets through by name, since judging a name costs more than finding its file.

The verdict follows from the branch, its ignore files, and the names in the file's folder and in those above.
So it outlasts a cell only if none of those folders has changed. What a file holds is no part of it.
"""

import os
import time
from typing import NamedTuple

from cellwall.store.stamps import SETTLED
from cellwall.workspace.rules.branch import Branch

_MOST_NAMES = 50_000


class _Folder(NamedTuple):
    versions: list[object] | None  # Of it and those above. None if they cannot vouch for the names.
    names: set[str]


class Admitted:
    """For one cell. `before` is that of the last one, if no ignore file has changed since."""

    def __init__(self, branch: Branch, before: "Admitted | None" = None) -> None:
        self.branch = branch
        # A branch reads a folder once a cell, so it may not know of a change that is younger than the cell.
        self._settled_at = time.time_ns() - SETTLED
        self._folders: dict[str, _Folder] = {}
        self._earlier: dict[str, _Folder] = before._earlier | before._folders if before else {}
        self._count: int = before._count if before else 0

    def has_file(self, below: str) -> bool:
        """Whether it is known to be let through."""
        folder, _, name = below.rpartition("/")
        known = self._folders.get(folder) or (folder in self._earlier and self._enter(folder))
        return known is not False and name in known.names

    def add_file(self, below: str) -> None:
        if self._count >= _MOST_NAMES:
            self._folders, self._earlier, self._count = {}, {}, 0
        folder, _, name = below.rpartition("/")
        (self._folders.get(folder) or self._enter(folder)).names.add(name)
        self._count += 1

    def _enter(self, folder: str) -> _Folder:
        versions, known = self._versions(folder), self._earlier.get(folder)
        if known is None or versions is None or known.versions != versions:
            known = _Folder(versions, set())
        self._folders[folder] = known
        return known

    def _versions(self, folder: str) -> list[object] | None:
        parts = folder.split("/") if folder else []
        try:
            found = [os.lstat(self.branch.host_path("/".join(parts[:end]))) for end in range(len(parts) + 1)]
        except OSError:
            return None
        if any(each.st_ctime_ns > self._settled_at for each in found):
            return None
        # A file server's clock may be behind, so a new ignore file must count whatever the times say.
        self.branch.admits(os.path.join(folder, "any"), False)
        return [len(self.branch.ignore_files), *((each.st_ino, each.st_ctime_ns) for each in found)]
