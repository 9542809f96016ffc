"""Just enough of DNS (RFC 1035) to answer a look-up from a table. No I/O."""

import socket
import struct
from collections.abc import Callable, Sequence

_HEADER = struct.Struct("!HHHHHH")
_ANSWERED, _NO_SUCH_NAME = 0x8580, 3
_ADDRESS, _INTERNET = 1, 1
_THE_NAME_ASKED = b"\xc0\x0c"


def question(query: bytes) -> tuple[str, int, int]:
    """The name, the kind of record, and where the question ends. Raises IndexError or struct.error."""
    labels, end = [], _HEADER.size
    while size := query[end]:
        labels.append(query[end + 1 : end + 1 + size])
        end += 1 + size
    kind, _ = struct.unpack_from("!HH", query, end + 1)
    return b".".join(labels).decode("ascii", "replace").lower(), kind, end + 5


def reply(query: bytes, code: int, records: Sequence[bytes]) -> bytes:
    _, kind, end = question(query)
    header = _HEADER.pack(int.from_bytes(query[:2], "big"), _ANSWERED | code, 1, len(records), 0, 0)
    answers = (
        _THE_NAME_ASKED + struct.pack("!HHIH", kind, _INTERNET, 0, len(each)) + each for each in records
    )
    return header + query[_HEADER.size : end] + b"".join(answers)


def answer(query: bytes, address_of: Callable[[str], str | None]) -> bytes:
    name, kind, _ = question(query)
    if (address := None if name.endswith(".arpa") else address_of(name)) is None:
        return reply(query, _NO_SUCH_NAME, [])
    return reply(query, 0, [socket.inet_aton(address)] if kind == _ADDRESS else [])
