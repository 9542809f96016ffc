"""Answers, in a thread of the supervisor, a microVM of wire version 1, which only reads the tree."""

import errno
import os
import socket
import threading
from contextlib import suppress

from cellwall.backends.microvm.file_server import TREE, Files, serve
from cellwall.workspace.inbound.tree import Tree
from cellwall.workspace.inbound.users_files import failure
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol.microvm import Operation


class _TreeFiles(Files):
    def __init__(self, tree: Tree) -> None:
        super().__init__()
        self._tree = tree

    def answer(self, operation: int, path: bytes, identity: int, offset: int, size: int) -> bytes:
        with self._tree.lock:
            self._tree.catch_up()
            return self._answer(Operation(operation), path, identity, offset, min(size, wire.WINDOW))

    def _answer(self, operation: Operation, path: bytes, identity: int, offset: int, size: int) -> bytes:
        tree, name = self._tree, os.fsdecode(path[len(TREE) + 1 :])
        if (found := tree.find(name)) is None:
            raise failure(errno.ESTALE if identity else errno.ENOENT)
        if identity not in (0, found.identity, found.stamp and found.stamp.inode):
            raise failure(errno.ESTALE)
        match operation:
            case Operation.STATUS:
                return wire.STATUS.pack(found.mode, found.identity, found.size, *divmod(found.mtime, 10**9))
            case Operation.READ_LINK:
                return os.fsencode(tree.read_link(name, found))
            case Operation.LIST:
                if offset == 0 or self._listed[0] != path:
                    entries = (
                        bytes([kind >> 12]) + os.fsencode(each) for each, kind in tree.listing(name).items()
                    )
                    self._listed = path, b"".join(each + b"\0" for each in entries)
                return self._listed[1][offset : offset + size]
            case Operation.READ:
                if found.is_conflict or not found.is_file:
                    raise failure(errno.EACCES)
                with open(tree.open(name, found), "rb", buffering=0) as file:
                    return os.pread(file.fileno(), size, offset)


def serve_tree(tree: Tree) -> socket.socket:
    """Gives the file server's end of the connection. The thread ends when that is closed."""
    ours, theirs = socket.socketpair()

    def run() -> None:
        with ours, suppress(OSError):
            serve(ours, _TreeFiles(tree))

    threading.Thread(target=run, name="shared-tree", daemon=True).start()
    return theirs
