"""What a sandbox sees: the user's files, with the pending changes over the project's.

A path here begins with a top name, such as `project`. `below` is a path that starts at the project. Whoever
asks holds `lock`, and has called `catch_up` since taking it.
"""

import os
import re
import stat
import threading
from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Author, Change, State
from cellwall.store.stamps import Stamp
from cellwall.workspace.inbound.users_files import UsersFiles
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules.sharing import OUTPUTS_FOLDER
from cellwall_guest.protocol import paths

IN_PROJECT = f"{paths.PROJECT}/"
# Each kernel has its own. Bytecode would let one notebook run code in another, and an SQLite index is
# memory that only programs behind one wall can share.
_CACHE = re.compile(r"(^|/)(__pycache__|\.ipynb_checkpoints|\.(pytest|mypy|ruff)_cache)(/|$)|[^/]-shm$")
_KINDS = {FILE: stat.S_IFREG, FOLDER: stat.S_IFDIR, LINK: stat.S_IFLNK}


class Found(NamedTuple):
    mode: int
    identity: int  # Tells a file or a link from one that later takes its name.
    size: int
    mtime: int
    change: Change | None = None
    stamp: Stamp | None = None  # Of the user's file, if that is what it is.
    is_conflict: bool = False
    links: int = 1

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


PLAIN_FOLDER = Found(stat.S_IFDIR | 0o755, 0, 0, 0)


Version = tuple[int, ...]


def version_of(found: Found | None) -> Version:
    """What stays the same when a change is applied."""
    if found is None:
        return ()
    if found.is_file:
        return found.mode, found.size, found.mtime
    return (found.mode,) if found.is_folder else (stat.S_IFMT(found.mode), found.size)


def users_identity(path: str, inode: int) -> int:
    """The same in every process."""
    return xxh3_64_intdigest(os.fsencode(path), inode) >> 2


def below_of(path: str) -> str:
    return path[len(IN_PROJECT) :]


def is_cache(below: str) -> bool:
    return _CACHE.search(below) is not None


