"""Numbered byte streams inside the stream, each with its own credit. No I/O.

The host opens even numbers and the guest odd ones. A writer may send only as much as it has `room` for, and
gets more as the reader says that it has `used` what came. So a reader that stalls holds up nothing but its
own substream, and whatever is queued here can always be sent. A number is free once both ends have closed it.
"""

from collections import deque
from dataclasses import dataclass

from cellwall_guest.protocol.framing import CHUNK, Kind, PeerError, frame

MOST_OPEN = 120  # By each end.
_MAX_PURPOSE = 300


@dataclass(frozen=True)
class Opened:
    """The receiver uses it or closes it."""

    number: int
    purpose: str


@dataclass(frozen=True)
class Data:
    number: int
    data: bytes


@dataclass(frozen=True)
class Ended:
    """The other end will write no more. It may still read."""

    number: int


@dataclass(frozen=True)
class Closed:
    number: int


SubstreamEvent = Opened | Data | Ended | Closed


@dataclass
class _State:
    room: int
    unused: int = 0  # Received, and not yet granted again.
    owed: int = 0  # Used, and not yet granted again.
    is_closing: bool = False


class Substreams:
    def __init__(self, window: int, is_host: bool) -> None:
        # While a snapshot is near, nothing may be on its way: a microVM's device is about to be unplugged.
        self.is_held = False
        self._window = window
        self._peer_window = 0
        self._own = range(0 if is_host else 1, 2 * MOST_OPEN, 2)
        self._open: dict[int, _State] = {}
        self._frames: deque[bytes] = deque()

    def begin(self, peer_window: int, afresh: bool) -> None:
        self._peer_window = peer_window
        if afresh:
            self._open.clear()
            self._frames.clear()

    def __contains__(self, number: object) -> bool:
        return number in self._open

    @property
    def is_full(self) -> bool:
        return all(number in self._open for number in self._own)

    def open(self, purpose: str) -> int:
        """Raises OverflowError if too many are open."""
        for number in self._own:
            if number not in self._open:
                self._open[number] = _State(self._peer_window)
                self._frames.append(frame(Kind.OPEN, number, purpose.encode()))
                return number
        raise OverflowError(f"{MOST_OPEN} substreams are open")

    def room(self, number: int) -> int:
        state = self._open.get(number)
        return 0 if state is None or state.is_closing or self.is_held else state.room

    def write(self, number: int, data: bytes | memoryview) -> int:
        """Gives how much was taken."""
        taken = memoryview(data)[: self.room(number)]
        for start in range(0, len(taken), CHUNK):
            self._open[number].room -= len(piece := taken[start : start + CHUNK])
            self._frames.append(frame(Kind.DATA, number, piece))
        return len(taken)

    def used(self, number: int, size: int) -> None:
        if (state := self._open.get(number)) is None or state.is_closing:
            return
        state.owed += size
        if state.owed >= self._window // 4:
            self._frames.append(frame(Kind.GRANT, number, state.owed.to_bytes(4, "big")))
            state.unused, state.owed = state.unused - state.owed, 0

    def end(self, number: int) -> None:
        if (state := self._open.get(number)) is not None and not state.is_closing:
            self._frames.append(frame(Kind.END, number))

    def close(self, number: int) -> None:
        if (state := self._open.get(number)) is not None and not state.is_closing:
            state.is_closing = True
            self._frames.append(frame(Kind.CLOSE, number))

    @property
    def has_outgoing(self) -> bool:
        return bool(self._frames) and not self.is_held

    def outgoing(self, about: int) -> bytes:
        out = bytearray()
        while self.has_outgoing and len(out) < about:
            out += self._frames.popleft()
        return bytes(out)

    def take(self, kind: int, number: int, body: bytes) -> SubstreamEvent | None:
        """Raises `PeerError`."""
        if kind == Kind.OPEN:
            is_theirs = number < 2 * MOST_OPEN and number not in self._own
            if not is_theirs or number in self._open or len(body) > _MAX_PURPOSE:
                raise PeerError(f"substream {number} cannot be opened")
            self._open[number] = _State(self._peer_window)
            return Opened(number, body.decode(errors="replace"))
        if (state := self._open.get(number)) is None:
            raise PeerError(f"substream {number} is not open")
        if kind == Kind.GRANT:
            state.room += int.from_bytes(body, "big")
            if len(body) != 4 or state.room > self._peer_window:
                raise PeerError("credit was given for bytes that were never sent")
            return None
        if kind == Kind.CLOSE:
            was_closing = state.is_closing
            self.close(number)
            del self._open[number]
            return None if was_closing else Closed(number)
        if kind == Kind.END:
            return None if state.is_closing else Ended(number)
        state.unused += len(body)
        if state.unused > self._window:
            raise PeerError(f"the window of substream {number} was overrun")
        return None if state.is_closing else Data(number, body)
