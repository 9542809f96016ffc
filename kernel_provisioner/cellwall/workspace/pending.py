"""A set of pending changes over the user's files, which the user goes on editing.

Nothing watches those files. A change is held against the user's file whenever it is asked for:

| The user has             | over an added file | over an edit | over a deletion |
|--------------------------|--------------------|--------------|-----------------|
| the same as the change   | it is done         | it is done   | it is done      |
| written something else   | the user's wins    | a conflict   | the user's wins |
| deleted the file         |                    | that wins    | it is done      |

A cell's version that gives way is kept as an artifact.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cellwall.store.changes.applications import recover
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Author, Change, ChangeLog, State
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.stamps import Stamp, is_unedited, pinned_stamp, stamp_of
from cellwall.workspace.rules import databases
from cellwall.workspace.rules.describing import new_artifact


class Current(NamedTuple):
    change: Change
    is_conflict: bool


class Pending:
    def __init__(self, home: Home, log: ChangeLog, sees: Callable[[str], bool] = lambda path: True) -> None:
        """A file of the user's that `sees` denies is none of this set's business."""
        self.home = home
        self.log = log
        self.root: Path = log.root
        self.sees = sees
        self.superseded: list[str] = []  # Paths at which a cell's version has given way.

    def host_path(self, path: str) -> str:
        return f"{self.root}/{path}"

    def blob_of(self, change: Change) -> str:
        return f"{self.log.blobs}/{change.blob}"

    def users(self, path: str) -> Stamp | None:
        """An empty log comes and goes as a database is opened and closed, so it counts as absent."""
        stamp = pinned_stamp(f"{self.root}/{path}")
        return None if stamp and not stamp.size and path.endswith(databases.WAL) else stamp

    def guard_for(self, path: str) -> Stamp | None:
        partner = databases.partner_of(path)
        return self.users(partner) if self.sees(partner) else None

    def current(self, path: str) -> Current | None:
        """The caller holds the log's lock, and has caught up."""
        if (change := self.log.changes.get(path)) is None:
            return None
        if self._stands(path, change):
            return Current(change, False)
        with self.log.changing():  # Another process may be in the middle of applying it.
            recover(self.home)
            if (change := self.log.changes.get(path)) is None:
                return None
            return Current(change, False) if self._stands(path, change) else self._judge(path, change)

    def _stands(self, path: str, change: Change) -> bool:
        now = self.users(path)
        if change.base is None and now is not None and not self.sees(path):
            return True
        if not is_unedited(now, change.base):
            return False
        if change.kind != FOLDER and now is not None and now.is_folder:
            return change.kind != GONE or not self._has_been_refilled(path, change)
        is_guarded = change.kind == FILE and (now is not None or databases.main_file(path))
        return not is_guarded or is_unedited(self.guard_for(path), change.guard)

    def _has_been_refilled(self, path: str, change: Change) -> bool:
        """Whether the user has since put something in a folder that a cell removed."""
        now, changes = stamp_of(self.host_path(path)), self.log.changes
        if now and change.base and now.mtime != change.base.mtime:
            with suppress(OSError):
                for entry in os.scandir(self.host_path(path)):
                    is_new = entry.stat(follow_symlinks=False).st_ctime_ns > change.base.mtime
                    if (
                        is_new
                        and not entry.name.startswith(".")
                        and self.current(f"{path}/{entry.name}") is None
                    ):
                        return True
        inner = [each for name in self.log.names.get(path, ()) if (each := f"{path}/{name}") in changes]
        folders = [each for each in inner if (base := changes[each].base) and base.is_folder]
        return any(self.current(each) is None and self.users(each) for each in folders)

    def _judge(self, path: str, change: Change) -> Current | None:
        now = self.users(path)
        if change.kind == FOLDER and now is None and change.state != State.LOCAL and path in self.log.names:
            self.log.commit({path: (change := change._replace(base=None, state=State.READY))})
            return Current(change, False)
        if now is not None and self._is_same(path, change, now) and not self._has_pending_log(path):
            self.log.commit({path: None}, applied={path: now.inode})
            return None
        is_edit = change.base is not None or (databases.main_file(path) is not None and change.kind == FILE)
        is_given_way = change.state in (State.APPLIED, State.TIDIED, State.LOCAL) or change.kind in (
            GONE,
            FOLDER,
        )
        is_deleted = now is None and change.base is not None and not databases.main_file(path)
        if is_edit and not is_given_way and not is_deleted and self._has_contents(path, change):
            return Current(change, True)
        if change.kind == FILE and not is_given_way and self._has_contents(path, change):
            self.keep_as_artifact(path, change)
            self.superseded.append(path)
        dropped, folder = [path], path
        while now is not None and (folder := folder.rpartition("/")[0]):
            if (above := self.log.changes.get(folder)) is not None and above.kind == GONE:
                dropped.append(folder)  # It holds a file of the user's again.
        self.log.commit(dict.fromkeys(dropped))
        return None

    def _has_pending_log(self, path: str) -> bool:
        logs = () if databases.main_file(path) else databases.family_of(path)[1:]
        return any((log := self.current(each)) and log.is_conflict for each in logs)

    def _has_contents(self, path: str, change: Change) -> bool:
        blob = stamp_of(self.blob_of(change))
        return change.kind != FILE or bool(blob and (blob.size or not path.endswith(databases.WAL)))

    def _is_same(self, path: str, change: Change, now: Stamp) -> bool:
        with suppress(OSError):
            if change.kind == FILE and now.is_file and os.stat(self.blob_of(change)).st_size == now.size:
                return filecmp.cmp(self.blob_of(change), self.host_path(path), shallow=False)
            if change.kind == LINK and stat.S_ISLNK(now.mode):
                return os.readlink(self.host_path(path)) == change.target
        return change.kind == FOLDER and now.is_folder

    def keep_as_artifact(self, path: str, change: Change) -> None:
        """Whatever its size, unless it is one already."""
        store, author = Artifacts(self.home), self.log.authors[change.by]
        with suppress(FileNotFoundError):
            sha256, is_new = store.take(self.blob_of(change), may_link=not change.is_borrowed)
            if is_new:
                artifact = new_artifact(self.root, path, author, f"{store.objects}/{sha256}")
                store.record(artifact.owner, [artifact])

    def take_in(
        self, changes: Mapping[str, tuple[Change, str] | None], authors: Mapping[str, Author]
    ) -> None:
        """Changes from elsewhere, each with the file that has its contents. None drops the present one."""
        with self.log.changing():
            updates: dict[str, Change | None] = dict.fromkeys(changes)
            blobs: dict[tuple[str, int], str] = {}
            for path, (change, contents) in ((path, each) for path, each in changes.items() if each):
                if change.kind == FILE and (contents, change.identity) not in blobs:
                    blobs[contents, change.identity] = self._new_blob_of(contents)
                updates[path] = change._replace(blob=blobs.get((contents, change.identity), ""))
            if updates:
                self.log.commit(updates, authors)

    def _new_blob_of(self, contents: str) -> str:
        name, place = self.log.new_blob()
        try:
            os.link(contents, place)
        except OSError:
            shutil.copyfile(contents or os.devnull, place)
        return name

    def take_over(self, other: ChangeLog, start: str = "", new_start: str = "") -> None:
        """Move here the changes that another set, or this one, has beneath `start`."""
        with self.log.changing(), other.changing():

            def moved(path: str) -> str:
                return os.path.join(new_start, path[len(start) :].lstrip("/"))

            changes = {
                moved(path): (
                    each._replace(origin=each.origin and moved(each.origin)),
                    f"{other.blobs}/{each.blob}",
                )
                for path in other.beneath(start)
                if (each := other.changes[path]) and moved(path) not in self.log.changes
            }
            old = list(other.beneath(start))
            self.take_in(changes, other.authors)
            if old:
                other.commit(dict.fromkeys(old))
