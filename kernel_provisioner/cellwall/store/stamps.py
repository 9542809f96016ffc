"""Tells one state of a host's file from another, without reading it."""

import errno
import os
import stat
import time
from pathlib import Path
from typing import Any, NamedTuple

SETTLED = 2 * 10**9  # A file that is younger could change again, and keep its time.


class Stamp(NamedTuple):
    inode: int
    size: int
    mtime: int  # In nanoseconds.
    mode: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


def stamp_from(status: os.stat_result) -> Stamp:
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)


def stored_stamp(fields: Any) -> Stamp | None:
    return Stamp(*fields) if fields else None


def stamp_of(path: str | Path, folder: int | None = None) -> Stamp | None:
    try:
        return stamp_from(os.lstat(path, dir_fd=folder))
    except OSError:
        return None


def settled_stamp(path: str) -> Stamp | None:
    """None for something so new that another change could still leave the same time on it."""
    stamp = stamp_of(path)
    if stamp is None:
        return None
    tick = 2 * 10**9 if stamp.mtime % 10**9 == 0 else 20 * 10**6
    return None if 0 <= time.time_ns() - stamp.mtime < tick else stamp


def is_unedited(now: Stamp | None, before: Stamp | None) -> bool:
    """A new mode is no edit, and nor is a change to what a folder holds."""
    if now is None or before is None:
        return now is before
    return now[:3] == before[:3] or (now.is_folder and before.is_folder)


class pinned:  # A class, since a generator would cost as much again as its system calls.
    """Gives a path that stays on this very file, which was reached through no link, and its status."""

    __slots__ = ("_fd", "_path")

    def __init__(self, path: str) -> None:
        self._path = path

    def __enter__(self) -> tuple[str, os.stat_result]:
        self._fd = fd = os.open(self._path, os.O_PATH | os.O_NOFOLLOW)
        try:
            if os.readlink(pin := f"/proc/self/fd/{fd}") != self._path:
                raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
            return pin, os.fstat(fd)
        except BaseException:
            os.close(fd)
            raise

    def __exit__(self, *problem: object) -> None:
        os.close(self._fd)


def pinned_stamp(path: str) -> Stamp | None:
    """None also if a link lies on the way to it."""
    if not os.access(path, os.F_OK, follow_symlinks=False):  # The usual case, and cheaper than an error.
        return None
    try:
        with pinned(path) as (_, status):
            return stamp_from(status)
    except OSError:
        return None
