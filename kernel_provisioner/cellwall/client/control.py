"""Calls a running supervisor. model/control_calls.py declares the calls."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

from cellwall.client.calls import Calls, Line
from cellwall.model import control_calls as api
from cellwall.model.control_calls import ControlCall, Result
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.order import API, API_MARK, another_release
from cellwall.store.home import Home
from cellwall.store.running import RunRecord, live_runs, socket_path
from cellwall.supervisor.control_wire import Envelope, read_envelope, write_envelope

_INFO_PATIENCE = 5


class ControlClient(Calls):
    """Each call is a connection of its own. Cancelling one drops it, or interrupts it if it has begun."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by = "program"  # Or "person": a notebook is told of a program's restore.

    @classmethod
    def find(cls, home: Home, sandbox_id: str) -> Self:
        for folder, record in live_runs(home).items():
            if record.id == sandbox_id:
                return cls(folder)
        raise SandboxError(ErrorCode.SANDBOX_NOT_FOUND, f"No running sandbox has the id {sandbox_id!r}.")

    @asynccontextmanager
    async def _connected(
        self, call: ControlCall[Any], data: bytes
    ) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        try:
            with socket_path(self.folder) as path:
                reader, writer = await asyncio.open_unix_connection(path)
        except (FileNotFoundError, ConnectionError):
            raise SandboxError(ErrorCode.SANDBOX_NOT_FOUND, "The sandbox is not running.") from None
        except OSError as error:
            raise SandboxError.from_host_fault(error) from None
        try:
            if not (self.folder / API_MARK).exists():
                raise another_release(self._how_to_end())
            write_envelope(
                writer,
                {"call": call.call_name, "arguments": call.arguments(), "by": self.by, "api": API},
                data,
            )
            yield reader, writer
        finally:
            writer.close()

    def _how_to_end(self) -> str:
        record = live_runs(Home(self.folder.parents[1])).get(self.folder)
        return f" If a program started this sandbox, end it with `kill {record.pid}`." if record else ""

    async def stream(self, call: ControlCall[Any], data: bytes = b"") -> AsyncGenerator[Envelope, None]:
        async with self._connected(call, data) as (reader, _):
            while True:
                yield (envelope := await _next(reader))
                if "result" in envelope.fields:
                    return

    @asynccontextmanager
    async def line(self, call: ControlCall[Any]) -> AsyncIterator[Line]:
        async with self._connected(call, b"") as (reader, writer):

            async def hear() -> dict[str, Any]:
                return dict((await _next(reader)).fields["item"])

            async def say(fields: dict[str, Any]) -> None:
                write_envelope(writer, fields)

            yield Line(hear, say)


async def _next(reader: asyncio.StreamReader) -> Envelope:
    try:
        envelope = await read_envelope(reader)
    except (OSError, EOFError):
        message = "The sandbox was shut down before it answered."
        raise SandboxError(ErrorCode.SANDBOX_DIED, message, state_lost=True) from None
    if "error" in envelope.fields:
        raise SandboxError.from_json(envelope.fields["error"])
    return envelope


async def list_sandboxes(home: Home) -> list[dict[str, Any]]:
    async def describe(folder: Path, record: RunRecord) -> dict[str, Any]:
        try:
            return dict(await asyncio.wait_for(ControlClient(folder).call(api.Info()), _INFO_PATIENCE))
        except (SandboxError, TimeoutError):
            known = {"id": record.id, "backend": record.backend, "notebook": record.notebook}
            return known | {"state": "starting", "memory_used": 0}

    claimed = [
        describe(folder, record) for folder, record in live_runs(home).items() if record.id is not None
    ]
    return sorted(await asyncio.gather(*claimed), key=lambda each: (each["notebook"] or "", each["id"]))


async def ask_all(home: Home, call: ControlCall[Result]) -> dict[str, Result]:
    """Each running sandbox's answer, by its id. One that is starting, or of another release, is left out."""
    answers = {}

    async def ask(folder: Path, sandbox_id: str) -> None:
        with suppress(SandboxError, TimeoutError):
            answers[sandbox_id] = await asyncio.wait_for(ControlClient(folder).call(call), _INFO_PATIENCE)

    await asyncio.gather(*(ask(folder, record.id) for folder, record in live_runs(home).items() if record.id))
    return answers


async def refresh_grants(home: Home) -> None:
    """Have every sandbox notice now, and not at its next cell, that a remembered grant has gone."""
    await ask_all(home, api.Grants())
