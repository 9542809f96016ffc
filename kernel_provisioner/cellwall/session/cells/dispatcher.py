"""Takes clients' messages, keeps each shell's in order, and has each served by the guest or from here."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.messages import ANNOUNCEMENT, FAREWELL, GREETING, REUSE_REQUEST, ClientMessage
from cellwall.model.tasks import Tasks
from cellwall.sandbox.guest import Guest
from cellwall.session.cells.cells import Cells
from cellwall.session.cells.magic_lines import name_being_restored
from cellwall.session.core import asleep, events
from cellwall.session.core.activity import Activity
from cellwall.session.core.asleep import Treatment
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.clients import Clients
from cellwall.session.core.known_answers import KnownAnswers
from cellwall.session.core.pages import Pages
from cellwall.session.core.prompt import Prompt
from cellwall.session.core.relay import Relay
from cellwall.session.core.requests import Request
from cellwall.session.core.session import Session
from cellwall.session.core.state import Phase
from cellwall.session.core.subshells import UNSUPPORTED, Subshells, has_subshells
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall_guest.protocol.frames import Lane

_log = logging.getLogger(__name__)


def _error_reply(name: str, value: str) -> dict[str, Any]:
    return {"status": "error", "ename": name, "evalue": value, "traceback": []}


class _Turn:
    """A control call's place in a queue."""

    def __init__(self) -> None:
        self.begun, self.ended = asyncio.Event(), asyncio.Event()


def _messages(queue: deque[ClientMessage | _Turn], msg_type: str) -> list[ClientMessage]:
    return [each for each in queue if isinstance(each, ClientMessage) and each.type == msg_type]


