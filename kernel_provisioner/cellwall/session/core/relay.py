"""Carries requests to the guest, and decides what of the guest's answers reaches the clients.

A reply or a status counts only for a request that is open here. Output is measured against its
limit, filtered, and sent under the supervisor's own header.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.messages import ClientMessage
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.outputs import Output, OutputFilter
from cellwall.outputs.allowance import Libraries
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import GuestMessage, parse_object, printable
from cellwall.session.core.clients import Clients
from cellwall.session.core.requests import Budget, Reply, Request, Stage
from cellwall_guest.protocol import calls
from cellwall_guest.protocol.frames import BUSY_WAS_SAID, NO_FILE_CHANGED, Lane

_log = logging.getLogger(__name__)
_EXIT = {"source": "ask_exit", "keepkernel": False}
_MESSAGE_COST = 64
_SPARE_FOR_ERROR = 64 * 1024
# ipykernel reports no status for a comm message that it handles during an `await`, so some never close.
_MAX_OPEN_COMM_MESSAGES = 2000


class Relay:
    def __init__(
        self,
        clients: Clients,
        settings: Settings,
        hint_for: Callable[[str, str], str | None],
        on_comm_handled: Callable[[], None],
        libraries: Libraries,
    ) -> None:
        self.filter = OutputFilter(settings.profile.scripts, libraries)
        self.is_debugged = False
        self.at_breakpoint = False
        self._hint_for = hint_for
        self._on_comm_handled = on_comm_handled
        self._clients = clients
        self._limits = settings.limits
        self.has_unanswered_input = False  # The guest asked a person something, and got no reply.
        self._open: dict[str, Request] = {}
        self._comm_messages: dict[str, Request] = {}
        self._between_cells = Budget(self._limit)
        self._muted = False

    @property
    def is_busy(self) -> bool:
        """Whether the guest is at work on something that no open request accounts for."""
        return self.at_breakpoint or any(each.is_at_work for each in self._comm_messages.values())

    @property
    def _limit(self) -> int:
        return self._limits.output_limit

    @property
    def awaits_input(self) -> bool:
        return any(each.awaits_input for each in self._open.values())

    @property
    def is_being_asked(self) -> bool:
        """Whether a client waits for a reply: to a cell, a completion or the like."""
        return bool(self._open)

    def has_open_requests(self) -> bool:
        return bool(self._open) or self.is_busy

    def send(self, guest: Guest, request: Request, subshell: str | None = None, **changed: Any) -> None:
        """Send a client's request, with `changed` in place of its content or metadata."""
        message = replace(request.message, **changed)
        if request.is_comm or request.budget is not None:
            self._between_cells = Budget(self._limit)
            if self._muted:
                self.unmute(guest)
        if request.is_comm:
            self.filter.from_client(message.type, message.content)
            self._comm_messages[message.id] = request
            if len(self._comm_messages) > _MAX_OPEN_COMM_MESSAGES:
                self._close_comm_message(next(iter(self._comm_messages.values())))
        else:
            self._open[message.id] = request
        if message.type == "debug_request" and message.content.get("command") == "attach":
            self.is_debugged = True
        elif message.type == "debug_request" and message.content.get("command") == "disconnect":
            self.at_breakpoint = self.is_debugged = False
        request.note_sent(in_subshell=subshell is not None)
        header = message.header | {"subshell_id": subshell, "username": "sandbox"}
        # With nothing ahead of it, it begins at once. Saying so here shortens a widget's round trip.
        begins = message.type == "comm_msg" and not self._open and len(self._comm_messages) == 1
        header |= {BUSY_WAS_SAID: True} if begins else {}
        guest.send(message.lane, header, message.metadata, message.content, message.buffers)
        if begins:
            self._on_status(guest, request, "busy")

    def unmute(self, guest: Guest) -> None:
        """Also for every restored guest, since its snapshot holds whatever was muted at the time."""
        self._muted = False
        guest.agent.notify(calls.Mute(""))

    async def finish(self, request: Request) -> dict[str, Any] | None:
        """The filtered reply. Raises SandboxError if the sandbox is lost first."""
        try:
            return await request.finished()
        finally:
            self._open.pop(request.message.id, None)
            self.has_unanswered_input |= request.awaits_input

    def interrupt(self, guest: Guest) -> None:
        for request in self._open.values():
            if request.budget is not None:
                request.note_interrupt()
        guest.agent.signal(calls.Interrupt())

    def stop(self, guest: Guest, request: Request) -> None:
        """Interrupt this request alone. A signal reaches only the main shell."""
        request.note_interrupt()
        if request.in_subshell:
            guest.tell(Lane.CONTROL, "cellwall_interrupt_request", {"request": request.message.id})
        elif guest.agent.offers(calls.InterruptCell.name):
            guest.agent.signal(calls.InterruptCell())
        else:
            guest.agent.signal(calls.Interrupt())

    def pass_input(self, guest: Guest, message: ClientMessage) -> None:
        waiting = [each for each in self._open.values() if each.awaits_input]
        if waiting and message.type == "input_reply":
            waiting[0].note_question(is_open=False)
            guest.send(Lane.STDIN, message.header, {}, message.content, [])

    def abandon(self, error: SandboxError) -> None:
        """The sandbox that had these requests is gone."""
        for request in self._open.values():
            request.lose(error)
        for request in list(self._comm_messages.values()):
            self._close_comm_message(request)
        self.at_breakpoint = self._muted = False

    def close_comms(self, comm_ids: list[str], parent: Mapping[str, Any]) -> None:
        for comm_id in comm_ids:
            self._clients.publish("comm_close", {"comm_id": comm_id, "data": {}}, parent)

    def _close_comm_message(self, request: Request) -> None:
        del self._comm_messages[request.message.id]
        if request.is_at_work:
            self._clients.status("idle", request.message.header)

    def on_message(self, guest: Guest, lane: Lane, message: GuestMessage) -> None:
        request = self._open.get(message.parent_id) or self._comm_messages.get(message.parent_id)
        try:
            self._on_message(guest, lane, message, request)
        except Exception as error:
            _log.exception("A %s from the sandbox could not be passed on", printable(message.type, 50))
            fault = SandboxError.from_host_fault(error)
            if request is not None and lane is request.message.lane:
                request.lose(fault)
            else:
                self._note(f"[An output was withheld. {fault}]\n", request.message.header if request else {})

    def _on_message(self, guest: Guest, lane: Lane, message: GuestMessage, request: Request | None) -> None:
        if lane is Lane.IOPUB and message.type not in ("status", "execute_input"):
            self._on_output(guest, request, message)
        elif request is not None:
            try:
                content = parse_object(message.content)
            except ValueError as error:
                why = error if message.content else "it is too large"
                content = {
                    "status": "error",
                    "ename": "SandboxError",
                    "evalue": f"The reply was withheld: {why}.",
                }
            if lane is Lane.IOPUB:
                self._on_status(guest, request, content.get("execution_state", message.type))
            else:
                self._on_reply(request, lane, message, content)
                # At once, since the interpreter's end follows its reply closely.
                guest.exit_is_expected |= request.reply is not None and request.reply.asks_to_exit

    def _on_status(self, guest: Guest, request: Request, state: object) -> None:
        if state == "busy" and request.advance(Stage.BEGUN):
            if request.is_comm:
                self._clients.status("busy", request.message.header)
            elif request.message.content.get("silent"):
                self._on_running(guest, request)
        elif state == "execute_input" and not request.is_comm:
            self._on_running(guest, request)
        elif state == "idle" and request.is_comm:
            self._close_comm_message(request)
            if request.message.type == "comm_msg":
                self._on_comm_handled()
        elif state == "idle":
            request.advance(Stage.IDLE)

    def _on_running(self, guest: Guest, request: Request) -> None:
        # ipykernel ignores the signal until it has begun the cell.
        if request.advance(Stage.RUNNING) and request.interrupted and not request.in_subshell:
            guest.agent.signal(calls.Interrupt())

    def _on_reply(self, request: Request, lane: Lane, message: GuestMessage, content: dict[str, Any]) -> None:
        asked, msg_type = request.message, message.type
        if lane is Lane.STDIN:
            may_ask = (
                request.budget is not None and asked.content.get("allow_stdin") and not request.awaits_input
            )
            if msg_type == "input_request" and may_ask:
                request.note_question(is_open=True)
                self._clients.ask_for_input(asked, self.filter.reply(msg_type, content))
        elif (
            (lane, msg_type) == (asked.lane, asked.reply_type)
            and request.reply is None
            and not request.is_comm
        ):
            page = str(asked.header.get("session"))
            passed = content if request.wants_raw else self.filter.reply(msg_type, content, page)
            asks_to_exit = msg_type == "execute_reply" and _EXIT in passed.get("payload", ())
            request.answer(Reply(passed, message.buffers, asks_to_exit, message.metadata == NO_FILE_CHANGED))

    def _on_output(self, guest: Guest, request: Request | None, message: GuestMessage) -> None:
        if request is not None and request.is_unseen and not message.type.startswith("comm_"):
            with suppress(ValueError):
                request.note_output(message.type, parse_object(message.content))
            return
        parent = request.message.header if request else message.parent
        budget = (request and request.budget) or self._between_cells
        cost = message.size + _MESSAGE_COST
        congested = self._clients.is_congested()
        if not budget.cut and not congested and message.content and cost <= budget.left:
            budget.left -= cost
            self._publish(request, message, parent, budget)
        elif message.type == "error" and cost < _SPARE_FOR_ERROR and not budget.error_passed:
            budget.error_passed = True
            self._publish(request, message, parent, budget)
        elif not budget.cut:
            budget.cut = True
            if message.type == "stream" and not congested:
                self._publish_start_of(message, parent, budget.left)
            why = (
                "a client has stopped reading"
                if congested
                else f"the output_limit is {format_size(self._limit)}"
            )
            self._note(f"\n[Cellwall cut the output here: {why}.]\n", parent)
            if message.parent_id:
                self._muted = True
                guest.agent.notify(calls.Mute(message.parent_id))

    def _publish_start_of(self, message: GuestMessage, parent: Mapping[str, Any], room: int) -> None:
        with suppress(ValueError):
            for output in self.filter.published(Output("stream", parse_object(message.content))):
                text = output.content["text"].encode(errors="replace")[:room].decode(errors="ignore")
                self._clients.publish("stream", output.content | {"text": text}, parent)

    def _publish(
        self, request: Request | None, message: GuestMessage, parent: Mapping[str, Any], budget: Budget
    ) -> None:
        try:
            raw = Output(
                message.type, parse_object(message.content), parse_object(message.metadata), message.buffers
            )
        except ValueError as error:
            budget.left -= _SPARE_FOR_ERROR // 16
            return self._note(f"[Cellwall withheld an output: {error}.]\n", parent)
        if request is not None:
            request.note_output(raw.msg_type, raw.content)
            request.keep(message)
        for output in self.filter.published(raw, str(parent.get("session"))):
            content = output.content
            if output.msg_type == "debug_event" and content.get("event") in (
                "stopped",
                "continued",
                "terminated",
            ):
                self.at_breakpoint = content["event"] == "stopped"
            elif output.msg_type == "error":
                if request is not None and request.will_be_failed:
                    request.note_traceback(content["traceback"])
                    continue
                content = self.with_hint(content)
            self._clients.publish(output.msg_type, content, parent, output.metadata, output.buffers)

    def replay(self, guest: Guest, request: Request, outputs: Iterable[GuestMessage]) -> None:
        """What a guest once sent for the same cell goes the same way again."""
        for message in outputs:
            self._on_output(guest, request, message)

    def with_hint(self, error: dict[str, Any]) -> dict[str, Any]:
        hint = self._hint_for(error.get("ename", ""), error.get("evalue", ""))
        return error | {"traceback": [*error["traceback"], f"\nHint: {hint}"]} if hint else error

    def _note(self, text: str, parent: Mapping[str, Any]) -> None:
        self._clients.publish("stream", {"name": "stderr", "text": text}, parent)
