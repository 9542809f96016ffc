"""Sparse files, packed without their holes so that their size, checksum and copies cost only their data.

The format is a header (magic, version, the file's size), then an offset, a length and data for each extent.
Since version 2 the offsets and lengths come together, after their number, and the data begins on a page's
boundary. A page of the guest is then a page of the file, which snapshots can share.
"""

import errno
import os
import struct
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

_MAGIC, _VERSION = b"CWSPARSE", 2
_HEADER = struct.Struct("!8sHQ")
_EXTENT = struct.Struct("!QQ")
_COUNT = struct.Struct("!Q")
_PAGE = 4096


def _extents(fd: int, size: int) -> Iterator[tuple[int, int]]:
    end = 0
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        end = os.lseek(fd, start, os.SEEK_HOLE)
        yield start, end - start


def _copy(source: int, offset: int, length: int, target: int) -> None:
    while length:
        if not (sent := os.sendfile(target, source, offset, length)):
            raise OSError("a saved file is cut short")
        offset, length = offset + sent, length - sent


def pack(source: int, path: Path) -> None:
    size = os.fstat(source).st_size
    found = list(_extents(source, size))
    table = _HEADER.pack(_MAGIC, _VERSION, size) + _COUNT.pack(len(found))
    table += b"".join(_EXTENT.pack(*each) for each in found)
    with path.open("wb") as file:
        file.write(table + bytes(-len(table) % _PAGE))
        file.flush()
        for start, length in found:
            _copy(source, start, length, file.fileno())


def _table(file: FileIO, version: int) -> Iterator[tuple[int, int]]:
    """The extents. As each is given, the file's position is at its data."""
    if version == 1:
        while header := file.read(_EXTENT.size):
            yield _EXTENT.unpack(header)
    else:
        (count,) = _COUNT.unpack(file.read(_COUNT.size))
        table = [_EXTENT.unpack(file.read(_EXTENT.size)) for _ in range(count)]
        file.seek(-file.tell() % _PAGE, os.SEEK_CUR)
        yield from table


def unpack(path: Path, target: int) -> None:
    with path.open("rb", buffering=0) as file:
        try:
            magic, version, size = _HEADER.unpack(file.read(_HEADER.size))
            if magic != _MAGIC or version > _VERSION:
                raise OSError(f"{path.name} has an unknown format")
            os.ftruncate(target, size)
            for start, length in _table(file, version):
                os.lseek(target, start, os.SEEK_SET)
                _copy(file.fileno(), file.tell(), length, target)
                file.seek(length, os.SEEK_CUR)
        except struct.error:
            raise OSError(f"{path.name} is cut short") from None
