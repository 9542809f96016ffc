"""The project and the granted folders, as one read-only tree that is answered from the host's own files.

Nothing is copied or linked, and each name is filtered at the moment that it is asked for. So size costs
nothing, a secret that appears later is never seen, and a withdrawn grant ends at once. A backend's thread
asks; every path that it passes is the guest's.
"""

import errno
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cellwall.model.credentials import KEY_FILE_SIZE, holds_key, holds_password, may_hold_key
from cellwall.store.ledger import FileStamp
from cellwall.workspace.carried.survey import settled_stamp, stamp_of
from cellwall.workspace.rules.branch import Branch, is_git_history

_MOST_OPEN = 128
_MOST_WATCHED = 1000
# In a larger folder, a file that holds a key is listed, though it still cannot be opened.
_MOST_READ_FOR_A_LISTING = 2000
_MAX_GIT_CONFIG = 1 << 20


class Status(NamedTuple):
    mode: int
    identity: int  # Tells a file from one that later takes its name. 0 for a folder or a link.
    size: int
    changed: int  # In nanoseconds.


_EMPTY_FOLDER = Status(stat.S_IFDIR | 0o755, 0, 0, 0)


def _absent() -> OSError:
    return OSError(errno.ENOENT, "")


def _status(found: os.stat_result) -> Status:
    is_file = stat.S_ISREG(found.st_mode)
    mode = found.st_mode & ~0o7000
    if found.st_uid != os.geteuid():
        mode |= 0o600 if is_file else 0o700  # The guest owns all that it sees, and must be able to read it.
    return Status(mode, found.st_ino * is_file, found.st_size, found.st_mtime_ns)


