"""A set of pending changes on disk: a log that only grows, and a *blob* with the contents of each file.

Every process that uses a set holds a copy of it in memory, and reads on in the log before it looks. One
line of the log is one step, so a kill leaves the step whole or absent. The folder's lock is held to add one.

A blob may be written in place only while it has a single link. So a hard link is all that an artifact, a
checkpoint or an undo needs in order to keep a version: whoever writes next must first copy it.
"""

import errno
import fcntl
import json
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import NewerFormatError, discard, read_record, write_record
from cellwall.store.file_identity import identity_of
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.stamps import Stamp, stored_stamp

FORMAT = 1
FILE, FOLDER, LINK, SPECIAL, GONE = "file", "folder", "link", "special", "gone"
BLOBS = "blobs"
_RECORD, _LOG = "set.json", "log"
_LEAST_WASTE = 10_000  # Entries of the log that are out of date, before it is written anew.
_ENTRIES_IN_A_LINE = 1000
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class State(StrEnum):
    READY = ""
    OPEN = "open"  # It is being written, or was when its sandbox ended.
    CUT = "cut"  # A write to it was refused for lack of room.
    HELD = "held"  # A revert or a restore brought it back, so no grant applies it.
    APPLIED = "applied"  # The user has it too, under a name that is not shared. This keeps it in sight.
    TIDIED = "tidied"  # A database that was only read; see `workspace.rules.databases`.
    LOCAL = "local"  # Never applied: a pipe, a socket, or a folder that stands in for a withheld one.


class Author(NamedTuple):
    """The cell that made a change."""

    owner: str  # Whose artifacts its files become.
    notebook: str  # Empty if it had none.
    folder: str  # Its working folder, from the project.
    sandbox: str
    reach: str  # A digest of the `mounts`, `env` and `secrets` that its kernel had. Empty for none.
    cell: int | None = None  # The execution count.
    cell_id: str | None = None

    def has_notebook_of(self, other: "Author") -> bool:
        """Nothing tells kernels without a notebook apart, so they count as having the same."""
        return self.owner == other.owner or not (self.notebook or other.notebook)


class Change(NamedTuple):
    kind: str
    base: Stamp | None  # What the user had at this path when it was first changed.
    by: str  # The key of its author.
    cells: tuple[str, ...]  # The keys of all that have changed it, or have built on it.
    mode: int = 0
    blob: str = ""
    identity: int = 0  # Stays with a file when it is renamed or copied. Hard links share it.
    target: str = ""  # A link's.
    mtime: int | None = None  # None for a file whose blob has its time.
    size: int = 0  # What it counts towards `disk`, as of when it was last closed.
    state: str = State.READY
    origin: str | None = None  # The user's path that it was renamed from.
    is_users: bool = False  # Whether it began as a shared file, and so is withheld when that is.
    is_appended: bool = False  # Whether it still begins with all of `base`.
    is_borrowed: bool = False  # Whether no cell wrote its blob, which may be a link to a file of the user's.
    guard: Stamp | None = None  # What the user had of the same database's other file.


Updates = Mapping[str, Change | None]


def stored_change(fields: Any) -> Change:
    kind, base, by, cells, *rest, guard = fields
    return Change._make((kind, stored_stamp(base), by, tuple(cells), *rest, stored_stamp(guard)))


def project_folder(home: Home, project: Path) -> Path:
    """It follows a project that is moved. Another that is put at the same path inherits nothing."""
    return home.changes / key_of(identity_of(str(project)) or str(project))


def own_folders(home: Home, sandbox: str) -> tuple[Path, Path]:
    """For the changes of a sandbox that shares them with no other, and for any sandbox's caches."""
    return home.changes / f"own-{key_of(sandbox)}", home.changes / f"caches-{key_of(sandbox)}"


def is_own(folder: Path) -> bool:
    return "-" in folder.name


def erase_own(home: Home, sandbox: str) -> None:
    for folder in own_folders(home, sandbox):
        discard(home, folder)


def root_of(folder: Path) -> Path:
    """The user's folder that a stored set lies over. Raises OSError or ValueError."""
    return Path(read_record(folder / _RECORD, FORMAT)["root"])


def without_project(home: Home) -> dict[Path, Path]:
    """The sets with files whose project is no longer where it last was, each with that place."""
    lost: dict[Path, Path] = {}
    for folder in home.changes.iterdir():
        with suppress(OSError, ValueError):
            if not is_own(folder) and project_folder(home, root := root_of(folder)) != folder:
                lost |= {folder: root} if os.listdir(folder / BLOBS) else {}
    return lost


