"""Answers the FUSE requests that a microVM relays, in a thread. Every byte is the guest's."""

import socket
import threading
from contextlib import suppress

from cellwall.workspace.inbound.fuse import HEADER, Fuse
from cellwall_guest.protocol import microvm as wire


def serve_relay(fuse: Fuse, connection: socket.socket) -> None:
    """The thread ends when the connection is shut down."""

    def run() -> None:
        with suppress(OSError), connection, connection.makefile("rb") as requests:
            while (
                HEADER.size
                <= (length := int.from_bytes(start := requests.read(4), "little"))
                <= 2 * wire.WINDOW
            ):
                if len(request := start + requests.read(length - 4)) < length:
                    return
                answer = b"".join(fuse.answer(memoryview(request)))
                for at in range(0, len(answer), wire.PIECE):
                    connection.sendall(answer[at : at + wire.PIECE])

    connection.setblocking(True)
    threading.Thread(target=run, name="files", daemon=True).start()
