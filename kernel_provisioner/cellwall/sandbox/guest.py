"""One running sandbox: its instance, its stream, and the watch on both."""

import asyncio
import itertools
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from cellwall.backends.protocol import Backend, Distant, Eager, Instance, Launch
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import Headers
from cellwall.model.units import format_size
from cellwall.sandbox.absent import Absent
from cellwall.sandbox.encoding import encode
from cellwall.sandbox.guest_json import GuestMessage, parse_message, parse_object, printable
from cellwall.sandbox.kernel_channel import in_flight
from cellwall.sandbox.link import PATIENCE, Link
from cellwall.workspace.agent import AgentError
from cellwall.workspace.inbound.fuse import Fuse
from cellwall_guest.protocol import calls
from cellwall_guest.protocol.frames import Lane, Packet
from cellwall_guest.protocol.framing import PeerError

_TICK = 1.0
# Waking gVisor costs some 20 ms of CPU, so an idle sandbox is asked less often.
_TICKS_WHEN_IDLE = 10
_WATCHDOG_TICK = 0.1


class GuestListener(Protocol):
    """Whoever uses a guest. A spare has none until it is claimed."""

    def on_message(self, guest: "Guest", lane: Lane, message: GuestMessage) -> None: ...

    def on_file_count(self, count: int) -> None: ...

    def has_open_requests(self) -> bool: ...

    def on_loss(self, guest: "Guest", cause: SandboxError) -> SandboxError | None:
        """Gives the error for all that waited on this sandbox, or None if it was not in use yet."""


