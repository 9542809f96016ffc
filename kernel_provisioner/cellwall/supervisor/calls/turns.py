"""Gives a call its place among the cells, and their time limit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.session.core.cell import Cell
from cellwall.session.parts import SessionParts
from cellwall.supervisor.calls.caller import Caller, time_limit


class Turns:
    def __init__(self, parts: SessionParts, settings: Settings) -> None:
        self._dispatcher = parts.dispatcher
        self._settings = settings

    @asynccontextmanager
    async def turn(self, caller: Caller, cell: Cell | None = None) -> AsyncIterator[None]:
        """Wait behind the cells that are queued, and hold up those that follow."""

        def interrupt(_: object) -> None:
            if cell is not None:
                cell.stop_for(SandboxError(ErrorCode.CELL_TIMEOUT, "The caller cancelled the cell"))

        async with self._dispatcher.turn():
            if caller.hung_up.done():
                raise EOFError
            caller.hung_up.add_done_callback(interrupt)
            try:
                yield
            finally:
                caller.hung_up.remove_done_callback(interrupt)

    def cell_timeout(self, timeout: object) -> float | None:
        usual = self._settings.limits.cell_timeout
        return usual if timeout is None else time_limit(self._settings, "cell_timeout", timeout)
