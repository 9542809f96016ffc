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
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import LONGEST_CELL, ClientMessage, Headers
from cellwall.model.order import API, API_MARK, another_release
from cellwall.model.requirements import listed
from cellwall.model.settings import Settings
from cellwall.services.packages.arguments import Wanted
from cellwall.session import events
from cellwall.session.assembly import SessionParts
from cellwall.session.cell import Cell
from cellwall.session.clients import Clients
from cellwall.session.forwards import HOST as FORWARD_HOST
from cellwall.session.packages import NeedsLeave
from cellwall.session.reseeding import reseed
from cellwall.store.checkpoint_names import check_name
from cellwall.store.home import Home
from cellwall.store.running import socket_path
from cellwall.supervisor.call import Call, duration, time_limit
from cellwall.supervisor.change_calls import ChangeCalls
from cellwall.supervisor.control_wire import Envelope, read_envelope, write_envelope
from cellwall.supervisor.program_calls import ProgramCalls
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.wishes import named_wish
from cellwall_guest.protocol.frames import Lane

_log = logging.getLogger(__name__)
_MAX_WATCH_BACKLOG = 8 << 20
_AGENT = "cellwall-agent"  # JupyterLab knows an agent's cell by this name in its header.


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
        self._settings = settings
        self._commands, self._lifetime, self._display = parts.commands, parts.lifetime, parts.display
        self._program_calls = ProgramCalls(parts, self._turn, self._cell_timeout)
        self._changes, self._change_calls = parts.changes, ChangeCalls(parts.changes)
        self._headers = Headers()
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
            call = Call(reader, writer, request)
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

    async def _dispatch(self, call: Call, request: Envelope) -> Any:
        name, arguments = request.fields.get("call"), request.fields.get("arguments", {})
        servers = (self, self._program_calls, self._change_calls)
        handler = next(filter(None, (getattr(each, f"call_{name}", None) for each in servers)), None)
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
    async def _turn(self, call: Call, cell: Cell | None = None) -> AsyncIterator[None]:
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

    def _cell_timeout(self, timeout: object) -> float | None:
        usual = self._profile.cell_timeout
        return usual if timeout is None else time_limit(self._settings, "cell_timeout", timeout)

    async def call_info(self, call: Call) -> dict[str, Any]:
        if not (workspace := self._workspace).turn.locked():
            async with workspace.turn:
                await workspace.follow()
            if not self._activity.is_busy:
                await self._changes.recount()
        return self._description.info() | {
            "changes": self._changes.count,
            "has_own_changes": workspace.has_own_set,
            "ends_in": self._lifetime.left(),
            "notice": self._display.for_the_person,
        }

    async def call_watch(self, call: Call) -> None:
        def forward(event: dict[str, Any]) -> None:
            if call.backlog() > _MAX_WATCH_BACKLOG:
                call.writer.transport.abort()
            call.send({"item": event})

        with self._feed.watched_by(forward):
            call.send({"item": {"event": "watching", "sandbox": self._claim.id}})
            await call.hung_up

    async def call_execute(self, call: Call, code: str, timeout: object = None) -> dict[str, Any]:
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": False}
        header = self._headers.new("execute_request") | {"username": _AGENT}
        message = ClientMessage(Lane.SHELL, [], header, {}, content, [])
        cell = self._cells.new(message, self._cell_timeout(timeout))

        def forward(msg_type: str, content: Mapping[str, Any]) -> None:
            if msg_type != "status":
                call.send({"item": {"type": msg_type, "content": content}})

        async with self._turn(call, cell):
            await self._step_taker.before_call(
                is_watched=self._claim.is_kernel and bool(self._claim.notebook)
            )
            with self._clients.tapped(message.id, forward, call.backlog):
                reply = await self._cells.run(cell)
            if call.hung_up.done() and cell.error is not None and cell.error.state_lost:
                # Nobody has heard of this loss, so the next cell must tell of it.
                self._session.send(events.LossUnheard(cell.error))
        return {"reply": reply, "cellwall": cell.summary()}

    async def call_interrupt(self, call: Call) -> None:
        self._cells.interrupt()
        self._commands.interrupt()

    async def call_requests(self, call: Call) -> list[dict[str, Any]]:
        return [self._asking.describe(each) for each in self._asking.open()]

    async def call_answer(self, call: Call, request: str, answer: str, subject: object = None) -> Any:
        grant = await self._asking.answer(request, answer, subject)
        return grant and self._grants.describe(grant)

    async def call_grants(self, call: Call) -> list[dict[str, Any]]:
        self._asking.open()
        return [self._grants.describe(each) for each in self._grants.in_force]

    async def call_grant(self, call: Call, kind: str, subject: str, remember: bool = False) -> dict[str, Any]:
        grant = await self._grants.give(named_wish(kind, subject, self._workspace.project), remember is True)
        self._asking.open()
        return self._grants.describe(grant)

    async def call_revoke(self, call: Call, grant: str) -> dict[str, Any]:
        return self._grants.describe(self._grants.withdraw(grant))

    async def call_install(self, call: Call, requirements: object, upgrade: bool = False) -> list[Any]:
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

    async def call_forward(self, call: Call, port: object) -> dict[str, Any]:
        return {"host": FORWARD_HOST, "port": await self._forwards.open(port)}

    async def call_close_forward(self, call: Call, port: int) -> None:
        await self._forwards.close(port)

    async def call_checkpoint(self, call: Call, name: str | None = None) -> dict[str, Any]:
        async with self._turn(call):
            return self._checkpoints.summary(await self._saves.checkpoint(name))

    async def call_restore(self, call: Call, name: str, undo: bool = True) -> dict[str, Any]:
        async with self._turn(call):
            await self._step_taker.before_call(wakes=False)
            result = await self._restores.restore(check_name(name), {}, from_anywhere=True, undo=undo)
            way_back = "%restore before-restore" if result.can_undo else None
            self._tell_of_return(call, f"the checkpoint {result.checkpoint.name!r}", way_back)
        return {"checkpoint": self._checkpoints.summary(result.checkpoint), "can_undo": result.can_undo}

    async def call_steps(self, call: Call, settled: bool = False) -> list[dict[str, Any]]:
        """`settled` waits for those that are on their way."""
        if not settled:
            return self._undo.summaries()
        async with self._turn(call):
            await self._step_taker.before_call(wakes=False)
            return await self._undo.settled()

    async def call_undo(self, call: Call, n: object = 1, step: str | None = None, force: bool = False) -> Any:
        async with self._turn(call):
            undone = await (self._undo.undo(n, {}, force) if step is None else self._undo.to(step, {}, force))
            self._tell_of_return(call, undone["where"], "%redo" if undone["can_redo"] else None)
        return undone

    async def call_redo(self, call: Call, force: bool = False) -> dict[str, Any]:
        async with self._turn(call):
            undone = await self._undo.redo({}, force)
            self._tell_of_return(call, undone["where"], None)
        return undone

    def _tell_of_return(self, call: Call, where: str, way_back: str | None) -> None:
        """Or the person at the notebook would meet a NameError with no cause."""
        notice = f"An agent took this kernel back to {where}. Variables and files are as they were then."
        self._display.tell_person(
            None if call.is_a_persons else notice + f" {way_back} undoes that." * bool(way_back)
        )

    async def call_reseed(self, call: Call) -> None:
        async with self._turn(call):
            await reseed(await self._session.awake())

    async def call_name_step(self, call: Call, step: str, name: str) -> dict[str, Any]:
        return await self._undo.name(step, name)

    async def call_hibernate(self, call: Call) -> None:
        async with self._turn(call):
            await self._commands.until_none_in_foreground()
            self._activity.refuse_sleep_if_busy()
            await self._saves.hibernate()

    async def call_set_idle_timeout(self, call: Call, timeout: object) -> None:
        self._activity.set_timeout(time_limit(self._settings, "idle_timeout", timeout))
        self._feed.emit("settings", idle_timeout=self._activity.timeout)

    async def call_set_timeout(self, call: Call, timeout: object) -> None:
        self._session.refuse_if_stopped()
        self._lifetime.end_in(seconds := duration("timeout", timeout))
        self._feed.emit("lifetime", ends_in=seconds)

    async def call_follow_moves(self, call: Call) -> None:
        async with self._workspace.turn:
            await self._workspace.follow(surely=True)

    async def call_keep_on_shutdown(self, call: Call) -> None:
        self.keep_on_shutdown = True

    async def call_stop(self, call: Call) -> None:
        self._stop()
