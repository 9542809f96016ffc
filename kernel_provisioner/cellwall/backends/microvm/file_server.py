"""Answers a microVM's questions about its inputs and mounts. Every byte that it reads is the guest's.

Its root holds those folders, read-only, and nothing else, so no path or link can lead out.

Run as a program in the instance's folder. Each connection to the guest arrives over the socket on stdin.
Its argument is a socket to the supervisor, which answers for the shared tree.
"""

import array  # noqa: F401  (Newer Pythons import it inside `recv_fds`, and the jail has no modules.)
import errno
import os
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path

from cellwall.backends.microvm import jail
from cellwall.backends.microvm.plan import Plan
from cellwall_guest import linux
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.microvm import Operation

TREE = f"/mounts/{paths.LIVE}".encode()
_MOST_OPEN = 64


def _entry(entry: "os.DirEntry[bytes]") -> bytes:
    kind = stat.S_IFLNK if entry.is_symlink() else stat.S_IFDIR if entry.is_dir() else stat.S_IFREG
    return bytes([kind >> 12]) + entry.name + b"\0"


class Files:
    def __init__(self) -> None:
        # A mount's file stays readable for the guest after the host has replaced it, as long as it is here.
        self._open: dict[tuple[bytes, int], int] = {}
        self._listed = b"", b""

    def answer(self, operation: int, path: bytes, identity: int, offset: int, size: int) -> bytes:
        """Raises OSError, ValueError or OverflowError."""
        size = min(size, wire.WINDOW)
        match Operation(operation):
            case Operation.STATUS:
                status = os.fstat(self._kept_open(path, identity)) if identity else os.lstat(path)
                changed = divmod(status.st_mtime_ns, 10**9)
                return wire.STATUS.pack(status.st_mode, status.st_ino, status.st_size, *changed)
            case Operation.READ_LINK:
                return os.readlink(path)
            case Operation.LIST:
                if offset == 0 or self._listed[0] != path:
                    self._listed = path, b"".join(map(_entry, os.scandir(path)))
                return self._listed[1][offset : offset + size]
            case Operation.READ if identity:
                return os.pread(self._kept_open(path, identity), size, offset)
            case Operation.READ:
                with open(_open_regular(path), "rb", buffering=0) as file:
                    return os.pread(file.fileno(), size, offset)

    def _kept_open(self, path: bytes, identity: int) -> int:
        if (fd := self._open.pop((path, identity), None)) is None:
            fd = _open_regular(path)
            if os.fstat(fd).st_ino != identity:
                os.close(fd)
                raise OSError(errno.ESTALE, "")
        self._open[path, identity] = fd
        if len(self._open) > _MOST_OPEN:
            os.close(self._open.pop(next(iter(self._open))))
        return fd


def _open_regular(path: bytes) -> int:
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise OSError(errno.ESTALE, "")
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


class Forwarding(Files):
    """Passes questions about the shared tree on to the supervisor, since this process cannot see it."""

    def __init__(self, supervisor: socket.socket) -> None:
        super().__init__()
        self._supervisor = supervisor.makefile("rwb")

    def answer(self, operation: int, path: bytes, identity: int, offset: int, size: int) -> bytes:
        if not (path + b"/").startswith(TREE + b"/"):
            return super().answer(operation, path, identity, offset, size)
        self._supervisor.write(wire.REQUEST.pack(operation, identity, offset, size, len(path)) + path)
        self._supervisor.flush()
        error, length = wire.ANSWER.unpack(self._supervisor.read(wire.ANSWER.size))
        if error:
            raise OSError(error, "")
        return self._supervisor.read(length)


def serve(connection: socket.socket, files: Files) -> None:
    with connection.makefile("rb") as requests:
        while len(header := requests.read(wire.REQUEST.size)) == wire.REQUEST.size:
            operation, identity, offset, size, length = wire.REQUEST.unpack(header)
            path = requests.read(length)
            try:
                error, body = 0, files.answer(operation, path, identity, offset, size)
            except (OSError, ValueError, OverflowError) as failure:
                error, body = getattr(failure, "errno", None) or errno.EINVAL, b""
            answer = wire.ANSWER.pack(error, len(body)) + body
            for start in range(0, len(answer), wire.PIECE):
                connection.sendall(answer[start : start + wire.PIECE])


def main() -> None:
    plan = Plan.follow()
    (root := Path("shared")).mkdir()
    jail.enter_namespaces(with_nobody=False)
    jail.die_with(plan.parent)
    for name, source in plan.shared.items():
        (root / name).mkdir()
        if source is not None:
            jail.show_read_only(source, root / name)
    jail.show_read_only(root, root)
    jail.confine(root)
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    supervisor, files = socket.socket(fileno=0), Forwarding(socket.socket(fileno=int(sys.argv[1])))
    while fds := socket.recv_fds(supervisor, 1, 1)[1]:
        with socket.socket(fileno=fds[0]) as connection, suppress(ConnectionError):
            connection.setblocking(True)
            serve(connection, files)


if __name__ == "__main__":
    try:
        main()
    except OSError as failure:
        sys.exit(f"cellwall: {failure}")
