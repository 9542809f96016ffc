"""Passes a hostile guest's calls of host functions to the programs that exposed them."""

import asyncio
import itertools
import json
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cellwall.model.events import EventFeed
from cellwall.model.tasks import Tasks
from cellwall.sandbox.connections import Connections
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import parse_object, printable
from cellwall.session.core.activity import Activity
from cellwall_guest.protocol import outside
from cellwall_guest.protocol.splices import Splice

Json = dict[str, Any]
MOST_IN_A_BURST, MOST_A_SECOND = 2000, 200
_MOST_LINES = 2 * outside.MOST_CALLS_AT_ONCE


def _failure(message: str) -> Json:
    return {"error": "HostError", "builtin": "", "message": message}


@dataclass(eq=False)
class Provider:
    """One function of one program."""

    described: Json
    send: Callable[[Json], None]
    waiting: dict[int, Callable[[Json], None]] = field(default_factory=dict)
    is_there: bool = True

    def take(self, number: int, answer: Json) -> None:
        if finish := self.waiting.pop(number, None):
            finish(answer)


class HostFunctions:
    def __init__(
        self, tasks: Tasks, activity: Activity, feed: EventFeed, may_call: Callable[[], bool] = lambda: True
    ) -> None:
        self._may_call = may_call
        self._activity = activity
        self._feed = feed
        self._providers: dict[str, Provider] = {}
        self._numbers = itertools.count()
        self._tasks = Tasks(tasks)
        # A place is given back when the function has returned, even if the guest has hung up by then.
        self._places = asyncio.Semaphore(outside.MOST_CALLS_AT_ONCE)
        self._allowed, self._counted_at = float(MOST_IN_A_BURST), time.monotonic()

    @contextmanager
    def provided(self, name: str, provider: Provider) -> Iterator[None]:
        """It takes the place of an earlier one of that name."""
        self._providers[name] = provider
        self._feed.emit("exposed", name=name)
        try:
            yield
        finally:
            provider.is_there = False
            for number in list(provider.waiting):
                provider.take(number, _failure(f"The program that exposed {name} went away during the call."))

    def adopt(self, guest: Guest, is_new: bool) -> None:
        guest.link.connections.services[outside.FUNCTIONS] = self._open

    def _open(self, connections: Connections, splice: Splice, rest: str) -> bool:
        if self._tasks.count >= _MOST_LINES:
            return False
        ours, theirs = socket.socketpair()
        connections.join(splice, theirs)
        self._tasks.start(self._serve(ours))
        return True

    async def _serve(self, sock: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=sock, limit=outside.MOST_IN_A_CALL)
        try:
            await self._pace()
            with suppress(OSError, ValueError):
                while line := await reader.readline():
                    await self._pace()
                    answered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
                    await self._answer(line, partial(_reply, writer, answered))
                    await answered
                    await writer.drain()
        finally:
            writer.close()

    async def _pace(self) -> None:
        now = time.monotonic()
        self._allowed = min(MOST_IN_A_BURST, self._allowed + (now - self._counted_at) * MOST_A_SECOND) - 1
        self._counted_at = now
        if self._allowed < 0:
            await asyncio.sleep(-self._allowed / MOST_A_SECOND)

    async def _answer(self, line: bytes, reply: Callable[[Json], None]) -> None:
        try:
            question = parse_object(line)
        except ValueError as error:
            return reply(_failure(f"The call cannot be read: {error}."))
        if not self._may_call():
            return reply(_failure("A cell that is being run again may not call the host."))
        present = sorted(name for name, each in self._providers.items() if each.is_there)
        if "list" in question:
            return reply({"value": present})
        name = printable(question.get("call", question.get("describe")), 100)
        if (provider := self._providers.get(name)) is None:
            return reply(
                _failure(f"No host function is named {name}. There are: {', '.join(present) or 'none'}.")
            )
        if "describe" in question:
            return reply({"value": provider.described})
        args, kwargs = question.get("args"), question.get("kwargs")
        if not isinstance(args, list) or not isinstance(kwargs, dict):
            return reply(_failure("The call has no arguments."))
        await self._places.acquire()
        return self._call(name, provider, {"args": args, "kwargs": kwargs}, reply)

    def _call(self, name: str, provider: Provider, arguments: Json, reply: Callable[[Json], None]) -> None:
        began, number = time.monotonic(), next(self._numbers)

        def finish(answer: Json) -> None:
            reply(answer)
            self._places.release()
            self._activity.touch()
            # After the answer has left.
            asyncio.get_running_loop().call_later(
                0.001, record, answer.get("error"), time.monotonic() - began
            )

        def record(failure: str | None, seconds: float) -> None:
            text = json.dumps(arguments, ensure_ascii=False)
            self._feed.emit("host_call", name=name, arguments=text, ename=failure, seconds=round(seconds, 3))

        if not provider.is_there:
            return finish(_failure(f"The program that exposed {name} has gone."))
        provider.waiting[number] = finish
        return provider.send({"id": number, **arguments})


def _reply(writer: asyncio.StreamWriter, answered: "asyncio.Future[None]", answer: Json) -> None:
    if not answered.done():
        writer.write(json.dumps(answer).encode() + b"\n")
        answered.set_result(None)
