"""Joins sockets to substreams, byte for byte and without blocking. Both ends run this code.

A socket's end of file becomes END. A substream that is closed without one is a reset, so a transfer that
was cut never looks complete. A socket is read only while its substream has room.
"""

import select
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from cellwall_guest.protocol.substreams import Closed, Data, Ended, SubstreamEvent, Substreams

_READ = 1 << 18
_RESET = struct.pack("ii", 1, 0)
_MOST_PIECES = 512


@dataclass(eq=False)
class Splice:
    number: int | None  # None once the other end has closed it.
    on_bytes: Callable[[int, int], None] = lambda written, read: None
    on_close: Callable[[], None] = lambda: None
    sock: socket.socket | None = None
    unwritten: deque[bytes] = field(default_factory=deque)
    has_read_all: bool = False
    has_all_to_write: bool = False
    is_shut: bool = False
    is_broken: bool = False  # The socket takes no more, though it may have more to give.
    is_closed: bool = False
    interest: int = 0


class Splices:
    """Call `move` when `fileno` is readable, and `settle` after the stream was read or greeted."""

    def __init__(self, substreams: Substreams) -> None:
        self._substreams = substreams
        self._poll = select.epoll()
        self._by_number: dict[int, Splice] = {}
        self._by_fd: dict[int, Splice] = {}
        self._all: set[Splice] = set()
        self._unsettled: set[Splice] = set()

    def fileno(self) -> int:
        return self._poll.fileno()

    def __len__(self) -> int:
        return len(self._all)

    def __iter__(self) -> Iterator[Splice]:
        return iter(list(self._all))

    def add(self, number: int) -> Splice:
        """What comes waits until `join`."""
        self._all.add(splice := Splice(number))
        self._by_number[number] = splice
        return splice

    def join(self, splice: Splice, sock: socket.socket) -> None:
        if splice.is_closed:
            return sock.close()
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            with suppress(OSError):
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        splice.sock, self._by_fd[sock.fileno()] = sock, splice
        self._advance(splice, may_read=True)

    def take(self, event: SubstreamEvent) -> None:
        """What was already on its way to a splice that has been closed is dropped."""
        if (splice := self._by_number.get(event.number)) is None:
            return
        match event:
            case Data(_, data) if splice.unwritten and len(splice.unwritten[-1]) + len(data) < 4096:
                splice.unwritten[-1] += data  # Or a window of single bytes would take many times its size.
            case Data(_, data):
                splice.unwritten.append(data)
            case Ended():
                splice.has_all_to_write = True
            case Closed():
                del self._by_number[event.number]
                splice.number = None
        self._unsettled.add(splice)

    def settle(self) -> None:
        waiting, self._unsettled = self._unsettled, set()
        for splice in waiting:
            self._advance(splice, may_read=False)

    def move(self) -> None:
        for fd, events in self._poll.poll(0):
            if (splice := self._by_fd.get(fd)) is not None:
                self._advance(splice, may_read=events != select.EPOLLOUT)

    def _advance(self, splice: Splice, may_read: bool) -> None:
        if (sock := splice.sock) is None or splice.is_closed:
            return self.close(splice) if splice.number is None else None
        try:
            written, read = self._write(splice, sock), self._read(splice, sock) if may_read else 0
        except OSError:
            return self.close(splice)
        if written or read:
            splice.on_bytes(written, read)
        is_over = splice.is_shut or splice.is_broken
        if (is_over and splice.has_read_all) or (
            splice.number is None and (is_over or not splice.has_all_to_write)
        ):
            self.close(splice)
        elif not splice.is_closed:
            self._watch(splice, sock)

    def _write(self, splice: Splice, sock: socket.socket) -> int:
        done, pieces = 0, splice.unwritten
        try:
            while pieces and not splice.is_broken:
                done += (count := sock.sendmsg(list(pieces)[:_MOST_PIECES]))
                while pieces and count >= len(pieces[0]):
                    count -= len(pieces.popleft())
                if count:
                    pieces[0] = pieces[0][count:]
            if splice.has_all_to_write and not (pieces or splice.is_shut):
                sock.shutdown(socket.SHUT_WR)
                splice.is_shut = True
        except BlockingIOError:
            pass
        except BrokenPipeError:
            splice.is_broken = True
        if done and splice.number is not None:
            self._substreams.used(splice.number, done)
        return done

    def _read(self, splice: Splice, sock: socket.socket) -> int:
        if splice.number is None or splice.has_read_all or not (room := self._substreams.room(splice.number)):
            return 0
        with suppress(BlockingIOError):
            if data := sock.recv(min(room, _READ)):
                return self._substreams.write(splice.number, data)
            splice.has_read_all = True
            self._substreams.end(splice.number)
        return 0

    def _watch(self, splice: Splice, sock: socket.socket) -> None:
        interest = select.EPOLLOUT if splice.unwritten and not splice.is_broken else 0
        if splice.number is not None and not splice.has_read_all:
            if self._substreams.room(splice.number):
                interest |= select.EPOLLIN
            else:
                self._unsettled.add(splice)
        # With no interest it must leave the poll, which would go on reporting a hang-up.
        if interest and not splice.interest:
            self._poll.register(sock, interest)
        elif splice.interest and not interest:
            self._poll.unregister(sock)
        elif interest != splice.interest:
            self._poll.modify(sock, interest)
        splice.interest = interest

    def close(self, splice: Splice) -> None:
        if splice.is_closed:
            return
        splice.is_closed = True
        splice.unwritten.clear()
        self._all.remove(splice)
        if splice.number is not None:
            del self._by_number[splice.number]
            self._substreams.close(splice.number)
        if (sock := splice.sock) is not None:
            del self._by_fd[sock.fileno()]
            with suppress(OSError):
                if splice.interest:
                    self._poll.unregister(sock)
                if not splice.is_shut:
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
            sock.close()
        splice.on_close()

    def close_all(self) -> None:
        for splice in self:
            self.close(splice)
        self._poll.close()
