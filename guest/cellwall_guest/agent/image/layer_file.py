"""What has been written over the image, as an OCI layer. A step of a build ends with this."""

import os
import signal
import stat
import tarfile
from collections.abc import Iterator
from contextlib import suppress

from cellwall_guest.agent.image.view import UPPER
from cellwall_guest.agent.layer import OPAQUE
from cellwall_guest.protocol import calls, outside, paths, users

_PIECE = 1 << 20
_CELLWALLS = {
    *(
        "/dev",
        "/proc",
        "/sys",
        paths.PROGRAM,
        paths.SOCKETS,
        paths.WORKSPACE,
        paths.UNMOUNTED,
        paths.HELD_PLACE,
    ),
    *map(os.path.dirname, (paths.AUTHORITIES, paths.PACKAGES)),
    *(f"/etc/{name}" for name in outside.ETC),
}
_KINDS = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


def _entry(path: str, status: os.stat_result, linked: dict[int, str]) -> Iterator[bytes]:
    folder, name = os.path.split(path)
    if stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:
        yield tarfile.TarInfo(f"{folder}/.wh.{name}").tobuf()
    if (kind := _KINDS.get(stat.S_IFMT(status.st_mode))) is None:
        return
    member = tarfile.TarInfo(path)
    member.type, member.mode, member.mtime = kind, stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = (max(0, each - users.SHIFT) for each in (status.st_uid, status.st_gid))
    if member.issym():
        member.linkname = os.readlink(UPPER + path)
    elif member.isreg() and status.st_nlink > 1 and linked.setdefault(status.st_ino, path) != path:
        member.type, member.linkname = tarfile.LNKTYPE, linked[status.st_ino]
    elif member.isreg():
        member.size = status.st_size
    yield member.tobuf()
    if member.isdir() and OPAQUE in os.listxattr(UPPER + path):
        yield tarfile.TarInfo(f"{path}/.wh..wh..opq").tobuf()
    if member.size:
        with open(UPPER + path, "rb") as file:
            yield from iter(lambda: file.read(_PIECE), b"")
        yield bytes(-member.size % tarfile.BLOCKSIZE)


def _pieces() -> Iterator[bytes]:
    """The sandbox's user is root."""
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    pending, linked = ["/"], dict[int, str]()
    while pending:
        yield from _entry(path := pending.pop(), status := os.lstat(UPPER + path), linked)
        if stat.S_ISDIR(status.st_mode):
            inner = {os.path.join(path, name) for name in os.listdir(UPPER + path)}
            pending += sorted(inner - _CELLWALLS, reverse=True)
    yield bytes(2 * tarfile.BLOCKSIZE)


class LayerFile:
    def __init__(self) -> None:
        self._pieces = _pieces()

    def read(self) -> bytes:
        data = bytearray()
        for piece in self._pieces:
            data += piece
            if len(data) > calls.MAX_DATA - _PIECE:
                break
        return bytes(data)
