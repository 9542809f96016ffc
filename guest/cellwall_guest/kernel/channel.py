"""Writes the kernel's messages to its own channel, from whichever thread has them.

A forked child must not share that socket, or its bytes would mix with its parent's. It writes through a
pipe, in pieces small enough to be atomic, and the parent passes its messages on.
"""

import os
import select
import struct
import sys
import threading
from collections import deque
from contextlib import suppress

from cellwall_guest.protocol import kernel_channel
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.frames import Lane

_PIECE_HEADER = struct.Struct("=IH")  # The child's process id, and the piece's length.
_PIECE = select.PIPE_BUF - _PIECE_HEADER.size


class Channel:
    def __init__(self, fd: int, board: Board) -> None:
        self.fd = fd
        self.lock = threading.RLock()
        self.from_children, self._to_parent = os.pipe()
        os.set_blocking(self.from_children, False)
        os.set_blocking(fd, True)
        self._board = board
        self._held: list[bytes] = []
        # Each write, with the counts of its bytes that have gone.
        self._unsent: deque[tuple[memoryview, list[int]]] = deque()
        self._is_writing = self._is_child = self._has_forked = False
        self._pieces = bytearray()
        self._children: dict[int, kernel_channel.Reader] = {}
        os.register_at_fork(after_in_parent=self._note_fork, after_in_child=self._become_child)

    def _note_fork(self) -> None:
        self._has_forked = True

    def _become_child(self) -> None:
        # A thread that held the lock does not exist here, and would never release it.
        self.lock = threading.RLock()
        self._held, self._unsent = [], deque()
        self._is_writing, self._is_child = False, True

    def send(self, lane: Lane, parts: list[bytes], *, hold: bool = False) -> None:
        """With `hold` it waits for the next message, so that the host is woken once for both."""
        messages = [kernel_channel.pack(lane, each) for each in self._board.fit(lane, parts)]
        with self.lock:
            self._held += messages
            if not hold:
                self.flush()

    def flush(self) -> None:
        with self.lock:
            if self._held:
                self._unsent.append((memoryview(b"".join(self._held)), []))
                self._held.clear()
            if self._is_writing:
                return  # A signal's handler or a finaliser printed in the middle of a write.
            try:
                self._is_writing = True
                while self._unsent:
                    self._write_some(*self._unsent[0])
            finally:
                self._is_writing = False

    def _write_some(self, data: memoryview, counts: list[int]) -> None:
        if not (rest := data[sum(counts) :]):
            self._unsent.popleft()
        elif self._is_child:
            os.write(self._to_parent, _PIECE_HEADER.pack(os.getpid(), len(rest[:_PIECE])) + rest[:_PIECE])
            counts[:] = [sum(counts) + len(rest[:_PIECE])]
        else:
            # In one call of C. A KeyboardInterrupt between the write and its count would repeat bytes.
            counts.extend(map(os.write, [self.fd], [rest]))

    def pass_on_children(self) -> None:
        if not self._has_forked or self._is_child:
            return
        with self.lock, suppress(BlockingIOError):
            self._pieces += os.read(self.from_children, 1 << 16)
            while len(self._pieces) >= _PIECE_HEADER.size:
                pid, size = _PIECE_HEADER.unpack_from(self._pieces)
                if len(self._pieces) < (end := _PIECE_HEADER.size + size):
                    break
                piece = bytes(self._pieces[_PIECE_HEADER.size : end])
                del self._pieces[:end]
                reader = self._children.pop(pid, None) or kernel_channel.Reader(sys.maxsize)
                self._held += [kernel_channel.pack(each.lane, each.parts) for each in reader.take(piece)]
                if reader.unfinished:
                    self._children[pid] = reader
            self.flush()
