"""Answers a microVM's questions about the shared tree, in a thread of the supervisor."""

import os
import socket
import threading
from contextlib import suppress

from cellwall.backends.microvm.file_server import TREE, Files, serve
from cellwall.workspace.inbound.users_files import SharedTree
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol.microvm import Operation


class _TreeFiles(Files):
    def __init__(self, tree: SharedTree) -> None:
        super().__init__()
        self._tree = tree

    def answer(self, operation: int, path: bytes, identity: int, offset: int, size: int) -> bytes:
        tree, name, size = self._tree, os.fsdecode(path[len(TREE) + 1 :]), min(size, wire.WINDOW)
        match Operation(operation):
            case Operation.STATUS:
                *status, changed = tree.status(name, identity)
                return wire.STATUS.pack(*status, *divmod(changed, 10**9))
            case Operation.READ_LINK:
                return os.fsencode(tree.read_link(name))
            case Operation.LIST:
                if offset == 0 or self._listed[0] != path:
                    entries = (bytes([kind >> 12]) + os.fsencode(each) for each, kind in tree.listing(name))
                    self._listed = path, b"".join(each + b"\0" for each in entries)
                return self._listed[1][offset : offset + size]
            case Operation.READ:
                return tree.read(name, identity, offset, size)


def serve_tree(tree: SharedTree) -> socket.socket:
    """Gives the file server's end of the connection. The thread ends when that is closed."""
    ours, theirs = socket.socketpair()

    def run() -> None:
        with ours, suppress(OSError):
            serve(ours, _TreeFiles(tree))

    threading.Thread(target=run, name="shared-tree", daemon=True).start()
    tree.is_served = True
    return theirs
