"""Runs quick cells again, unseen, to get from a stored step to a state that has no snapshot.

Their file changes were taken back with the step, and are made anew. Nothing of them leaves the sandbox
meanwhile: no output, export or connection, and nothing is applied until all have run.
"""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import Limits
from cellwall.sandbox.guest import Guest
from cellwall.session.core import events
from cellwall.session.core.relay import Relay
from cellwall.session.core.requests import Budget, Request
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.records.actions import Action, Step
from cellwall.session.records.fingerprint import Fingerprint
from cellwall.workspace import files
from cellwall.workspace.files import Workspace

_PATIENCE = 30  # Seconds, for a cell that once took less than one.


@dataclass
class Differences:
    """From the cells' first runs."""

    cells: list[Action] = field(default_factory=list)  # Those whose output came out differently.
    inputs: list[str] = field(default_factory=list)  # Host files that they read, and that have changed.


class Reruns:
    def __init__(
        self,
        steps: StepStore,
        session: Session,
        relay: Relay,
        workspace: Workspace,
        limits: Limits,
        slowness: float,
    ) -> None:
        self._steps = steps
        self._session = session
        self._relay = relay
        self._workspace = workspace
        self._limits = limits
        self._patience = _PATIENCE * slowness

    async def run(self, step: Step, left_alone: Collection[str]) -> Differences:
        """From its base. The caller holds the session.

        The files `left_alone` were not taken back to the base, so they must not be changed a second time.
        """
        try:
            return await self.repeat(step.reruns, (step.stored.id, left_alone))
        except SandboxError as error:
            message = f"The undo had to run cells again, and did not get through them. {error}"
            if self._steps.history.way_back is not None:
                message += " `%redo` returns to before the undo."
            raise SandboxError(error.code, message, state_lost=error.state_lost) from None

    async def repeat(
        self, cells: Sequence[Action], undo: tuple[str, Collection[str]] | None = None
    ) -> Differences:
        """From the present state. An undo gives its mark, and the files to leave as they were at that."""
        session, found = self._session, Differences()
        try:
            with self._steps.rerunning(), self._workspace.settling.repeating():
                guest = await session.wake()
                with session.announced(events.Move.RESTORING):
                    try:
                        for cell in cells:
                            await self._repeat(cell, guest, found)
                            if undo:
                                self._steps.history.act(cell)
                    finally:
                        await session.collect(session.guest, into=files.Collection())
                        if undo:
                            await self._workspace.take_back(*undo)
        finally:
            self._steps.acted.set()
        return found

    async def _repeat(self, cell: Action, guest: Guest, found: Differences) -> None:
        session, workspace = self._session, self._workspace
        assert cell.recording is not None
        # Under its first header, so that what its threads print later still goes to its cell.
        request = Request(cell.recording.message, Budget(self._limits.output_limit), is_unseen=True)
        request.fingerprint = fingerprint = Fingerprint()
        await session.bring_inputs(guest)
        await session.use(guest, events.CodeSent(cell.runs[0]))
        workspace.opened.forget()
        with workspace.cell(cell.count, cell.cell_id):
            self._relay.send(guest, request)
            try:
                async with asyncio.timeout(self._patience):
                    await self._relay.finish(request)
            except TimeoutError:
                raise await guest.lose(
                    ErrorCode.CELL_TIMEOUT, f"The kernel was stuck in {cell.name}"
                ) from None
            if workspace.has_news(guest):
                await session.collect(guest, into=files.Collection())
        for run in cell.runs[1:]:
            session.send(events.CellNoted(run, is_rerun=True))
        was_refused = bool(workspace.stops.take()) | self._steps.take_disturbance()
        if was_refused or fingerprint.value != cell.recording.output:
            found.cells.append(cell)
        found.inputs += workspace.opened.changed_since(cell.recording.inputs)
