"""Offers to open a server that a page's cell has started, such as TensorBoard."""

import time
from contextlib import suppress

from cellwall.model.errors import SandboxError
from cellwall.model.grants import PORT, Wish
from cellwall.model.tasks import Tasks
from cellwall.session.core.cell import Cell, RunningCells
from cellwall.session.core.pages import Pages
from cellwall.session.core.session import Session
from cellwall.session.grants.asking import Asking
from cellwall.workspace.agent import AgentError
from cellwall_guest.protocol import calls

_LOOKS_FOR = 15  # Seconds after a cell, in which a program that it started may begin to listen.
# From here on are the ports that gVisor picks itself, which libraries take for their own talk.
_FIRST_PICKED = 16000
_MOST_OFFERED = 3


class Servers:
    def __init__(self, session: Session, running: RunningCells, pages: Pages, asking: Asking) -> None:
        self._session, self._running, self._pages, self._asking = session, running, pages, asking
        self._tasks = Tasks(session.tasks)
        self._seen: set[int] = set()
        self._cell_id: str | None = None
        self._until = 0.0

    def note_cell(self, cell: Cell, reply: object = None) -> None:
        if cell.is_seen and cell.request.sent and self._pages.is_watching(cell.message):
            self._cell_id, self._until = cell.id, time.monotonic() + _LOOKS_FOR

    def watch(self) -> None:
        for cell in self._running.in_guest():
            self.note_cell(cell)
        # A cell that waits for a person may have the agent blocked, and may go to sleep.
        is_held = any(cell.awaited for cell in self._running.in_guest())
        is_free = not (self._tasks.count or is_held) and self._session.state.move is None
        if is_free and self._asking.is_on and time.monotonic() < self._until:
            self._tasks.start(self._look())

    async def _look(self) -> None:
        with suppress(SandboxError, AgentError):
            if (guest := await self._session.if_awake()) and guest.agent.offers(calls.Listening.name):
                ports = {
                    each for each in await guest.agent.call(calls.Listening()) if 0 < each < _FIRST_PICKED
                }
                new, self._seen = sorted(ports - self._seen)[:_MOST_OFFERED], ports
                if new:
                    self._asking.ask((Wish(PORT, str(each)) for each in new), self._cell_id, False)
