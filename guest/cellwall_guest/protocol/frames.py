"""The stream between supervisor and agent, as a codec with no I/O. Both ends run this code.

A frame is a four-byte header (kind, lane, length) and at most 32 KiB. A message is a list of byte
strings, cut into frames on one lane. Each lane has its own window, and lower lanes go first, so an
interrupt overtakes a large transfer.

The host opens with HELLO and the guest answers with its own. Before a snapshot the guest sends all
that it has and then BYE; the next HELLO, on the same pipes or on new ones, starts afresh.

Checkpoints hold guests of earlier releases: a change here needs a new VERSION, and the host must go
on speaking the old ones.
"""

import struct
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

VERSION = 1
CHUNK = 32 * 1024
WINDOW = 512 * 1024
MAX_PARTS = 0xFFFF
# As the metadata of an execute_reply, this spares the host the question of what the cell wrote.
NO_FILE_CHANGED = b'{"files": "unchanged"}'

_MAGIC = b"CELLWALL"
_HEADER = struct.Struct("!BBH")
_HELLO = struct.Struct("!8sHI")
_CREDIT = struct.Struct("!I")
_BATCH = 128 * 1024


class Lane(IntEnum):
    AGENT = 0
    CONTROL = 1
    STDIN = 2
    SHELL = 3
    IOPUB = 4
    FILES = 5


class _Kind(IntEnum):
    HELLO = 1
    MORE = 2
    LAST = 3
    CREDIT = 4
    BYE = 5


class PeerError(Exception):
    """The other end broke the protocol. The stream cannot be used again."""


@dataclass(frozen=True)
class Hello:
    version: int


@dataclass(frozen=True)
class Bye:
    pass


@dataclass(frozen=True)
class Packet:
    lane: Lane
    parts: list[bytes]


@dataclass
class _LaneState:
    # Pieces of messages, each with whether it is its message's last.
    queue: deque[tuple[memoryview, bool]] = field(default_factory=deque)
    may_send: int = 0
    arriving: bytearray = field(default_factory=bytearray)
    owed: int = 0


def _frame(kind: _Kind, lane: int, body: bytes | memoryview = b"") -> bytes:
    return _HEADER.pack(kind, lane, len(body)) + body


def _split(message: bytearray) -> list[bytes]:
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


class Stream:
    """One end of the stream. `limits` gives the largest message that it accepts on each lane."""

    def __init__(self, limits: Mapping[Lane, int], window: int = WINDOW) -> None:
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

    def greet(self) -> None:
        """Begin, or begin again after BYE. The guest calls this when it has received `Hello`."""
        self._greeting = _frame(_Kind.HELLO, 0, _HELLO.pack(_MAGIC, VERSION, self._window))
        self._sending = True

    def leave(self) -> None:
        """Send BYE once all that is queued has gone."""
        self._leaving = True

    def send(self, lane: Lane, parts: Sequence[bytes]) -> None:
        if len(parts) > MAX_PARTS:
            raise ValueError(f"a message can have {MAX_PARTS} parts, and this one has {len(parts)}")
        table = struct.pack(f"!H{len(parts)}I", len(parts), *map(len, parts))
        size = len(table) + sum(map(len, parts))
        # Joining would copy a large part.
        pieces = [table, *filter(None, parts)] if size > WINDOW else [b"".join([table, *parts])]
        self._lanes[lane].queue += [(memoryview(each), n == len(pieces)) for n, each in enumerate(pieces, 1)]
        self.backlog += size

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
                out += _frame(_Kind.CREDIT, lane, _CREDIT.pack(state.owed))
                state.owed = 0
            while state.queue and state.may_send and len(out) < _BATCH:
                rest, is_last = state.queue.popleft()
                size = min(len(rest), CHUNK, state.may_send)
                if size < len(rest):
                    state.queue.appendleft((rest[size:], is_last))
                out += _frame(_Kind.LAST if is_last and size == len(rest) else _Kind.MORE, lane, rest[:size])
                state.may_send -= size
                self.backlog -= size
        if self._leaving and not self.backlog:
            out += _frame(_Kind.BYE, 0)
            self._leaving = self._sending = False
        return bytes(out)

    def receive(self, data: bytes) -> list[Hello | Bye | Packet]:
        """Take bytes that were read. Raises `PeerError`."""
        data = self._unparsed + data
        events: list[Hello | Bye | Packet] = []
        offset = 0
        while len(data) - offset >= _HEADER.size:
            kind, lane, size = _HEADER.unpack_from(data, offset)
            if not _Kind.HELLO <= kind <= _Kind.BYE or lane >= len(Lane) or size > CHUNK:
                raise PeerError(f"a frame has a bad header (kind {kind}, lane {lane}, length {size})")
            end = offset + _HEADER.size + size
            if end > len(data):
                break
            if event := self._take(kind, Lane(lane), data[end - size : end]):
                events.append(event)
            offset = end
        self._unparsed = data[offset:]
        return events

    def _take(self, kind: int, lane: Lane, body: bytes) -> Hello | Bye | Packet | None:
        if kind == _Kind.HELLO:
            return self._take_hello(body)
        if not self._receiving:
            raise PeerError("a frame came before the greeting")
        state = self._lanes[lane]
        if kind == _Kind.BYE:
            if any(each.arriving for each in self._lanes.values()):
                raise PeerError("the stream ended in the middle of a message")
            self._sending = self._receiving = False
            return Bye()
        if kind == _Kind.CREDIT:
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
        if kind == _Kind.MORE:
            return None
        message, state.arriving = state.arriving, bytearray()
        return Packet(lane, _split(message))

    def _take_hello(self, body: bytes) -> Hello:
        if self._sending and self._receiving:
            raise PeerError("a greeting came in the middle of the stream")
        if len(body) != _HELLO.size or not body.startswith(_MAGIC):
            raise PeerError("the greeting is not Cellwall's")
        _, version, self._peer_window = _HELLO.unpack(body)
        for state in self._lanes.values():
            state.may_send, state.owed = self._peer_window, 0
        self._receiving = True
        return Hello(version)
