"""The host's end of the stream and of the kernel's channel: greetings, pauses, and calls both ways."""

import asyncio
import logging
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from cellwall.backends.protocol import Instance
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.connections import Connections
from cellwall.sandbox.guest_calls import GuestCalls
from cellwall.sandbox.guest_clock import GuestClock
from cellwall.sandbox.guest_json import parse_object, printable
from cellwall.sandbox.kernel_channel import InFlight, KernelChannel, SocketCarrier
from cellwall.sandbox.pump import Pump, SubstreamCarrier
from cellwall.sandbox.versions import Adapter, adapter_for
from cellwall.workspace.agent import AgentError
from cellwall_guest.protocol import calls, kernel_channel
from cellwall_guest.protocol.calls import Call, Result
from cellwall_guest.protocol.frames import Bye, Event, Hello, Lane, Packet, Stream
from cellwall_guest.protocol.framing import PeerError
from cellwall_guest.protocol.shapes import checked
from cellwall_guest.protocol.substreams import Closed, Data, Ended, Opened

PATIENCE = 30.0
_log = logging.getLogger(__name__)
_SERVER_FAILURE = 2  # In DNS.
_MOST_BY_LANE = {Lane.AGENT: 2 << 20, Lane.FILES: 16 << 20}
# The guest's clock is dear to read, and most answers come sooner than this.
_PROMPT = 2.0


class LinkListener(Protocol):
    def on_packet(self, packet: Packet) -> None:
        """A kernel message. Raises PeerError if it breaks the protocol."""

    def rouse(self) -> None:
        """Work is on its way to the sandbox."""

    def on_exit(self, status: int) -> None:
        """The agent says that the kernel's process ended."""

    def on_break(self, code: ErrorCode, cause: str) -> None:
        """The stream is of no more use. The listener ends the sandbox and calls `close`."""


@dataclass
class _Wait:
    future: "asyncio.Future[Any]"
    patience: float
    age: float = 0


class _Drained:
    """The key of the wait for everything queued to be written."""


