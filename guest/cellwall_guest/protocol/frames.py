"""The stream between supervisor and agent, as a codec with no I/O. Both ends run this code.

A frame is a four-byte header (kind, lane, length) and at most 32 KiB. A message is a list of byte
strings, cut into frames on one lane. Each lane has its own window, and lower lanes go first, so an
interrupt overtakes a large transfer.

Since version 2 either end may also open a substream: numbered bytes with a window of their own, which
the receiver reopens only as it uses them up. `substreams` has the rules.

The host opens with HELLO and the guest answers with its own, which lists its capabilities. Before a
snapshot the guest sends all that it has and then BYE; the next HELLO, on the same descriptors or on new
ones, starts the lanes afresh. Substreams go on only if it comes from the same host as the last.

Checkpoints hold guests of earlier releases: a change here needs a new VERSION, and the host must go
on speaking the old ones.
"""

import struct
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from cellwall_guest.protocol.framing import CHUNK, HEADER, Kind, PeerError, frame, split_parts, table_of
from cellwall_guest.protocol.substreams import SubstreamEvent, Substreams

VERSION = 2
WINDOW = 512 * 1024
# As the metadata of an execute_reply, this spares the host the question of what the cell wrote.
NO_FILE_CHANGED = b'{"files": "unchanged"}'
# In a request's header, this spares the kernel its busy status.
BUSY_WAS_SAID = "cellwall_busy"

_MAGIC = b"CELLWALL"
_HELLO = struct.Struct("!8sHI")
_CREDIT = struct.Struct("!I")
_AGAIN = 1
_BATCH = 512 * 1024


class Lane(IntEnum):
    AGENT = 0
    CONTROL = 1
    STDIN = 2
    SHELL = 3
    IOPUB = 4
    FILES = 5


@dataclass(frozen=True)
class Hello:
    version: int
    capabilities: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Bye:
    pass


@dataclass(frozen=True)
class Packet:
    lane: Lane
    parts: list[bytes]


Event = Hello | Bye | Packet | SubstreamEvent


@dataclass
class _LaneState:
    # Pieces of messages, each with whether it is its message's last.
    queue: deque[tuple[memoryview, bool]] = field(default_factory=deque)
    may_send: int = 0
    arriving: bytearray = field(default_factory=bytearray)
    owed: int = 0


