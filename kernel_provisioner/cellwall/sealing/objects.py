"""Writes an image's files, keeping each content once."""

import errno
import hashlib
import os
import shutil
import struct
from contextlib import suppress
from pathlib import Path

from cellwall.sealing.contents import HostFile, MadeFile

# One content is one file with one time, so all files get this time, and bytecode is told so.
_TIME = 1_700_000_000
_BLOCK = 1 << 20
_BYTECODE_STAMP = struct.Struct("<III")


def source_of(bytecode: str) -> str:
    cache, name = os.path.split(bytecode)
    return f"{os.path.dirname(cache)}/{name.partition('.')[0]}.py"


class Objects:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)

    def link(self, name: str, target: str) -> bool:
        """Put a stored object at `target`; False if the store lacks it."""
        try:
            os.link(f"{self._folder}/{name}", target)
        except FileNotFoundError:
            return False
        except OSError as error:
            if error.errno != errno.EMLINK:
                raise
            shutil.copy2(f"{self._folder}/{name}", target)
        return True

    def write(self, entry: HostFile | MadeFile, source: HostFile | None, target: str) -> tuple[str, bool]:
        """Put a file at `target`. Gives its object's name, and whether the store lacks that object.

        `source` is the module that a bytecode file was compiled from.
        """
        if isinstance(entry, MadeFile):
            return self._write(entry.data, None, entry.executable, target)
        if entry.is_stored:
            with suppress(OSError):
                return self._share(entry, target)
        fd = os.open(entry.path, os.O_RDONLY)
        try:
            whole = entry.status.st_size < _BLOCK
            data = os.read(fd, entry.status.st_size if whole else _BLOCK)
            if source is not None:
                size = source.status.st_size & 0xFFFFFFFF
                if data[4:16] == _BYTECODE_STAMP.pack(0, int(source.status.st_mtime) & 0xFFFFFFFF, size):
                    data = data[:4] + _BYTECODE_STAMP.pack(0, _TIME, size) + data[16:]
            return self._write(data, None if whole else fd, bool(entry.status.st_mode & 0o100), target)
        finally:
            os.close(fd)

    def _share(self, entry: HostFile, target: str) -> tuple[str, bool]:
        """Its bytecode is not checked against a time."""
        is_executable = bool(entry.status.st_mode & 0o100)
        with open(entry.path, "rb", buffering=0) as file:
            digest = hashlib.file_digest(file, "sha256")
            if self.link(name := digest.hexdigest() + "x" * is_executable, target):
                return name, False
            os.chmod(file.fileno(), 0o555 if is_executable else 0o444)
            os.utime(file.fileno(), (_TIME, _TIME))
        os.link(entry.path, target)
        return name, True

    def _write(self, data: bytes, rest: int | None, executable: bool, target: str) -> tuple[str, bool]:
        digest = hashlib.sha256(data)
        suffix = "x" if executable else ""
        if rest is None and self.link(digest.hexdigest() + suffix, target):
            return digest.hexdigest() + suffix, False
        fd = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o555 if executable else 0o444)
        try:
            while data:
                while data:
                    data = data[os.write(fd, data) :]
                if rest is not None:
                    digest.update(data := os.read(rest, _BLOCK))
            os.utime(fd, (_TIME, _TIME))
        finally:
            os.close(fd)
        name = digest.hexdigest() + suffix
        if rest is not None and os.path.exists(f"{self._folder}/{name}"):
            os.unlink(target)
            return name, not self.link(name, target)
        return name, True

    def adopt(self, name: str, path: str) -> None:
        """Store a written file. Call this once it is on the disk: later images trust an object's name."""
        with suppress(FileExistsError):
            os.link(path, f"{self._folder}/{name}")
