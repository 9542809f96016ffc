"""Just enough of DNS (RFC 1035) to answer a look-up from a table. No I/O."""

import socket
import struct
from collections.abc import Callable

_HEADER = struct.Struct("!HHHHHH")
_ANSWERED, _NO_SUCH_NAME = 0x8580, 3
_ADDRESS, _INTERNET = 1, 1
_THE_NAME_ASKED = b"\xc0\x0c"


def answer(query: bytes, address_of: Callable[[str], str | None]) -> bytes:
    """Raises IndexError or struct.error for what is no query."""
    labels, end = [], _HEADER.size
    while size := query[end]:
        labels.append(query[end + 1 : end + 1 + size])
        end += 1 + size
    kind, _ = struct.unpack_from("!HH", query, end + 1)
    name = b".".join(labels).decode("ascii", "replace").lower()
    address = None if name.endswith(".arpa") else address_of(name)
    record = b""
    if address and kind == _ADDRESS:
        record = _THE_NAME_ASKED + struct.pack("!HHIH", _ADDRESS, _INTERNET, 0, 4) + socket.inet_aton(address)
    flags = _ANSWERED | (_NO_SUCH_NAME if address is None else 0)
    header = _HEADER.pack(int.from_bytes(query[:2]), flags, 1, bool(record), 0, 0)
    return header + query[_HEADER.size : end + 5] + record
