"""The two routes that are WebSockets: a host function's calls, and a connection to a guest's port."""

import asyncio
import json
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from tornado.web import HTTPError
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from cellwall.model import control_calls as api
from cellwall.model.errors import SandboxError
from cellwall_server.handlers.base import Handler

_tasks: set[asyncio.Task[None]] = set()


class _Socket(Handler, WebSocketHandler):
    needs = {"GET": ("execute", "kernels")}

    async def get(self, sandbox: str, **more: Any) -> None:
        # A page must never get here on the strength of a cookie.
        if "Origin" in self.request.headers and not self.token_authenticated:
            raise HTTPError(HTTPStatus.FORBIDDEN, "This route needs a token.")
        self.calls = await self.control(sandbox)
        self.incoming: asyncio.Queue[str | bytes] = asyncio.Queue(4)
        self._task: asyncio.Task[None] | None = None
        await super().get(**more)

    def open(self, *args: str, **more: str) -> None:
        self._task = asyncio.create_task(self._run(more))
        _tasks.add(self._task)
        self._task.add_done_callback(_tasks.discard)

    async def _run(self, more: dict[str, str]) -> None:
        try:
            await self.serve(more)
        except* (OSError, ValueError, TypeError, SandboxError, WebSocketClosedError):
            pass
        finally:
            self.close()
            while not self.incoming.empty():
                self.incoming.get_nowait()

    async def serve(self, more: dict[str, str]) -> None:
        raise NotImplementedError

    async def on_message(self, message: str | bytes) -> None:
        if self._task is not None and not self._task.done():
            await self.incoming.put(message)

    def on_close(self) -> None:
        if (task := getattr(self, "_task", None)) is not None:
            task.cancel()


class Functions(_Socket):
    """The first message describes the function. Each later one answers a call."""

    async def serve(self, more: dict[str, str]) -> None:
        first = json.loads(await self.incoming.get())
        async with self.calls.line(api.Expose(**first)) as line, asyncio.TaskGroup() as group:

            async def pass_answers() -> None:
                while True:
                    await line.say(json.loads(await self.incoming.get()))

            answering = group.create_task(pass_answers())
            try:
                while True:
                    await self.write_message(await line.hear())
            except SandboxError as error:
                await self.write_message({"type": "failure", "error": error.to_json()})
                answering.cancel()


class Port(_Socket):
    """Bytes each way. An empty message ends one direction."""

    async def serve(self, more: dict[str, str]) -> None:
        opened = await self.calls.call(api.Forward(port=int(more["port"])))
        try:
            reader, writer = await asyncio.open_connection(opened["host"], opened["port"])
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(self._pass_in(writer))
                    while data := await reader.read(1 << 18):
                        await self.write_message(data, binary=True)
                    await self.write_message(b"", binary=True)
            finally:
                writer.close()
        finally:
            with suppress(SandboxError):
                await self.calls.call(api.CloseForward(port=opened["port"]))

    async def _pass_in(self, writer: asyncio.StreamWriter) -> None:
        while data := await self.incoming.get():
            writer.write(data if isinstance(data, bytes) else data.encode())
            await writer.drain()
        writer.write_eof()
