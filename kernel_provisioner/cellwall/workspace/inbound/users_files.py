"""The user's files that a sandbox may see: the project and the granted folders, each under one top name.

Nothing is copied, and each name is filtered at the moment that it is asked for. So size costs nothing, a
secret that appears later is never seen, and a withdrawn grant ends at once. Every path is the guest's.

In a folder of over 2,000 entries, a file that is withheld for holding a key is listed, though it cannot be
opened.
"""

import errno
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cellwall.model.credentials import KEY_FILE_SIZE, holds_credential, holds_password
from cellwall.store.stamps import SETTLED, Stamp, pinned, stamp_from
from cellwall.workspace.inbound.admitted import Admitted
from cellwall.workspace.rules.branch import Branch, is_git_history
from cellwall.workspace.rules.sharing import may_be_asked_for
from cellwall_guest.protocol import paths

# In a larger folder, a file that holds a key is listed, though it still cannot be opened.
_MOST_READ_FOR_A_LISTING = 2000
_MAX_GIT_CONFIG = 1 << 20
_NO_NAMES = frozenset({"", ".", ".."})
_MOST_VERSIONS = 150_000
_harmless: set[int] = set()  # Hashes of the versions of files that have been read, and hold no credential.


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _is_secret(host_path: str, pin: str, found: os.stat_result) -> bool:
    if is_git_history(host_path):
        if not os.path.basename(host_path).startswith("config"):
            return False
        with open(pin, "rb") as file:
            return holds_password(file.read(_MAX_GIT_CONFIG))
    if not 0 < found.st_size <= KEY_FILE_SIZE:
        return False
    if (version := hash((host_path, found.st_ino, found.st_ctime_ns))) in _harmless:
        return False
    fd = os.open(pin, os.O_RDONLY)
    try:
        if holds_credential(host_path.rpartition("/")[2], os.read(fd, KEY_FILE_SIZE)):
            return True
    finally:
        os.close(fd)
    if len(_harmless) >= _MOST_VERSIONS:
        _harmless.clear()
    if time.time_ns() - found.st_ctime_ns > SETTLED:
        _harmless.add(version)
    return False


