"""What the guest has written to its own disk. Where the host cannot serve the tree, that includes the
workspace's upper layer, over the inputs that it carries in.
"""

import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from cellwall_guest.agent import databases
from cellwall_guest.agent.platform import WriteWatch
from cellwall_guest.agent.roots import roots
from cellwall_guest.agent.scratch import HomeFiles, Scratch
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.calls import ChangeReport

OPAQUE = "trusted.overlay.opaque"
CACHES = frozenset(
    {"__pycache__", ".ipynb_checkpoints", ".cache", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
)
_LOGGED = ":wal"  # Ends the token of a database that has a log.
_NEARLY_NOTHING = 64 << 10
_MAX_DEPTH = 40
_MAX_GLANCE = 200
_MAX_STALE_WHITEOUTS = 1000
_MAX_REPORT_BYTES = 512 * 1024

# Kind, size, and a token that changes whenever the contents may have.
Stamp = tuple[str, int, str]


@contextmanager
def parent_of(root: str, path: str) -> Iterator[tuple[int, str]]:
    """The folder that holds `path` and its last name, reached without following a link."""
    *folders, name = path.split("/")
    fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            below = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            os.close(fd)
            fd = below
        yield fd, name
    finally:
        os.close(fd)


def _stamp(status: os.stat_result, path: str = "") -> Stamp:
    mode = status.st_mode
    if stat.S_ISLNK(mode) and path:
        return "link", 0, os.readlink(path)
    if stat.S_ISREG(mode):
        kind = "program" if mode & 0o100 else "file"
        return kind, status.st_size, f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}:{mode}"
    if stat.S_ISCHR(mode) and status.st_rdev == 0:
        return "deleted", 0, ""
    return "folder" if stat.S_ISDIR(mode) else "link" if stat.S_ISLNK(mode) else "special", 0, ""


def _token_with_log(database: str) -> str:
    main, log = os.lstat(database), os.lstat(f"{database}-wal")
    return f"{main.st_ino}:{max(main.st_mtime_ns, log.st_mtime_ns)}:{log.st_size}{_LOGGED}"


def stamp_of(path: str) -> Stamp | None:
    try:
        return _stamp(os.lstat(place := f"{roots.upper}/{path}"), place)
    except OSError:
        return None


def is_shared(path: str) -> bool:
    return os.path.lexists(f"{roots.lower}/{path}")


