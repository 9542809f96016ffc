"""Shell commands. The agent runs them and keeps their state, so they outlast sleep, restores and forks."""

import asyncio
import errno
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import printable
from cellwall.session.core import events
from cellwall.session.core.activity import Activity
from cellwall.session.core.session import Session
from cellwall.session.moves.step_taker import StepTaker
from cellwall.session.outside.command_output import CommandOutput
from cellwall.session.outside.file_calls import file_error, no_such_user, require_users
from cellwall.workspace.agent import AgentError
from cellwall.workspace.files import Collection
from cellwall_guest.protocol import calls, commands
from cellwall_guest.protocol.calls import Call, Result

Tell = Callable[[str, str], Awaitable[None]]  # Is given a stream's name, and its new text.
_GRACE = 10.0  # For the agent to start a command, or to report its end once it is killed.


@dataclass(frozen=True)
class Order:
    command: str
    cwd: str
    env: dict[str, str]
    timeout: float | None
    stdin: bytes
    keeps_stdin: bool
    user: str | None = None
    terminal: tuple[int, int] | None = None

    @property
    def logged(self) -> dict[str, str]:
        return {"command": self.command} | ({"as_user": self.user} if self.user else {})


@dataclass(frozen=True)
class Process:
    pid: int
    tag: str = ""


def _too_long(seconds: float | None, output: CommandOutput, outcome: str) -> SandboxError:
    limit = "its timeout" if seconds is None else f"the timeout of {format_duration(seconds)}"
    message = f"The command ran for longer than {limit}, {outcome}. Variables and files are kept."
    return SandboxError(ErrorCode.CELL_TIMEOUT, message, result=output.result())