class Dispatcher:
    def __init__(
        self,
        session: Session,
        clients: Clients,
        relay: Relay,
        cells: Cells,
        running: RunningCells,
        subshells: Subshells,
        activity: Activity,
        answers: KnownAnswers,
        checkpoints: CheckpointFiles,
        prompt: Prompt,
        pages: Pages,
        *,
        cell_timeout: Callable[[], float | None],
        on_shutdown: Callable[[ClientMessage], None],
        on_reuse_request: Callable[[ClientMessage], None],
    ) -> None:
        self._session = session
        self._clients = clients
        self._relay = relay
        self._cells = cells
        self._running = running
        self._subshells = subshells
        self._activity = activity
        self._answers = answers
        self._checkpoints = checkpoints
        self._prompt = prompt
        self._pages = pages
        self._cell_timeout = cell_timeout
        self._on_shutdown = on_shutdown
        self._on_reuse_request = on_reuse_request
        # By subshell id, with None for the main shell. A queue exists while a task works through it.
        self._queues: dict[str | None, deque[ClientMessage | _Turn]] = {}
        self._tasks = Tasks(session.tasks)

    async def drained(self) -> None:
        """Let the requests that a shutdown cut off send their replies."""
        await self._tasks.wait(timeout=1)

    def on_message(self, message: ClientMessage) -> None:
        subshell = message.header.get("subshell_id")
        self._pages.hear(message)
        if message.type == "comm_info_request" and message.content.get("target_name") == FAREWELL:
            return
        if message.lane is Lane.STDIN:
            if not self._prompt.takes(message) and self._session.guest is not None:
                self._relay.pass_input(self._session.guest, message)
        elif message.type == "shutdown_request":
            self._on_shutdown(message)
        elif (reply := self._own_reply(message)) is not None:
            self._reply(message, reply)
        elif message.lane is Lane.CONTROL:
            self._tasks.start(self._serve(message))
        elif subshell is not None and subshell not in self._subshells.ids:
            unknown = _error_reply("KeyError", f"Unknown subshell_id {subshell!r}")
            self._reply(message, unknown if message.type.endswith("_request") else None)
        elif not self._overtakes(message, subshell):
            self._enqueue(subshell, message)

    def _overtakes(self, message: ClientMessage, subshell: str | None) -> bool:
        """Send a comm message past the queue if a cell is running, since the cell may be awaiting it.

        Queued messages for open comms go first, to keep their order. Gives whether it was sent.
        """
        guest = self._session.guest
        if guest is None or not message.type.startswith("comm_") or message.type.endswith("_request"):
            return False
        if not any(cell.message.header.get("subshell_id") == subshell for cell in self._running.in_guest()):
            return False
        queue = self._queues[subshell]
        is_open = message.content.get("comm_id") in self._relay.filter.comms
        if queue and not is_open:
            return False
        comms = self._relay.filter.comms
        earlier = [each for each in _messages(queue, "comm_msg") if each.content.get("comm_id") in comms]
        for each in earlier:
            queue.remove(each)
        self._session.send(events.Used())
        for each in (*earlier, message):
            self._relay.send(guest, Request(each), self._subshells.in_guest.get(subshell or ""))
        return True

    def _own_reply(self, message: ClientMessage) -> dict[str, Any] | None:
        """The reply to a request that never needs the guest."""
        subshells = self._subshells
        match message.type:
            case "comm_info_request" if message.content.get("target_name") == GREETING:
                self._relay.filter.meet_page(str(message.header.get("session")))
                return {"status": "ok", "comms": {}}
            case "comm_info_request" if message.content.get("target_name") == ANNOUNCEMENT:
                return {"status": "ok", "comms": {}}
            case "comm_info_request" if message.content.get("target_name") == REUSE_REQUEST:
                self._on_reuse_request(message)
                return {"status": "ok", "comms": {}}
            case "interrupt_request":
                self._cells.interrupt()
                return {"status": "ok"}
            case "connect_request":
                return {"status": "ok", **(self._clients.sockets.ports if self._clients.sockets else {})}
            case "create_subshell_request":
                if not has_subshells(self._answers.recall(self._session.state.sleep)["kernel_info"]):
                    return _error_reply("NotImplementedError", UNSUPPORTED)
                return {"status": "ok", "subshell_id": subshells.create()}
            case "list_subshell_request":
                return {"status": "ok", "subshell_id": list(subshells.ids)}
            case "delete_subshell_request":
                if (subshell := message.content.get("subshell_id")) is None or subshell not in subshells.ids:
                    return _error_reply("KeyError", f"Unknown subshell_id {subshell!r}")
                subshells.delete(subshell)
                if self._session.guest is not None:
                    self._tasks.start(subshells.prune(self._session.guest))
                return {"status": "ok"}
        return None

    def _reply(self, message: ClientMessage, content: dict[str, Any] | None) -> None:
        self._clients.status("busy", message.header)
        if content is not None:
            self._clients.reply(message, content)
        self._clients.status("idle", message.header)

    def _enqueue(self, subshell: str | None, item: ClientMessage | _Turn) -> None:
        if subshell not in self._queues:
            self._queues[subshell] = deque()
            self._tasks.start(self._work_through(subshell))
        self._queues[subshell].append(item)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """A place in the main shell's queue, for a call of the control API."""
        turn = _Turn()
        self._enqueue(None, turn)
        try:
            await turn.begun.wait()
            with self._activity.request():
                yield
        finally:
            turn.ended.set()

    async def _work_through(self, subshell: str | None) -> None:
        queue = self._queues[subshell]
        try:
            while queue:
                item = queue.popleft()
                if isinstance(item, _Turn):
                    self._activity.touch()
                    item.begun.set()
                    await item.ended.wait()
                elif item.type == "execute_request":
                    with self._activity.request():
                        await self._run_cell(item, queue)
                else:
                    await self._serve(item)
        finally:
            del self._queues[subshell]

    async def _run_cell(self, message: ClientMessage, queue: deque[ClientMessage | _Turn]) -> None:
        timeout = self._cell_timeout()
        cell = self._cells.new(self._pages.identified(message), timeout)
        reply = await self._cells.run(cell)
        loss = cell.error if cell.error and cell.error.state_lost else None
        if reply["status"] == "ok" or not (cell.stops_on_error or loss):
            return
        for waiting in _messages(queue, "execute_request"):
            queue.remove(waiting)
            waiting = self._pages.identified(waiting)
            if cell.stops_on_error:
                self._cells.abort(waiting)
            else:
                # It was sent before the loss, and would run without the variables that it expects.
                await self._cells.run(self._cells.new(waiting, timeout), loss)

    async def _serve(self, message: ClientMessage) -> None:
        treatment = asleep.treatment_of(message, self._relay.filter.comms)
        try:
            if treatment is Treatment.IGNORED or message.type == "execute_request":
                self._reply(message, None)
            elif treatment is Treatment.PASSIVE:
                await self._serve_passively(message)
            elif (reply := self._complete_name(message)) is not None:
                self._reply(message, reply)
            else:
                with self._activity.request():
                    await self._serve_awake(message)
        except (TypeError, ValueError) as error:
            _log.warning("A malformed %s was refused: %s", message.type, error)
            self._reply(message, _error_reply(type(error).__name__, str(error)))
        except Exception as error:
            # The requests that wait behind this one must still be served.
            _log.exception("A %s failed outside the sandbox", message.type)
            self._reply(message, _error_reply("SandboxError", SandboxError.from_host_fault(error).message))

    def _complete_name(self, message: ClientMessage) -> dict[str, Any] | None:
        code, cursor = message.content.get("code", ""), message.content.get("cursor_pos")
        if message.type != "complete_request" or not isinstance(code, str):
            return None
        cursor = len(code) if cursor is None else cursor
        if (typed := name_being_restored(code, cursor)) is None:
            return None
        matches = [name for name in self._checkpoints.names() if name.startswith(typed)]
        return {
            "status": "ok",
            "matches": matches,
            "cursor_start": cursor - len(typed),
            "cursor_end": cursor,
            "metadata": {},
        }

    async def _serve_awake(self, message: ClientMessage) -> None:
        request = Request(message)
        try:
            guest = await self._session.awake()
            if request.is_comm or message.type == "debug_request":
                self._session.send(events.Used())
            await self._forward(guest, request)
        except SandboxError as error:
            if not request.sent:
                self._clients.status("busy", message.header)
            if not request.is_comm:
                failed = {
                    "success": False,
                    "message": error.message,
                    "request_seq": message.content.get("seq"),
                }
                extra = failed | {"type": "response"} if message.type == "debug_request" else {}
                self._clients.reply(message, _error_reply("SandboxError", error.message) | extra)
            self._clients.status("idle", message.header)

    async def _serve_passively(self, message: ClientMessage) -> None:
        request = Request(message)
        is_napping = self._session.guest is not None and self._session.guest.is_away
        if (
            not (is_napping or self._session.is_behind)
            and (guest := await self._session.if_awake()) is not None
        ):
            with suppress(SandboxError):
                return await self._forward(guest, request)
        if not request.sent:
            self._clients.status("busy", message.header)
        if not request.is_comm:
            comms = self._relay.filter.comms
            self._clients.reply(
                message, asleep.answer(message, self._answers.recall(self._session.state.sleep), comms)
            )
        elif message.type == "comm_open":
            # Refuse it, as a kernel without ipywidgets would. The page then falls back on comm_info.
            self._relay.close_comms([str(message.content.get("comm_id"))], message.header)
        elif self._session.state.phase is Phase.ASLEEP:
            self._relay.filter.from_client(message.type, message.content)
        self._clients.status("idle", message.header)

    async def _forward(self, guest: Guest, request: Request) -> None:
        message = request.message
        subshell = None
        if message.lane is Lane.SHELL:
            subshell = await self._subshells.resolve(guest, message.header.get("subshell_id"))
        self._relay.send(guest, request, subshell)
        if not request.is_comm:
            self._clients.status("busy", message.header)
            if (reply := await self._relay.finish(request)) is not None:
                self._clients.reply(message, reply)
            self._clients.status("idle", message.header)