class ChangeLog:
    """Nothing is made on disk until the first change."""

    def __init__(self, folder: Path, root: Path, lock: "threading.RLock | None" = None) -> None:
        self.folder, self.root = folder, root
        self.blobs = f"{folder}/{BLOBS}"
        self.lock = lock or threading.RLock()
        self.generation = 0  # Grows with every change.
        self.changes: dict[str, Change] = {}
        self.authors: dict[str, Author] = {}
        self.names: dict[str, set[str]] = {}  # By folder: those with a change at or beneath them.
        self.renamed_at: dict[str, int] = {}  # By folder: when a name last came or went.
        self.paths: dict[int, list[str]] = {}  # By identity.
        self.files_of: Counter[str] = Counter()  # By sandbox, as is the next.
        self.bytes_of: Counter[str] = Counter()
        # Told the path, identity and new inode of each file that an application has taken out of the set.
        self.on_applied: Callable[[str, int, int], None] = lambda path, identity, inode: None
        self._log_path = f"{folder}/{_LOG}"
        self._log = self._held = -1
        self._inode = self._read_to = self._entries = self._depth = 0

    def close(self) -> None:
        for fd in {self._log, self._held} - {-1}:
            os.close(fd)
        self._log = self._held = -1
        self._inode = 0

    def is_behind(self) -> bool:
        """Needs no lock."""
        try:
            status = os.stat(self._log_path)
        except FileNotFoundError:
            return self._log >= 0
        return status.st_ino != self._inode or status.st_size != self._read_to

    def catch_up(self) -> None:
        """The caller holds `lock`. Raises SandboxError for a set of a later release."""
        if self._depth or not self.is_behind():
            return
        self._read_on()
        if self.is_behind() and (self._log < 0 or os.fstat(self._log).st_nlink == 0):
            self._open_log()

    def _open_log(self) -> None:
        if self._log >= 0:
            os.close(self._log)
        self._log, self._inode, self._read_to, self._entries = -1, 0, 0, 0
        for table in (self.changes, self.authors, self.names, self.paths, self.files_of, self.bytes_of):
            table.clear()
        self.generation += 1
        try:
            with suppress(FileNotFoundError):
                if root_of(self.folder) != self.root:
                    write_record(self.folder / _RECORD, FORMAT, {"root": str(self.root)}, durable=False)
        except NewerFormatError as error:
            message = f"The pending changes of {self.root} were made by a later release of Cellwall: {error}."
            raise SandboxError(ErrorCode.UNSUPPORTED, message) from None
        except (OSError, ValueError):
            pass  # The log alone says what is pending.
        with suppress(FileNotFoundError):
            self._log = os.open(self._log_path, os.O_RDWR | os.O_APPEND)
            self._inode = os.fstat(self._log).st_ino
            self._read_on()

    def _read_on(self) -> None:
        if self._log < 0:
            return
        with open(self._log, "rb", closefd=False) as file:
            file.seek(self._read_to)
            for line in file:
                if not line.endswith(b"\n"):
                    return  # It is still being written, or a kill has cut it.
                self._read_to += len(line)
                with suppress(ValueError, TypeError):
                    moment, updates, authors, applied = json.loads(line)
                    self.authors |= {key: Author(*fields) for key, fields in authors.items()}
                    self._take(
                        moment, {p: each and stored_change(each) for p, each in updates.items()}, applied
                    )

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keeps every other thread and process from changing the set."""
        with self.lock:
            if not self._depth:
                self._take_turn()
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    fcntl.flock(self._held, fcntl.LOCK_UN)

    def _take_turn(self) -> None:
        while True:
            if self._held < 0:
                os.makedirs(self.folder, 0o700, exist_ok=True)
                self._held = os.open(self.folder, os.O_RDONLY)
            fcntl.flock(self._held, fcntl.LOCK_EX)
            try:
                self.catch_up()
                if self._log < 0 and os.fstat(self._held).st_nlink:
                    os.makedirs(self.blobs, 0o700, exist_ok=True)
                    write_record(self.folder / _RECORD, FORMAT, {"root": str(self.root)}, durable=False)
                    os.close(os.open(self._log_path, os.O_CREAT, 0o600))
                    self._open_log()
            except BaseException:
                fcntl.flock(self._held, fcntl.LOCK_UN)
                raise
            if self._log >= 0 and os.fstat(self._held).st_nlink:
                return
            os.close(self._held)  # Clean-up has removed the set, which was empty.
            self._held = -1

    def last_change(self) -> float:
        return os.fstat(self._log).st_mtime

    def sync(self) -> None:
        """Make the log outlast a power cut."""
        if self._log >= 0:
            os.fdatasync(self._log)

    def new_blob(self) -> tuple[str, str]:
        """A free name, and its path."""
        return (name := os.urandom(8).hex()), f"{self.blobs}/{name}"

    def commit(
        self, updates: Updates, authors: Mapping[str, Author] = {}, applied: Mapping[str, int] = {}
    ) -> None:
        """Inside `changing`. `applied` gives the inode that the user now has at a path. Raises OSError."""
        assert self._depth
        new = {key: each for key, each in authors.items() if key not in self.authors}
        moment = time.time_ns()
        old = [each for path in updates if (each := self.changes.get(path)) and each.blob]
        line = f"\n{_encode([moment, updates, new, applied])}\n".encode()
        try:
            self._append(line)
        except OSError as error:
            if error.errno != errno.ENOSPC or any(each and each.blob for each in updates.values()):
                raise
            # Deleting must work on a full disk. A change that has lost its blob counts as dropped.
            self._free([each for each in old if len(self.paths[each.identity]) == 1], but=())
            self._append(line)
        self.authors |= new
        self._take(moment, updates, applied)
        if old:
            kept = {self.changes[path].blob for each in old for path in self.paths.get(each.identity, ())}
            self._free(old, but=kept | {each.blob for each in updates.values() if each})
        if self._entries > 3 * len(self.changes) + _LEAST_WASTE:
            with suppress(OSError):
                self._compact()

    def _append(self, line: bytes) -> None:
        if os.write(self._log, line) != len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._read_to = os.lseek(self._log, 0, os.SEEK_CUR)

    def _free(self, changes: list[Change], but: Container[str]) -> None:
        for change in changes:
            if change.blob not in but:
                with suppress(FileNotFoundError):
                    os.unlink(f"{self.blobs}/{change.blob}")

    def _take(self, moment: int, updates: Updates, applied: Mapping[str, int]) -> None:
        self.generation += 1
        self._entries += len(updates)
        for path, new in updates.items():
            if old := self.changes.pop(path, None):
                self._count(path, old, -1)
            if new:
                self.changes[path] = new
                self._count(path, new, 1)
            if bool(old) != bool(new):
                self._index(path)
            if path in applied:
                self.renamed_at.pop(path.rpartition("/")[0], None)
                if old and old.kind == FILE and not new:
                    self.on_applied(path, old.identity, applied[path])
            elif moment and not (old and new and (old.kind, old.identity) == (new.kind, new.identity)):
                self.renamed_at[path.rpartition("/")[0]] = moment
        for path in updates.keys() & self.renamed_at.keys():
            if path in applied or ((new := updates[path]) and (new.kind != FOLDER or new.mtime is not None)):
                del self.renamed_at[path]

    def _count(self, path: str, change: Change, sign: int) -> None:
        if change.kind == FILE and sign > 0:
            self.paths.setdefault(change.identity, []).append(path)
        elif change.kind == FILE:
            self.paths[change.identity].remove(path)
            if not self.paths[change.identity]:
                del self.paths[change.identity]
        if change.kind != GONE:
            sandbox = self.authors[change.by].sandbox
            self.files_of[sandbox] += sign
            self.bytes_of[sandbox] += sign * change.size

    def _index(self, path: str) -> None:
        while path:
            folder, _, name = path.rpartition("/")
            if path in self.changes or path in self.names:
                if name in (names := self.names.setdefault(folder, set())):
                    return
                names.add(name)
            else:
                self.names[folder].discard(name)
                if self.names[folder]:
                    return
                del self.names[folder]
            path = folder

    def beneath(self, folder: str) -> Iterator[str]:
        """The paths with a change, at any depth."""
        folders = [folder]
        for above in folders:
            for name in self.names.get(above, ()):
                path = f"{above}/{name}" if above else name
                if path in self.names:
                    folders.append(path)
                if path in self.changes:
                    yield path

    def _compact(self) -> None:
        items = list(self.changes.items())
        named = {key for _, each in items for key in (each.by, *each.cells)}
        self.authors = {key: each for key, each in self.authors.items() if key in named}
        try:
            with open(
                os.open(f"{self._log_path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w"
            ) as new:
                new.write(f"{_encode([0, {}, self.authors, {}])}\n")
                for start in range(0, len(items), _ENTRIES_IN_A_LINE):
                    new.write(f"{_encode([0, dict(items[start : start + _ENTRIES_IN_A_LINE]), {}, {}])}\n")
                new.flush()
                os.fsync(new.fileno())
            os.replace(f"{self._log_path}.new", self._log_path)
        finally:
            Path(f"{self._log_path}.new").unlink(missing_ok=True)
        os.close(self._log)
        self._log = os.open(self._log_path, os.O_RDWR | os.O_APPEND)
        status = os.fstat(self._log)
        self._inode, self._read_to, self._entries = status.st_ino, status.st_size, len(items)

    def sweep(self) -> None:
        """Inside `changing`: remove the blobs that a kill left with no change."""
        used = {each.blob for each in self.changes.values()}
        for name in set(os.listdir(self.blobs)) - used:
            os.unlink(f"{self.blobs}/{name}")