class Commands:
    def __init__(
        self,
        session: Session,
        activity: Activity,
        step_taker: StepTaker,
        settings: Settings,
        feed: EventFeed,
        slowness: float,
    ) -> None:
        self._session = session
        self._activity = activity
        self._step_taker = step_taker
        self._limits = settings.limits
        self._feed = feed
        self._grace = _GRACE * slowness
        self._foreground: dict[Process, asyncio.Event] = {}  # Each event is set at its command's end.
        self._adopted = asyncio.Event()
        self._loss: SandboxError | None = None  # A cell clears the session's own as it reports it.

    def adopt(self, guest: Guest, is_new: bool) -> None:
        self._adopted.set()

    def part(self) -> None:
        self._loss = self._session.state.loss or self._loss

    async def are_offered(self) -> bool:
        return (await self._session.awake()).agent.offers(commands.StartCommand.name)

    async def run(
        self, order: Order, on_start: Callable[[Process], None], tell: Tell | None
    ) -> dict[str, Any]:
        """To its end. Cancelling kills it."""
        output = CommandOutput(self._limits.output_limit)
        with self._activity.request(), self._recorded(order, output):
            process = await self._start(order, has_owner=True)
            self._foreground[process] = asyncio.Event()
            is_late = False
            try:
                async with asyncio.timeout(order.timeout):
                    on_start(process)
                    await self.feed(process, order.stdin, close=not order.keeps_stdin, is_first=True)
                    await self._follow(process, output, tell, is_owner=True)
            except TimeoutError:
                is_late = True
            finally:
                if output.exit_code is None:
                    await self._end(process, output, tell if is_late else None)
                self._foreground.pop(process).set()
            artifacts = await self._collect()
            if is_late:
                error = _too_long(order.timeout, output, "so it was killed")
                error.details["result"]["artifacts"] = artifacts
                raise error
            return output.result() | {"artifacts": artifacts}

    async def start(self, order: Order) -> Process:
        """In the background."""
        with self._activity.request():
            process = await self._start(order, has_owner=False)
            self._feed.emit("command", **order.logged, exit_code=None, error=None, pid=process.pid)
            await self.feed(process, order.stdin, close=not order.keeps_stdin, is_first=True)
        return process

    async def wait(
        self, process: Process, timeout: float | None, tell: Tell | None, is_passive: bool
    ) -> dict[str, Any]:
        """A passive wait neither wakes the sandbox nor keeps it awake."""
        output = CommandOutput(self._limits.output_limit)
        with nullcontext() if is_passive else self._activity.attended():
            try:
                async with asyncio.timeout(timeout):
                    await self._follow(process, output, tell, wakes=not is_passive)
            except TimeoutError:
                raise _too_long(timeout, output, "and is still running") from None
            if output.timed_out:
                raise _too_long(None, output, "so it was killed")
            return output.result() | {"artifacts": [] if is_passive else await self._collect()}

    async def listed(self) -> list[dict[str, Any]]:
        self._activity.touch()
        listed = (await self._ask(commands.ListCommands()))[-1000:]
        return [asdict(each) | {"command": each.command[:1000], "cwd": each.cwd[:1000]} for each in listed]

    async def kill(self, process: Process) -> bool:
        with self._activity.request():
            await self._step_taker.before_call(f"the kill of command {process.pid}")
            was_running = await self._ask(commands.KillCommand(process.pid, process.tag))
            with suppress(SandboxError, TimeoutError):
                async with asyncio.timeout(self._grace):  # So that it is no longer listed as running.
                    await self._ask(commands.ReadCommand(process.pid, process.tag, [0, 0], False, True))
        self._feed.emit("command_killed", pid=process.pid)
        return was_running

    async def feed(self, process: Process, data: bytes, close: bool, is_first: bool = False) -> None:
        """The first input is the command's own, which it need not read."""
        if is_first and not data:
            return
        self._activity.touch()
        with suppress(SandboxError) if is_first else nullcontext():
            for start in range(0, len(data) or 1, calls.MAX_DATA):
                piece, is_last = data[start : start + calls.MAX_DATA], start + calls.MAX_DATA >= len(data)
                await self._ask(commands.FeedCommand(process.pid, process.tag, close and is_last, piece))

    async def resize(self, process: Process, size: tuple[int, int]) -> None:
        self._activity.touch()
        await self._ask(commands.ResizeTerminal(process.pid, process.tag, size))

    def interrupt(self) -> None:
        """Kill those in the foreground."""
        if (guest := self._session.guest) is not None:
            for process in self._foreground:
                guest.agent.notify(commands.KillCommand(process.pid, process.tag))

    async def until_none_in_foreground(self) -> None:
        while self._foreground:
            await next(iter(self._foreground.values())).wait()

    @contextmanager
    def _recorded(self, order: Order, output: CommandOutput) -> Iterator[None]:
        error = None
        try:
            yield
        except SandboxError as failure:
            error = SandboxError(failure.code, failure.message, failure.state_lost).to_json()
            raise
        finally:
            self._feed.emit("command", **order.logged, exit_code=output.exit_code, error=error)

    async def _start(self, order: Order, has_owner: bool) -> Process:
        session = self._session
        await self._step_taker.before_call(f"the command {order.command[:100]}".partition("\n")[0])
        async with session.held():
            await session.bring_inputs(guest := await session.wake())
            if order.user or order.terminal:
                require_users(guest)
            await session.use(guest, events.Used())
            limits = session.state.guest_limits
            call = commands.StartCommand(
                os.urandom(8).hex(),
                order.cwd,
                order.env,
                limits.get("processes", self._limits.processes),
                limits.get("open_files", self._limits.open_files),
                has_input=bool(order.stdin) or order.keeps_stdin,
                has_owner=has_owner,
                seconds=None if has_owner or order.timeout is None else float(order.timeout),
                data=order.command.encode(errors="surrogateescape"),
                user=order.user,
                terminal=order.terminal,
            )
        guest.instance.pace(idle=False)
        starting = asyncio.ensure_future(guest.agent.call(call, patience=None))
        try:
            return Process(await asyncio.wait_for(asyncio.shield(starting), 6 * self._grace), call.tag)
        except AgentError as error:
            if error.errno == calls.NO_SUCH_USER:
                raise no_such_user(guest, order.user) from None
            if error.errno == errno.EAGAIN:
                message = (
                    f"No command can start: {commands.MOST_RUNNING} are running, or `processes` is used up."
                )
                raise SandboxError(ErrorCode.QUOTA_EXCEEDED, message) from None
            raise file_error(
                "env" if error.errno == errno.E2BIG else order.cwd, error.errno, str(error)
            ) from None
        except TimeoutError:
            raise SandboxError(
                ErrorCode.CELL_TIMEOUT, "The command did not start. Variables are kept."
            ) from None
        finally:
            if not starting.done():
                starting.add_done_callback(lambda _: _kill_late(guest, starting, call.tag))

    async def _follow(
        self,
        process: Process,
        output: CommandOutput,
        tell: Tell | None,
        is_owner: bool = False,
        wakes: bool = True,
    ) -> None:
        while output.exit_code is None:
            only_at_end = output.room <= 0
            call = commands.ReadCommand(process.pid, process.tag, output.offsets, is_owner, only_at_end)
            try:
                news = output.take(await self._ask(call, wakes))
            except ValueError as error:
                guest = await self._session.awake()
                raise await guest.agent.violated(f"a command's output is malformed: {error}") from None
            if tell is not None:
                for name, text in news:
                    await tell(name, text)

    async def _end(self, process: Process, output: CommandOutput, tell: Tell | None) -> None:
        with suppress(SandboxError, TimeoutError):
            async with asyncio.timeout(self._grace):
                if self._session.guest is not None:
                    await self._ask(commands.KillCommand(process.pid, process.tag))
                    await self._follow(process, output, tell, is_owner=True)

    async def _ask(self, call: Call[Result], wakes: bool = True) -> Result:
        """Goes on with the next guest, if this one is put to sleep or replaced by a restore."""
        session = self._session
        while True:
            self._adopted.clear()
            if (guest := await (session.awake() if wakes else session.if_awake())) is None:
                await self._adopted.wait()
                continue
            guest.agent.require(call)
            try:
                return await guest.agent.call(call, patience=None)
            except AgentError as error:
                raise _refusal(getattr(call, "pid", 0), error) from None
            except SandboxError as error:
                await session.if_awake()
                session.refuse_if_stopped()
                if session.guest is guest or error is self._loss:
                    raise

    async def _collect(self) -> list[dict[str, Any]]:
        """While a cell runs, they are left for it, since its own files may be half written."""
        async with self._session.held():
            if (guest := self._session.guest) is None:
                return []
            await self._session.collect_soon(guest, into=(files := Collection()))
        return [asdict(each) for each in files.artifacts]


def _kill_late(guest: Guest, starting: "asyncio.Future[int]", tag: str) -> None:
    if not starting.cancelled() and starting.exception() is None:
        guest.agent.notify(commands.KillCommand(starting.result(), tag))


def _refusal(pid: int, error: AgentError) -> SandboxError:
    if error.errno == errno.ESRCH:
        message = f"No command has the pid {pid}. It ended long ago, or before a restart or a restore."
        return SandboxError(ErrorCode.PROCESS_NOT_FOUND, message)
    code = ErrorCode.QUOTA_EXCEEDED if error.errno == errno.ENOBUFS else ErrorCode.INVALID_ARGUMENT
    return SandboxError(code, f"Command {pid}: {printable(str(error))}.")
