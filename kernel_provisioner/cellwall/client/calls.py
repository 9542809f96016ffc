"""The calls that a sandbox takes, whatever carries them. docs/control.md describes each."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, aclosing
from typing import Any, NamedTuple

from cellwall.supervisor.control_wire import Envelope

FILE_PIECE = 4 << 20


class Line(NamedTuple):
    """For a call in which both ends go on talking."""

    hear: Callable[[], Awaitable[dict[str, Any]]]  # The next item. Raises `SandboxError` at the end.
    say: Callable[[dict[str, Any]], Awaitable[None]]


class Calls(ABC):
    @abstractmethod
    def _converse(
        self, call: str, arguments: Mapping[str, Any], data: bytes
    ) -> AsyncGenerator[Envelope, None]: ...

    @abstractmethod
    def line(self, call: str, /, **arguments: Any) -> AbstractAsyncContextManager[Line]: ...

    async def call(self, call: str, /, on_item: Callable[[Any], None] | None = None, **arguments: Any) -> Any:
        """`on_item` is given what `execute` and `watch` send before their result."""
        return (await self._exchange(call, arguments, b"", on_item)).fields["result"]

    def stream(self, call: str, data: bytes = b"", /, **arguments: Any) -> AsyncGenerator[Envelope, None]:
        """Each `item`, and last the `result`, at the pace of the reader. Close it to hang up."""
        return self._converse(call, arguments, data)

    async def send(self, call: str, data: bytes, /, **arguments: Any) -> Any:
        """For a call that takes bytes."""
        return (await self._exchange(call, arguments, data)).fields["result"]

    async def _exchange(
        self,
        call: str,
        arguments: Mapping[str, Any],
        data: bytes,
        on_item: Callable[[Any], None] | None = None,
    ) -> Envelope:
        async with aclosing(self._converse(call, arguments, data)) as envelopes:
            async for envelope in envelopes:
                if on_item is not None and "item" in envelope.fields:
                    on_item(envelope.fields["item"])
        return envelope

    async def read_file(self, path: str) -> AsyncIterator[bytes]:
        """The file as long as it was at the start, so that a hostile guest cannot make it endless."""
        size = (await self.call("file", action="stat", path=path))["size"]
        for offset in range(0, size or 1, FILE_PIECE):
            wanted = min(FILE_PIECE, size - offset)
            yield (piece := await self.read_piece(path, offset, wanted))
            if len(piece) < wanted:
                return

    async def read_piece(self, path: str, offset: int, size: int) -> bytes:
        arguments = {"action": "read", "path": path, "offset": offset, "size": size}
        return (await self._exchange("file", arguments, b"")).data[:size]

    async def write_file(self, path: str, pieces: AsyncIterable[bytes], mode: int | None = None) -> None:
        """The file appears whole or not at all, and the folders above it are made."""
        arguments: dict[str, Any] = {"action": "write", "path": path, "upload": os.urandom(4).hex()}
        arguments |= {} if mode is None else {"mode": mode}
        offset, pending = 0, bytearray()
        async for piece in pieces:
            pending += piece
            while len(pending) > FILE_PIECE:
                await self._exchange(
                    "file", arguments | {"offset": offset, "last": False}, bytes(pending[:FILE_PIECE])
                )
                offset += FILE_PIECE
                del pending[:FILE_PIECE]
        await self._exchange("file", arguments | {"offset": offset, "last": True}, bytes(pending))
