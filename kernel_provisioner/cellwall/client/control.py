"""Calls a running supervisor. docs/control.md describes the calls."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, Self

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.home import Home
from cellwall.store.running import RunRecord, live_runs, socket_path
from cellwall.supervisor.control_wire import Envelope, read_envelope, write_envelope

FILE_PIECE = 4 << 20
_INFO_PATIENCE = 5


class ControlClient:
    """Each call is a connection of its own. Cancelling one drops it, or interrupts it if it has begun."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def find(cls, home: Home, sandbox_id: str) -> Self:
        for folder, record in live_runs(home).items():
            if record.id == sandbox_id:
                return cls(folder)
        raise SandboxError(ErrorCode.SANDBOX_NOT_FOUND, f"No running sandbox has the id {sandbox_id!r}.")

    async def call(self, call: str, /, on_item: Callable[[Any], None] | None = None, **arguments: Any) -> Any:
        """`on_item` is given what `execute` and `watch` send before their result."""
        return (await self._exchange(call, arguments, b"", on_item)).fields["result"]

    def stream(self, call: str, /, **arguments: Any) -> AsyncGenerator[Envelope, None]:
        """Each `item`, and last the `result`, at the pace of the reader. Close it to hang up."""
        return self._converse(call, arguments, b"")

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

    async def _converse(
        self, call: str, arguments: Mapping[str, Any], data: bytes
    ) -> AsyncGenerator[Envelope, None]:
        try:
            with socket_path(self.folder) as path:
                reader, writer = await asyncio.open_unix_connection(path)
        except (FileNotFoundError, ConnectionError):
            raise SandboxError(ErrorCode.SANDBOX_NOT_FOUND, "The sandbox is not running.") from None
        except OSError as error:
            raise SandboxError.from_host_fault(error) from None
        try:
            write_envelope(writer, {"call": call, "arguments": arguments}, data)
            while True:
                try:
                    envelope = await read_envelope(reader)
                except (OSError, EOFError):
                    message = "The sandbox was shut down before it answered."
                    raise SandboxError(ErrorCode.SANDBOX_DIED, message, state_lost=True) from None
                if "error" in envelope.fields:
                    raise SandboxError.from_json(envelope.fields["error"])
                yield envelope
                if "result" in envelope.fields:
                    return
        finally:
            writer.close()

    async def read_file(self, path: str) -> AsyncIterator[bytes]:
        """The file as long as it was at the start, so that a hostile guest cannot make it endless."""
        size = (await self.call("file", action="stat", path=path))["size"]
        for offset in range(0, size or 1, FILE_PIECE):
            wanted = min(FILE_PIECE, size - offset)
            piece = await self._exchange(
                "file", {"action": "read", "path": path, "offset": offset, "size": wanted}, b""
            )
            yield piece.data[:wanted]
            if len(piece.data) < wanted:
                return

    async def write_file(self, path: str, pieces: AsyncIterable[bytes]) -> None:
        """The file appears whole or not at all, and the folders above it are made."""
        arguments = {"action": "write", "path": path, "upload": os.urandom(4).hex()}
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


def owner_key(info: Mapping[str, Any]) -> str:
    """From a sandbox's `info`. A supervisor of the first release gives only `owner`, which is its key."""
    return str(info.get("owner_key", info["owner"]))


async def list_sandboxes(home: Home) -> list[dict[str, Any]]:
    async def describe(folder: Path, record: RunRecord) -> dict[str, Any]:
        try:
            return dict(await asyncio.wait_for(ControlClient(folder).call("info"), _INFO_PATIENCE))
        except (SandboxError, TimeoutError):
            known = {"id": record.id, "backend": record.backend, "notebook": record.notebook}
            return known | {"state": "starting", "memory_used": 0}

    claimed = [
        describe(folder, record) for folder, record in live_runs(home).items() if record.id is not None
    ]
    return sorted(await asyncio.gather(*claimed), key=lambda each: (each["notebook"] or "", each["id"]))


async def ask_all(home: Home, call: str) -> dict[str, Any]:
    """Each running sandbox's answer, by its id. One that is starting or too old for the call is left out."""
    answers = {}

    async def ask(folder: Path, sandbox_id: str) -> None:
        with suppress(SandboxError, TimeoutError):
            answers[sandbox_id] = await asyncio.wait_for(ControlClient(folder).call(call), _INFO_PATIENCE)

    await asyncio.gather(*(ask(folder, record.id) for folder, record in live_runs(home).items() if record.id))
    return answers


async def refresh_grants(home: Home) -> None:
    """Have every sandbox notice now, and not at its next cell, that a remembered grant has gone."""
    await ask_all(home, "grants")
