"""The control API: what the server extension, the SDK and the command line ask of a supervisor.

It listens in the supervisor's private folder, so its callers are the user's own programs. Unlike a
cell, they are trusted. `model/control_calls.py` declares the calls.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall.model.control_calls import BY_NAME, ControlCall
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import LONGEST_CELL
from cellwall.model.order import API, API_MARK, another_release
from cellwall.store.running import socket_path
from cellwall.supervisor.calls.caller import Caller
from cellwall.supervisor.control_wire import Envelope, read_envelope, write_envelope

_log = logging.getLogger(__name__)
Handler = Callable[[Any, Caller], Awaitable[Any]]


def handlers_of(server: object) -> dict[type[ControlCall[Any]], Handler]:
    methods = (getattr(server, name) for name in vars(type(server)) if not name.startswith("_"))
    return {each.__annotations__["asked"]: each for each in methods}


class ControlServer:
    def __init__(self, servers: Iterable[object]) -> None:
        self._handlers = {call: handler for each in servers for call, handler in handlers_of(each).items()}
        self._open: set[asyncio.StreamWriter] = set()

    async def listen(self, run_folder: Path) -> None:
        (run_folder / API_MARK).touch()
        listener = socket.socket(socket.AF_UNIX)
        with socket_path(run_folder) as path:
            listener.bind(path)
        self._server = await asyncio.start_unix_server(self._serve, sock=listener)

    def close(self) -> None:
        self._server.close()
        for writer in self._open:
            writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.add(writer)
        with suppress(OSError, ValueError, EOFError, asyncio.CancelledError):
            try:
                if (request := await read_envelope(reader, LONGEST_CELL)).fields.get("api") != API:
                    raise another_release()
            except SandboxError as error:
                write_envelope(writer, {"error": error.to_json()})
                raise EOFError from None
            caller = Caller(reader, writer, request)
            try:
                result = await self._dispatch(caller, request)
                caller.send(
                    *((result.fields, result.data) if isinstance(result, Envelope) else ({"result": result},))
                )
            except SandboxError as error:
                caller.send({"error": error.to_json()})
            except Exception as error:
                # Answer with an error, since a caller takes a closed connection for a dead sandbox.
                if not caller.hung_up.done():
                    _log.exception("The call %r failed outside the sandbox", request.fields.get("call"))
                caller.send({"error": SandboxError.from_host_fault(error).to_json()})
            await writer.drain()
        self._open.discard(writer)
        writer.close()

    async def _dispatch(self, caller: Caller, request: Envelope) -> Any:
        name = request.fields["call"]
        try:
            handler, asked = self._handlers[BY_NAME[name]], BY_NAME[name](**request.fields["arguments"])
        except (KeyError, TypeError) as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"The call {name} is wrong: {error}.") from None
        return await handler(asked, caller)
