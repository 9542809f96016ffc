"""The file calls themselves. They run in the file worker, as the kernel's user and in its view."""

import errno
import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from cellwall_guest.protocol import calls, paths
from cellwall_guest.protocol.calls import Call, FileEntry
from cellwall_guest.protocol.shapes import plain

_MAX_LISTED = 100_000


def _describe(name: str, status: os.stat_result) -> FileEntry:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}
    kind = kinds.get(stat.S_IFMT(status.st_mode), "other")
    return FileEntry(name, kind, status.st_size, status.st_mtime)


def _stat(path: str) -> FileEntry:
    return _describe(os.path.basename(path), os.stat(path))


def _list(path: str) -> list[FileEntry]:
    with os.scandir(path) as entries:
        found = [
            _describe(each.name, each.stat(follow_symlinks=False)) for each in islice(entries, _MAX_LISTED)
        ]
    return sorted(found, key=lambda each: each.name)


def _read(path: str, offset: int, size: int) -> bytes:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return os.pread(fd, min(size, calls.MAX_DATA), offset)
    finally:
        os.close(fd)


def _write(path: str, upload: str, offset: int, last: bool, data: bytes) -> None:
    """The file appears whole, with the last piece."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = os.path.join(os.path.dirname(path), paths.UPLOAD_PREFIX + upload)
    try:
        with open(draft, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        if last:
            os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _remove(path: str) -> None:
    (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)


def _rename(path: str, target: str) -> None:
    os.lstat(path)
    target = os.path.join(paths.WORKSPACE, target)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(path, target)


_OPERATIONS: dict[type[Call[Any]], Callable[..., object]] = {
    calls.StatFile: _stat,
    calls.ListFolder: _list,
    calls.ReadFile: _read,
    calls.WriteFile: _write,
    calls.RemoveFile: _remove,
    calls.RenameFile: _rename,
    calls.MakeFolder: lambda path: os.makedirs(path, exist_ok=True),
}


def perform(call: Call[Any]) -> object:
    arguments = plain(call)
    return _OPERATIONS[type(call)](**arguments | {"path": os.path.join(paths.WORKSPACE, arguments["path"])})
