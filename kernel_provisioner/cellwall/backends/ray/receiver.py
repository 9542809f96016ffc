"""A node's copy of one of the caller's folders, built from the cache and from verified bytes."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cellwall.backends.ray.listing import Entry, Listing
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import sync_path
from cellwall_guest.linux import sync_file_system

_FEW = 20


class Piece(NamedTuple):
    """The next `size` bytes of a batch. A file's last piece has its digest."""

    path: str
    size: int
    digest: str | None


class Change(NamedTuple):
    removed: list[str] | None  # None when `entries` are the whole tree.
    entries: Listing
    digests: dict[str, str]


def digest_of(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: str, entry: Entry) -> None:
    os.chmod(path, entry.mode)
    os.utime(path, ns=(entry.modified, entry.modified))


class Receiver:
    """`change`, then `put` until every wanted file has come, then `settle`; and so again for each change.

    The files of an `editable` tree are copies rather than links, and an edit is written into the same
    file, as it was at the caller's: gVisor cannot save a sandbox whose open file was replaced.
    """

    def __init__(self, objects: Path, root: Path, *, editable: bool) -> None:
        self._objects = objects
        self._root = root
        self._editable = editable
        self._scratch = root.with_name(f"{root.name}.incoming")
        self._present: Listing = {}
        self._wanted: Listing = {}
        self._received: list[tuple[str, str]] = []
        self._hash = hashlib.sha256()
        for folder in (root, self._scratch):
            folder.mkdir(parents=True)
            folder.chmod(0o755)

    def change(self, change: Change, distrust_cache: bool) -> list[str]:
        """Do all that needs no bytes from the caller. Gives the files that do."""
        self._wanted, self._hash = {}, hashlib.sha256()
        Path(self._incoming).unlink(missing_ok=True)
        removed = self._present.keys() - change.entries.keys() if change.removed is None else change.removed
        for path in sorted(removed, reverse=True):
            self._remove(path)
        for path, entry in change.entries.items():
            target = f"{self._root}/{path}"
            if self._present.get(path) == entry:
                continue
            if entry.kind == "file":
                if not self._take_cached(path, entry, change.digests[path], distrust_cache):
                    self._wanted[path] = entry
            else:
                self._remove(path)
                if entry.kind == "link":
                    os.symlink(entry.target, target)
                else:
                    os.mkdir(target)
                    os.chmod(target, 0o755)
                self._present[path] = entry
        return list(self._wanted)

    def _remove(self, path: str) -> None:
        if (entry := self._present.pop(path, None)) is not None:
            (os.rmdir if entry.kind == "folder" else os.unlink)(f"{self._root}/{path}")

    def _take_cached(self, path: str, entry: Entry, digest: str, distrust: bool) -> bool:
        cached = f"{self._objects}/{digest}"
        with suppress(FileNotFoundError):
            if os.stat(cached).st_size == entry.size and not (distrust and digest_of(cached) != digest):
                self._place(cached, path, entry)
                return True
            os.unlink(cached)
        return False

    def _place(self, source: str, path: str, entry: Entry) -> None:
        target, old, status = f"{self._root}/{path}", self._present.get(path), os.stat(source)
        if self._editable and old is not None and old.inode == entry.inode:
            os.chmod(target, 0o600)
        else:
            self._remove(path)
            # Links share a mode and a time, so only a file with the same ones can be one.
            if not self._editable and (status.st_mode & 0o777, status.st_mtime_ns) == (
                entry.mode,
                entry.modified,
            ):
                with suppress(OSError):
                    os.link(source, target)
                    self._present[path] = entry
                    return
        with (
            open(source, "rb") as original,
            open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as copy,
        ):
            self._present[path] = entry._replace(size=-1)
            shutil.copyfileobj(original, copy, 1 << 20)
            copy.truncate()
            os.fchmod(original.fileno(), status.st_mode)  # Clean-up goes by the change time.
        _stamp(target, entry)
        self._present[path] = entry

    @property
    def _incoming(self) -> str:
        return f"{self._scratch}/{len(self._received)}"

    def put(self, pieces: list[Piece], data: bytes) -> None:
        rest = memoryview(data)
        for path, size, digest in pieces:
            block, rest = rest[:size], rest[size:]
            self._hash.update(block)
            with open(incoming := self._incoming, "ab") as file:
                file.write(block)
            if digest is None:
                continue
            found, self._hash = self._hash.hexdigest(), hashlib.sha256()
            if found != digest:
                raise SandboxError(
                    ErrorCode.BACKEND_UNAVAILABLE, f"{path!r} failed its checksum when it reached the node."
                )
            entry = self._wanted.pop(path)
            _stamp(incoming, entry)
            self._received.append((digest, incoming))
            self._place(incoming, path, entry)

    def settle(self) -> None:
        """Put what came into the cache."""
        received, self._received = self._received, []
        keep(self._objects, received)
        for _, path in received:
            os.unlink(path)


def keep(objects: Path, files: list[tuple[str, str]]) -> None:
    """Link files into the cache by digest, once they are on the disk: later trees trust a name."""
    if len(files) > _FEW:
        sync_file_system(objects)
    for digest, path in files:
        if len(files) <= _FEW:
            sync_path(Path(path))
        with suppress(FileExistsError):
            os.link(path, f"{objects}/{digest}")
