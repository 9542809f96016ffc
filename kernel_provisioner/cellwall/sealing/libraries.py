"""Finds the shared libraries that programs link, by reading their headers. Nothing found is run."""

import mmap
import os
import shutil
import struct
import subprocess
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_LOAD, _DYNAMIC, _INTERPRETER = 1, 2, 3
_NEEDED, _STRINGS, _RPATH, _RUNPATH = 1, 5, 15, 29


@dataclass
class Linkage:
    loader: str | None = None
    needed: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)


def read_linkage(path: str) -> Linkage | None:
    """None unless this is a 64-bit little-endian ELF file, the only kind that gVisor runs."""
    try:
        with open(path, "rb") as file:
            if file.read(6) != b"\x7fELF\x02\x01":
                return None
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                return _parse(data, os.path.dirname(path))
    except (OSError, struct.error, StopIteration, KeyError, OverflowError, ValueError):
        return None


def is_library(path: str) -> bool:
    """A hostile program may name any file of the host's as one."""
    real = os.path.realpath(path) if path.startswith("/") else ""
    return ".so" in os.path.basename(real) and os.path.isfile(real) and read_linkage(real) is not None


def _parse(data: mmap.mmap, origin: str) -> Linkage:
    def text(offset: int) -> str:
        return os.fsdecode(data[offset : data.find(b"\0", offset)])

    (table,) = struct.unpack_from("<Q", data, 32)
    step, count = struct.unpack_from("<HH", data, 54)
    segments = [struct.unpack_from("<I4xQQ8xQ", data, table + step * index) for index in range(count)]
    linkage = Linkage()
    for kind, offset, _, size in segments:
        if kind == _INTERPRETER:
            linkage.loader = text(offset)
        elif kind == _DYNAMIC and size:
            tags = list(struct.iter_unpack("<qQ", data[offset : offset + size // 16 * 16]))
            address = dict(tags)[_STRINGS]
            strings = next(
                start + address - base
                for each, start, base, length in segments
                if each == _LOAD and base <= address < base + length
            )
            for tag, value in tags:
                if tag == _NEEDED:
                    linkage.needed.append(text(strings + value))
                elif tag in (_RPATH, _RUNPATH):
                    folders = text(strings + value).replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
                    linkage.search += folders.split(":")
    return linkage


class Libraries:
    """The dynamic loader's search, as far as sealing needs it."""

    def __init__(self) -> None:
        self._from_variable = [each for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
        self.variable_needed: list[str] = []
        self._cache: dict[str, list[str]] = {}
        if ldconfig := shutil.which("ldconfig", path=SYSTEM_PATH):
            listing = subprocess.run([ldconfig, "-p"], capture_output=True, check=False).stdout
            for line in os.fsdecode(listing).splitlines():
                if " => " in line:
                    self._cache.setdefault(line.split()[0], []).append(line.split(" => ")[1])

    def needed_by(self, files: Iterable[str], but: Collection[str]) -> list[str]:
        """The system's libraries that these link, and those that they link in turn."""
        pending = list(files)
        found: dict[str, str | None] = dict.fromkeys([*but, *map(os.path.basename, pending)])
        while pending:
            linkage = read_linkage(pending.pop())
            for name in linkage.needed if linkage else ():
                if name not in found and not name.startswith(("ld-", "libpython")):
                    found[name] = path = next(filter(is_library, self._cache.get(name, ())), None)
                    pending += filter(None, [path])
        return list(filter(None, found.values()))

    def find(self, name: str, search: list[str]) -> str | None:
        usual = [os.path.join(folder, name) for folder in search] + self._cache.get(name, [])
        usual += [os.path.join(folder, name) for folder in ("/lib64", "/usr/lib64", "/lib", "/usr/lib")]
        for path in usual:
            if is_library(path):
                return path
        for folder in self._from_variable:
            if is_library(path := os.path.join(folder, name)):
                if folder not in self.variable_needed:
                    self.variable_needed.append(folder)
                return path
        return None
