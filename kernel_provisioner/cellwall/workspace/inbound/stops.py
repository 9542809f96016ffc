"""Stops a cell at a file that it must not use until a person has chosen, or that another kernel writes."""

import errno
import fcntl
import os
import shlex
import struct
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cellwall.model.grants import READ, Wish
from cellwall.workspace.inbound.tree import Found, Tree, below_of, is_cache, users_identity
from cellwall.workspace.rules import kinds

_MOST = 20
_RANGE = struct.Struct("hhqqi4x")
_GET_LOCK, _SET_LOCK = 36, 37  # Of an open file, and not of a process.


class Stop(NamedTuple):
    why: str  # Half a sentence.
    advice: str
    wish: Wish | None = None


class Stopped(PermissionError):
    def __init__(self, path: str, stop: Stop) -> None:
        super().__init__(errno.EACCES, os.strerror(errno.EACCES))
        self.path, self.stop = path, stop


class Stops:
    def __init__(self, tree: Tree) -> None:
        self.met: dict[str, Stop] = {}  # By path, since they were last taken.
        self.trusted: Collection[
            str
        ] = ()  # Notebooks whose pending changes a person has let this kernel use.
        self._tree = tree
        self._locks: tuple[Path, int] | None = None
        self._held: set[str] = set()

    def take(self) -> list[Stop]:
        met, self.met = self.met, {}
        return list(met.values())

    def stop(self, path: str, stop: Stop) -> OSError:
        if len(self.met) < _MOST:
            self.met.setdefault(path, stop)
        return Stopped(path, stop)

    def against(self, path: str, found: Found, *, is_read: bool = True) -> Stop | None:
        if found.change is None or is_cache(below := below_of(path)):
            return None
        tree = self._tree
        assert tree.shared is not None
        if found.is_conflict:
            typed = shlex.quote(tree.shared.host_path(below)) if below.isprintable() else "PATH"
            return Stop(
                f"{below[:200]!r} was changed both by a cell and on the host",
                f"Choose in JupyterLab's Changes, or in the project run `cellwall changes apply {typed}` "
                f"for the cell's version or `cellwall changes discard {typed}` for yours. The other one "
                "is kept as an artifact.",
            )
        author = tree.shared.log.authors[found.change.by]
        if not is_read or author.sandbox == tree.me.sandbox:
            return None
        if author.reach not in ("", tree.me.reach):
            what = "a kernel with other `mounts`, `env` or `secrets`"
        elif not author.has_notebook_of(tree.me) and kinds.is_code(below, found.mode if found.is_file else 0):
            what = "another notebook, and it is code"
        else:
            return None
        if (subject := author.notebook or str(tree.shared.root)) in self.trusted:
            return None
        advice = "Allow the request, or read the file with `cellwall changes diff` and apply it."
        return Stop(f"{below[:200]!r} was left pending by {what}", advice, Wish(READ, subject, True))

    def check(self, path: str, found: Found, *, is_read: bool = True) -> None:
        if stop := self.against(path, found, is_read=is_read):
            raise self.stop(path, stop)

    def check_writers(self, path: str, *, holds: bool) -> None:
        """With `holds`, no other kernel may write it until `release`.

        A program that updates a file in place relies on locks, and those do not reach another sandbox.
        """
        if path in self._held or is_cache(path):
            return
        try:
            answer = self._lock(path, _SET_LOCK if holds else _GET_LOCK, fcntl.F_WRLCK)
            is_taken = not holds and _RANGE.unpack(answer)[0] != fcntl.F_UNLCK
        except (BlockingIOError, PermissionError):
            is_taken = True
        if is_taken:
            why = f"Another kernel has {below_of(path)[:200]!r} open and is writing it"
            raise self.stop(path, Stop(why, "Close it there, or shut that kernel down."))
        if holds:
            self._held.add(path)

    def release(self, paths: Collection[str]) -> None:
        for path in self._held.intersection(paths):
            self._held.remove(path)
            with suppress(OSError):
                self._lock(path, _SET_LOCK, fcntl.F_UNLCK)

    def release_all_but(self, paths: Collection[str]) -> None:
        self.release(self._held.difference(paths))

    def _lock(self, path: str, command: int, kind: int) -> bytes:
        assert self._tree.shared is not None
        folder = self._tree.shared.log.folder
        if self._locks is None or self._locks[0] != folder:
            if self._locks is not None:
                os.close(self._locks[1])
            self._locks = folder, os.open(folder / "writers", os.O_RDWR | os.O_CREAT, 0o600)
        return fcntl.fcntl(self._locks[1], command, _RANGE.pack(kind, 0, users_identity(path, 0), 1, 0))
