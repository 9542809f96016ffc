"""Takes clients' messages, keeps each shell's in order, and has each served by the guest or from here."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.messages import ClientMessage
from cellwall.sandbox.guest import Guest
from cellwall.session import asleep
from cellwall.session.activity import Activity
from cellwall.session.asleep import Treatment
from cellwall.session.cells import Cells
from cellwall.session.clients import Clients
from cellwall.session.lifecycle import Phase
from cellwall.session.machine import Machine
from cellwall.session.magic_lines import name_being_restored
from cellwall.session.magics import Magics
from cellwall.session.relay import Relay
from cellwall.session.requests import Request
from cellwall.session.subshells import UNSUPPORTED, has_subshells
from cellwall_guest.protocol.frames import Lane

_log = logging.getLogger(__name__)


def _error_reply(name: str, value: str) -> dict[str, Any]:
    return {"status": "error", "ename": name, "evalue": value, "traceback": []}


class _Turn:
    def __init__(self) -> None:
        self.begun, self.ended = asyncio.Event(), asyncio.Event()


def _messages(queue: deque[ClientMessage | _Turn], msg_type: str) -> list[ClientMessage]:
    return [each for each in queue if isinstance(each, ClientMessage) and each.type == msg_type]


class Router:
    def __init__(
        self,
        clients: Clients,
        relay: Relay,
        machine: Machine,
        activity: Activity,
        on_shutdown: Callable[[ClientMessage], None],
    ) -> None:
        self.cells = Cells(clients, relay, machine, Magics(machine, activity))
        self._clients = clients
        self._relay = relay
        self._machine = machine
        self._activity = activity
        self._on_shutdown = on_shutdown
        self._queues: dict[str | None, deque[ClientMessage | _Turn]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def drained(self) -> None:
        """Let the requests that a shutdown cut off send their replies."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)

    def on_message(self, message: ClientMessage) -> None:
        subshell = message.header.get("subshell_id")
        if message.lane is Lane.STDIN:
            if self._machine.guest is not None:
                self._relay.pass_input(self._machine.guest, message)
        elif message.type == "shutdown_request":
            self._on_shutdown(message)
        elif (reply := self._own_reply(message)) is not None:
            self._reply(message, reply)
        elif message.lane is Lane.CONTROL:
            self._spawn(self._serve(message))
        elif subshell is not None and subshell not in self._machine.subshells.ids:
            unknown = _error_reply("KeyError", f"Unknown subshell_id {subshell!r}")
            self._reply(message, unknown if message.type.endswith("_request") else None)
        elif not self._overtakes(message, subshell):
            self._enqueue(subshell, message)

    def _overtakes(self, message: ClientMessage, subshell: str | None) -> bool:
        """A cell may be awaiting a widget's message, so that goes to the guest at once."""
        guest = self._machine.guest
        in_guest = any(
            cell.request.sent and not cell.request.idle and cell.message.header.get("subshell_id") == subshell
            for cell in self.cells.running
        )
        if (
            guest is None
            or not in_guest
            or not message.type.startswith("comm_")
            or message.type.endswith("_request")
        ):
            return False
        queue = self._queues[subshell]
        is_open = message.content.get("comm_id") in self._relay.filter.comms
        if queue and not is_open:
            return False
        comms = self._relay.filter.comms
        earlier = [each for each in _messages(queue, "comm_msg") if each.content.get("comm_id") in comms]
        for each in earlier:
            queue.remove(each)
        for each in (*earlier, message):
            self._relay.send(guest, Request(each), self._machine.subshells.in_guest.get(subshell or ""))
        return True

    def _own_reply(self, message: ClientMessage) -> dict[str, Any] | None:
        """The reply to a request that never needs the guest."""
        subshells = self._machine.subshells
        match message.type:
            case "interrupt_request":
                self.cells.interrupt()
                return {"status": "ok"}
            case "connect_request":
                return {"status": "ok", **(self._clients.sockets.ports if self._clients.sockets else {})}
            case "create_subshell_request":
                if not has_subshells(self._machine.known_answers()["kernel_info"]):
                    return _error_reply("NotImplementedError", UNSUPPORTED)
                return {"status": "ok", "subshell_id": subshells.create()}
            case "list_subshell_request":
                return {"status": "ok", "subshell_id": list(subshells.ids)}
            case "delete_subshell_request":
                if (subshell := message.content.get("subshell_id")) not in subshells.ids:
                    return _error_reply("KeyError", f"Unknown subshell_id {subshell!r}")
                subshells.ids.remove(subshell)
                if self._machine.guest is not None:
                    self._spawn(subshells.prune(self._machine.guest))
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
            self._spawn(self._work_through(subshell))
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
        timeout = self._machine.starter.settings.profile.cell_timeout
        cell = self.cells.new(message, timeout)
        reply = await self.cells.run(cell)
        loss = cell.error if cell.error and cell.error.state_lost else None
        if reply["status"] == "ok" or not (cell.stops_on_error or loss):
            return
        for waiting in _messages(queue, "execute_request"):
            queue.remove(waiting)
            if cell.stops_on_error:
                self.cells.abort(waiting)
            else:
                # It was written for the interpreter that is gone.
                await self.cells.run(self.cells.new(waiting, timeout), loss)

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
        matches = [name for name in self._machine.saver.names() if name.startswith(typed)]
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
            guest = await self._machine.awake()
            self._machine.used |= request.is_comm or message.type == "debug_request"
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
        if (guest := await self._machine.if_awake()) is not None:
            with suppress(SandboxError):
                return await self._forward(guest, request)
        if not request.sent:
            self._clients.status("busy", message.header)
        if not request.is_comm:
            comms = self._relay.filter.comms
            self._clients.reply(message, asleep.answer(message, self._machine.known_answers(), comms))
        elif message.type == "comm_open":
            # As from a kernel that has not imported ipywidgets; the page then asks for comm_info.
            self._relay.close_comms([str(message.content.get("comm_id"))], message.header)
        elif self._machine.phase is Phase.HIBERNATED:
            self._relay.filter.from_client(message.type, message.content)
        self._clients.status("idle", message.header)

    async def _forward(self, guest: Guest, request: Request) -> None:
        message = request.message
        subshell = None
        if message.lane is Lane.SHELL:
            subshell = await self._machine.subshells.resolve(guest, message.header.get("subshell_id"))
        self._relay.send(guest, request, subshell)
        if not request.is_comm:
            self._clients.status("busy", message.header)
            if (reply := await self._relay.finish(request)) is not None:
                self._clients.reply(message, reply)
            self._clients.status("idle", message.header)