class UsersFiles:
    def __init__(self) -> None:
        self.branches: dict[str, Branch] = {}
        self.unmounted: set[str] = set()  # Top names that a running cell has been granted.
        self.named: set[str] = set()  # Host files that a person granted, whatever they hold.
        self._searched: dict[str, bool] = {}  # For `share` globs: whether a folder holds a match.
        self._admitted: dict[str, Admitted] = {}  # By top name.

    def look_afresh(self) -> bool:
        """Gives whether an ignore file has changed."""
        self._searched = {}
        has_changed = True in [branch.look_afresh() for branch in self.branches.values()]
        kept = {} if has_changed else self._admitted
        self._admitted = {
            top: Admitted(branch, before if (before := kept.get(top)) and before.branch is branch else None)
            for top, branch in self.branches.items()
        }
        return has_changed

    def _branch_of(self, path: str) -> tuple[Branch, str]:
        top, _, below = path.partition("/")
        if top not in self.branches or not _NO_NAMES.isdisjoint(path.split("/")):
            raise failure(errno.ENOENT)
        return self.branches[top], below

    def host_path(self, path: str) -> str:
        branch, below = self._branch_of(path)
        return branch.host_path(below)

    def admits(self, path: str, is_folder: bool = False) -> bool:
        """By its name alone."""
        try:
            branch, below = self._branch_of(path)
        except OSError:
            return False
        return branch.admits(below, is_folder)

    def path_of(self, host_path: str, is_folder: bool = False) -> str | None:
        """Where the tree would show it."""
        for top, branch in self.branches.items():
            if (below := branch.path_of(host_path)) is not None and branch.admits(below, is_folder):
                return f"{top}/{below}".rstrip("/")
        return None

    def _by_name(self, path: str) -> tuple[str, bool]:
        """Its host path, and whether a file may have that name. Raises ENOENT if nothing there may be seen.

        This comes first, so that not even an error tells of what is withheld.
        """
        top, _, below = path.partition("/")
        admitted, branch = self._admitted.get(top), self.branches.get(top)
        if admitted and admitted.branch is branch and admitted.has_file(below):
            return f"{admitted.branch.base.rstrip('/')}/{below}", True
        branch, below = self._branch_of(path)
        # What is absent is not remembered: its folder may yet appear, with an ignore file.
        if not os.access(host_path := branch.host_path(below), os.F_OK, follow_symlinks=False):
            raise failure(errno.ENOENT)
        if as_file := branch.admits(below, False):
            if below and admitted and admitted.branch is branch:
                admitted.add_file(below)
        elif not (branch.admits(below, True) or self._leads_to_what_is_shared(path)):
            raise failure(errno.ENOENT)
        return host_path, as_file

    def is_hidden_link(self, path: str) -> bool:
        """Such as a `.env` that is kept elsewhere. It is shared once what it leads to is."""
        branch, below = self._branch_of(path)
        name = os.path.basename(below)
        if not (name.startswith(".") and os.path.islink(place := branch.host_path(below))):
            return False
        return may_be_asked_for(name, is_folder := os.path.isdir(place)) and branch.is_only_hidden(
            below, is_folder
        )

    def _leads_to_what_is_shared(self, path: str) -> bool:
        if not self.is_hidden_link(path):
            return False
        return (
            self.path_of(target := os.path.realpath(self.host_path(path)), os.path.isdir(target)) is not None
        )

    def _judge(self, path: str, host_path: str, as_file: bool, pin: str, found: os.stat_result) -> None:
        """Raises ENOENT, unless it is a file or folder that may be seen, or a link."""
        if stat.S_ISREG(found.st_mode):
            is_seen = as_file and (host_path in self.named or not _is_secret(host_path, pin, found))
        elif stat.S_ISDIR(found.st_mode):
            is_seen = self.admits(path, True) and self._is_worth_showing(path)
        else:
            is_seen = stat.S_ISLNK(found.st_mode)
        if not is_seen:
            raise failure(errno.ENOENT)

    def _is_worth_showing(self, folder: str) -> bool:
        branch, below = self._branch_of(folder)
        if folder not in self._searched and branch.is_only_searched(below):
            self._searched[folder] = False
            with suppress(OSError), os.scandir(branch.host_path(below)) as entries:
                self._searched[folder] = any(self.find(f"{folder}/{each.name}") for each in entries)
        return self._searched.get(folder, True)

    def find(self, path: str) -> tuple[Stamp, int] | None:
        """Its stamp, and the mode that the guest sees. None also for what cannot be looked at."""
        try:
            host_path, as_file = self._by_name(path)
            with pinned(host_path) as (pin, found):
                self._judge(path, host_path, as_file, pin, found)
            if stat.S_ISLNK(mode := found.st_mode & ~0o7000):
                self.read_link(path)
        except OSError:
            return None
        if found.st_uid != os.geteuid():  # The guest owns all that it sees, and must be able to read it.
            mode |= 0o600 if stat.S_ISREG(mode) else 0o700
        return stamp_from(found), mode

    def read_link(self, path: str) -> str:
        """A link is seen only if what it leads to is, or would be."""
        host_path, as_file = self._by_name(path)
        with pinned(host_path) as (pin, found):
            self._judge(path, host_path, as_file, pin, found)
            written = os.readlink(host_path)
        is_folder = os.path.isdir(target := os.path.realpath(host_path))
        shown = self.path_of(target, is_folder)
        if shown is None or not (self.admits(path, is_folder) or self.is_hidden_link(path)):
            raise failure(errno.ENOENT)
        if shown.split("/")[0] != path.split("/")[0]:
            return f"{paths.UNMOUNTED}/{shown}" if shown.split("/")[0] in self.unmounted else target
        folder = os.path.dirname(path)
        first = os.path.normpath(os.path.join(folder, written))
        if not os.path.isabs(written) and self.admits(first, is_folder) and self._can_follow(folder, written):
            return written
        return os.path.relpath(shown, folder)

    def _can_follow(self, folder: str, target: str) -> bool:
        """A target that leaves the shared folders and comes back in would lead nowhere in the guest."""
        target = os.path.normpath(target)
        if os.path.relpath(os.path.join(folder, target), folder) == target:
            return True
        top, _, highest = os.path.normpath(folder + "/.." * target.split("/").count("..")).partition("/")
        return top == folder.partition("/")[0] and self.branches[top].reaches(highest)

    def listing(self, path: str, *, is_filtered: bool = True) -> dict[str, int]:
        """Each name, with its kind as in `st_mode`. Raises OSError.

        Without `is_filtered` it has withheld files too, for a caller that goes on to `find` each.
        """
        branch, below = self._branch_of(path)
        try:
            host_path, as_file = self._by_name(path)
            with pinned(host_path) as (pin, found):
                self._judge(path, host_path, as_file, pin, found)
                entries = [(each.name, _kind_of(each)) for each in os.scandir(pin)]
        except (FileNotFoundError, NotADirectoryError):
            return {}
        is_small = len(entries) <= _MOST_READ_FOR_A_LISTING

        def is_seen(name: str, kind: int) -> bool:
            if kind == stat.S_IFREG and not is_filtered:
                return True
            if kind == stat.S_IFREG and not is_small:
                return branch.admits(f"{below}/{name}" if below else name, False)
            return self.find(f"{path}/{name}") is not None

        return {name: kind for name, kind in entries if is_seen(name, kind)}

    def open(self, path: str, inode: int) -> int:
        """For reading, if it is still that file."""
        host_path, as_file = self._by_name(path)
        with pinned(host_path) as (pin, found):
            self._judge(path, host_path, as_file, pin, found)
            if not stat.S_ISREG(found.st_mode) or found.st_ino != inode:
                raise failure(errno.ESTALE)
            return os.open(pin, os.O_RDONLY)

    def open_unchanged(self, path: str, stamp: Stamp) -> int | None:
        """For reading, if `find` would give that stamp again."""
        try:
            host_path, as_file = self._by_name(path)
            with pinned(host_path) as (pin, found):
                self._judge(path, host_path, as_file, pin, found)
                return os.open(pin, os.O_RDONLY) if stamp_from(found) == stamp else None
        except OSError:
            return None


def whole_project(project: Path) -> Callable[[str], bool]:
    """Says whether a kernel that shares the project would see the user's file at a path in it."""
    users = UsersFiles()
    users.branches[paths.PROJECT] = Branch(str(project), {"": None}, (), lambda path: False)
    return lambda path: users.find(f"{paths.PROJECT}/{path}") is not None


def _kind_of(entry: "os.DirEntry[str]") -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else stat.S_IFREG if entry.is_file() else 0
