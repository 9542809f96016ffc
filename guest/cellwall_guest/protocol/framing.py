"""The bytes of a frame, and of a message's table of parts."""

import struct
from collections.abc import Sequence
from enum import IntEnum

CHUNK = 32 * 1024
MAX_PARTS = 0xFFFF
HEADER = struct.Struct("!BBH")  # The kind, the lane or the substream's number, and the length.


class Kind(IntEnum):
    HELLO = 1
    MORE = 2
    LAST = 3
    CREDIT = 4
    BYE = 5
    # For substreams.
    OPEN = 6
    DATA = 7
    GRANT = 8
    CLOSE = 9
    END = 10


class PeerError(Exception):
    """The other end broke the protocol. The stream cannot be used again."""


def frame(kind: Kind, number: int, body: bytes | memoryview = b"") -> bytes:
    return HEADER.pack(kind, number, len(body)) + body


def table_of(parts: Sequence[bytes]) -> bytes:
    if len(parts) > MAX_PARTS:
        raise ValueError(f"a message can have {MAX_PARTS} parts, and this one has {len(parts)}")
    return struct.pack(f"!H{len(parts)}I", len(parts), *map(len, parts))


def split_parts(message: bytearray | memoryview) -> list[bytes]:
    count = int.from_bytes(message[:2], "big")
    offset = 2 + 4 * count
    if len(message) < offset:
        raise PeerError("a message is shorter than its table of parts")
    sizes = struct.unpack_from(f"!{count}I", message, 2)
    if offset + sum(sizes) != len(message):
        raise PeerError("a message's parts do not add up to its length")
    parts = []
    with memoryview(message) as view:
        for size in sizes:
            parts.append(bytes(view[offset : offset + size]))
            offset += size
    return parts