class Guest:
    def __init__(self, backend: Backend, launch: Launch, message_limit: int, *, ahead: bool = False) -> None:
        """With `ahead`, the snapshot's largest file need not be there until `arrive`."""
        self.launch = launch
        self._listener: GuestListener | None = None
        self.exit_is_expected = self.has_exited_by_itself = False
        self.memory_share: float | None = None  # By its own word, where the host cannot tell.
        self.exited = asyncio.Event()
        self._backend = backend
        self._holds = 0
        self._headers = Headers()
        self._asked: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._ending: asyncio.Task[SandboxError] | None = None
        channel = in_flight(launch.snapshot)
        self.instance: Instance
        self._is_here = asyncio.Event()
        self._is_here.set()
        self._start(ahead=ahead)
        self.link = Link(self.instance, message_limit, self, channel)
        self._watchers = [asyncio.create_task(self._keep_time()), asyncio.create_task(self._ping())]

    def _start(self, *, ahead: bool) -> None:
        self._release: Callable[[], None] = lambda: None
        try:
            if ahead:
                assert isinstance(self._backend, Eager)
                self.instance, self._release = self._backend.start_ahead(self.launch)
            else:
                self.instance = self._backend.start(self.launch)
        except OSError as error:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE, f"The sandbox did not start: {error}."
            ) from error
        self._distant = self.instance if isinstance(self.instance, Distant) else None

    def attach(self, listener: GuestListener) -> None:
        self._listener = listener
        if self._ending is not None and self._ending.done():
            # It ended while there was nobody to tell.
            asyncio.get_running_loop().call_soon(listener.on_loss, self, self._ending.result())

    @property
    def agent(self) -> Link:
        return self.link

    @property
    def is_ending(self) -> bool:
        return self._ending is not None

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """While the host keeps it waiting, it owes no answers."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    @property
    def files(self) -> Fuse | None:
        return self.instance.files

    async def let_go(self) -> None:
        if self.link.offers(calls.Serve.name):
            with suppress(TimeoutError):  # The snapshot then fails, and says why.
                await self.ask(Lane.CONTROL, "cellwall_let_go_request", {})

    async def pause(self) -> None:
        """Make it ready for `snapshot`. What is sent from now on waits for `resume`."""
        await self.link.pause()

    async def snapshot(self, folder: Path, pools: Sequence[Path] = ()) -> None:
        await self.instance.snapshot(folder, pools)
        self.link.keep_with(folder)

    async def resume(self) -> None:
        await self.link.greet()

    @property
    def is_away(self) -> bool:
        """Whether it is having a nap."""
        return not self._is_here.is_set()

    async def until_here(self) -> None:
        await self._is_here.wait()

    async def leave(self) -> None:
        """After `snapshot`: end the sandbox, and stay paused until `come_back` and `resume`."""
        self._is_here.clear()
        self.link.unplug()
        if self.files is not None:
            self.files.files.is_dying = True
        ended, self.instance, self._distant = self.instance, Absent(self.instance), None
        await asyncio.shield(ended.destroy())

    def come_back(self, backend: Backend, launch: Launch) -> None:
        """`launch` has the snapshot that was taken before `leave`."""
        self._backend, self.launch = backend, launch
        self._start(ahead=False)
        self.link.plug(self.instance)

    def note_return(self) -> None:
        self._is_here.set()

    def rouse(self) -> None:
        self.instance.pace(idle=False)

    @property
    def node(self) -> str | None:
        return self._distant.node if self._distant else None

    async def arrive(self) -> None:
        """Before the first greeting. A sandbox on another machine now gets its place and its files."""
        self._release()
        if self._distant:
            await self._distant.arrive()

    async def mirror(self) -> None:
        """Let a sandbox on another machine see the inputs as they are now."""
        if self._distant:
            await self._distant.mirror()

    def send(
        self,
        lane: Lane,
        header: Mapping[str, Any],
        metadata: Mapping[str, Any],
        content: Mapping[str, Any],
        buffers: list[bytes],
    ) -> None:
        if self._ending is None:
            self.rouse()
        parts = [encode(header), b"{}", encode(metadata), encode(content), *buffers]
        if lane is Lane.SHELL and header.get("subshell_id") is None:
            self.link.send_to_main_shell(parts)
        else:
            self.link.send(lane, parts)

    def tell(self, lane: Lane, msg_type: str, content: Mapping[str, Any]) -> None:
        """A message of the supervisor's own that needs no reply. A kernel ignores an unknown one."""
        self.send(lane, self._headers.new(msg_type), {}, content, [])

    async def ask(
        self, lane: Lane, msg_type: str, content: Mapping[str, Any], patience: float = PATIENCE
    ) -> dict[str, Any]:
        """A request of the supervisor's own, unseen by clients. Raises TimeoutError or SandboxError."""
        if self._ending is not None:
            raise await asyncio.shield(self._ending)
        header = self._headers.new(msg_type)
        reply: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._asked[header["msg_id"]] = reply
        try:
            self.send(lane, header, {}, content, [])
            async with asyncio.timeout(patience):
                return await reply
        finally:
            del self._asked[header["msg_id"]]

    def on_packet(self, packet: Packet) -> None:
        try:
            message = parse_message(packet.parts)
        except ValueError as error:
            raise PeerError(str(error)) from None
        reply = self._asked.get(message.parent_id)
        if reply is None or packet.lane is Lane.IOPUB:
            if self._listener is not None:
                self._listener.on_message(self, packet.lane, message)
        elif not reply.done():
            try:
                reply.set_result(parse_object(message.content))
            except ValueError:
                reply.set_result({})

    def on_exit(self, status: int) -> None:
        self.exited.set()
        self.has_exited_by_itself = True
        if not self.exit_is_expected:
            how = f"with status {status % 256}"
            with suppress(ValueError):
                how = f"on signal {signal.Signals(-status).name}"
            self.on_break(ErrorCode.SANDBOX_DIED, f"The interpreter ended {how}")

    def on_break(self, code: ErrorCode, cause: str) -> None:
        if code == ErrorCode.PROTOCOL_VIOLATION:
            cause = f"The sandbox broke Cellwall's protocol ({printable(cause)})"
        self._begin_ending(SandboxError(code, cause, state_lost=True), is_loss=True)

    async def lose(self, code: ErrorCode, cause: str) -> SandboxError:
        """End it as a loss that the user must hear of. `cause` is the first half of a sentence."""
        return await asyncio.shield(
            self._begin_ending(SandboxError(code, cause, state_lost=True), is_loss=True)
        )

    async def destroy(self, why: str = "The sandbox was shut down.") -> None:
        error = SandboxError(ErrorCode.SANDBOX_DIED, why, state_lost=True)
        await asyncio.shield(self._begin_ending(error, is_loss=False))

    def _begin_ending(self, error: SandboxError, is_loss: bool) -> "asyncio.Task[SandboxError]":
        if self._ending is None:
            self.link.detach()
            for watcher in self._watchers:
                watcher.cancel()
            self._ending = asyncio.create_task(self._end(error, is_loss))
        return self._ending

    async def _end(self, error: SandboxError, is_loss: bool) -> SandboxError:
        if self.files is not None and not self.has_exited_by_itself:
            self.files.files.is_dying = True
        ending = await self.instance.destroy()
        if is_loss and ending.out_of_memory:
            error = self._out_of_memory()
        elif is_loss and ending.cause:
            error = SandboxError(ErrorCode.SANDBOX_DIED, ending.cause, state_lost=True)
        if is_loss and self._listener and (told := self._listener.on_loss(self, error)):
            error = told
        elif is_loss and error.code == ErrorCode.MEMORY_LIMIT:
            error = SandboxError(error.code, f"{error} before it was ready. Raise `memory`.")
        elif is_loss:
            why = printable(self._backend.explain(ending.log), 1000) if ending.log.strip() else f"{error}."
            error = SandboxError(ErrorCode.BACKEND_UNAVAILABLE, f"The sandbox did not start. {why}")
        self.link.close(error)
        self._is_here.set()
        self.exited.set()
        for reply in self._asked.values():
            if not reply.done():
                reply.set_exception(error)
        return error

    def _out_of_memory(self) -> SandboxError:
        # A virtual machine keeps the size that it was booted with.
        limit = int(self.launch.origin.machine.get("memory", self.launch.allowance.memory))
        cause = f"The sandbox used more than its {format_size(limit)} of memory"
        return SandboxError(ErrorCode.MEMORY_LIMIT, cause, state_lost=True)

    async def cpu_time(self, *, without_calls: bool = False) -> float | None:
        """What its processes have used so far. None for a guest of the first release, which does not say."""
        with suppress(AgentError):
            if without_calls:
                return await self.link.call(calls.UserTime())
            return (await self.link.call(calls.Ping())).cpu
        return None

    async def _keep_time(self) -> None:
        tick = _WATCHDOG_TICK if self.instance.enforcement.needs_watchdog else _TICK
        while True:
            await asyncio.sleep(tick)
            self.link.tick(0 if self._holds else tick)
            with suppress(OSError):  # Such as no free descriptor. The watch must go on.
                if self.instance.over_memory_limit():
                    self._begin_ending(self._out_of_memory(), is_loss=True)

    async def _ping(self) -> None:
        for tick in itertools.count(1):
            await asyncio.sleep(_TICK)
            is_working = self._listener is not None and self._listener.has_open_requests()
            self.instance.pace(idle=not is_working)
            if tick % _TICKS_WHEN_IDLE and not is_working:
                continue
            with suppress(AgentError):
                vitals = None if self.link.is_paused else await self.link.call(calls.Ping())
                if vitals is not None and self._listener is not None:
                    self.memory_share = vitals.memory if 0 <= (vitals.memory or -1) <= 1 else None
                    self._listener.on_file_count(vitals.files)
