"""The control API: what the server extension, the SDK and the command line ask of a supervisor.

It listens in the supervisor's private folder, so its callers are the user's own programs. Unlike a
cell, they are trusted. docs/control.md describes the calls.
"""

import asyncio
import inspect
import logging
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import ClientMessage, Headers
from cellwall.model.requirements import listed
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration, parse_duration
from cellwall.services.packages.arguments import Wanted
from cellwall.session import events, file_calls
from cellwall.session.assembly import SessionParts
from cellwall.session.cell import Cell
from cellwall.session.clients import Clients
from cellwall.session.events import Move
from cellwall.session.forwards import HOST as FORWARD_HOST
from cellwall.session.kernel_services import KernelServices
from cellwall.session.packages import NeedsLeave
from cellwall.store.checkpoint_names import check_name
from cellwall.store.home import Home
from cellwall.store.notebooks import NotebookRegister
from cellwall.store.running import socket_path
from cellwall.supervisor.control_wire import Envelope, read_envelope, write_envelope
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.wishes import named_wish
from cellwall_guest.protocol.frames import Lane

_log = logging.getLogger(__name__)
_MAX_WATCH_BACKLOG = 8 << 20
_MAX_COMMAND_OUTPUT = 1 << 20


class _Call:
    """One connection. The caller's hanging up cancels what has not begun, and interrupts what has."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, data: bytes) -> None:
        self.writer = writer
        self.data = data
        self.hung_up = asyncio.create_task(_hang_up(reader))

    def send(self, fields: Mapping[str, Any], data: bytes = b"") -> None:
        if not self.hung_up.done():
            write_envelope(self.writer, fields, data)

    def backlog(self) -> int:
        return self.writer.transport.get_write_buffer_size()


async def _hang_up(reader: asyncio.StreamReader) -> None:
    with suppress(OSError):
        await reader.read(1)


class ControlServer:
    def __init__(
        self,
        parts: SessionParts,
        clients: Clients,
        workspace: Workspace,
        claim: Claim,
        settings: Settings,
        home: Home,
        stop: Callable[[], None],
    ) -> None:
        self.keep_on_shutdown = False
        self._session = parts.session
        self._saves = parts.saves
        self._restores = parts.restores
        self._undo, self._step_taker = parts.undo, parts.step_taker
        self._checkpoints = parts.checkpoints
        self._dispatcher = parts.dispatcher
        self._cells = parts.cells
        self._activity = parts.activity
        self._description = parts.description
        self._feed = parts.feed
        self._grants = parts.grants
        self._asking = parts.asking
        self._packages, self._forwards = parts.packages, parts.forwards
        self._clients = clients
        self._workspace = workspace
        self._claim = claim
        self._home = home
        self._stop = stop
        self._profile = settings.profile
        self._ceilings = settings.policy.ceilings
        self._services = KernelServices(parts.cells)
        self._slowness = parts.slowness
        self._headers = Headers()
        self._open: set[asyncio.StreamWriter] = set()

    async def listen(self, run_folder: Path) -> None:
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
            request = await read_envelope(reader)
            call = _Call(reader, writer, request.data)
            try:
                result = await self._dispatch(call, request)
                call.send(
                    *((result.fields, result.data) if isinstance(result, Envelope) else ({"result": result},))
                )
            except SandboxError as error:
                call.send({"error": error.to_json()})
            except Exception as error:
                # Answer with an error, since a caller takes a closed connection for a dead sandbox.
                if not call.hung_up.done():
                    _log.exception("The call %r failed outside the sandbox", request.fields.get("call"))
                call.send({"error": SandboxError.from_host_fault(error).to_json()})
            await writer.drain()
        self._open.discard(writer)
        writer.close()

    async def _dispatch(self, call: _Call, request: Envelope) -> Any:
        name, arguments = request.fields.get("call"), request.fields.get("arguments", {})
        handler = getattr(self, f"call_{name}", None)
        if handler is None:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT,
                f"This kernel's Cellwall has no call {name!r}. Restart the kernel.",
            )
        try:
            inspect.signature(handler).bind(call, **arguments)
        except TypeError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{name}: {error}.") from None
        return await handler(call, **arguments)

    @asynccontextmanager
    async def _turn(self, call: _Call, cell: Cell | None = None) -> AsyncIterator[None]:
        """Wait behind the cells that are queued, and hold up those that follow."""

        def interrupt(_: object) -> None:
            if cell is not None:
                cell.stop_for(SandboxError(ErrorCode.CELL_TIMEOUT, "The caller cancelled the cell"))

        async with self._dispatcher.turn():
            if call.hung_up.done():
                raise EOFError
            call.hung_up.add_done_callback(interrupt)
            try:
                yield
            finally:
                call.hung_up.remove_done_callback(interrupt)

    def _time_limit(self, key: str, value: object) -> float | None:
        """A duration that a caller chose, within the policy. None is no limit."""
        ceiling = self._ceilings.get(key)
        try:
            seconds = None if value in (None, "none") else parse_duration(value)
        except ValueError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{key}: {error}.") from None
        if ceiling is not None and (seconds is None or seconds > ceiling):
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{key} is above the ceiling of {format_duration(ceiling)}."
            )
        return seconds

    def _cell_timeout(self, timeout: object) -> float | None:
        usual = self._profile.cell_timeout
        return usual if timeout is None else self._time_limit("cell_timeout", timeout)

    async def call_info(self, call: _Call) -> dict[str, Any]:
        if not (workspace := self._workspace).turn.locked():
            async with workspace.turn:
                await workspace.follow()
        return self._description.info()

    async def call_watch(self, call: _Call) -> None:
        def forward(event: dict[str, Any]) -> None:
            if call.backlog() > _MAX_WATCH_BACKLOG:
                call.writer.transport.abort()
            call.send({"item": event})

        with self._feed.watched_by(forward):
            call.send({"item": {"event": "watching", "sandbox": self._claim.id}})
            await call.hung_up

    async def call_execute(self, call: _Call, code: str, timeout: object = None) -> dict[str, Any]:
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": False}
        message = ClientMessage(Lane.SHELL, [], self._headers.new("execute_request"), {}, content, [])
        cell = self._cells.new(message, self._cell_timeout(timeout))

        def forward(msg_type: str, content: Mapping[str, Any]) -> None:
            if msg_type != "status":
                call.send({"item": {"type": msg_type, "content": content}})

        async with self._turn(call, cell):
            await self._step_taker.before_call()
            with self._clients.tapped(message.id, forward, call.backlog):
                reply = await self._cells.run(cell)
            if call.hung_up.done() and cell.error is not None and cell.error.state_lost:
                # Nobody has heard of this loss, so the next cell must tell of it.
                self._session.send(events.LossUnheard(cell.error))
        return {"reply": reply, "cellwall": cell.summary()}

    async def call_interrupt(self, call: _Call) -> None:
        self._cells.interrupt()

    async def call_file(self, call: _Call, action: str, path: str, **more: Any) -> Envelope:
        arguments = {"path": path, **more}
        wanted = file_calls.file_call(action, arguments, call.data)
        try:
            with self._activity.request():
                await self._step_taker.before_file_call(action, path, more)
                result = await file_calls.serve(self._session, wanted, path, self._slowness)
        except SandboxError as error:
            if error.code != ErrorCode.UNSUPPORTED:
                raise
            cell = self._services.prepare(action, arguments, call.data, self._cell_timeout(None))
            async with self._turn(call, cell):
                result = (await self._services.serve(cell)).result
        if isinstance(result, bytes):
            return Envelope({"result": None}, result)
        if isinstance(result, list):
            return Envelope({"result": [asdict(each) for each in result]})
        return Envelope({"result": result and asdict(result)})

    async def call_command(
        self, call: _Call, command: str, timeout: object = None, cwd: str = "."
    ) -> dict[str, Any]:
        most = min(_MAX_COMMAND_OUTPUT, self._profile.output_limit)
        arguments = {"path": cwd, "command": command, "most": most}
        cell = self._services.prepare("run", arguments, b"", self._cell_timeout(timeout))
        async with self._turn(call, cell):
            await self._step_taker.before_call(f"the command {command}".partition("\n")[0])
            try:
                served = await self._services.serve(cell)
            except SandboxError as error:
                self._feed.emit("command", command=command, exit_code=None, error=error.to_json())
                raise
        self._feed.emit("command", command=command, exit_code=served.result.exit_code, error=None)
        return {**asdict(served.result), "artifacts": [asdict(each) for each in served.artifacts]}

    async def call_requests(self, call: _Call) -> list[dict[str, Any]]:
        return [self._asking.describe(each) for each in self._asking.open()]

    async def call_answer(self, call: _Call, request: str, answer: str, subject: object = None) -> Any:
        grant = await self._asking.answer(request, answer, subject)
        return grant and self._grants.describe(grant)

    async def call_grants(self, call: _Call) -> list[dict[str, Any]]:
        self._asking.open()
        return [self._grants.describe(each) for each in self._grants.in_force]

    async def call_grant(
        self, call: _Call, kind: str, subject: str, remember: bool = False
    ) -> dict[str, Any]:
        grant = await self._grants.give(named_wish(kind, subject, self._workspace.project), remember is True)
        self._asking.open()
        return self._grants.describe(grant)

    async def call_revoke(self, call: _Call, grant: str) -> dict[str, Any]:
        return self._grants.describe(self._grants.withdraw(grant))

    async def call_install(self, call: _Call, requirements: object, upgrade: bool = False) -> list[Any]:
        try:
            wanted = Wanted(listed(requirements), upgrade is True)
        except ValueError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{error}.") from None
        async with self._turn(call):
            await self._step_taker.before_call(f"the install of {' '.join(wanted.requirements)}")
            await self._session.use(guest := await self._session.synced(), events.Used())
            work = asyncio.create_task(self._packages.install(guest, wanted, lambda text: None))
            call.hung_up.add_done_callback(lambda _: work.cancel())
            try:
                return [each.summary() for each in await work]
            except NeedsLeave as error:
                self._asking.ask([error.wish], None, has_failed=True)
                raise

    async def call_forward(self, call: _Call, port: object) -> dict[str, Any]:
        return {"host": FORWARD_HOST, "port": await self._forwards.open(port)}

    async def call_close_forward(self, call: _Call, port: int) -> None:
        await self._forwards.close(port)

    async def call_checkpoint(self, call: _Call, name: str | None = None) -> dict[str, Any]:
        async with self._turn(call):
            return self._checkpoints.summary(await self._saves.checkpoint(name))

    async def call_restore(self, call: _Call, name: str, undo: bool = True) -> dict[str, Any]:
        async with self._turn(call):
            await self._step_taker.before_call(wakes=False)
            result = await self._restores.restore(check_name(name), {}, from_anywhere=True, undo=undo)
        return {"checkpoint": self._checkpoints.summary(result.checkpoint), "can_undo": result.can_undo}

    async def call_steps(self, call: _Call, settled: bool = False) -> list[dict[str, Any]]:
        """`settled` waits for those that are on their way."""
        if not settled:
            return self._undo.summaries()
        async with self._turn(call):
            await self._step_taker.before_call(wakes=False)
            return await self._undo.settled()

    async def call_undo(
        self, call: _Call, n: object = 1, step: str | None = None, force: bool = False
    ) -> Any:
        async with self._turn(call):
            return await (self._undo.undo(n, {}, force) if step is None else self._undo.to(step, {}, force))

    async def call_redo(self, call: _Call, force: bool = False) -> dict[str, Any]:
        async with self._turn(call):
            return await self._undo.redo({}, force)

    async def call_name_step(self, call: _Call, step: str, name: str) -> dict[str, Any]:
        return await self._undo.name(step, name)

    async def call_hibernate(self, call: _Call) -> None:
        async with self._turn(call):
            self._activity.refuse_sleep_if_busy()
            await self._saves.hibernate()

    async def call_set_idle_timeout(self, call: _Call, timeout: object) -> None:
        self._activity.set_timeout(self._time_limit("idle_timeout", timeout))
        self._feed.emit("settings", idle_timeout=self._activity.timeout)

    async def call_follow_moves(self, call: _Call) -> None:
        async with self._workspace.turn:
            await self._workspace.follow(surely=True)

    async def call_follow_notebook(self, call: _Call, notebook: str) -> None:
        """How a Jupyter server of the first release reports a rename.

        That server then moves what is stored to the key `notebook`, so a sleeping state must go there too.
        """
        async with self._session.moving(Move.RENAMING):
            if (sleep := self._session.state.sleep) is not None and notebook != sleep.owner:
                moved = await asyncio.to_thread(self._checkpoints.store.move, sleep, notebook)
                self._session.send(events.SleepMoved(moved))
            NotebookRegister(self._home).forget({self._claim.owner, notebook})
            await self._workspace.belong_to(notebook)

    async def call_keep_on_shutdown(self, call: _Call) -> None:
        self.keep_on_shutdown = True

    async def call_stop(self, call: _Call) -> None:
        self._stop()
