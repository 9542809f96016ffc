"""Runs one cell: magics, files in, the code under its limits, files out, and the reply."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import ClientMessage, timestamp
from cellwall.model.units import format_duration
from cellwall.reports.cards import ARTIFACTS_MIME, Bundle, artifact_card, artifact_summary, report, when
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_clock import wait_in_guest_time
from cellwall.session.clients import Clients
from cellwall.session.machine import Machine
from cellwall.session.magic_lines import Magic, plan_cell
from cellwall.session.magics import Magics
from cellwall.session.relay import Relay
from cellwall.session.requests import Budget, Request
from cellwall.session.vscode import Introduction
from cellwall.store.checkpoint_names import LAST_SESSION
from cellwall.workspace.agent import AgentError
from cellwall.workspace.files import Collection

_log = logging.getLogger(__name__)
GRACE = 3.0
_EXITED = (
    "The interpreter has exited, as this cell asked. Variables are gone; files are kept. "
    "The next cell starts a new one."
)
_MAX_COUNT = 2**31
_INTERRUPTED = {"ename": "KeyboardInterrupt", "evalue": "", "traceback": ["KeyboardInterrupt"]}


class Interrupted(Exception):
    """The cell was interrupted at a moment when the interpreter did not have it."""


class Cell:
    def __init__(
        self, message: ClientMessage, output_limit: int, timeout: float | None, in_vscode: bool
    ) -> None:
        self.message = message
        self.timeout = timeout
        self.id = str(message.metadata["cellId"])[:100] if message.metadata.get("cellId") else None
        self.budget = Budget(output_limit)
        self.request = Request(message, self.budget)
        self.silent = bool(message.content.get("silent"))
        self.counts = not self.silent and bool(message.content.get("store_history", True))
        # VS Code runs its own code without `silent`, and hides the output. News must wait for a real cell.
        self.is_seen = self.counts if in_vscode and message.identities else not self.silent
        self.stops_on_error = not self.silent and bool(message.content.get("stop_on_error", True))
        self.started = timestamp()
        self.files = Collection()
        self.error: SandboxError | None = None
        self.must_stop = asyncio.Event()

    def stop_for(self, error: SandboxError) -> None:
        self.request.stopped_for = self.request.stopped_for or error
        self.must_stop.set()

    def summary(self) -> dict[str, Any]:
        """`metadata.cellwall`."""
        return {
            "artifacts": [artifact_summary(each) for each in self.files.artifacts],
            "truncated": self.budget.cut,
            "error": self.error.to_json() if self.error else None,
        }


class Cells:
    def __init__(self, clients: Clients, relay: Relay, machine: Machine, magics: Magics) -> None:
        self.running: list[Cell] = []
        self._clients = clients
        self._relay = relay
        self._machine = machine
        self._magics = magics
        self._profile = machine.starter.settings.profile
        self._has_greeted = False
        self._vscode = Introduction(machine)

    def interrupt(self) -> None:
        for cell in self.running:
            cell.request.interrupted = True
        if self._machine.guest is not None:
            self._relay.interrupt(self._machine.guest)

    def new(self, message: ClientMessage, timeout: float | None) -> Cell:
        return Cell(message, self._profile.output_limit, timeout, self._machine.claim.in_vscode)

    @contextmanager
    def tracking(self, cell: Cell) -> Iterator[None]:
        self.running.append(cell)
        try:
            yield
        finally:
            self.running.remove(cell)

    def abort(self, message: ClientMessage) -> None:
        self._clients.status("busy", message.header)
        self._answer(self.new(message, None), {"status": "aborted"})

    async def run(self, cell: Cell, failure: SandboxError | None = None) -> dict[str, Any]:
        """Gives the reply that was sent. With `failure`, the cell fails without running."""
        machine, message, began = self._machine, cell.message, time.monotonic()
        count, code = machine.cell_count + 1, message.content.get("code")
        self._clients.status("busy", message.header)
        if not cell.silent:
            self._clients.publish("execute_input", {"code": code, "execution_count": count}, message.header)
        via = "jupyter" if message.identities else "control"
        machine.events.emit("cell_started", count=count, code=code, via=via)
        try:
            if failure is not None:
                raise failure
            with self.tracking(cell):
                reply = await self._perform(cell, count)
        except Interrupted:
            reply = self._fail(cell, _INTERRUPTED)
        except SandboxError as error:
            reply = self._fail_for(cell, error)
        except Exception as error:
            # A client waits for ever for a reply that never comes.
            _log.exception("A cell failed outside the sandbox")
            reply = self._fail_for(cell, SandboxError.from_host_fault(error))
        reply = {"execution_count": count if cell.counts else count - 1} | reply
        if cell.counts:
            machine.cell_count = max(machine.cell_count, count)
            machine.lineage.ran(reply["execution_count"], cell.id, None, cell.message.id)
        self._show_files(cell)
        self._answer(cell, reply)
        outcome = {
            "status": reply["status"],
            "ename": reply.get("ename"),
            "seconds": time.monotonic() - began,
        }
        machine.events.emit("cell_finished", count=count, **outcome, **cell.summary())
        return reply

    async def _perform(self, cell: Cell, count: int) -> dict[str, Any]:
        code = cell.message.content.get("code")
        if not isinstance(code, str):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "An execute_request needs its code as text.")
        await self._vscode.hear(code, is_users=cell.is_seen)
        plan = plan_cell(code)
        reply: dict[str, Any] = {"status": "ok", "payload": [], "user_expressions": {}}
        self._greet(cell, is_restoring=Magic("restore", LAST_SESSION) in plan.before)
        if plan.body is None and cell.counts:
            # Now, so that a checkpoint includes the cell that does nothing but make it.
            self._machine.lineage.ran(count, cell.id, None, cell.message.id)
        for magic in plan.before:
            await self._serve(cell, magic)
        if plan.body is not None:
            reply = await self._run_code(cell, plan.body, max(count, self._machine.cell_count + 1))
        for magic in plan.after if reply["status"] == "ok" else ():
            await self._serve(cell, magic)
        return reply

    async def _serve(self, cell: Cell, magic: Magic) -> None:
        if cell.request.interrupted and not cell.request.sent:
            raise Interrupted
        self._show(cell, await self._magics.serve(magic, cell.message.header))

    async def _run_code(self, cell: Cell, code: str, count: int) -> dict[str, Any]:
        machine = self._machine
        if machine.unreported is not None:
            raise machine.unreported
        reply = await self.run_in_guest(cell, code, count)
        if 0 < reply.get("execution_count", 0) < _MAX_COUNT:
            machine.cell_count = max(machine.cell_count, reply["execution_count"])
        return self._relay.with_hint(reply) if reply["status"] == "error" else reply

    async def run_in_guest(self, cell: Cell, code: str, count: int | None) -> dict[str, Any]:
        """Files in, the request under its limits, files out. Raises SandboxError or Interrupted."""
        machine, message = self._machine, cell.message
        guest = await machine.awake()
        try:
            await machine.workspace.sync(guest.agent, guest.mirror)
        except AgentError as error:
            raise await guest.agent.violated(str(error)) from None
        subshell = await machine.subshells.resolve(guest, message.header.get("subshell_id"))
        self._show_notices(cell)
        if cell.request.interrupted or cell.must_stop.is_set():
            raise Interrupted
        if guest is not machine.guest:
            raise machine.unreported or await guest.lose(ErrorCode.SANDBOX_DIED, "The sandbox ended")
        machine.used = True
        if count is not None and cell.counts:
            machine.lineage.ran(count, cell.id, code, message.id)
        # The supervisor holds the queue, so it does the aborting too.
        content = message.content | {"code": code, "stop_on_error": False}
        self._relay.send(
            guest,
            cell.request,
            subshell,
            content=content,
            metadata=message.metadata | {"cellwall_count": count},
        )
        reply = await self._await_reply(cell, guest)
        if not cell.request.wrote_nothing:
            await machine.collect(guest, count, cell.id, into=cell.files)
        if cell.request.asks_to_exit:
            await machine.let_exit(guest, into=cell.files)
            cell.files.notes.append(_EXITED)
        if cell.request.stopped_for is not None:
            raise cell.request.stopped_for
        if reply is None and cell.request.interrupted:
            raise Interrupted
        if reply is None:
            raise SandboxError(
                ErrorCode.PROTOCOL_VIOLATION, "The interpreter ended the cell without a reply."
            )
        return reply

    async def _await_reply(self, cell: Cell, guest: Guest) -> dict[str, Any] | None:
        limit = cell.timeout
        finishing = asyncio.create_task(self._relay.finish(cell.request))
        finishing.add_done_callback(lambda task: cell.must_stop.set())
        try:
            async with asyncio.timeout(limit):
                await cell.must_stop.wait()
        except TimeoutError:
            cause = f"The cell ran for longer than the cell_timeout of {format_duration(limit or 0)}"
            cell.stop_for(SandboxError(ErrorCode.CELL_TIMEOUT, cause))
        if (stop := cell.request.stopped_for) is not None:
            self._relay.stop(guest, cell.request)
            grace = GRACE * self._machine.starter.backend.slowness
            if not await wait_in_guest_time(finishing, grace) and not cell.request.idle:
                if cell.request.in_subshell:
                    # Replacing the sandbox would take the main shell's cell and every variable with it.
                    finishing.cancel()
                    message = f"{stop}. Its subshell has not obeyed the interrupt yet. Variables are kept."
                    raise SandboxError(stop.code, message)
                await guest.lose(stop.code, f"{stop}, and its interpreter ignored the interrupt")
            cell.request.stopped_for = SandboxError(
                stop.code, f"{stop}, so it was interrupted. Variables and files are kept."
            )
        return await finishing

    def _greet(self, cell: Cell, is_restoring: bool) -> None:
        if self._has_greeted or not cell.counts:
            return
        self._has_greeted = True
        claim, store = self._machine.claim, self._machine.saver.store
        last = store.announce_last_session(claim.key, claim.id) if claim.is_kernel and claim.key else None
        if last is not None and not is_restoring and not self._machine.was_rewound:
            text = f"This notebook's last session was kept at {when(last.created)}."
            text += f" %restore {LAST_SESSION} brings it back."
            if any(name.startswith(f"{LAST_SESSION}-") for name in self._machine.saver.names()):
                text += " %checkpoints also lists those of earlier kernels."
            self._show(cell, report(text))

    def _show_notices(self, cell: Cell) -> None:
        notices = self._machine.workspace.notices
        if notices and cell.is_seen:
            self._show(cell, report("", notes=list(notices)))
            notices.clear()

    def _show_files(self, cell: Cell) -> None:
        if cell.is_seen:
            self._machine.unshown.extend(cell.files)
            cell.files, self._machine.unshown = self._machine.unshown, Collection()
            if cell.files.artifacts or cell.files.notes:
                card = artifact_card(cell.files, self._machine.claim.folder)
                if self._machine.claim.in_vscode:
                    # VS Code prefers a vendor's type, and has nothing to draw ours with.
                    del card[ARTIFACTS_MIME]
                self._show(cell, card)

    def _show(self, cell: Cell, bundle: Bundle) -> None:
        if not cell.silent:
            self._clients.publish(
                "display_data", {"data": bundle, "metadata": {}, "transient": {}}, cell.message.header
            )

    def _fail_for(self, cell: Cell, error: SandboxError) -> dict[str, Any]:
        cell.error = error
        if error is self._machine.unreported and cell.is_seen:
            self._machine.unreported = None
        traceback = [*cell.request.traceback, f"\x1b[31mSandboxError\x1b[39m: {error} [{error.code}]"]
        return self._fail(cell, {"ename": "SandboxError", "evalue": error.message, "traceback": traceback})

    def _fail(self, cell: Cell, error: dict[str, Any]) -> dict[str, Any]:
        if not cell.silent:
            self._clients.publish("error", error, cell.message.header)
        return {"status": "error", "payload": [], "user_expressions": {}} | error

    def _answer(self, cell: Cell, reply: dict[str, Any]) -> None:
        metadata = {"started": cell.started, "status": reply["status"], "cellwall": cell.summary()}
        self._clients.reply(cell.message, reply, metadata)
        self._clients.status("idle", cell.message.header)
