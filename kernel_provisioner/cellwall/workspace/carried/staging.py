"""A part of the tree as a folder of links and copies, which lies read-only beneath a guest's layer.

A hard link costs nothing, shows an edit at once, and keeps a deleted file for a checkpoint. A file on
another file system, or of another owner, is copied.
"""

import os
import shutil
import stat
from collections import deque
from collections.abc import Collection, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cellwall.model.units import format_size
from cellwall.store.disk import remove_tree
from cellwall.store.stamps import Stamp, settled_stamp, stamp_of
from cellwall.workspace.inbound.stops import Stop, Stops
from cellwall.workspace.inbound.tree import Found, Tree
from cellwall_guest.protocol import paths

MAX_ENTRIES = 20_000
MAX_FOLDERS = 2_000
MAX_COPIED = 1 << 30
_INCOMING = ".cellwall-incoming"
_CUT_SHORT = (
    f"The shared folders have more than {MAX_ENTRIES:,} entries or {MAX_FOLDERS:,} folders, so only the "
    "nearest are shared. Sharing all of them needs a local sandbox, and a /dev/fuse that you may open."
)


class Staged(NamedTuple):
    kind: str  # "file", "folder" or "link"
    identity: object = None  # What must stay the same of a file, or a link's target.


FOLDER, _STALE = Staged("folder"), Staged("file", "stale")


@dataclass
class Restaged:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def link_tree(source: Path, target: Path) -> None:
    target.mkdir(mode=0o755)
    for entry in os.scandir(source):
        if entry.is_dir(follow_symlinks=False):
            link_tree(Path(entry.path), target / entry.name)
        else:
            os.link(entry.path, f"{target}/{entry.name}", follow_symlinks=False)


def blank_withheld(tree: Tree, inputs: Path) -> None:
    """Empty each linked file that is no longer shared. Its name stays, since a snapshot may need it."""
    root = inputs / paths.LINKED
    for top, _, names in os.walk(root):
        for place in (os.path.join(top, name) for name in names):
            if not os.path.islink(place) and not tree.users.admits(path := os.path.relpath(place, root)):
                with tree.lock:
                    if tree.find(path) is None:
                        os.unlink(place)
                        os.close(os.open(place, os.O_CREAT, 0o644))


