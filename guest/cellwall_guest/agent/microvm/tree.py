"""Mounts the host's file system, by passing Linux's FUSE requests on to the host as they are.

The host keeps with each snapshot what it must know to go on answering. A request that a snapshot cut off is
sent again.
"""

import os
import select
import socket
import traceback
from contextlib import suppress
from typing import NoReturn

from cellwall_guest import linux
from cellwall_guest.agent.microvm import vsock
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.fuse import UNANSWERED


def _relay(device: int, listener: socket.socket) -> NoReturn:
    connection = listener.accept()[0]
    while True:
        if listener.fileno() in select.select([device, listener.fileno()], [], [])[0]:
            connection.close()
            connection = listener.accept()[0]
            continue
        request = os.read(device, 2 * wire.WINDOW)
        while int.from_bytes(request[4:8], "little") not in UNANSWERED:
            try:
                for start in range(0, len(request), wire.PIECE):
                    connection.sendall(request[start : start + wire.PIECE])
                length = vsock.receive(connection, 4)
                answer = length + vsock.receive(connection, int.from_bytes(length, "little") - 4)
            except OSError:
                connection.close()
                connection = listener.accept()[0]
                continue
            with suppress(FileNotFoundError):  # Whoever asked is gone.
                os.write(device, answer)
            break


def start() -> None:
    device, listener = os.open("/dev/fuse", os.O_RDWR), vsock.listen(wire.TREE_PORT)
    os.mkdir(paths.TREE)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions"
    linux.mount(
        "tree", paths.TREE, "fuse", linux.MS_NOSUID | linux.MS_NODEV, f"{options},max_read={wire.WINDOW}"
    )
    if os.fork() == 0:
        try:
            _relay(device, listener)
        finally:
            traceback.print_exc()
            os._exit(1)
    listener.close()
    os.close(device)
