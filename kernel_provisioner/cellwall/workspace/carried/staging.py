"""The read-only tree beneath `/workspace`: links to, or copies of, the files that may be shared.

A hard link costs nothing, shows an edit at once, and keeps a deleted file for a checkpoint. A file on
another file system, or of another owner, is copied.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cellwall.model.credentials import KEY_FILE_SIZE, holds_key, may_hold_key
from cellwall.model.units import format_size
from cellwall.store.disk import remove_tree
from cellwall.store.ledger import FileStamp
from cellwall.workspace.carried.survey import FOLDER, Node, Survey, stamp_of, survey
from cellwall.workspace.rules.sharing import Rules
from cellwall_guest.protocol import paths

MAX_COPIED = 1 << 30
_INCOMING = ".cellwall-incoming"
_STALE = Node("file", -1)


@dataclass
class Applied:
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


class Staging:
    """`root` is empty, or holds the inputs of a checkpoint."""

    def __init__(self, folder: Path, root: Path, rules: Rules, state: Path) -> None:
        self.folder = folder
        self.root = root
        self.rules = rules
        self.staged: dict[str, Node] = {}
        self.deferred: set[str] = set()  # Out of date, but in use in the guest.
        self._state = state
        self._copies: dict[str, FileStamp] = {}
        self._survey: Survey | None = None
        self._lacks_room = False
        self._take_stock("")

    def source_of(self, path: str) -> str:
        return f"{self.folder}/{path}"

    def _is_withheld(self, source: str, status: os.stat_result) -> bool:
        if not may_hold_key(source, status.st_mode, status.st_size):
            return False
        with open(source, "rb") as file:
            return holds_key(file.read(KEY_FILE_SIZE))

    def _look(self) -> Survey:
        return survey(self.folder, self.rules, self._state)

    def _take_stock(self, below: str) -> None:
        for entry in os.scandir(self.root / below):
            if (path := os.path.join(below, entry.name)) == paths.LINKED:
                continue
            if entry.is_symlink():
                self.staged[path] = Node("link", os.readlink(entry.path))
            elif entry.is_dir():
                self.staged[path] = FOLDER
                self._take_stock(path)
            else:
                kept, original = stamp_of(entry.path), stamp_of(self.source_of(path))
                same = kept is not None and original is not None and kept[1:] == original[1:]
                self.staged[path] = Node("file", original[0]) if original and same else _STALE
                if original and same and kept != original:
                    self._copies[path] = original

    def is_stale(self) -> bool:
        return (
            self._survey is None or bool(self.deferred) or self._survey.is_stale() or any(self._old_copies())
        )

    def _old_copies(self) -> Iterator[str]:
        return (path for path, stamp in self._copies.items() if stamp_of(self.source_of(path)) != stamp)

    def outdated(self) -> list[str]:
        """Look at the folder again, and give the staged paths that must go or be replaced."""
        self._survey = self._look()
        for path in list(self._old_copies()):
            self.staged[path] = _STALE
        return [path for path, node in self.staged.items() if self._survey.wanted.get(path) != node]

    def apply(self, outdated: list[str], held: Collection[str]) -> Applied:
        """Make the tree match the last look, but for the `held` paths."""
        assert self._survey is not None
        applied = Applied(notices=list(self._survey.notices))
        self.deferred = set(held).intersection(outdated)
        for path in sorted(set(outdated) - self.deferred, reverse=True):
            try:
                (os.rmdir if self.staged[path] == FOLDER else os.unlink)(self.root / path)
            except OSError:
                self.deferred.add(path)
                continue
            del self.staged[path]
            self._copies.pop(path, None)
            applied.removed.append(path)
        room = MAX_COPIED - sum(stamp[1] for stamp in self._copies.values())
        failed: dict[str, str] = {}
        for path, node in self._survey.wanted.items():
            if path in self.staged or self.staged.get(os.path.dirname(path), FOLDER) != FOLDER:
                continue
            try:
                if self._stage(path, node, f"{self.root}/{path}", room):
                    room -= self._copies[path][1] if path in self._copies else 0
                    self.staged[path] = node
                    applied.added.append(path)
            except FileNotFoundError:
                continue
            except OSError as error:
                failed.setdefault(error.strerror or str(error), path)
        applied.notices += [f"Some files are not shared, such as {p!r}: {why}." for why, p in failed.items()]
        return applied

    def _stage(self, path: str, node: Node, target: str, room: int) -> bool:
        if node == FOLDER:
            os.mkdir(target, 0o755)
        elif node.kind == "link":
            os.symlink(str(node.identity), target)
        else:
            source = self.source_of(path)
            status = os.lstat(source)
            if not stat.S_ISREG(status.st_mode) or self._is_withheld(source, status):
                return False
            # Another owner's file would be read-only in the guest, so it is linked only if it is large.
            if status.st_uid == os.geteuid() or status.st_size > room:
                with suppress(OSError):
                    os.link(source, target, follow_symlinks=False)
                    return True
            self._copy(source, status, target, room)
            self._copies[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
        return True

    def _copy(self, source: str, status: os.stat_result, target: str, room: int) -> None:
        if status.st_size > room:
            self._lacks_room = True
            raise OSError(
                f"they cannot be linked into {self._state}, and at most {format_size(MAX_COPIED)} is copied. "
                "Set CELLWALL_HOME to a folder on the notebook's file system, or put large data in `mounts`"
            )
        try:
            shutil.copyfile(source, target, follow_symlinks=False)
            os.chmod(target, status.st_mode & 0o777 | 0o600)
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        except OSError:
            Path(target).unlink(missing_ok=True)
            raise

    def host_stamp(self, path: str) -> FileStamp | None:
        """The state of the host's file, if it is one that is shared."""
        node = self._survey.wanted.get(path) if self._survey else None
        return (
            stamp_of(self.source_of(path)) if node and node.kind == "file" and path in self.staged else None
        )

    @contextmanager
    def offer(self, path: str) -> Iterator[str | None]:
        """The host's present version of a deferred file, under another name; None if there is none."""
        name = f"{_INCOMING}/{os.urandom(4).hex()}"
        copied = self._copies.get(path)
        try:
            (self.root / _INCOMING).mkdir(exist_ok=True)
            shared = self.host_stamp(path) and self._stage(path, _STALE, f"{self.root}/{name}", MAX_COPIED)
            yield name if shared else None
        finally:
            self._copies.pop(path, None)
            self._copies.update({path: copied} if copied else {})
            remove_tree(self.root / _INCOMING)

    @property
    def is_partial(self) -> bool:
        """Whether a limit left something out."""
        return self._lacks_room or (self._survey is not None and self._survey.is_cut_short)

    def file_count(self) -> int:
        return sum(node.kind == "file" for node in self.staged.values())
