"""Sparse files, packed without their holes so that their size, checksum and copies cost only their data.

The format is a header (magic, version, the file's size), then an offset, a length and data for each extent.
"""

import errno
import os
import struct
from collections.abc import Iterator
from pathlib import Path

_MAGIC, _VERSION = b"CWSPARSE", 1
_HEADER = struct.Struct("!8sHQ")
_EXTENT = struct.Struct("!QQ")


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
    with path.open("wb", buffering=0) as file:
        file.write(_HEADER.pack(_MAGIC, _VERSION, size))
        for start, length in _extents(source, size):
            file.write(_EXTENT.pack(start, length))
            _copy(source, start, length, file.fileno())


def unpack(path: Path, target: int) -> None:
    with path.open("rb", buffering=0) as file:
        try:
            magic, version, size = _HEADER.unpack(file.read(_HEADER.size))
            if magic != _MAGIC or version > _VERSION:
                raise OSError(f"{path.name} has an unknown format")
            os.ftruncate(target, size)
            while header := file.read(_EXTENT.size):
                start, length = _EXTENT.unpack(header)
                os.lseek(target, start, os.SEEK_SET)
                _copy(file.fileno(), file.tell(), length, target)
                file.seek(length, os.SEEK_CUR)
        except struct.error:
            raise OSError(f"{path.name} is cut short") from None
