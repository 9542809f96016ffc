"""Makes the calls of `model/control_calls.py`, whatever carries them."""

import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from typing import Any, NamedTuple

from cellwall.model import control_calls as api
from cellwall.model.control_calls import ControlCall, Result
from cellwall.supervisor.control_wire import Envelope

FILE_PIECE = 4 << 20


class Line(NamedTuple):
    """For a call in which both ends go on talking."""

    hear: Callable[[], Awaitable[dict[str, Any]]]  # The next item. Raises `SandboxError` at the end.
    say: Callable[[dict[str, Any]], Awaitable[None]]


class Calls(ABC):
    @abstractmethod
    def stream(self, call: ControlCall[Any], data: bytes = b"") -> AsyncGenerator[Envelope, None]:
        """Each `item`, and last the `result`, at the pace of the reader. Close it to hang up."""

    @abstractmethod
    def line(self, call: ControlCall[Any]) -> AbstractAsyncContextManager[Line]: ...

    async def call(
        self, call: ControlCall[Result], data: bytes = b"", on_item: Callable[[Any], None] | None = None
    ) -> Result:
        """`on_item` is given what is sent before the result."""
        result: Result = (await self._exchange(call, data, on_item)).fields["result"]
        return result

    async def _exchange(
        self, call: ControlCall[Any], data: bytes = b"", on_item: Callable[[Any], None] | None = None
    ) -> Envelope:
        async with aclosing(self.stream(call, data)) as envelopes:
            async for envelope in envelopes:
                if on_item is not None and "item" in envelope.fields:
                    on_item(envelope.fields["item"])
        return envelope

    async def read_file(self, path: str, user: str | None = None) -> AsyncIterator[bytes]:
        """The file as long as it was at the start, so that a hostile guest cannot make it endless."""
        size = (await self.call(api.File(action="stat", path=path, user=user)))["size"]
        for offset in range(0, size or 1, FILE_PIECE):
            wanted = min(FILE_PIECE, size - offset)
            yield (piece := await self.read_piece(path, offset, wanted, user))
            if len(piece) < wanted:
                return

    async def read_piece(self, path: str, offset: int, size: int, user: str | None = None) -> bytes:
        return (await self.data_of(api.File("read", path, offset, size, user=user)))[:size]

    async def data_of(self, call: ControlCall[Any]) -> bytes:
        return (await self._exchange(call)).data

    async def write_file(
        self, path: str, pieces: AsyncIterable[bytes], mode: int | None = None, user: str | None = None
    ) -> None:
        """The file appears whole or not at all, and the folders above it are made."""
        write = partial(api.File, "write", path, upload=os.urandom(4).hex(), mode=mode, user=user)
        offset, pending = 0, bytearray()
        async for piece in pieces:
            pending += piece
            while len(pending) > FILE_PIECE:
                await self.call(write(offset=offset, last=False), bytes(pending[:FILE_PIECE]))
                offset += FILE_PIECE
                del pending[:FILE_PIECE]
        await self.call(write(offset=offset, last=True), bytes(pending))
