"""Serves the shared tree to gVisor as a read-only FUSE file system, from a thread of the supervisor.

The launcher mounts it in the sandbox's own namespace and hands back its device, so nothing else on the host
sees it. Requests come from the host's Linux. The layouts are those of its `fuse.h`, at version 7.31.
"""

import asyncio
import errno
import itertools
import logging
import os
import socket
import stat
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cellwall.store.disk import read_record, write_record
from cellwall.workspace.inbound.users_files import SharedTree, Status

_log = logging.getLogger(__name__)
_HELD, _HELD_FORMAT = "held.json", 1  # In a snapshot's folder.
_IN = struct.Struct("IIQQ16x")
_OUT = struct.Struct("IiQ")
_ATTRIBUTES = struct.Struct("QQQqqqIIIIIIIII4x")
_ENTRY = struct.Struct("QQQQII")
_RANGE = struct.Struct("QQI")
_OPENED = struct.Struct("QI4x")
_FORGET, _INTERRUPT, _BATCH_FORGET = 2, 36, 42
# Read ahead; drop a file's cached pages when its time changes; list with attributes; large reads.
_FEATURES = 1 | 1 << 12 | 1 << 13 | 1 << 22
_BLOCK = 1 << 20
# gVisor asks for the status of each name that it lists, so a listing's answers are kept for a moment.
_LISTING_IS_KEPT = 0.02
_SLOWEST_CLOCK_TICK = 0.02


class _Node:
    __slots__ = ("lookups", "path", "status")

    def __init__(self, path: str, status: Status) -> None:
        self.path, self.status, self.lookups = path, status, 0


def _number(path: str, status: Status) -> int:
    return hash((path, status.identity, stat.S_IFMT(status.mode))) & (1 << 62) - 1 | 1 << 62


