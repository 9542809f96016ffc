"""Serves a sandbox's files to gVisor as a FUSE file system, from a thread of the supervisor.

The launcher mounts it in the sandbox's own namespace and hands back its device, so nothing else on the host
sees it.
"""

import asyncio
import errno
import mmap
import os
import socket
import struct
import threading
from contextlib import suppress

from cellwall.backends.children import is_exiting
from cellwall.backends.gvisor.dozing import sentry_of
from cellwall.backends.protocol import Launch
from cellwall.workspace.inbound import saved_nodes
from cellwall.workspace.inbound.descriptors import nodes_held_by
from cellwall.workspace.inbound.file_system import FileSystem, Source
from cellwall.workspace.inbound.fuse import Fuse
from cellwall.workspace.inbound.same_core import SameCore
from cellwall.workspace.legacy import held_by_old_guest
from cellwall_guest.protocol.fuse import Op

_LARGEST = 1 << 20
# An unasked message of kind 2. With no offset, it spares the cached pages.
_OUTDATE = struct.Struct("IiQQqq")
_ASKER = struct.Struct("4xI24xI")  # A request's operation, and the thread that made it.
# Their thread does not wait for the answer, or may not.
_IN_BACKGROUND = frozenset({Op.RELEASE, Op.RELEASEDIR, Op.READ, Op.WRITE})


class TreeServer:
    def __init__(self, source: Source, launch: Launch) -> None:
        self._fuse = Fuse(FileSystem(source), owner=0, largest=_LARGEST)
        saved = saved_nodes.read(launch.files) if launch.files else None
        if saved is None and launch.snapshot is not None:
            saved = held_by_old_guest(launch.snapshot)
        if saved is not None:
            saved_nodes.restore(self._fuse.files, saved, keeps_numbers=False)
        self.files: Fuse | None = None  # Until the launcher has mounted it, and for good if it cannot.
        self.runsc = 0  # Its process, once that has been started.
        self._sentry: int | None = None
        self._fuse.files.is_being_killed = lambda: is_exiting(self._sentry or self.runsc)
        self._fuse.files.find_held = self._find_held
        self._socket, self.launchers_end = socket.socketpair()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._socket, self._receive_device)

    def _find_held(self) -> set[int] | None:
        return nodes_held_by(sentry) if (sentry := sentry_of(self.runsc)) else None

    def _receive_device(self) -> None:
        self._loop.remove_reader(self._socket)
        if devices := socket.recv_fds(self._socket, 1, 1)[1]:
            os.set_inheritable(devices[0], False)
            self.files = self._fuse
            threading.Thread(target=self._serve, args=devices, name="files", daemon=True).start()

    def _serve(self, device: int) -> None:
        """Until the mount ends with the sandbox's namespace."""

        def outdate(number: int) -> None:
            with suppress(OSError):  # Linux has forgotten it already.
                os.write(device, _OUTDATE.pack(_OUTDATE.size, 2, 0, number, -1, 0))

        self._fuse.outdate = outdate
        buffer, same_core = memoryview(mmap.mmap(-1, _LARGEST + 4096)), SameCore()
        while self._serve_one(device, buffer, same_core):
            pass
        with self._fuse.files.tree.lock:
            self._fuse.outdate = None
            self._fuse.files.close()
        os.close(device)

    def _serve_one(self, device: int, buffer: memoryview, same_core: SameCore) -> bool:
        try:
            size = os.readv(device, [buffer])
        except OSError as failure:
            return failure.errno == errno.ENOENT  # That request was withdrawn.
        if self._sentry is None and self._fuse.files.writers:
            self._sentry = sentry_of(self.runsc) or self.runsc
        if answer := self._fuse.answer(buffer[:size]):
            operation, asker = _ASKER.unpack_from(buffer)
            is_drawn = operation not in _IN_BACKGROUND and same_core.draw(asker)
            try:  # noqa: SIM105 (this is the busiest line)
                os.writev(device, answer)
            except OSError:  # Whoever asked is gone.
                pass
            if is_drawn:
                same_core.let_go(asker)
        return True

    def close(self) -> None:
        self._loop.remove_reader(self._socket)
        self._socket.close()
        self.launchers_end.close()
        if self.files is None:
            self._fuse.files.close()