class Stream:
    """One end of the stream. `limits` gives the largest message that it accepts on each lane."""

    def __init__(self, limits: Mapping[Lane, int], window: int = WINDOW, *, is_host: bool) -> None:
        self.substreams = Substreams(window, is_host)
        self._is_host = is_host
        self._has_greeted = False
        self.has_new_peer = False  # Whether the last greeting came from a host that had not greeted before.
        self._limits = limits
        self._window = window
        self._lanes = {lane: _LaneState() for lane in Lane}
        self._unparsed = b""
        self._greeting = b""
        self._sending = False
        self._receiving = False
        self._leaving = False
        self._peer_window = 0
        self.backlog = 0

    def greet(self, capabilities: Collection[str] = ()) -> None:
        """Begin, or begin again after BYE. The guest calls this when it has received `Hello`."""
        # A version 1 guest accepts no longer greeting, but it ignores the lane of one.
        body = _HELLO.pack(_MAGIC, VERSION, self._window) + " ".join(sorted(capabilities)).encode()
        self._greeting = frame(Kind.HELLO, _AGAIN if self._has_greeted else 0, body)
        self._sending = self._has_greeted = True
        self.substreams.is_held = False

    def leave(self) -> None:
        """Send BYE once all that is queued has gone."""
        self._leaving = True

    def send(self, lane: Lane, parts: Sequence[bytes]) -> None:
        table = table_of(parts)
        size = len(table) + sum(map(len, parts))
        # Joining would copy a large part.
        pieces = [table, *filter(None, parts)] if size > WINDOW else [b"".join([table, *parts])]
        self._lanes[lane].queue += [(memoryview(each), n == len(pieces)) for n, each in enumerate(pieces, 1)]
        self.backlog += size

    @property
    def is_drained(self) -> bool:
        return not self.backlog and not self.substreams.has_outgoing

    def outgoing(self) -> bytes:
        """The next bytes to write, in whole frames; empty when nothing may go now."""
        if not self._sending:
            return b""
        out = bytearray(self._greeting)
        self._greeting = b""
        if not self._receiving:
            return bytes(out)
        for lane, state in self._lanes.items():
            if state.owed >= self._window // 4:
                out += frame(Kind.CREDIT, lane, _CREDIT.pack(state.owed))
                state.owed = 0
            while state.queue and state.may_send and len(out) < _BATCH:
                rest, is_last = state.queue.popleft()
                size = min(len(rest), CHUNK, state.may_send)
                if size < len(rest):
                    state.queue.appendleft((rest[size:], is_last))
                out += frame(Kind.LAST if is_last and size == len(rest) else Kind.MORE, lane, rest[:size])
                state.may_send -= size
                self.backlog -= size
        out += self.substreams.outgoing(_BATCH - len(out))
        if self._leaving and self.is_drained:
            out += frame(Kind.BYE, 0)
            self._leaving = self._sending = False
        return bytes(out)

    def receive(self, data: bytes) -> list[Event]:
        """Take bytes that were read. Raises `PeerError`."""
        data = self._unparsed + data
        events: list[Event] = []
        offset = 0
        while len(data) - offset >= HEADER.size:
            kind, lane, size = HEADER.unpack_from(data, offset)
            is_known = Kind.OPEN <= kind <= Kind.END or (Kind.HELLO <= kind <= Kind.BYE and lane < len(Lane))
            if not is_known or size > CHUNK:
                raise PeerError(f"a frame has a bad header (kind {kind}, lane {lane}, length {size})")
            end = offset + HEADER.size + size
            if end > len(data):
                break
            if event := self._take(kind, lane, data[end - size : end]):
                events.append(event)
            offset = end
        self._unparsed = data[offset:]
        return events

    def _take(self, kind: int, number: int, body: bytes) -> Event | None:
        if kind == Kind.HELLO:
            return self._take_hello(number, body)
        if not self._receiving:
            raise PeerError("a frame came before the greeting")
        if kind >= Kind.OPEN:
            return self.substreams.take(kind, number, body)
        lane = Lane(number)
        state = self._lanes[lane]
        if kind == Kind.BYE:
            if any(each.arriving for each in self._lanes.values()):
                raise PeerError("the stream ended in the middle of a message")
            self._sending = self._receiving = False
            return Bye()
        if kind == Kind.CREDIT:
            state.may_send += int.from_bytes(body, "big")
            if len(body) != _CREDIT.size or state.may_send > self._peer_window:
                raise PeerError("credit was given for bytes that were never sent")
            return None
        state.owed += len(body)
        if state.owed > self._window:
            raise PeerError(f"the {lane.name} lane's window was overrun")
        if len(state.arriving) + len(body) > self._limits[lane]:
            raise PeerError(f"a message on the {lane.name} lane is larger than {self._limits[lane]} bytes")
        state.arriving += body
        if kind == Kind.MORE:
            return None
        message, state.arriving = state.arriving, bytearray()
        return Packet(lane, split_parts(message))

    def _take_hello(self, again: int, body: bytes) -> Hello:
        if self._sending and self._receiving:
            raise PeerError("a greeting came in the middle of the stream")
        if len(body) < _HELLO.size or not body.startswith(_MAGIC):
            raise PeerError("the greeting is not Cellwall's")
        _, version, window = _HELLO.unpack_from(body)
        self._peer_window = min(window, WINDOW)  # It bounds what is queued for a peer that does not read.
        for state in self._lanes.values():
            state.may_send, state.owed = self._peer_window, 0
        self._receiving = True
        self.has_new_peer = not self._is_host and again != _AGAIN
        self.substreams.begin(self._peer_window, afresh=self.has_new_peer)
        return Hello(version, frozenset(body[_HELLO.size :].decode(errors="replace").split()))