def _attributes(number: int, status: Status) -> bytes:
    seconds, nanoseconds = divmod(status.changed, 10**9)
    sizes, times = (status.size, -(-status.size // 512)), (*[seconds] * 3, *[nanoseconds] * 3)
    return _ATTRIBUTES.pack(number, *sizes, *times, status.mode, 1, 0, 0, 0, 1 << 17)


class TreeServer:
    def __init__(self, tree: SharedTree, snapshot: Path | None) -> None:
        self._tree = tree
        self._nodes = {1: _Node("", tree.status(""))}
        self._opened: Counter[int] = Counter()
        self._listings: dict[int, list[tuple[str, int]]] = {}
        self._handles = itertools.count(1)
        # gVisor restores only if all that was open is found again. Until the first cell, it is, even if it
        # has been deleted or withdrawn since. Reading such a file fails.
        self._held: dict[str, Status] = {}
        self._began_at = tree.visits
        with suppress(FileNotFoundError):
            saved = read_record(snapshot / _HELD, _HELD_FORMAT)["held"] if snapshot else {}
            self._held = {path: Status(*status) for path, status in saved.items()}
        for path, status in self._held.items():
            if status.identity:
                tree.watch_file(path, status.identity)
        self._socket, self.launchers_end = socket.socketpair()
        self._device: int | None = None  # While the event loop watches it.
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._receive_device)
        self._handlers: dict[int, Callable[[int, bytes], bytes]] = {
            1: self._look_up,
            3: self._get_attributes,
            5: lambda number, body: os.fsencode(tree.read_link(self._nodes[number].path)),
            14: self._open,
            15: self._read,
            17: lambda number, body: struct.pack("40xIII28x", 4096, 255, 4096),  # statfs
            18: self._release,
            26: lambda number, body: struct.pack(
                "IIII4xIIH34x", 7, 31, _BLOCK, _FEATURES, 4096, 1, 256
            ),  # init
            27: self._open,
            29: self._release,
            44: self._read_folder,
        }

    def _receive_device(self) -> None:
        self._loop.remove_reader(self._socket)
        devices = socket.recv_fds(self._socket, 1, 1)[1]
        self._tree.is_served = bool(devices)
        for self._device in devices:
            os.set_inheritable(self._device, False)
            self._serve_one(self._device)  # Linux's greeting is already waiting.
            # Most sandboxes never ask, and need no thread.
            self._loop.add_reader(self._device, self._begin_serving)

    def _begin_serving(self) -> None:
        device, self._device = self._device, None
        assert device is not None
        self._loop.remove_reader(device)
        threading.Thread(target=self._serve, args=[device], name="shared-tree", daemon=True).start()

    def _serve(self, device: int) -> None:
        """Until the mount ends with the sandbox's namespace."""
        while self._serve_one(device):
            pass
        os.close(device)

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()
        self.launchers_end.close()
        if self._device is not None:
            self._loop.remove_reader(self._device)
            os.close(self._device)

    def held(self) -> dict[str, Status]:
        nodes = (self._nodes.get(number) for number in list(self._opened))
        return {node.path: node.status for node in nodes if node is not None}

    @staticmethod
    def keep(held: dict[str, Status], snapshot: Path) -> None:
        if held:
            write_record(snapshot / _HELD, _HELD_FORMAT, {"held": held}, durable=False)

    def _serve_one(self, device: int) -> bool:
        try:
            request = os.read(device, 1 << 14)
        except OSError as failure:
            return failure.errno == errno.ENOENT  # That request was withdrawn.
        _, operation, unique, number = _IN.unpack_from(request)
        body = request[_IN.size :]
        if operation == _FORGET:
            self._forget(number, int.from_bytes(body[:8], "little"))
        elif operation == _BATCH_FORGET:
            for each in struct.iter_unpack("QQ", body[8:]):
                self._forget(*each)
        elif operation != _INTERRUPT:
            error, answer = errno.ENOSYS, b""
            try:
                if handler := self._handlers.get(operation):
                    error, answer = 0, handler(number, body)
            except OSError as failure:
                error = failure.errno or errno.EIO
            except Exception:
                _log.exception("A question about the shared folders could not be answered")
                error = errno.EIO
            with suppress(OSError):  # Whoever asked is gone.
                os.writev(device, [_OUT.pack(_OUT.size + len(answer), -error, unique), answer])
        return True

    def _forget(self, number: int, lookups: int) -> None:
        if number != 1 and (node := self._nodes.get(number)):
            node.lookups -= lookups
            if node.lookups <= 0:
                del self._nodes[number]

    def _entry(self, path: str, status: Status, kept_for: float = 0) -> bytes:
        node = self._nodes.setdefault(number := _number(path, status), _Node(path, status))
        node.lookups += 1
        return _ENTRY.pack(number, 0, 0, 0, *[int(kept_for * 1e9)] * 2) + _attributes(number, status)

    def _look_up(self, number: int, body: bytes) -> bytes:
        path = os.path.join(self._nodes[number].path, os.fsdecode(body.rstrip(b"\0")))
        held = self._held.get(path) if self._tree.visits == self._began_at else None
        return self._entry(path, held or self._tree.status(path))

    def _get_attributes(self, number: int, body: bytes) -> bytes:
        node = self._nodes[number]
        try:
            status = self._tree.status(node.path, node.status.identity)
            if stat.S_IFMT(status.mode) == stat.S_IFMT(node.status.mode):
                node.status = status
        except OSError:
            # Another time makes Linux drop its cached pages, so that a read fails and says why.
            node.status = node.status._replace(changed=0)
        return bytes(16) + _attributes(number, node.status)

    def _open(self, number: int, body: bytes) -> bytes:
        self._opened[number] += 1
        return _OPENED.pack(next(self._handles), 0)

    def _release(self, number: int, body: bytes) -> bytes:
        self._listings.pop(int.from_bytes(body[:8], "little"), None)
        self._opened[number] -= 1
        if self._opened[number] <= 0:
            del self._opened[number]
        return b""

    def _read(self, number: int, body: bytes) -> bytes:
        node = self._nodes[number]
        return self._tree.read(node.path, node.status.identity, *_RANGE.unpack_from(body)[1:])

    def _read_folder(self, number: int, body: bytes) -> bytes:
        handle, start, room = _RANGE.unpack_from(body)
        folder = self._nodes[number].path
        if start == 0 or handle not in self._listings:
            self._listings[handle] = self._tree.listing(folder)
        listing, answer = self._listings[handle], bytearray()
        for index in range(start, len(listing)):
            name, path = os.fsencode(listing[index][0]), os.path.join(folder, listing[index][0])
            padded = name + bytes(-len(name) % 8)
            if len(answer) + _ENTRY.size + _ATTRIBUTES.size + 24 + len(padded) > room:
                break
            with suppress(OSError):
                status = self._tree.listed_status(path) if folder else self._tree.status(path)
                answer += self._entry(path, status, _LISTING_IS_KEPT)
                answer += struct.pack("QQII", _number(path, status), index + 1, len(name), status.mode >> 12)
                answer += padded
        if not answer:
            self._listings[handle] = []  # gVisor keeps a folder open long after it has been read.
        self._tree.cached_until = time.monotonic() + _LISTING_IS_KEPT + _SLOWEST_CLOCK_TICK
        return bytes(answer)