@contextmanager
def _pinned(host_path: str) -> Iterator[tuple[str, os.stat_result]]:
    """A path that stays on this very file, which was reached through no link."""
    fd = os.open(host_path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if os.readlink(pin := f"/proc/self/fd/{fd}") != host_path:
            raise _absent()
        yield pin, os.fstat(fd)
    finally:
        os.close(fd)


def _is_secret(host_path: str, pin: str, found: os.stat_result) -> bool:
    if is_git_history(host_path):
        if not os.path.basename(host_path).startswith("config"):
            return False
        with open(pin, "rb") as file:
            return holds_password(file.read(_MAX_GIT_CONFIG))
    if not may_hold_key(host_path, found.st_mode, found.st_size):
        return False
    with open(pin, "rb", buffering=0) as file:
        return holds_key(file.read(KEY_FILE_SIZE))


class SharedTree:
    """Each question raises OSError as a file system would."""

    def __init__(self) -> None:
        self.is_served = False  # Whether the latest sandbox's backend can ask.
        self.visits = 0  # How often `changes` was called.
        self.cached_until = 0.0  # By the monotonic clock: the backend may answer from its cache until then.
        self.branches: dict[str, Branch] = {}
        self.named: set[str] = set()  # Host files that a person granted, whatever they hold.
        self._lock = threading.Lock()
        self._open: dict[tuple[str, int], int] = {}
        self._files: dict[str, int] = {}  # The identity of each file that was opened lately.
        self._folders: dict[str, FileStamp | None] = {}  # Those whose names the guest may remember.
        self._has_overflowed = False

    def _branch_of(self, path: str) -> tuple[Branch, str]:
        top, _, below = path.partition("/")
        if top not in self.branches or any(part in ("", ".", "..") for part in path.split("/")):
            raise _absent()
        return self.branches[top], below

    def host_path(self, path: str) -> str:
        branch, below = self._branch_of(path)
        return branch.host_path(below)

    def admits(self, path: str, is_folder: bool = False) -> bool:
        """By its name alone."""
        with suppress(OSError):
            branch, below = self._branch_of(path)
            return branch.admits(below, is_folder)
        return False

    def path_of(self, host_path: str, is_folder: bool = False) -> str | None:
        """Where the tree would show it."""
        for top, branch in self.branches.items():
            if (below := branch.path_of(host_path)) is not None and branch.admits(below, is_folder):
                return f"{top}/{below}".rstrip("/")
        return None

    @contextmanager
    def _found(self, path: str) -> Iterator[tuple[str, os.stat_result]]:
        """A file or folder that may be seen, or a link that has yet to be judged."""
        branch, below = self._branch_of(path)
        # First by name, so that not even an error tells of what is withheld.
        if not (branch.admits(below, False) or branch.admits(below, True)):
            raise _absent()
        with _pinned(host_path := branch.host_path(below)) as (pin, found):
            kind = stat.S_IFMT(found.st_mode)
            is_seen = kind == stat.S_IFLNK or branch.admits(below, kind == stat.S_IFDIR)
            if not is_seen or kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                raise _absent()
            if kind == stat.S_IFREG and host_path not in self.named and _is_secret(host_path, pin, found):
                raise _absent()
            yield pin, found

    def status(self, path: str, identity: int = 0) -> Status:
        if identity:
            with self._lock:
                return _status(os.fstat(self._kept_open(path, identity)))
        is_top = "/" not in path and (not path or path in self.branches)
        try:
            with self._found(path) as (_, found):
                status = _status(found)
            if stat.S_ISLNK(status.mode) and not is_top:
                return status._replace(size=len(os.fsencode(self.read_link(path))))
        except OSError:
            if is_top:
                return _EMPTY_FOLDER  # It must be there to be mounted.
            self._watch(os.path.dirname(path))
            raise
        return status if stat.S_ISDIR(status.mode) or not is_top else _EMPTY_FOLDER

    def listed_status(self, path: str) -> Status:
        """For a name that `listing` has just given."""
        status = _status(os.lstat(self.host_path(path)))
        return self.status(path) if stat.S_ISLNK(status.mode) else status

    def read_link(self, path: str) -> str:
        """A link is seen only if what it leads to is."""
        with self._found(path) as (_, found):
            target = os.path.realpath(self.host_path(path), strict=True)
        is_folder = os.path.isdir(target)
        shown = self.path_of(target, is_folder)
        if shown is None or not stat.S_ISLNK(found.st_mode) or not self.admits(path, is_folder):
            raise _absent()
        is_near = shown.split("/")[0] == path.split("/")[0]
        return os.path.relpath(shown, os.path.dirname(path)) if is_near else target

    def listing(self, path: str) -> list[tuple[str, int]]:
        """Each name, with its kind as in `st_mode`."""
        if not path:
            return [(top, stat.S_IFDIR) for top in self.branches]
        branch, below = self._branch_of(path)
        self._watch(path)
        try:
            with self._found(path) as (pin, found):
                if not stat.S_ISDIR(found.st_mode):
                    raise _absent()
                entries = [(each.name, _kind_of(each)) for each in os.scandir(pin)]
        except FileNotFoundError:
            return []
        is_small = len(entries) <= _MOST_READ_FOR_A_LISTING

        def is_seen(name: str, kind: int) -> bool:
            if kind == stat.S_IFDIR or (kind == stat.S_IFREG and not is_small):
                return branch.admits(f"{below}/{name}" if below else name, kind == stat.S_IFDIR)
            with suppress(OSError):
                return bool(self.status(f"{path}/{name}"))
            return False

        return [each for each in entries if is_seen(*each)]

    def read(self, path: str, identity: int, offset: int, size: int) -> bytes:
        with self._lock:
            return os.pread(self._kept_open(path, identity), size, offset)

    def _kept_open(self, path: str, identity: int) -> int:
        """A file stays readable after the host has replaced it, as long as it is among these."""
        if not self.admits(path):
            raise OSError(errno.EACCES, "")
        if (fd := self._open.pop((path, identity), None)) is None:
            with self._found(path) as (pin, found):
                if not stat.S_ISREG(found.st_mode) or found.st_ino != identity:
                    raise OSError(errno.ESTALE, "")
                fd = os.open(pin, os.O_RDONLY)
            self.watch_file(path, identity)
        self._open[path, identity] = fd
        if len(self._open) > _MOST_OPEN:
            os.close(self._open.pop(next(iter(self._open))))
        return fd

    def close_files(self) -> None:
        with self._lock:
            while self._open:
                os.close(self._open.popitem()[1])

    def watch_file(self, path: str, identity: int) -> None:
        self._files.pop(path, None)
        self._files[path] = identity
        if len(self._files) > _MOST_OPEN:
            self._files.pop(next(iter(list(self._files))), None)

    def _watch(self, folder: str) -> None:
        if len(self._folders) >= _MOST_WATCHED:
            self._has_overflowed = True
        elif folder not in self._folders and self.admits(folder, True):
            self._folders[folder] = settled_stamp(self.host_path(folder))

    def _stamp(self, path: str) -> FileStamp | None:
        with suppress(OSError):
            return stamp_of(self.host_path(path))
        return None

    def changes(self) -> tuple[list[str], list[str], bool]:
        """Of what the guest has looked at: changed folders, replaced files, and whether there may be more."""
        self.visits += 1
        has_new_rules = [branch.look_afresh() for branch in self.branches.values()]
        folders = [
            path for path, old in list(self._folders.items()) if old is None or self._stamp(path) != old
        ]
        files = [path for path, old in list(self._files.items()) if (self._stamp(path) or (0,))[0] != old]
        everything, self._has_overflowed = self._has_overflowed or any(has_new_rules), False
        for path in list(self._folders) if everything else folders:
            self._folders.pop(path, None)
        for path in files:
            self._files.pop(path, None)
        return folders, files, everything


def _kind_of(entry: "os.DirEntry[str]") -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else stat.S_IFREG if entry.is_file() else 0
