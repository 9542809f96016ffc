"""Writes one new layer."""

import hashlib
import stat
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import zstandard

from cellwall.roots.disk import WHITEOUT, Bounds
from cellwall.roots.tree import Node

_KINDS = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE, stat.S_IFIFO: tarfile.FIFOTYPE}


class NewLayer:
    def __init__(self, path: Path, bounds: Bounds) -> None:
        self._path = path
        self._bounds = bounds
        self._size = 0
        self._packing: IO[bytes] = zstandard.ZstdCompressor(1).stream_writer(path.open("wb"))

    def write(self, data: bytes) -> None:
        """Raises ValueError."""
        self._size += len(data)
        self._bounds.check(self._size)
        self._packing.write(data)

    def add_member(self, member: tarfile.TarInfo, pieces: Iterable[bytes] = ()) -> None:
        if member.name.rpartition("/")[2].startswith(WHITEOUT):
            raise ValueError(f"no image can hold a file named {member.name!a}")
        self.write(member.tobuf())
        for piece in pieces:
            self.write(piece)
        self.write(bytes(-member.size % tarfile.BLOCKSIZE))

    def add(self, path: str, node: Node, pieces: Iterable[bytes] = ()) -> None:
        member = tarfile.TarInfo(path)
        member.type, member.mode = (
            _KINDS.get(stat.S_IFMT(node.mode), tarfile.REGTYPE),
            stat.S_IMODE(node.mode),
        )
        member.uid, member.gid, member.mtime = node.uid, node.gid, int(node.mtime)
        member.size, member.linkname = node.size, node.target
        self.add_member(member, pieces)

    def close(self) -> Path:
        """Gives its file, which is now named by its SHA-256."""
        self.write(bytes(2 * tarfile.BLOCKSIZE))
        self._packing.close()
        with self._path.open("rb") as file:
            return self._path.rename(self._path.with_name(hashlib.file_digest(file, "sha256").hexdigest()))