class Staging:
    """`root` is empty, or a checkpoint's. `top` is the folder of the tree that it shows."""

    def __init__(self, tree: Tree, stops: Stops, top: str, root: Path) -> None:
        self.top = top
        self.root = root
        self.staged: dict[str, Staged] = {}
        self.deferred: set[str] = set()  # Out of date, but in use in the guest.
        self.stopped: dict[str, Stop] = {}  # Each is staged as a link to itself, which cannot be opened.
        self.is_partial = False  # Whether a limit left something out.
        self._tree = tree
        self._stops = stops
        self._wanted: dict[str, tuple[Staged, Found]] = {}  # Folders come before what they hold.
        self._watched: dict[str, Stamp | None] | None = None
        self._generation = -1
        self._copies: dict[str, tuple[str, Stamp | None]] = {}  # Each one's source, as it was.
        self._is_new = True

    def _in_tree(self, path: str) -> str:
        return f"{self.top}/{path}".strip("/")

    def forget(self) -> None:
        self._watched = None

    def is_stale(self) -> bool:
        shared = self._tree.shared
        if self._watched is None or self.deferred or self.stopped:
            return True
        if shared is not None and (shared.log.is_behind() or shared.log.generation != self._generation):
            return True
        watched = (*self._watched.items(), *self._copies.values())
        return any(stamp is None or stamp_of(path) != stamp for path, stamp in watched)

    def outdated(self, shadowed: Container[str] = ()) -> list[str]:
        """Look again, and give the staged paths that must go or be replaced.

        The guest has its own copy of the `shadowed` files, so they are not staged anew.
        """
        with self._tree.lock:
            self._tree.catch_up()
            self._look(shadowed)
            if self._is_new:
                self._is_new = False
                self._take_stock("")
        for path, (source, stamp) in self._copies.items():
            if stamp_of(source) != stamp:
                self.staged[path] = _STALE
        return [
            path
            for path, staged in self.staged.items()
            if (path not in self._wanted or self._wanted[path][0] != staged)
            # A withdrawn folder is unmounted, but its files may still be open, so their blanks stay.
            and (self.top or path.split("/")[0] in self._tree.users.branches)
        ]

    def _look(self, shadowed: Container[str]) -> None:
        tree, folders = self._tree, deque([""])
        self._wanted, self._watched, self.stopped = {}, {}, {}
        while folders and len(self._wanted) < MAX_ENTRIES and len(self._watched) < MAX_FOLDERS:
            folder = folders.popleft()
            with suppress(OSError):
                if self._in_tree(folder) and os.path.isdir(
                    place := tree.users.host_path(self._in_tree(folder))
                ):
                    self._watched[place] = settled_stamp(place)
                for name in list(tree.listing(self._in_tree(folder)))[: MAX_ENTRIES - len(self._wanted)]:
                    path = os.path.join(folder, name)
                    if found := tree.find(self._in_tree(path)):
                        if not (found.change and found.is_file and self._in_tree(path) in shadowed):
                            self._wanted[path] = self._staged_for(path, found), found
                        folders += [path] if found.is_folder else []
        self.is_partial = bool(folders) or len(self._wanted) >= MAX_ENTRIES
        self._generation = tree.shared.log.generation if tree.shared else 0

    def _staged_for(self, path: str, found: Found) -> Staged:
        if found.is_folder:
            return FOLDER
        if stop := self._stops.against(self._in_tree(path), found):
            self.stopped[path] = stop
            return Staged("link", os.path.basename(path))
        if not found.is_file:
            return Staged("link", self._tree.read_link(self._in_tree(path), found))
        if found.change is None:
            return Staged("file", found.stamp and found.stamp.inode)
        if found.change.base is not None and self._watched is not None and self._tree.shared:
            users = self._tree.users.host_path(self._in_tree(path))
            self._watched[users] = stamp_of(users)  # An edit of it would be a conflict.
        return Staged("file", (found.change.blob, found.mode, found.mtime))

    def _take_stock(self, below: str) -> None:
        for entry in os.scandir(self.root / below):
            if (path := os.path.join(below, entry.name)) == paths.LINKED:
                continue
            if entry.is_symlink():
                self.staged[path] = Staged("link", os.readlink(entry.path))
            elif entry.is_dir():
                self.staged[path] = FOLDER
                self._take_stock(path)
            else:
                kept, (wanted, found) = entry.stat(), self._wanted.get(path, (_STALE, None))
                is_same = found is not None and (kept.st_size, kept.st_mtime_ns) == (found.size, found.mtime)
                self.staged[path] = wanted if is_same else _STALE
                if found and is_same and found.stamp and found.stamp.inode != kept.st_ino:
                    source = self._tree.contents_of(self._in_tree(path), found)
                    self._copies[path] = source, stamp_of(source)

    def restage(self, outdated: list[str], held: Collection[str]) -> Restaged:
        """Make the folder match the last look, but for the `held` paths."""
        done = Restaged(notices=[_CUT_SHORT] if self.is_partial else [])
        self.deferred = set(held).intersection(outdated)
        for path in sorted(set(outdated) - self.deferred, reverse=True):
            try:
                (os.rmdir if self.staged[path] == FOLDER else os.unlink)(self.root / path)
            except OSError:
                self.deferred.add(path)
                continue
            del self.staged[path]
            self._copies.pop(path, None)
            done.removed.append(path)
        room = MAX_COPIED - sum(stamp.size for _, stamp in self._copies.values() if stamp)
        failed: dict[str, str] = {}
        for path, (staged, found) in self._wanted.items():
            if path in self.staged or self.staged.get(os.path.dirname(path), FOLDER) != FOLDER:
                continue
            try:
                if copied := self._stage(path, f"{self.root}/{path}", room):
                    self._copies[path], room = copied, room - found.size
            except FileNotFoundError:
                continue
            except OSError as error:
                failed.setdefault(error.strerror or str(error), path)
                continue
            self.staged[path] = staged
            done.added.append(path)
        done.notices += [f"Some files are not shared, such as {p!r}: {why}." for why, p in failed.items()]
        return done

    def _stage(self, path: str, target: str, room: int) -> tuple[str, Stamp | None] | None:
        """For a copy of a file of the user's, gives that file and its stamp."""
        staged, found = self._wanted[path]
        if staged.kind != "file":
            os.mkdir(target, 0o755) if staged == FOLDER else os.symlink(str(staged.identity), target)
            return None
        status = os.lstat(source := self._tree.contents_of(self._in_tree(path), found))
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError
        # Another owner's file would be read-only in the guest, so it is linked only if it is large.
        if found.change is None and (status.st_uid == os.geteuid() or status.st_size > room):
            with suppress(OSError):
                os.link(source, target, follow_symlinks=False)
                return None
        if found.change is None and status.st_size > room:
            self.is_partial = True
            raise OSError(
                f"they cannot be linked into Cellwall's state folder, and at most {format_size(MAX_COPIED)} "
                "is copied. Set CELLWALL_HOME to a folder on their file system, or put large data in `mounts`"
            )
        try:
            shutil.copyfile(source, target, follow_symlinks=False)
            os.chmod(target, found.mode & 0o777 | (0o600 if found.change is None else 0))
            os.utime(target, ns=(found.mtime, found.mtime))
        except OSError:
            Path(target).unlink(missing_ok=True)
            raise
        return None if found.change else (source, found.stamp)

    @contextmanager
    def offer(self, path: str) -> Iterator[str | None]:
        """The present version of a deferred file, under another name; None if there is none."""
        name, is_there = (
            f"{_INCOMING}/{os.urandom(4).hex()}",
            self._wanted.get(path, (FOLDER,))[0].kind == "file",
        )
        try:
            (self.root / _INCOMING).mkdir(exist_ok=True)
            if is_there:
                self._stage(path, f"{self.root}/{name}", MAX_COPIED)
            yield name if is_there else None
        finally:
            remove_tree(self.root / _INCOMING)
