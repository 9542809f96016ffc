"""One connection to the control API, and the checks that its arguments share."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration, parse_duration
from cellwall.supervisor.control_wire import Envelope, read_envelope, write_envelope

Result = TypeVar("Result")


class Caller:
    """The caller's hanging up cancels what has not begun, and interrupts what has."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, request: Envelope) -> None:
        self.writer = writer
        self.data = request.data
        self.is_a_persons = request.fields.get("by") == "person"
        self.on_more: Callable[[dict[str, Any]], None] = lambda fields: None  # For a call that converses.
        self.hung_up = asyncio.create_task(self._listen(reader))

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError, EOFError, ValueError, KeyError, TypeError):
            while True:
                fields = (await read_envelope(reader)).fields
                self.on_more(fields)

    def send(self, fields: Mapping[str, Any], data: bytes = b"") -> None:
        if not self.hung_up.done():
            write_envelope(self.writer, fields, data)

    def backlog(self) -> int:
        return self.writer.transport.get_write_buffer_size()

    async def while_there(self, work: Awaitable[Result]) -> Result:
        task = asyncio.ensure_future(work)
        self.hung_up.add_done_callback(lambda _: task.cancel())
        return await task


def duration(key: str, value: object) -> float | None:
    """None is no limit."""
    try:
        return None if value in (None, "none") else parse_duration(value)
    except ValueError as error:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{key}: {error}.") from None


def time_limit(settings: Settings, key: str, value: object) -> float | None:
    """A duration that a caller chose, within the policy."""
    ceiling, seconds = settings.policy.ceilings.get(key), duration(key, value)
    if ceiling is not None and (seconds is None or seconds > ceiling):
        message = f"{key} is above the ceiling of {format_duration(ceiling)}."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    return seconds
