"""Tells whose program has connected to a listener on this machine's loopback."""

import os
import socket
import sys
from contextlib import suppress

_IN_IPV6 = "0000000000000000" + f"{int.from_bytes(bytes((0, 0, 255, 255)), sys.byteorder):08X}"


def _as_listed(address: tuple[str, int]) -> str:
    return f"{int.from_bytes(socket.inet_aton(address[0]), sys.byteorder):08X}:{address[1]:04X}"


def _owner_of_other_end(connection: socket.socket) -> int | None:
    ends = [_as_listed(connection.getpeername()), _as_listed(connection.getsockname())]
    for table, wanted in (("tcp", ends), ("tcp6", [_IN_IPV6 + each for each in ends])):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
            for fields in (row.split() for row in rows if wanted[0] in row):
                # A socket that its program has closed has no inode, and is listed as root's.
                if fields[1:3] == wanted and fields[9] != "0":
                    return int(fields[7])
    return None


def is_from_this_user(connection: socket.socket) -> bool:
    """Only Linux says, so elsewhere any connection counts as the user's."""
    if sys.platform != "linux":
        return True
    with suppress(OSError):
        # The table may skip a row while others come and go.
        return any(_owner_of_other_end(connection) == os.geteuid() for _ in range(3))
    return False
