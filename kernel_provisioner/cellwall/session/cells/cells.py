"""Runs one cell: magics, files in, the code under its limits, files out, and the reply."""

import logging
import time
from contextlib import AbstractContextManager
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.in_force import Limits
from cellwall.model.messages import ClientMessage
from cellwall.sandbox.guest import Guest
from cellwall.session.cells.display import CellDisplay
from cellwall.session.cells.environment import ProjectEnvironment
from cellwall.session.cells.magic_lines import Magic, plan_cell
from cellwall.session.cells.magics import Magics
from cellwall.session.cells.refusals import Refusals
from cellwall.session.cells.reply_wait import ReplyWait
from cellwall.session.cells.vscode import Introduction
from cellwall.session.core import events
from cellwall.session.core.cell import Cell, Interrupted, RunningCells
from cellwall.session.core.moments import in_order
from cellwall.session.core.relay import Relay
from cellwall.session.core.session import Session
from cellwall.session.core.subshells import Subshells
from cellwall.session.moves.endings import Endings
from cellwall.session.records.lineage import CellRun
from cellwall.session.reuse.answers import Answers
from cellwall.session.reuse.recorder import Recorder
from cellwall.store.checkpoints.names import LAST_SESSION
from cellwall.workspace.files import Workspace

_log = logging.getLogger(__name__)
_EXITED = (
    "The interpreter has exited, as this cell asked. Variables are gone; files are kept. "
    "The next cell starts a new one."
)
_MAX_COUNT = 2**31
_INTERRUPTED = {"ename": "KeyboardInterrupt", "evalue": "", "traceback": ["KeyboardInterrupt"]}


