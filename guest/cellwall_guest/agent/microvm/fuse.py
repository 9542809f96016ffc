"""Shows the host's inputs and mounts as a read-only file system.

virtiofs and 9p keep state on the host, so QEMU refuses to snapshot a machine that uses them. Here all
state is in the guest. The layouts are those of Linux's `fuse.h`, at version 7.31.
"""

import errno
import itertools
import os
import stat
import struct
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from cellwall_guest import linux
from cellwall_guest.agent.microvm.host_files import HostFiles, Status
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.fuse import UNANSWERED, Op

PLACE = f"{paths.PRIVATE}/host"
FLAGS = linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV

_IN = struct.Struct("IIQQ16x")
_OUT = struct.Struct("IiQ")
_ATTRIBUTES = struct.Struct("QQQqqqIIIIIIIII4x")
_RANGE = struct.Struct("QQI")
_OPENED = struct.Struct("QI4x")
_KEEP_CACHE = 2
_MAX_PATH = 4095
_FOR_GOOD = 1 << 30


class _Node(NamedTuple):
    path: bytes
    kind: int
    identity: int  # Tells a mount's file from one that later takes its name. 0 elsewhere.

    @property
    def is_input(self) -> bool:
        """The host announces each change to the names of inputs, and replaces none that is open."""
        return self.path.startswith(b"/inputs")


def _inode(path: bytes) -> int:
    return hash(path) & ((1 << 62) - 1) | 1


def _attributes(node: _Node, status: Status) -> bytes:
    times = (*[status.seconds] * 3, *[status.nanoseconds] * 3)
    owner = (paths.UID, paths.UID)
    sizes = (status.size, -(-status.size // 512))
    return _ATTRIBUTES.pack(_inode(node.path), *sizes, *times, status.mode, 1, *owner, 0, wire.WINDOW)


def _refuse_ioctl(node: _Node, body: bytes) -> bytes:
    raise OSError(errno.ENOTTY, "")


class _FileSystem:
    def __init__(self, host: HostFiles) -> None:
        self._host = host
        self._nodes = [_Node(b"", 0, 0), _Node(b"", stat.S_IFDIR, 0)]
        self._numbers: dict[_Node, int] = {}
        self._cached: dict[_Node, Status] = {}
        self._listings: dict[int, list[tuple[int, bytes]]] = {}
        self._handles = itertools.count(1)
        self._handlers: dict[int, Callable[[_Node, bytes], bytes]] = {
            Op.LOOKUP: self._look_up,
            Op.GETATTR: self._get_attributes,
            Op.READLINK: lambda node, body: host.read_link(node.path),
            Op.OPEN: self._open,
            Op.READ: lambda node, body: host.read(node.path, node.identity, *_RANGE.unpack_from(body)[1:]),
            Op.STATFS: lambda node, body: struct.pack("40xIII28x", 4096, 255, 4096),
            Op.RELEASE: lambda node, body: b"",
            Op.INIT: lambda node, body: struct.pack("IIII4xII36x", 7, 31, wire.WINDOW, 0, 4096, 1),
            Op.OPENDIR: self._open_folder,
            Op.READDIR: self._read_folder,
            Op.RELEASEDIR: self._close_folder,
            Op.IOCTL: _refuse_ioctl,
        }

    def serve(self, device: int) -> NoReturn:
        while True:
            self._host.wait_for(device)
            request = os.read(device, 1 << 16)
            _, operation, unique, number = _IN.unpack_from(request)
            if operation in UNANSWERED:
                continue
            error, answer = errno.ENOSYS, b""
            try:
                if handler := self._handlers.get(operation):
                    error, answer = 0, handler(self._nodes[number], request[_IN.size :])
            except OSError as failure:
                error = failure.errno or errno.EIO
            with suppress(FileNotFoundError):  # Whoever asked is gone.
                os.write(device, _OUT.pack(_OUT.size + len(answer), -error, unique) + answer)

    def _look_up(self, parent: _Node, body: bytes) -> bytes:
        if len(path := parent.path + b"/" + body.rstrip(b"\0")) > _MAX_PATH:
            raise OSError(errno.ENAMETOOLONG, "")
        status = self._host.status(path)
        node = _Node(path, stat.S_IFMT(status.mode), 0)
        if node.kind == stat.S_IFREG and not node.is_input:
            node = node._replace(identity=status.identity)
        if (number := self._numbers.setdefault(node, len(self._nodes))) == len(self._nodes):
            self._nodes.append(node)
        # Attributes are never kept: an edit on the host reaches a linked input unannounced.
        return struct.pack("QQQ16x", number, 0, _FOR_GOOD if node.is_input else 0) + _attributes(node, status)

    def _status(self, node: _Node) -> Status:
        status = self._host.status(node.path or b"/", node.identity)
        if stat.S_IFMT(status.mode) != node.kind:
            raise OSError(errno.ESTALE, "")
        return status

    def _get_attributes(self, node: _Node, body: bytes) -> bytes:
        return bytes(16) + _attributes(node, self._status(node))

    def _open(self, node: _Node, body: bytes) -> bytes:
        before, self._cached[node] = self._cached.get(node), self._status(node)
        return _OPENED.pack(0, _KEEP_CACHE if before == self._cached[node] else 0)

    def _open_folder(self, node: _Node, body: bytes) -> bytes:
        folder = stat.S_IFDIR >> 12
        listing = [(folder, b"."), (folder, b".."), *self._host.entries(node.path or b"/")]
        self._listings[handle := next(self._handles)] = listing
        return _OPENED.pack(handle, 0)

    def _read_folder(self, node: _Node, body: bytes) -> bytes:
        handle, start, size = _RANGE.unpack_from(body)
        listing, answer = self._listings[handle], b""
        for index in range(start, len(listing)):
            kind, name = listing[index]
            entry = struct.pack("QQII", _inode(node.path + b"/" + name), index + 1, len(name), kind) + name
            entry += bytes(-len(entry) % 8)
            if len(answer) + len(entry) > size:
                break
            answer += entry
        return answer

    def _close_folder(self, node: _Node, body: bytes) -> bytes:
        del self._listings[int.from_bytes(body[:8], "little")]
        return b""


def start() -> None:
    """Mount it, and serve it from a process of its own, since the agent reads it too."""
    device = os.open("/dev/fuse", os.O_RDWR)
    os.mkdir(PLACE)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other,max_read={wire.WINDOW}"
    linux.mount("host", PLACE, "fuse", FLAGS, options)
    for place in (paths.INPUTS, paths.MOUNTS):
        os.symlink(f"{PLACE}/{os.path.basename(place)}", place)
    listening, listens = os.pipe()
    if os.fork() == 0:
        try:
            host = HostFiles()
            os.close(listens)
            _FileSystem(host).serve(device)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(listens)
    os.read(listening, 1)
    for fd in (listening, device):
        os.close(fd)
