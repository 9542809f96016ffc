"""Notices writes to the layer, through inotify.

A write through a memory map gives no event, and in gVisor leaves the file's times as they were. Such a
file's change time is renewed when it is closed, or when its checksum differs while it is mapped.
"""

import os
import stat
import struct
import zlib
from contextlib import suppress

from cellwall_guest import linux
from cellwall_guest.agent.processes import mapped_files
from cellwall_guest.agent.roots import roots

_CLOSE_WRITE, _OPEN, _OVERFLOW, _IS_FOLDER = 0x8, 0x20, 0x4000, 0x40000000
_MOVED_TO, _CREATED = 0x80, 0x100
_CHANGES = 0x3C6  # Written, attributes set, moved from or to, created, deleted.
_EVENT = struct.Struct("iIII")
_MAX_SUMMED = 256 << 20


class MappedWrites:
    def __init__(self) -> None:
        self._events = linux.inotify_init()
        self.events: int | None = self._events
        self._folders: dict[int, str] = {}
        self._checksums: dict[str, int] = {}
        self._may_be_mapped = self._has_changed = False

    def begin_scan(self) -> None:
        self._has_changed = False

    def has_news(self) -> bool:
        return self._has_changed or self._may_be_mapped or bool(self._checksums)

    def watch(self, folder: str) -> None:
        try:
            watch = linux.inotify_watch(
                self._events, f"{roots.upper}/{folder}", _CHANGES | _CLOSE_WRITE | _OPEN
            )
        except OSError:
            self._has_changed = True
            return
        # What was opened in a new folder so far went unseen.
        self._may_be_mapped |= bool(folder) and watch not in self._folders
        self._folders[watch] = folder

    def watch_scratch(self, path: str) -> None:
        linux.inotify_watch(self._events, path, _CLOSE_WRITE | _MOVED_TO | _CREATED)

    def take_events(self) -> None:
        closed = set()
        with suppress(BlockingIOError):
            while data := os.read(self._events, 1 << 16):
                offset = 0
                while offset < len(data):
                    watch, mask, _, size = _EVENT.unpack_from(data, offset)
                    offset += _EVENT.size + size
                    self._may_be_mapped |= mask & (_OPEN | _IS_FOLDER) == _OPEN or bool(mask & _OVERFLOW)
                    self._has_changed |= mask != _OPEN | _IS_FOLDER
                    if mask & _CLOSE_WRITE and watch in self._folders:
                        closed.add(
                            self._folders[watch] + os.fsdecode(data[offset - size : offset].rstrip(b"\0"))
                        )
        for path in closed:
            _renew(path)

    def check_mapped(self) -> None:
        """Reading every process's maps is slow, so it waits for a sign that there may be one."""
        if self._may_be_mapped or self._checksums:
            before, self._checksums, self._may_be_mapped = self._checksums, {}, False
            for path in roots.within(mapped_files(writable=True)):
                with suppress(OSError):
                    self._checksums[path] = _checksum(path)
                    if self._checksums[path] != before.get(path):
                        _renew(path)


def _checksum(path: str) -> int:
    total = 0
    fd = os.open(f"{roots.upper}/{path}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    with open(fd, "rb", buffering=0) as file:
        if (size := os.fstat(file.fileno()).st_size) <= _MAX_SUMMED:
            for _ in range(0, size, 1 << 20):
                total = zlib.crc32(file.read(1 << 20), total)
    return total


def _renew(path: str) -> None:
    with suppress(OSError):
        if stat.S_ISREG((status := os.lstat(f"{roots.upper}/{path}")).st_mode):
            os.chmod(f"{roots.upper}/{path}", stat.S_IMODE(status.st_mode))
