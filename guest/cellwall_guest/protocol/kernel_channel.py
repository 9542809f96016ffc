"""The kernel's own channel to the host: plain bytes that carry whole messages. No I/O.

It spares a cell the agent and ZeroMQ. The main shell's requests go in, and their replies and all output
come out. Under gVisor it is a socket that leads straight to the supervisor; elsewhere the agent carries
it as a substream. The kernel is no less trusted than the agent, and the same bounds apply.
"""

import struct
from collections.abc import Sequence

from cellwall_guest.protocol.frames import Lane, Packet
from cellwall_guest.protocol.framing import PeerError, split_parts, table_of

PURPOSE = "kernel"  # Of the substream.
_PREFIX = struct.Struct("!BI")
_LANES = {int(lane): lane for lane in (Lane.SHELL, Lane.IOPUB)}


def pack(lane: Lane, parts: Sequence[bytes]) -> bytes:
    table = table_of(parts)
    return b"".join([_PREFIX.pack(lane, len(table) + sum(map(len, parts))), table, *parts])


class Reader:
    def __init__(self, limit: int, unfinished: bytes = b"") -> None:
        self.unfinished = bytearray(unfinished)
        self._limit = limit

    def take(self, data: bytes) -> list[Packet]:
        """Raises `PeerError`."""
        self.unfinished += data
        packets, offset = [], 0
        with memoryview(self.unfinished) as view:
            while len(view) - offset >= _PREFIX.size:
                lane, size = _PREFIX.unpack_from(view, offset)
                if lane not in _LANES or size > self._limit:
                    raise PeerError(f"the kernel's channel has a bad header (lane {lane}, length {size})")
                if (end := offset + _PREFIX.size + size) > len(view):
                    break
                with view[end - size : end] as message:
                    packets.append(Packet(_LANES[lane], split_parts(message)))
                offset = end
        del self.unfinished[:offset]
        return packets
