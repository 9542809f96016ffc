"""One guest's substreams that are joined to sockets of the host's: the gate's, and forwarded ports'."""

import asyncio
import socket
from collections.abc import Callable

from cellwall_guest import linux
from cellwall_guest.protocol import outside
from cellwall_guest.protocol.splices import Splice, Splices
from cellwall_guest.protocol.substreams import Substreams

# A guest has forgotten a connection while the host may still be writing its last bytes.
_MOST = outside.MOST_CONNECTIONS + 20


class Connections:
    def __init__(self, substreams: Substreams, write: Callable[[], None], rouse: Callable[[], None]) -> None:
        self.splices = Splices(substreams)
        # By the first word of a purpose. Each is given the rest, which is hostile, and says if it serves it.
        self.services: dict[str, Callable[[Connections, Splice, str], bool]] = {}
        self.on_refused: Callable[[str], None] = lambda destination: None
        self.on_wanted: Callable[[str], bool] = lambda destination: False  # Whether it will decide.
        self.on_look_up: Callable[[str, int], bool] = lambda name, kind: False  # Whether it will answer.
        self._substreams = substreams
        self._write = write
        self._rouse = rouse
        self._is_closed = False
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self.splices.fileno(), self._move)

    def _move(self) -> None:
        self._rouse()
        self.splices.move()
        self._write()

    def take(self, number: int, purpose: str) -> bool:
        """A substream that the guest has opened. False if nothing serves it."""
        splice, (name, _, rest) = self.splices.add(number), purpose.partition(" ")
        serve = self.services.get(name)
        if not (is_served := len(self.splices) <= _MOST and serve is not None and serve(self, splice, rest)):
            self.splices.close(splice)
        return is_served

    def open(self, purpose: str) -> Splice | None:
        """None if there are too many."""
        if self._is_closed or len(self.splices) >= outside.MOST_CONNECTIONS or self._substreams.is_full:
            return None
        return self.splices.add(self._substreams.open(purpose))

    def join(self, splice: Splice, sock: socket.socket) -> None:
        linux.keep_buffers()
        self._rouse()
        self.splices.join(splice, sock)
        self._write()

    def cut(self, splice: Splice) -> None:
        self.splices.close(splice)
        self._write()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._loop.remove_reader(self.splices.fileno())
            self.splices.close_all()