class Cells:
    def __init__(
        self,
        session: Session,
        relay: Relay,
        subshells: Subshells,
        running: RunningCells,
        display: CellDisplay,
        magics: Magics,
        introduction: Introduction,
        endings: Endings,
        feed: EventFeed,
        refusals: Refusals,
        workspace: Workspace,
        answers: Answers,
        recorder: Recorder,
        environment: ProjectEnvironment,
        *,
        limits: Limits,
        in_vscode: bool,
        slowness: float,
    ) -> None:
        self._session = session
        self._relay = relay
        self._subshells = subshells
        self._running = running
        self._display = display
        self._magics = magics
        self._introduction = introduction
        self._endings = endings
        self._feed = feed
        self._refusals = refusals
        self._workspace = workspace
        self._answers = answers
        self._recorder = recorder
        self._environment = environment
        self._limits = limits
        self._in_vscode = in_vscode
        self._slowness = slowness

    def interrupt(self) -> None:
        for cell in self._running:
            cell.request.note_interrupt()
        if (guest := self._session.guest) is not None:
            self._relay.interrupt(guest)

    def new(self, message: ClientMessage, timeout: float | None, *, wants_raw: bool = False) -> Cell:
        return Cell(message, self._limits.output_limit, timeout, self._in_vscode, wants_raw)

    def tracking(self, cell: Cell) -> AbstractContextManager[None]:
        return self._running.tracking(cell)

    def abort(self, message: ClientMessage) -> None:
        self._display.abort(self.new(message, None))

    async def run(self, cell: Cell, failure: SandboxError | None = None) -> dict[str, Any]:
        """Gives the reply that was sent. With `failure`, the cell fails without running."""
        try:
            return await self._run(cell, failure or cell.message.refusal)
        except Exception as error:
            # Even a fault of the host's gets a reply, or the client would wait for ever.
            _log.exception("A cell could not be answered")
            return self._display.give_up(cell, SandboxError.from_host_fault(error))

    async def _run(self, cell: Cell, failure: SandboxError | None) -> dict[str, Any]:
        session, message = self._session, cell.message
        count = session.state.cell_count + 1
        self._display.begin(cell, count)
        via = "jupyter" if message.identities else "control"
        self._feed.emit("cell_started", count=count, code=message.content.get("code"), via=via)
        try:
            if failure is not None:
                raise failure
            with self.tracking(cell):
                reply = await self._perform(cell, count)
        except Interrupted:
            reply = self._display.fail(cell, _INTERRUPTED)
        except SandboxError as error:
            reply = self._display.fail_for(cell, error)
        except Exception as error:
            _log.exception("A cell failed outside the sandbox")
            reply = self._display.fail_for(cell, SandboxError.from_host_fault(error))
        reply = {"execution_count": count if cell.counts else count - 1} | reply
        if cell.reused is None:
            await self._recorder.after(cell, reply)
        if cell.counts:
            session.send(events.CountReached(count))
            self._note(cell, reply["execution_count"])
        for work in session.routine.before_reply:
            try:
                work(cell, reply)
            except Exception:  # The cell's own outcome still stands.
                _log.exception("%s failed", work.__qualname__)
        self._display.answer(cell, reply)
        outcome = {
            "status": reply["status"],
            "ename": reply.get("ename"),
            "seconds": time.monotonic() - cell.began,
        }
        self._feed.emit("cell_finished", count=count, **outcome, **cell.summary())
        return reply

    def _note(self, cell: Cell, count: int) -> None:
        if cell.id is not None:
            self._session.send(events.CellNoted(CellRun(count, cell.id, cell.message.id)))

    async def _perform(self, cell: Cell, count: int) -> dict[str, Any]:
        code = cell.message.content.get("code")
        if not isinstance(code, str):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "An execute_request needs its code as text.")
        await self._introduction.hear(code, is_users=cell.is_seen)
        plan = plan_cell(code)
        reply: dict[str, Any] = {"status": "ok", "payload": [], "user_expressions": {}}
        self._display.offer_last_session(cell, Magic("restore", LAST_SESSION) in plan.before)
        if plan.body is not None and not plan.before:
            await self._environment.settle(cell, self.run_aside)
        has_magics = bool(plan.before or plan.after)
        if (recorded := await self._answers.reply_for(cell, count, has_magics=has_magics)) is not None:
            return recorded
        if plan.body is None and cell.counts:
            # Before its magics run, so that a checkpoint includes the cell that does nothing but make it.
            self._note(cell, count)
        for magic in plan.before:
            await self._serve(cell, magic)
        if plan.body is not None:
            await self._environment.settle(cell, self.run_aside)
            # A %restore above the code may have raised the count.
            reply = await self._run_code(cell, plan.body, max(count, self._session.state.cell_count + 1))
        for magic in plan.after if reply["status"] == "ok" else ():
            await self._serve(cell, magic)
        return reply

    async def run_aside(self, message: ClientMessage) -> tuple[dict[str, Any], Cell]:
        """Code of the supervisor's own, which may ask as a cell does. Its output is not shown."""
        cell = self.new(message, None)
        cell.request.is_unseen = True
        try:
            with self.tracking(cell):
                return await self.run_in_guest(cell, message.content["code"], None), cell
        except SandboxError as error:
            if error.state_lost:
                raise
            cell.refusal = error
            return {"status": "error"}, cell

    async def _serve(self, cell: Cell, magic: Magic) -> None:
        if cell.request.interrupted and not cell.request.sent:
            raise Interrupted
        self._display.show(cell, await self._magics.serve(magic, cell))

    async def _run_code(self, cell: Cell, code: str, count: int) -> dict[str, Any]:
        if (loss := self._session.state.loss) is not None:
            raise loss
        reply = await self.run_in_guest(cell, code, count)
        if 0 < reply.get("execution_count", 0) < _MAX_COUNT:
            self._session.send(events.CountReached(reply["execution_count"]))
        if cell.refusal is not None and reply.get("evalue") == cell.refusal.message:
            cell.error = cell.refusal
        return self._relay.with_hint(reply) if reply["status"] == "error" else reply

    async def run_in_guest(self, cell: Cell, code: str, count: int | None) -> dict[str, Any]:
        """Files in, the request under its limits, files out. Raises SandboxError or Interrupted.

        `count` is None for code that is not the user's, such as a job of `legacy`.
        """
        session, message, cell.code, cell.count = self._session, cell.message, code, count
        guest = await session.synced()
        subshell = await self._subshells.resolve(guest, message.header.get("subshell_id"))
        await in_order(session.routine.before_code, cell, guest)
        if cell.request.interrupted or cell.must_stop.done():
            raise Interrupted
        if count is None:
            await session.use(guest, events.Used())
        else:
            run = CellRun(count, cell.id, message.id, code) if cell.counts else None
            await session.use(guest, events.CodeSent(run))
        with self._workspace.cell(count, cell.id):
            try:
                reply = await self._send(cell, guest, subshell)
                await in_order(session.routine.after_code, cell, guest)
            except SandboxError as error:
                if error.state_lost and session.guest is None:
                    await session.collect(None, count, cell.files)
                raise
        self._refusals.fail_if_stopped(cell)
        if cell.request.stopped_for is not None:
            raise cell.request.stopped_for
        if reply is None and cell.request.interrupted:
            raise Interrupted
        if reply is None:
            raise SandboxError(
                ErrorCode.PROTOCOL_VIOLATION, "The interpreter ended the cell without a reply."
            )
        return reply

    async def settle_files(self, cell: Cell, guest: Guest) -> None:
        reply = cell.request.reply
        asks = self._session.owes_collection or reply is None or not reply.wrote_nothing
        if asks or self._workspace.has_news(guest):
            await self._session.collect(guest, cell.count, cell.files, asks=asks)

    async def let_exit_if_asked(self, cell: Cell, guest: Guest) -> None:
        if cell.request.reply is not None and cell.request.reply.asks_to_exit:
            await self._endings.let_exit(guest, into=cell.files)
            cell.files.notes.append(_EXITED)

    async def _send(self, cell: Cell, guest: Guest, subshell: str | None) -> dict[str, Any] | None:
        message = cell.message
        # The cells behind this one wait in the dispatcher's queue, so it is for the dispatcher to abort them.
        content = message.content | {"code": cell.code, "stop_on_error": False}
        metadata = message.metadata | cell.for_the_guest | {"cellwall_count": cell.count}
        self._relay.send(guest, cell.request, subshell, content=content, metadata=metadata)
        return await ReplyWait(cell, guest, self._relay, self._slowness).reply()
