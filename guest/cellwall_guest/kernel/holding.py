"""What the interpreter holds in the host's file system, besides the files that cells have opened.

*Marks* are two files that it never closes. When the host sees one closed, the process is dying, so the other
files that are closed from then on may be cut.

gVisor cannot save a process that holds one of the host's files by a name that is gone. So before a snapshot,
each such file is taken up again under the name that the host gives it in `paths.HELD_PLACE`.
"""

import ctypes
import fcntl
import mmap
import os
import resource
from contextlib import suppress

from cellwall_guest.protocol import paths

_MAP_FIXED = 0x10
_HIGHEST_MARK = 1023
_marks: list[int] = []


def hold_marks() -> None:
    """One has a low number and one a high, so one is the first to be closed in either order."""
    if _marks or not os.path.isdir(paths.HELD_PLACE):
        return
    with suppress(OSError):
        low, high = (os.open(f"{paths.HELD_PLACE}/{name}", os.O_RDONLY) for name in paths.HELD_MARKS)
        number = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1, _HIGHEST_MARK)
        _marks.extend((low, fcntl.fcntl(high, fcntl.F_DUPFD_CLOEXEC, number)))
        os.close(high)
        os.register_at_fork(after_in_child=_drop_marks)


def _drop_marks() -> None:
    for fd in _marks:
        with suppress(OSError):
            os.close(fd)
    _marks[:] = [-1]


def let_go() -> None:
    names = {}
    for name in os.listdir(paths.HELD_PLACE):
        with suppress(OSError):
            status = os.stat(path := f"{paths.HELD_PLACE}/{name}")
            names[status.st_dev, status.st_ino] = path
    no_folder = f"{paths.HELD_PLACE}/{paths.HELD_FOLDER}"
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # The listing's own descriptor is among them, and is closed by now.
            status, known_as = os.fstat(fd), os.readlink(f"/proc/self/fd/{fd}")
            is_lost_folder = os.path.isdir(fd) and not os.path.isdir(known_as)
            path = no_folder if is_lost_folder else names.get((status.st_dev, status.st_ino), known_as)
            if path != known_as:
                reopen(fd, path)
    if names:
        _map_again(names)
    if not os.path.isdir(os.readlink("/proc/self/cwd")):
        os.chdir(no_folder)


def reopen(fd: int, path: str) -> None:
    """Make a descriptor one of another file, at the same place in it."""
    other = os.open(path, fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND))
    try:
        if not os.path.isdir(other):
            os.lseek(other, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(other, fd, inheritable=os.get_inheritable(fd))
    finally:
        os.close(other)


def _map_again(names: dict[tuple[int, int], str]) -> None:
    # PyDLL keeps the interpreter's lock, so no other Python thread meets a half-replaced mapping.
    map_at = ctypes.PyDLL(None).mmap
    map_at.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(None, 5) for line in maps if "/" in line]
    for span, rights, offset, device, inode, known_as in rows:
        path = names.get((os.makedev(*(int(each, 16) for each in device.split(":"))), int(inode)), known_as)
        if path == known_as:
            continue
        start, end = (int(each, 16) for each in span.split("-"))
        wanted = sum(bit for letter, bit in zip(rights, (1, 2, 4), strict=False) if letter != "-")
        is_shared, size = rights[3] == "s", end - start
        with open(path, "r+b" if is_shared and wanted & mmap.PROT_WRITE else "rb", buffering=0) as file:
            # A private mapping may hold changes that are in no file. Pages past the end cannot be read.
            backed = max(
                0,
                min(size, -(-(file.seek(0, os.SEEK_END) - int(offset, 16)) // mmap.PAGESIZE) * mmap.PAGESIZE),
            )
            own = b"" if is_shared or not wanted & mmap.PROT_READ else ctypes.string_at(start, backed)
            how = (mmap.MAP_SHARED if is_shared else mmap.MAP_PRIVATE) | _MAP_FIXED
            map_at(start, size, wanted | (mmap.PROT_WRITE if own else 0), how, file.fileno(), int(offset, 16))
        if own:
            for at in range(0, backed, mmap.PAGESIZE):
                if ctypes.string_at(start + at, mmap.PAGESIZE) != (page := own[at : at + mmap.PAGESIZE]):
                    ctypes.memmove(start + at, page, mmap.PAGESIZE)
            ctypes.PyDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(size), wanted)
