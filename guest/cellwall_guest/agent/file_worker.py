"""Serves file calls in a process that has the rights of the kernel's user, but none of the user's code.

The agent must not open a path that the guest controls, since a link could lead it anywhere. So it forks a
worker at the first call. A cell can kill that, and the next call then gets another.
"""

import errno
import json
import os
import signal
import socket
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

from cellwall_guest.agent import user_files
from cellwall_guest.agent.system import Identity
from cellwall_guest.agent.user_process import leave_agent
from cellwall_guest.protocol import calls, kernel_channel
from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.framing import PeerError

_CALLS = {each.name: each for each in calls.FILE_CALLS}
_READ = 1 << 18
_MAX_ANSWER = 15 << 20


def _work(connection: socket.socket, identity: Identity) -> NoReturn:
    try:
        leave_agent([connection.fileno()], identity.enter)
        reader = kernel_channel.Reader(sys.maxsize)
        while data := connection.recv(_READ):
            for packet in reader.take(data):
                connection.sendall(kernel_channel.pack(Lane.SHELL, _answer(packet.parts, identity)))
    finally:
        os._exit(0)


def _answer(parts: list[bytes], identity: Identity) -> list[bytes]:
    message = json.loads(parts[0])
    try:
        call = calls.unpack_call(_CALLS[message["name"]], message, parts[1:])
        identity.act_as(getattr(call, "user", None))
        answer = calls.pack_result(message["id"], user_files.perform(call))
        if len(answer[0]) > _MAX_ANSWER - 100:
            raise OSError(errno.E2BIG, "Too many names to list")
    except LookupError as error:
        return calls.pack_error(message["id"], OSError(calls.NO_SUCH_USER, str(error)))
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        return calls.pack_error(message["id"], error)
    return answer


class FileWorker:
    def __init__(self, identity: Identity) -> None:
        self.connection: socket.socket | None = None
        self._identity = identity
        self._pid = 0
        self._reader = kernel_channel.Reader(_MAX_ANSWER)
        self._unsent = bytearray()
        self._waiting: deque[str] = deque()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def submit(self, number: str, parts: list[bytes]) -> None:
        if self.connection is None:
            ours, theirs = socket.socketpair()
            with theirs:
                if not (pid := os.fork()):
                    _work(theirs, self._identity)
            ours.setblocking(False)
            self.connection, self._pid = ours, pid
        self._waiting.append(number)
        self._unsent += kernel_channel.pack(Lane.SHELL, parts)

    def answers(self) -> Iterator[list[bytes]]:
        """Move bytes both ways, without waiting."""
        if self.connection is None:
            return
        try:
            with suppress(BlockingIOError):
                if self._unsent:
                    del self._unsent[: self.connection.send(self._unsent)]
            with suppress(BlockingIOError):
                if not (data := self.connection.recv(_READ)):
                    raise ConnectionResetError
                for packet in self._reader.take(data):
                    self._waiting.popleft()
                    yield packet.parts
        except (OSError, PeerError, IndexError):
            yield from self.abandon()

    def note_end_of(self, pid: int) -> None:
        """Its id may now be given to another process."""
        self._pid = 0 if pid == self._pid else self._pid

    def abandon(self) -> Iterator[list[bytes]]:
        if self.connection is not None:
            self.connection.close()
            if self._pid:
                os.kill(self._pid, signal.SIGKILL)
        self.connection, self._pid, self._unsent = None, 0, bytearray()
        self._reader = kernel_channel.Reader(_MAX_ANSWER)
        while self._waiting:
            yield calls.pack_error(self._waiting.popleft(), OSError("the process that served it was ended"))