class Layer:
    def __init__(self, writes: WriteWatch, board: Board, tmp: str, home: str) -> None:
        self._board = board
        self._has_forgotten = False
        self.seen: dict[str, Stamp] = {}
        self._mapped = writes
        self._scratch = Scratch(tmp)
        self._home = HomeFiles(home, writes.watch_scratch)
        self._count = 0
        self._count_due = 0.0

    def _take_events(self) -> None:
        # The kernel looks at the events and then at the board, so the board is marked before they go.
        self._board.files_changed = True
        self._mapped.take_events()

    def settle(self) -> None:
        """Tell the kernel whether the host must ask for `changes`. The agent's visits leave events too."""
        self._take_events()
        self._board.files_changed = self._mapped.has_news() or self._has_forgotten

    def changes(self, limit: int) -> ChangeReport:
        """What differs from the last call: up to `limit` entries, and how many more there were."""
        self._take_events()
        self._mapped.begin_scan()
        self._has_forgotten = False
        self._mapped.check_mapped()
        now: dict[str, Stamp] = {}
        stale: list[str] = []
        self._scan("", now, stale)
        # Nothing announces a new file in a project, so no whiteout may be left to hide one.
        if len(stale) > _MAX_STALE_WHITEOUTS or roots.is_project:
            self._drop_whiteouts(stale)
        changed = [(path, *stamp) for path, stamp in now.items() if self.seen.get(path) != stamp]
        changed.sort(key=lambda entry: (entry[0].count("/"), entry[0]))
        gone = self.seen.keys() - now.keys()
        # A folder that is gone stands for all that it held.
        removed = [(path, "gone", 0, "") for path in gone if os.path.dirname(path) not in gone]
        entries, room = [], _MAX_REPORT_BYTES
        for entry in removed[: limit * 4] + changed[:limit]:
            room -= len(ascii(entry[0])) + 80
            if room < 0:
                break
            path, kind, size, token = entry
            if kind != "link" and _LOGGED in token:
                size = databases.size_with_log(f"{roots.upper}/{path}") or size
            entries.append((path, kind, size, token))
        # What there was no room for is reported next time.
        left_out = {entry[0] for entry in (*removed, *changed)} - {entry[0] for entry in entries}
        kept = {path: self.seen[path] for path in left_out & self.seen.keys()}
        self.seen = {path: stamp for path, stamp in now.items() if path not in left_out} | kept
        room_left = os.statvfs(paths.DISK)
        is_full = room_left.f_bavail * room_left.f_frsize < _NEARLY_NOTHING
        self._has_forgotten = bool(left_out)
        return ChangeReport(
            entries, len(left_out), self._scratch.take_news(), is_full, self._home.take_news()
        )

    def is_unchanged(self) -> bool:
        """Whether `changes` would report nothing. False for a large layer, not to scan it twice."""
        if len(self.seen) >= _MAX_GLANCE:
            return False
        self._take_events()
        self._mapped.check_mapped()
        now: dict[str, Stamp] = {}
        stale: list[str] = []
        self._scan("", now, stale, _MAX_GLANCE)
        is_same = now == self.seen and not (stale and roots.is_project)
        has_news = self._scratch.has_news() or self._home.has_news()
        return is_same and len(now) + len(stale) < _MAX_GLANCE and not has_news

    def _scan(self, folder: str, found: dict[str, Stamp], stale: list[str], most: int = sys.maxsize) -> None:
        try:
            entries = list(os.scandir(f"{roots.upper}/{folder}"))
        except OSError:
            return
        logged = {each.name[:-4] for each in entries if each.name.endswith("-wal") and each.is_file()}
        logged = {name for name in logged if databases.is_database(f"{roots.upper}/{folder}{name}")}
        for entry in entries:
            if entry.name.endswith(databases.COMPANIONS) and entry.name[:-4] in logged:
                continue
            if len(found) + len(stale) >= most:
                return
            if entry.name in CACHES or entry.name.startswith(paths.UPLOAD_PREFIX):
                continue
            path = folder + entry.name
            try:
                stamp = _stamp(entry.stat(follow_symlinks=False), entry.path)
                if entry.name in logged:
                    stamp = (stamp[0], stamp[1], _token_with_log(entry.path))
                if stamp[0] == "folder" and OPAQUE in os.listxattr(entry.path):
                    if is_shared(path):
                        stamp = ("new-folder", 0, "")
                    elif roots.is_project:
                        os.removexattr(entry.path, OPAQUE)  # Or it would hide one that the host makes later.
            except OSError:
                continue
            if stamp[0] == "deleted" and not is_shared(path):
                stale.append(path)
                continue
            if stamp[0].endswith("folder") and path.count("/") >= _MAX_DEPTH:
                stamp = ("deep", 0, "")
            found[path] = stamp
            if stamp[0].endswith("folder"):
                self._mapped.watch(path + "/")
                self._scan(path + "/", found, stale, most)

    def _drop_whiteouts(self, stale: list[str]) -> None:
        # gVisor leaves a whiteout for every deleted file, and each would slow every later scan.
        for path in stale:
            with suppress(OSError), parent_of(roots.upper, path) as (fd, name):
                if _stamp(os.lstat(name, dir_fd=fd))[0] == "deleted":
                    os.unlink(name, dir_fd=fd)

    def begin(self) -> None:
        """Call once the layer exists."""
        self._mapped.watch("")
        for top in filter(os.path.isdir, (self._scratch.top, self._home.top)):
            self._mapped.watch_scratch(top)

    def moved(self, below: str = "", copied: Iterable[str] = ()) -> None:
        """The layer's files are now in `below`. Those that were `copied` are as they were reported."""
        self.seen = {os.path.join(below, path): stamp for path, stamp in self.seen.items()}
        for path in copied:
            self.accept(path)
        self._has_forgotten = True  # The next scan watches the folders in their new places.
        self.begin()

    def is_as_reported(self, path: str) -> bool:
        return path in self.seen and stamp_of(path) == self.seen[path]

    def accept(self, path: str) -> None:
        """Take the agent's own change as one that the host knows of."""
        self._take_events()
        if stamp := stamp_of(path):
            self.seen[path] = stamp

    def forget(self, names: list[str]) -> None:
        """Report these again next time: the host could not take them."""
        self._has_forgotten = True
        for path in names:
            self.seen[path] = ("file", -1, "")

    def read(self, path: str, offset: int, size: int, token: str) -> bytes:
        if _LOGGED in token:
            data = databases.read(f"{roots.upper}/{path}", offset, size)
            if _token_with_log(f"{roots.upper}/{path}") != token:
                raise OSError("it changed while it was read")
            return data
        with parent_of(roots.upper, path) as (parent, name):
            fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        try:
            data = os.pread(fd, size, offset)
            if _stamp(os.fstat(fd))[2] != token:
                raise OSError("it changed while it was read")
            return data
        finally:
            os.close(fd)

    def file_count(self) -> int:
        """How many files and folders the disk holds. Counting takes at most a tenth of the time."""
        began = time.monotonic()
        if began >= self._count_due:
            count, folders = 0, [paths.DISK]
            while folders:
                with suppress(OSError):
                    for entry in os.scandir(folders.pop()):
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
                            count += 1
                        elif entry.is_symlink() or entry.is_file() or _stamp(entry.stat())[0] != "deleted":
                            count += 1
            self._count = count
            self._count_due = began + 10 * (time.monotonic() - began)
        return self._count