class Tree:
    """A spare's has no top names and no changes, until it is claimed."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.users = UsersFiles()
        self.shared: Pending | None = None
        self.caches: Pending | None = None
        self.me = Author("", "", "", "", "")
        self.mount_points: set[str] = set()  # Folders of the project that the guest mounts something on.
        self.is_being_mounted = False  # Whether a new folder is one of those, and so no change.

    def catch_up(self) -> None:
        if self.shared is not None:
            self.shared.log.catch_up()

    def pending_for(self, below: str) -> Pending:
        pending = self.caches if is_cache(below) else self.shared
        assert pending is not None
        return pending

    def is_fixed(self, below: str) -> bool:
        """Whether it is a folder that must stay, since the guest's mounts rest on it."""
        return below in self.mount_points or self.users.branches[paths.PROJECT].is_on_the_way(below)

    def find(self, path: str) -> Found | None:
        if not path.startswith(IN_PROJECT) or self.shared is None:
            found = self._users(path)
            if "/" not in path and (
                not path or path in self.users.branches
            ):  # It must be there to be mounted.
                found = found if found and found.is_folder else PLAIN_FOLDER
                return self._dated(found, "") if path == paths.PROJECT and self.shared else found
            return found
        pending = self.pending_for(below := below_of(path))
        current = pending.current(below)
        if current is not None and self.shows(pending, below, current.change):
            found = self._changed(pending, below, *current)
        else:
            found = self._users(path) if pending is self.shared else None
        if found is None and (self.is_fixed(below) or self._holds_changes(below)):
            found = PLAIN_FOLDER  # The user may have removed a folder that they saw as empty.
        return self._dated(found, below) if found and found.is_folder else found

    def _users(self, path: str) -> Found | None:
        if (seen := self.users.find(path)) is None:
            return None
        stamp, mode = seen
        identity = 0 if stamp.is_folder else users_identity(path, stamp.inode)
        if self.shared is not None and identity in self.shared.log.paths:
            identity += 1  # It was renamed, and is nevertheless here again.
        size = len(os.fsencode(self.users.read_link(path))) if stat.S_ISLNK(mode) else stamp.size
        return Found(mode, identity, size, stamp.mtime, None, stamp)

    def shows(self, pending: Pending, below: str, change: Change) -> bool:
        author = pending.log.authors[change.by]
        if change.state == State.LOCAL and change.kind != FOLDER:
            return author.sandbox == self.me.sandbox
        if change.kind == GONE or (not change.is_users and author.has_notebook_of(self.me)):
            return True
        branch = self.users.branches[paths.PROJECT]
        return (not change.is_users and branch.reaches(below)) or branch.admits(below, change.kind == FOLDER)

    def _changed(self, pending: Pending, below: str, change: Change, is_conflict: bool) -> Found | None:
        if change.kind == GONE:
            return None
        mode, size, mtime, links = change.mode | _KINDS.get(change.kind, 0), 0, change.mtime, 1
        if change.kind == FILE:
            try:
                blob = os.stat(pending.blob_of(change))
            except FileNotFoundError:  # Another process has just applied it, or a power cut has lost it.
                with pending.log.changing():
                    if pending.log.changes.get(below) == change:
                        pending.log.commit({below: None})
                return self.find(IN_PROJECT + below)
            size, mtime = blob.st_size, blob.st_mtime_ns if mtime is None else mtime
            links = len(pending.log.paths[change.identity])
        elif change.kind == LINK:
            size = len(os.fsencode(change.target))
        elif change.kind == FOLDER:
            size = 4096
        if is_conflict and mtime is not None:
            mtime += 1  # Linux then drops the pages that it has cached, and asks again.
        return Found(mode, change.identity, size, mtime or 0, change, None, is_conflict, links)

    def _dated(self, folder: Found, below: str) -> Found:
        """Python's import system goes by a folder's time to know when to list it again."""
        assert self.shared is not None and self.caches is not None
        renamed = self.shared.log.renamed_at.get(below, 0)
        if not renamed and is_cache(below):
            renamed = self.caches.log.renamed_at.get(below, 0)
        if folder.change is not None and folder.change.base is not None and folder.change.mtime is None:
            renamed = max(renamed, (self.shared.users(below) or folder.change.base).mtime)
        if renamed and (folder.change is not None or renamed > folder.mtime):
            return folder._replace(mtime=renamed)
        return folder

    def _holds_changes(self, below: str) -> bool:
        assert self.shared is not None
        log = self.shared.log
        if below not in log.names or (below in log.changes and log.changes[below].kind != GONE):
            return False
        live = (
            path for path in list(log.beneath(below)) if (each := log.changes.get(path)) and each.kind != GONE
        )
        return any((found := self.find(IN_PROJECT + path)) and found.change for path in live)

    def listing(self, path: str, *, is_filtered: bool = True) -> dict[str, int]:
        """Each name, with its kind as in `st_mode`. See `UsersFiles.listing`. Raises OSError."""
        if not path:
            return dict.fromkeys(self.users.branches, stat.S_IFDIR)
        names = self.users.listing(path, is_filtered=is_filtered)
        if self.shared is None or self.caches is None or not f"{path}/".startswith(IN_PROJECT):
            return names
        below = below_of(path)
        names = {name: kind for name, kind in names.items() if not is_cache(name)}
        fixed = (each.rpartition("/") for each in (*self.mount_points, self.me.folder) if each)
        others = {*self.shared.log.names.get(below, ()), *self.caches.log.names.get(below, ())}
        for name in others | {name for folder, _, name in fixed if folder == below}:
            if found := self.find(f"{path}/{name}"):
                names[name] = stat.S_IFMT(found.mode)
            else:
                names.pop(name, None)
        if names.get(OUTPUTS_FOLDER) == stat.S_IFDIR and OUTPUTS_FOLDER not in others:
            del names[OUTPUTS_FOLDER]  # A search through all folders would find each result twice.
        return names

    def walk(self, path: str, found: Found) -> Iterator[tuple[str, Found]]:
        """It and all beneath it, each folder before what it holds."""
        pending = [(path, found)]
        for each in pending:
            yield each
            for name in self.listing(each[0]) if each[1].is_folder else ():
                if inner := self.find(f"{each[0]}/{name}"):
                    pending.append((f"{each[0]}/{name}", inner))

    def read_link(self, path: str, found: Found) -> str:
        return found.change.target if found.change else self.users.read_link(path)

    def contents_of(self, path: str, found: Found) -> str:
        """The host's file that has a file's contents."""
        if found.change is None:
            return self.users.host_path(path)
        return self.pending_for(below_of(path)).blob_of(found.change)

    def open(self, path: str, found: Found) -> int:
        """For reading."""
        if found.stamp is not None:
            return self.users.open(path, found.stamp.inode)
        return os.open(self.contents_of(path, found), os.O_RDONLY)

    def open_unchanged(self, path: str, found: Found) -> int | None:
        """`find` and `open` in one, for a file of the user's that is as it was found. Otherwise None."""
        if found.stamp is None or self.shared is None or found.identity in self.shared.log.paths:
            return None
        is_pending = path.startswith(IN_PROJECT) and below_of(path) in self.shared.log.changes
        if is_pending or found.identity != users_identity(path, found.stamp.inode):
            return None
        return self.users.open_unchanged(path, found.stamp)

    def paths_of(self, identity: int) -> list[str]:
        """Of a file that has a pending change."""
        logs = (each.log for each in (self.shared, self.caches) if each is not None)
        return [IN_PROJECT + below for log in logs for below in log.paths.get(identity, ())]
