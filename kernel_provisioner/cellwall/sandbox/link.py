"""The host's end of the stream under asyncio, with calls to the agent on top."""

import asyncio
import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from cellwall.backends.protocol import Instance
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.guest_clock import GuestClock
from cellwall.sandbox.guest_json import parse_object, printable
from cellwall.workspace.agent import AgentError
from cellwall_guest.protocol.frames import VERSION, Bye, Hello, Lane, Packet, PeerError, Stream

PATIENCE = 30.0
_log = logging.getLogger(__name__)
_AGENT_MESSAGE = 2 << 20
# The guest's clock is dear to read, and most answers come sooner than this.
_PROMPT = 2.0


class Listener(Protocol):
    def on_packet(self, packet: Packet) -> None:
        """A kernel message. Raises PeerError if it breaks the protocol."""

    def on_exit(self, status: int) -> None:
        """The agent says that the kernel's process ended."""

    def on_break(self, code: ErrorCode, cause: str) -> None:
        """The stream is of no more use. The listener ends the sandbox and calls `close`."""


@dataclass
class _Wait:
    future: "asyncio.Future[Any]"
    patience: float
    age: float = 0


class Link:
    def __init__(self, instance: Instance, message_limit: int, listener: Listener) -> None:
        limits = dict.fromkeys(Lane, message_limit + (1 << 20))
        limits |= dict.fromkeys((Lane.AGENT, Lane.FILES), _AGENT_MESSAGE)
        self._stream = Stream(limits, instance.window)
        self._reader, self._writer = instance.reader, instance.writer
        self._listener = listener
        self._loop = asyncio.get_running_loop()
        self._waits: dict[object, _Wait] = {}
        self._unwritten = b""
        self._blocked = self._detached = False
        self._held: list[tuple[Lane, Sequence[bytes]]] | None = []  # Not None while the stream is paused.
        self._clock: GuestClock | None = None
        self.guest_cpu: float | None = None  # Seconds used by the last ping, by the guest's word.
        self._closed: asyncio.Future[SandboxError] = self._loop.create_future()
        self._loop.add_reader(self._reader, self._read)

    @property
    def is_paused(self) -> bool:
        return self._held is not None

    def send(self, lane: Lane, parts: Sequence[bytes]) -> None:
        if self._held is not None:
            self._held.append((lane, parts))
        elif not self._detached:
            self._stream.send(lane, parts)
            self._write()

    def notify(self, name: str, /, **arguments: Any) -> None:
        self.send(Lane.AGENT, [_call(None, name, arguments)])

    async def call(self, name: str, /, **arguments: Any) -> Any:
        return (await self._exchange(Lane.AGENT, name, arguments, []))[0]

    async def transfer(self, name: str, data: bytes | None, /, **arguments: Any) -> bytes:
        return (await self._exchange(Lane.FILES, name, arguments, [] if data is None else [data]))[1]

    async def _exchange(
        self, lane: Lane, name: str, arguments: dict[str, Any], data: list[bytes]
    ) -> tuple[Any, bytes]:
        # Random, since a restored guest may still answer a call of the supervisor that saved it.
        number = os.urandom(8).hex()
        answer, returned = await self._wait(
            number, lambda: self.send(lane, [_call(number, name, arguments), *data])
        )
        if "error" in answer:
            raise AgentError(printable(answer["error"]))
        return answer.get("result"), returned

    async def violated(self, what: str) -> SandboxError:
        self._break(ErrorCode.PROTOCOL_VIOLATION, what)
        return await asyncio.shield(self._closed)

    async def greet(self, patience: float = PATIENCE) -> None:
        """Open the stream, or open it again after `pause`."""

        def begin() -> None:
            self._stream.greet()
            self._write()

        await self._wait(Hello, begin, patience)

    async def pause(self) -> None:
        """Drain both directions, so that a snapshot holds no part of a message. Later sends are held."""

        def ask() -> None:
            self._stream.send(Lane.AGENT, [_call(None, "pause", {})])
            self._write()

        self._held = []
        await self._wait(_Drained, self._write)
        await self._wait(Bye, ask)

    async def _wait(self, key: object, begin: Callable[[], None], patience: float = PATIENCE) -> Any:
        if self._closed.done():
            raise self._closed.result()
        wait = self._waits[key] = _Wait(self._loop.create_future(), patience)
        try:
            begin()
            return await wait.future
        finally:
            del self._waits[key]

    def _finish(self, key: object, result: Any = None) -> bool:
        wait = self._waits.get(key)
        if wait is None or wait.future.done():
            return False
        wait.future.set_result(result)
        return True

    def tick(self, seconds: float) -> None:
        """Let time pass for all that the guest owes. Calls do not age while the stream is paused."""
        aging = [wait for key, wait in self._waits.items() if not (self.is_paused and isinstance(key, str))]
        is_late = any(wait.age >= _PROMPT for wait in aging)
        self._clock = (self._clock or GuestClock()) if is_late else None
        passed = self._clock.could_run(seconds) if self._clock else seconds
        for wait in aging:
            wait.age += passed
            if wait.age >= wait.patience:
                return self._break(ErrorCode.SANDBOX_DIED, "The sandbox stopped answering")

    def _write(self) -> None:
        if self._detached:
            return
        try:
            while data := self._unwritten or self._stream.outgoing():
                self._unwritten = data
                self._unwritten = data[os.write(self._writer, data) :]
        except BlockingIOError:
            pass
        except OSError:
            return self._break(ErrorCode.SANDBOX_DIED, "The sandbox ended")
        if self._blocked != bool(self._unwritten):
            self._blocked = not self._blocked
            if self._blocked:
                self._loop.add_writer(self._writer, self._write)
            else:
                self._loop.remove_writer(self._writer)
        if not self._blocked and not self._stream.backlog:
            self._finish(_Drained)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._reader, 1 << 17)
            if not data:
                return self._break(ErrorCode.SANDBOX_DIED, "The sandbox ended")
            try:
                for event in self._stream.receive(data):
                    if not self._detached:
                        self._take_or_log(event)
            except PeerError as error:
                return self._break(ErrorCode.PROTOCOL_VIOLATION, str(error))
            self._write()

    def _take_or_log(self, event: Hello | Bye | Packet) -> None:
        try:
            self._take(event)
        except PeerError:
            raise
        except Exception:
            # The fault is the host's, so the sandbox lives on and its next message is read.
            _log.exception("A message from the sandbox was dropped")

    def _take(self, event: Hello | Bye | Packet) -> None:
        if isinstance(event, Packet):
            if event.lane in (Lane.AGENT, Lane.FILES):
                return self._take_answer(event.parts)
            return self._listener.on_packet(event)
        if isinstance(event, Hello) and not 1 <= event.version <= VERSION:
            raise PeerError(f"the guest speaks stream version {event.version}, and this release {VERSION}")
        if not self._finish(type(event)):
            raise PeerError("the guest opened or closed the stream unasked")
        if isinstance(event, Hello):
            held, self._held = self._held or [], None
            for lane, parts in held:
                self.send(lane, parts)

    def _take_answer(self, parts: list[bytes]) -> None:
        try:
            answer = parse_object(parts[0] if parts else b"")
        except ValueError as error:
            raise PeerError(f"the agent's message cannot be read: {error}") from None
        if isinstance(answer.get("cpu"), float):
            self.guest_cpu = answer["cpu"]
        if isinstance(answer.get("id"), str):
            self._finish(answer["id"], (answer, b"".join(parts[1:])))
        elif isinstance(answer.get("exited"), int):
            self._listener.on_exit(answer["exited"])

    def _break(self, code: ErrorCode, cause: str) -> None:
        if not self._detached:
            self.detach()
            self._listener.on_break(code, cause)

    def detach(self) -> None:
        """Stop using the descriptors."""
        if not self._detached:
            self._detached = True
            self._loop.remove_reader(self._reader)
            self._loop.remove_writer(self._writer)

    def close(self, error: SandboxError) -> None:
        """Fail all that waits, now and later."""
        self._closed.set_result(error)
        for wait in self._waits.values():
            if not wait.future.done():
                wait.future.set_exception(error)


class _Drained:
    """The key of the wait for everything queued to be written."""


def _call(number: str | None, name: str, arguments: dict[str, Any]) -> bytes:
    return json.dumps({"id": number, "name": name, "arguments": arguments}).encode()
