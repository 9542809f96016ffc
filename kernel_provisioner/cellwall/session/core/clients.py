"""The way out to clients: Jupyter's, on the kernel's sockets, and callers of the control API.

A Jupyter client hears everything that is published. A control caller hears only of its own cell.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from cellwall.model.messages import ClientMessage

# Output is cut once this much waits for a slow client. It is above the default `output_limit`, so that
# one cell alone does not reach it.
MAX_BACKLOG = 68 << 20

Fields = Mapping[str, Any]
Tap = Callable[[str, Fields], None]


class Channels(Protocol):
    """Jupyter's sockets, which an SDK sandbox does without."""

    @property
    def ports(self) -> dict[str, int]: ...

    def listen(self, on_message: Callable[[ClientMessage], None]) -> None: ...

    def reply(self, request: ClientMessage, content: Fields, metadata: Fields | None = None) -> None: ...

    def ask_for_input(self, request: ClientMessage, content: Fields) -> None: ...

    def publish(
        self,
        msg_type: str,
        content: Fields,
        parent: Fields,
        metadata: Fields | None,
        buffers: Sequence[bytes],
    ) -> None: ...

    def backlog(self) -> int: ...

    def close(self) -> None: ...


class Clients:
    def __init__(self, sockets: Channels | None) -> None:
        self.sockets = sockets
        self.keep: Callable[[str, Fields, str], None] = lambda msg_type, content, request: None
        self._taps: dict[str, tuple[Tap, Callable[[], int]]] = {}

    @contextmanager
    def tapped(self, request_id: str, tap: Tap, backlog: Callable[[], int]) -> Iterator[None]:
        """Also hand what is published for one request to `tap`."""
        self._taps[request_id] = (tap, backlog)
        try:
            yield
        finally:
            del self._taps[request_id]

    def reply(self, request: ClientMessage, content: Fields, metadata: Fields | None = None) -> None:
        if self.sockets is not None and request.identities:
            self.sockets.reply(request, content, metadata)

    def ask_for_input(self, request: ClientMessage, content: Fields) -> None:
        if self.sockets is not None:
            self.sockets.ask_for_input(request, content)

    def publish(
        self,
        msg_type: str,
        content: Fields,
        parent: Fields,
        metadata: Fields | None = None,
        buffers: Sequence[bytes] = (),
    ) -> None:
        if self.sockets is not None:
            self.sockets.publish(msg_type, content, parent, metadata, buffers)
            self.keep(msg_type, content, parent.get("msg_id", ""))
        if tap := self._taps.get(parent.get("msg_id", "")):
            tap[0](msg_type, content)

    def status(self, state: str, parent: Fields) -> None:
        self.publish("status", {"execution_state": state}, parent)

    def is_congested(self) -> bool:
        """Whether so much waits for a client that has stopped reading that output must be cut."""
        waiting = sum(backlog() for _, backlog in self._taps.values())
        return waiting + (self.sockets.backlog() if self.sockets else 0) > MAX_BACKLOG
