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
    return FileEntry(name, kind, status.st_size, status.st_mtime, stat.S_IMODE(status.st_mode))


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
        if stat.S_IFMT(os.fstat(fd).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
            raise OSError(errno.EINVAL, "Not a regular file")
        return os.pread(fd, min(size, calls.MAX_DATA), offset)
    finally:
        os.close(fd)


def _make_parents(path: str) -> None:
    with suppress(FileExistsError):  # A file is in the way, and the next step says so.
        os.makedirs(os.path.dirname(path), exist_ok=True)


def _writable(path: str) -> os.stat_result | None:
    """Raises what an ordinary write would. None if there is no such file yet."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not os.access(path, os.W_OK):
        code = errno.EROFS if os.statvfs(path).f_flag & os.ST_RDONLY else errno.EACCES
        raise OSError(code, os.strerror(code))
    return status


def _write(path: str, upload: str, offset: int, last: bool, mode: int | None, data: bytes) -> None:
    """Acts as an ordinary write does, except that the file appears whole, with the last piece."""
    _make_parents(path := os.path.realpath(path))
    before, folder = _writable(path), os.path.dirname(path)
    # A device, a file with another name or one in a closed folder cannot be replaced, so it is filled.
    is_filled = before is not None and not (
        stat.S_ISREG(before.st_mode) and before.st_nlink < 2 and os.access(folder, os.W_OK)
    )
    draft = os.path.join("/tmp" if is_filled else folder, paths.UPLOAD_PREFIX + upload)
    try:
        with open(draft, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        if last and is_filled:
            # The flag refuses a pipe with no reader.
            with open(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK), "wb") as target:
                with open(draft, "rb") as source:
                    shutil.copyfileobj(source, target)
                if mode is not None:
                    os.chmod(path, mode)
            os.unlink(draft)
        elif last:
            if mode is not None or before is not None:
                os.chmod(draft, stat.S_IMODE(before.st_mode) if before and mode is None else mode or 0)
            os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _remove(path: str) -> None:
    (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)


def _rename(path: str, target: str) -> None:
    os.lstat(path)
    target = os.path.join(paths.START, target)
    _make_parents(target)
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
    del arguments["user"]
    return _OPERATIONS[type(call)](**arguments | {"path": os.path.join(paths.START, arguments["path"])})