class Link:
    def __init__(
        self, instance: Instance, message_limit: int, listener: LinkListener, saved: InFlight
    ) -> None:
        limit = message_limit + (1 << 20)
        self._channel = KernelChannel(limit, self._deliver, saved)
        self._stream = Stream(dict.fromkeys(Lane, limit) | _MOST_BY_LANE, instance.window, is_host=True)
        self._listener = listener
        self._version: Adapter | None = None  # Known from the first greeting.
        self._guest_calls = GuestCalls(
            {
                calls.KernelExited: self._on_exit,
                calls.Refused: self._on_refused,
                calls.Wanted: self._on_wanted,
                calls.LookUp: self._on_look_up,
            }
        )
        self._waits: dict[object, _Wait] = {}
        self._held: list[tuple[Lane, Sequence[bytes]]] | None = []  # Not None while the stream is paused.
        self._signals: set[str] = set()  # The calls of `signal` that are unanswered.
        self._behind_signals: list[list[bytes]] = []
        self._clock: GuestClock | None = None
        self._closed: asyncio.Future[SandboxError] = asyncio.get_running_loop().create_future()
        self._sockets = instance.kernel_channel
        self._pump = Pump(
            self._stream, instance.reader, instance.writer, self._on_data, lambda: self._finish(_Drained)
        )
        self.connections = Connections(self._stream.substreams, self._pump.write, listener.rouse)

    @property
    def is_paused(self) -> bool:
        return self._held is not None

    @property
    def has_held_messages(self) -> bool:
        """Whether something was sent during the pause."""
        return bool(self._held) or self._channel.has_held_messages

    def offers(self, capability: str) -> bool:
        return self._version is not None and capability in self._version.capabilities

    def require(self, call: Call[Any]) -> None:
        if not self.offers(call.name):
            raise _unsupported(call)

    def send(self, lane: Lane, parts: Sequence[bytes]) -> None:
        if self._held is not None:
            self._held.append((lane, parts))
        elif not self._pump.is_closed:
            self._stream.send(lane, parts)
            self._pump.write()

    def send_to_main_shell(self, parts: list[bytes]) -> None:
        if self._signals:
            self._behind_signals.append(parts)
        elif self.offers(calls.KERNEL_CHANNEL):
            self._channel.send(parts)
        else:
            self.send(Lane.SHELL, parts)

    def notify(self, call: Call[Any]) -> None:
        """A call whose answer is not wanted."""
        self.send(call.lane, self._packed(None, call))

    def signal(self, call: calls.Interrupt | calls.InterruptCell) -> None:
        """Later requests wait for its answer. On their own channel they could overtake it, and be hit."""
        self._signals.add(number := os.urandom(8).hex())
        self.send(call.lane, self._packed(number, call))

    def _note_signal_given(self, number: str) -> None:
        self._signals.remove(number)
        waiting, self._behind_signals = self._behind_signals, []
        for parts in waiting:
            self.send_to_main_shell(parts)

    def _packed(self, number: str | None, call: Call[Any]) -> list[bytes]:
        self.require(call)
        assert self._version is not None
        return calls.pack_call(number, self._version.outgoing(call))

    async def call(self, call: Call[Result], patience: float | None = PATIENCE) -> Result:
        """A guest that has not answered within `patience` is ended."""
        # Random, since a restored guest may still answer a call of the supervisor that saved it.
        packed = self._packed(number := os.urandom(8).hex(), call)
        answer, data = await self._wait(number, lambda: self.send(call.lane, packed), patience or math.inf)
        if answer.get("unsupported"):
            raise _unsupported(call)
        if "error" in answer:
            code = answer.get("errno")
            raise AgentError(printable(answer["error"]), code if type(code) is int else None)
        assert self._version is not None
        value = data if call.result is bytes else self._version.result(call, answer.get("result"))
        try:
            result: Result = checked(value, call.result)
        except ValueError as error:
            raise await self.violated(f"the answer to {call.name} is malformed: {error}") from None
        return result

    async def violated(self, what: str) -> SandboxError:
        self._break(ErrorCode.PROTOCOL_VIOLATION, what)
        return await asyncio.shield(self._closed)

    async def greet(self, patience: float = PATIENCE) -> None:
        """Open the stream, or open it again after `pause`."""

        def begin() -> None:
            self._stream.greet()
            self._pump.write()

        await self._wait(Hello, begin, patience)

    async def pause(self) -> None:
        """Drain both directions, so that a snapshot holds no part of a frame. Later sends are held."""

        def ask() -> None:
            self._stream.substreams.is_held = True
            self._stream.send(Lane.AGENT, self._packed(None, calls.Pause()))
            self._pump.write()

        self._held, unsent = [], self._channel.hold()
        await self._wait(_Drained, self._pump.write)
        await self._wait(Bye, ask)
        self._channel.note_pause(unsent)

    def unplug(self) -> None:
        """During a pause: stop using this sandbox's descriptors, and keep all else for `plug`."""
        self._pump.unplug()
        if self._sockets is not None and self._channel.carrier is not None:
            self._channel.carrier.close()
            self._channel.carrier = None

    def plug(self, instance: Instance) -> None:
        """`instance` has started from a snapshot of this very pause."""
        self._sockets = instance.kernel_channel
        self._pump.plug(instance.reader, instance.writer)

    def keep_with(self, snapshot: Path) -> None:
        self._channel.keep_with(snapshot)

    async def _wait(self, key: object, begin: Callable[[], None], patience: float = PATIENCE) -> Any:
        if self._closed.done():
            raise self._closed.result()
        wait = self._waits[key] = _Wait(asyncio.get_running_loop().create_future(), patience)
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

    def _on_data(self, data: bytes) -> None:
        if not data:
            return self._break(ErrorCode.SANDBOX_DIED, "The sandbox ended")
        try:
            for event in self._stream.receive(data):
                self._handle(self._take, event)
        except PeerError as error:
            return self._break(ErrorCode.PROTOCOL_VIOLATION, str(error))
        self._channel.flush()
        self.connections.splices.settle()
        self._pump.write()

    def _on_channel_data(self, data: bytes) -> None:
        try:
            if not data:
                raise PeerError("the kernel's channel was shut")
            self._channel.receive(data)
        except PeerError as error:
            self._break(ErrorCode.PROTOCOL_VIOLATION, str(error))

    def _deliver(self, packet: Packet) -> None:
        self._handle(self._listener.on_packet, packet)

    def _handle(self, handler: Callable[[Any], None], event: Event) -> None:
        try:
            if not self._pump.is_closed:
                handler(event)
        except PeerError:
            raise
        except Exception:
            # The fault is the host's, so the sandbox lives on and its next message is read.
            _log.exception("A message from the sandbox was dropped")

    def _take(self, event: Event) -> None:
        match event:
            case Packet(Lane.AGENT | Lane.FILES):
                self._take_from_agent(event)
            case Packet():
                self._listener.on_packet(event)
            case Opened(number, purpose):
                if not self.connections.take(number, purpose):
                    self._guest_calls.count()
            case Data() | Ended() | Closed() if event.number != getattr(
                self._channel.carrier, "number", None
            ):
                self.connections.splices.take(event)
            case Data(number, data):
                self._stream.substreams.used(number, len(data))
                self._channel.receive(data)
            case Ended() | Closed():
                raise PeerError("the kernel's channel was shut")
            case Hello() | Bye() if type(event) not in self._waits:
                raise PeerError("the guest opened or closed the stream unasked")
            case Hello():
                self._take_greeting(event)
            case Bye():
                self._finish(Bye)

    def _take_greeting(self, hello: Hello) -> None:
        self._version = adapter_for(hello)
        if self._channel.carrier is None and self._sockets is not None:
            self._channel.carrier = SocketCarrier(self._sockets, self._on_channel_data, self._channel.flush)
        elif self._channel.carrier is None and hello.version > 1:
            self._channel.carrier = SubstreamCarrier(self._stream, self._pump, kernel_channel.PURPOSE)
        held, self._held = self._held or [], None
        for lane, parts in held:
            self.send(lane, parts)
        self._channel.release()
        self._finish(Hello)

    def _take_from_agent(self, packet: Packet) -> None:
        assert self._version is not None
        try:
            message = self._version.incoming(parse_object(packet.parts[0] if packet.parts else b""))
        except ValueError as error:
            raise PeerError(f"the agent's message cannot be read: {error}") from None
        if "name" in message:
            if answer := self._guest_calls.answer(message, packet.parts[1:]):
                self.send(packet.lane, answer)
        elif isinstance(number := message.get("id"), str):
            self._finish(number, (message, b"".join(packet.parts[1:])))
            if number in self._signals:
                self._note_signal_given(number)

    def _on_wanted(self, destination: str) -> None:
        if not self.connections.on_wanted(destination):
            self.notify(calls.Decided(destination))

    def _on_look_up(self, host: str, kind: int) -> None:
        if not self.connections.on_look_up(host, kind):
            self.notify(calls.Records(host[:256], kind, _SERVER_FAILURE, []))

    def _on_refused(self, destination: str) -> None:
        self.connections.on_refused(destination)

    def _on_exit(self, status: int) -> None:
        if self._channel.carrier is not None:
            self._channel.carrier.catch_up()
        self._listener.on_exit(status)

    def _break(self, code: ErrorCode, cause: str) -> None:
        if not self._pump.is_closed:
            self.detach()
            self._listener.on_break(code, cause)

    def detach(self) -> None:
        """Stop using the descriptors."""
        self._pump.close()
        self.connections.close()
        if self._channel.carrier is not None:
            self._channel.carrier.close()

    def close(self, error: SandboxError) -> None:
        """Fail all that waits, now and later."""
        self._closed.set_result(error)
        for wait in self._waits.values():
            if not wait.future.done():
                wait.future.set_exception(error)


def _unsupported(call: Call[Any]) -> SandboxError:
    return SandboxError(
        ErrorCode.UNSUPPORTED,
        f"This sandbox cannot do that ({call.name}), since it comes from a checkpoint that an earlier "
        "release of Cellwall made. Restart the kernel to get a new one.",
    )
