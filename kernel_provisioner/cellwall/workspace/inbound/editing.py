"""Turns what a program does to the tree into pending changes. Each method raises OSError as Linux would.

The caller is inside `changing`. Nothing here writes to a file of the user's.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, SPECIAL, Author, Change, State
from cellwall.store.disk import copy_between
from cellwall.workspace.inbound.room import Room
from cellwall.workspace.inbound.stops import Stop, Stops
from cellwall.workspace.inbound.tree import IN_PROJECT, Found, Tree, below_of, users_identity
from cellwall.workspace.inbound.users_files import failure
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules import databases

_MAX_PATH, _MAX_DEPTH = 3000, 200
_MOST_CELLS = 16


def new_identity() -> int:
    return int.from_bytes(os.urandom(8)) >> 2


class Editor:
    def __init__(self, tree: Tree, room: Room, stops: Stops) -> None:
        self.cell = os.urandom(6).hex()  # The key of the present author.
        # Since each was last taken, as paths in the project.
        self.changed: set[str] = set()
        self.written: set[str] = set()
        self.was_read: set[str] = set()
        self.has_closed = False
        self.last_change = 0.0  # By the monotonic clock.
        self.before_change: list[Callable[[str], None]] = []
        self._authors = {self.cell: tree.me}
        self._tree = tree
        self._room = room
        self._stops = stops

    def begin_cell(self, author: Author) -> None:
        """Needs no lock: a change that is under way still finds the author that it began with."""
        self._authors = dict([*list(self._authors.items())[-20:], (key := os.urandom(6).hex(), author)])
        self.was_read = set()
        self._tree.me, self.cell = author, key

    @contextmanager
    def changing(self) -> Iterator[None]:
        assert self._tree.shared is not None
        with self._tree.shared.log.changing():
            yield

    def _place(self, path: str) -> tuple[Pending, str]:
        """Call before anything about the path is changed."""
        if not path.startswith(IN_PROJECT):
            raise failure(errno.EROFS)
        if len(path) > _MAX_PATH or path.count("/") > _MAX_DEPTH:
            raise failure(errno.ENAMETOOLONG)
        pending = self._tree.pending_for(below := below_of(path))
        for note in self.before_change if pending is self._tree.shared else ():
            note(below)
        return pending, below

    def commit(self, updates: dict[str, Change | None], *, is_news: bool = True) -> None:
        by_set: dict[Pending, dict[str, Change | None]] = {}
        for below, change in updates.items():
            by_set.setdefault(self._tree.pending_for(below), {})[below] = change
        for pending, own in by_set.items():
            log = pending.log
            with log.changing():
                if is_news and pending is self._tree.shared:
                    self._note(own, log.changes)
                keys = {each.by for each in own.values() if each} - log.authors.keys()
                log.commit(own, {key: self._authors.get(key, self._tree.me) for key in keys})

    def _note(self, updates: dict[str, Change | None], before: dict[str, Change]) -> None:
        self.last_change = time.monotonic()
        self.changed.update(updates)
        for below, change in updates.items():
            if change is None or change.kind != FILE or change.is_borrowed:
                continue
            if change.state == State.OPEN or below not in before or change.blob != before[below].blob:
                self.written.add(below)

    def successor(self, path: str, present: Found | None, kind: str, **fields: Any) -> Change | None:
        """The change that makes `path`, where `present` is now, into something of this kind."""
        pending, below = self._place(path)
        if (old := pending.log.changes.get(below)) is not None:
            if old.state == State.LOCAL and old.kind != FOLDER:
                old = None
            elif not self._tree.shows(pending, below, old):
                raise failure(errno.EACCES)
        if old is not None:
            base, is_users, guard, cells = old.base, old.is_users, old.guard, old.cells
        else:
            base = present.stamp if present and present.stamp and pending.users(below) else None
            is_users, cells = base is not None, ()
            guard = pending.guard_for(below) if base or databases.main_file(below) else None
            if present is None and pending.sees(below) and (hidden := pending.users(below)):
                if kind != FOLDER or not hidden.is_folder:
                    raise self._withheld(below)
                base, fields = hidden, fields | {"state": State.LOCAL}
        if kind == GONE and (base is None or (old and old.state == State.LOCAL)):
            return None
        return Change(
            kind, base, self.cell, self._with_this_cell(cells), is_users=is_users, guard=guard, **fields
        )

    def _with_this_cell(self, cells: tuple[str, ...]) -> tuple[str, ...]:
        return cells if self.cell in cells else (*cells[:1], *cells[1:][2 - _MOST_CELLS :], self.cell)

    def _withheld(self, below: str) -> OSError:
        why = (
            f"{below[:200]!r} cannot be written, since a file that is withheld from the sandbox has that name"
        )
        return self._stops.stop(below, Stop(why, "Choose another name, or share that file."))

    def _free_name(self, path: str) -> None:
        if self._tree.find(path) is not None:
            raise failure(errno.EEXIST)
        self._room.take(1)

    def create(self, path: str, mode: int) -> int:
        """Gives a descriptor of its blob."""
        self._free_name(path)
        change = self.successor(
            path, None, FILE, mode=mode & 0o777, identity=new_identity(), state=State.OPEN
        )
        assert change is not None
        with self.new_blob(path) as (name, fd):
            self.commit({below_of(path): change._replace(blob=name)})
        return fd

    @contextmanager
    def new_blob(self, path: str) -> Iterator[tuple[str, int]]:
        log = self._tree.pending_for(below_of(path)).log
        with log.changing():
            name, place = log.new_blob()
            fd = os.open(place, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                yield name, fd
            except BaseException:
                os.close(fd)
                os.unlink(place)
                raise

    def make(self, path: str, mode: int, target: str = "") -> None:
        """A folder, a link, a pipe or a socket, as `mode` says."""
        if self._tree.is_being_mounted and stat.S_ISDIR(mode) and path.startswith(IN_PROJECT):
            return self._tree.mount_points.add(below_of(path))
        self._free_name(path)
        fields: dict[str, Any] = {"mode": mode & 0o777, "mtime": time.time_ns()}
        if stat.S_ISDIR(mode):
            change = self.successor(path, None, FOLDER, **fields)
        elif stat.S_ISLNK(mode):
            change = self.successor(path, None, LINK, target=target, identity=new_identity(), **fields)
        else:
            fields |= {"mode": mode & (0o777 | 0o170000), "identity": new_identity(), "state": State.LOCAL}
            change = self.successor(path, None, SPECIAL, **fields)
        return self.commit({below_of(path): _unless_moot(change)})

    def put(self, path: str, present: Found | None, kind: str, **fields: Any) -> None:
        """For what a guest did to a layer of its own, or what an undo brings back."""
        self.commit({below_of(path): _unless_moot(self.successor(path, present, kind, **fields))})

    def _removable(self, path: str, found: Found) -> None:
        if not path.startswith(IN_PROJECT):
            raise failure(errno.EROFS)
        if found.is_folder and self._tree.is_fixed(below_of(path)):
            raise failure(errno.EBUSY)
        self._stops.check(path, found, is_read=False)
        if databases.main_file(path):
            self._stops.check_writers(path, holds=False)

    def remove(self, path: str, found: Found) -> None:
        self._removable(path, found)
        if found.is_folder and self._tree.listing(path):
            raise failure(errno.ENOTEMPTY)
        self.commit({below_of(path): self.successor(path, found, GONE)})

    def rename(self, path: str, found: Found, target: str) -> None:
        if f"{target}/".startswith(f"{path}/"):
            raise failure(errno.EINVAL)
        if (replaced := self._tree.find(target)) is not None:
            self._removable(target, replaced)
            if replaced.is_folder != found.is_folder:
                raise failure(errno.EISDIR if replaced.is_folder else errno.ENOTDIR)
            if replaced.is_folder and self._tree.listing(target):
                raise failure(errno.ENOTEMPTY)
        updates: dict[str, Change | None] = {}
        with self._tentative() as made:
            for source, each in self._tree.walk(path, found):
                self._removable(source, each)
                place = target + source[len(path) :]
                present = replaced if place == target else self._tree.find(place)
                updates[below_of(place)] = self._moved(source, each, place, present, made)
                updates[below_of(source)] = self.successor(source, each, GONE)
            self.commit(updates)

    @contextmanager
    def _tentative(self) -> Iterator[list[str]]:
        """Blobs that are put in the list go again if the step fails."""
        made: list[str] = []
        try:
            yield made
        except BaseException:
            for place in made:
                with suppress(FileNotFoundError):
                    os.unlink(place)
            raise

    def _moved(
        self, source: str, found: Found, place: str, present: Found | None, made: list[str]
    ) -> Change | None:
        old = found.change
        origin = (old.origin or (below_of(source) if old.is_users else None)) if old else below_of(source)
        origin = None if found.is_folder or origin == below_of(place) else origin
        change = self._copy_of(source, found, place, present, made, origin=origin)
        if old and old.kind != FOLDER and self._stops.against(source, found):
            change = change._replace(by=old.by)  # A new name does not make it this notebook's own.
        return _unless_moot(change, found.identity, place)

    def _copy_of(
        self, source: str, found: Found, place: str, present: Found | None, made: list[str], **more: Any
    ) -> Change:
        """The change that gives `place` what is at `source`, without copying it if that can be helped."""
        tree, old = self._tree, found.change
        self._place(source)
        fields: dict[str, Any] = {
            "mode": found.mode & 0o777,
            "identity": found.identity,
            "mtime": found.mtime,
        }
        if found.is_folder:
            kind = FOLDER
        elif not found.is_file:
            kind = old.kind if old else LINK
            fields |= {"target": tree.read_link(source, found)} if kind == LINK else {"mode": found.mode}
            fields["state"] = State.LOCAL if kind == SPECIAL else State.READY
        else:
            kind, fields["size"], fields["is_borrowed"] = (
                FILE,
                old.size if old else 0,
                old is None or old.is_borrowed,
            )
            fields["state"] = old.state if old and old.state in (State.OPEN, State.CUT) else State.READY
            if old and not old.is_borrowed:
                fields["mtime"] = old.mtime
            log = self._place(place)[0].log
            if old and log is self._place(source)[0].log:
                fields["blob"] = old.blob
            else:
                with log.changing():
                    fields["blob"], blob = log.new_blob()
                made.append(blob)
                self._borrow(source, found, blob)
        change = self.successor(place, present, kind, **fields | more)
        assert change is not None
        return change

    def _borrow(self, path: str, found: Found, blob: str) -> None:
        with open(self._tree.open(path, found), "rb", buffering=0) as file:
            try:
                os.link(
                    f"/proc/self/fd/{file.fileno()}", blob, src_dir_fd=file.fileno(), follow_symlinks=True
                )
            except OSError:
                self._room.take(found.size)
                with open(os.open(blob, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", 0) as copy:
                    copy_between(file.fileno(), copy.fileno())

    def link(self, path: str, found: Found, target: str) -> None:
        self._free_name(target)
        self._stops.check(path, found)
        if not found.is_file or self._place(path)[0] is not self._place(target)[0]:
            raise failure(errno.EPERM)
        if found.change is None:
            self.set_attributes(path, found, {})
            found = self._tree.find(path) or found
        self.commit({below_of(target): self._copy_of(path, found, target, None, [])})

    def set_attributes(self, path: str, found: Found, fields: dict[str, int]) -> None:
        """`fields` may have `mode` and `mtime`. With neither, it only gets a change of its own."""
        if fields and fields.items() <= {"mode": found.mode & 0o777, "mtime": found.mtime}.items():
            return
        self._stops.check(path, found)
        if found.is_folder and self._tree.is_fixed(below_of(path)) and found.stamp is None:
            return
        updates: dict[str, Change | None] = {}
        with self._tentative() as made:
            for each in (found.is_file and self._tree.paths_of(found.identity)) or [path]:
                old = self._place(each)[0].log.changes.get(below := below_of(each))
                kept = (
                    {"origin": old.origin, "is_appended": old.is_appended}
                    if old
                    else {"is_appended": found.is_file}
                )
                change = self._copy_of(each, found, each, found, made, **kept | fields)
                if found.is_folder and "mtime" not in fields and change.base is not None:
                    change = change._replace(mtime=None)
                updates[below] = (
                    change._replace(state=old.state) if old and old.state == State.LOCAL else change
                )
            self.commit(updates)

    def open_for_writing(self, path: str, found: Found, keep: int, start: int) -> Change:
        """Give it a blob that may be written from `start` on, with its first `keep` bytes."""
        self._stops.check(path, found, is_read=keep > 0)
        places = self._tree.paths_of(found.identity) or [path]
        for each in places:
            pending, old = self._place(each)[0], found.change
        if old is not None and os.stat(pending.blob_of(old)).st_nlink == 1:
            return self._mark_open(places, found, old.blob, start)
        self._room.take(keep := min(keep, found.size))
        with self.new_blob(path) as (name, fd):
            if keep:
                with open(self._tree.open(path, found), "rb", buffering=0) as source:
                    copy_between(source.fileno(), fd, end=keep)
            change = self._mark_open(places, found, name, start)
        os.close(fd)
        return change

    def _mark_open(self, places: list[str], found: Found, blob: str, start: int) -> Change:
        updates: dict[str, Change | None] = {}
        for path in places:
            old = self._place(path)[0].log.changes.get(below := below_of(path))
            change = self.successor(
                path, found, FILE, mode=found.mode & 0o777, identity=found.identity, blob=blob
            )
            assert change is not None
            is_appended = (
                change.base is not None and start >= change.base.size and (old is None or old.is_appended)
            )
            origin, size = (old.origin, old.size) if old else (None, 0)
            change = change._replace(state=State.OPEN, is_appended=is_appended, origin=origin, size=size)
            if change != old:
                updates[below] = change
        self.commit(updates)
        assert change is not None
        return change

    def close(self, identity: int, state: State) -> None:
        """A file that was being written is now whole, or cut, or only tidied."""
        updates: dict[str, Change | None] = {}
        for path in self._tree.paths_of(identity):
            pending = self._tree.pending_for(below := below_of(path))
            if (old := pending.log.changes[below]).state in (State.OPEN, State.READY):
                with suppress(FileNotFoundError):
                    size = 0 if old.is_borrowed or updates else os.stat(pending.blob_of(old)).st_size
                    updates[below] = old._replace(state=state, size=size)
        self.commit(updates, is_news=False)
        self.has_closed |= bool(updates)

    def keep_databases_whole(self, changed: set[str]) -> None:
        """A pending log fits only the database as it is now, which the user's programs change in place."""
        assert self._tree.shared is not None
        pending = self._tree.shared
        for below in changed:
            if (main := databases.main_file(below)) is None or main in pending.log.changes:
                continue
            log, found = self._tree.find(IN_PROJECT + below), self._tree.find(IN_PROJECT + main)
            if log and log.change and log.size and not log.is_conflict and found and found.is_file:
                with suppress(OSError), self.changing():
                    self.open_for_writing(IN_PROJECT + main, found, found.size, 0)
                    self.close(found.identity, State.READY)
                    self.changed.discard(main)
                    self.written.discard(main)

    def note_building_on(self) -> None:
        """What this cell wrote may follow from the pending files that it read, so it waits when they do."""
        assert self._tree.shared is not None
        was_read, self.was_read, changes = self.was_read, set(), self._tree.shared.log.changes
        read = {below: changes[below] for below in was_read & changes.keys() if self.changed}
        self.commit(
            {
                below: each._replace(cells=self._with_this_cell(each.cells))
                for below, each in read.items()
                if self.cell not in each.cells and each.state != State.APPLIED
            },
            is_news=False,
        )


def _unless_moot(change: Change | None, identity: int = 0, path: str = "") -> Change | None:
    """None for a folder that was made again as it was, or a file that has its own name back."""
    if change is None or change.base is None or change.state == State.LOCAL or not change.is_users:
        return change
    if change.mode != change.base.mode & 0o777:
        return change
    if change.kind == FOLDER:
        return None if change.base.is_folder else change
    is_same = change.is_borrowed and change.mtime == change.base.mtime
    return None if is_same and identity == users_identity(path, change.base.inode) else change
