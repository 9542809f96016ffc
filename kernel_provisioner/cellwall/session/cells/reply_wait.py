"""Waits for the interpreter's reply to a cell, and stops a cell that has broken a limit."""

import asyncio
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_duration
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_clock import wait_in_guest_time
from cellwall.session.core.cell import Cell
from cellwall.session.core.relay import Relay

# The seconds that a cell has to obey an interrupt, before its sandbox is replaced.
GRACE = 3.0
_LEAST_WAIT = 0.01


class ReplyWait:
    """An ordinary cell is awaited directly. Only one that must be stopped gets a task, to see to that."""

    def __init__(self, cell: Cell, guest: Guest, relay: Relay, slowness: float) -> None:
        self._cell = cell
        self._guest = guest
        self._relay = relay
        self._grace = GRACE * slowness
        self._loop = asyncio.get_running_loop()
        self._over: asyncio.Future[None] = self._loop.create_future()
        self._giving_up = asyncio.timeout(None)  # Made to expire when the wait is abandoned.
        self._timer: asyncio.TimerHandle | None = None
        self._stopping: asyncio.Task[None] | None = None

    async def reply(self) -> dict[str, Any] | None:
        """Afterwards, the request's `stopped_for` is the error to show if the cell was stopped."""
        cell, request = self._cell, self._cell.request
        if cell.timeout is not None:
            self._time_out(self._loop.time() + cell.timeout - cell.waited)
        cell.must_stop.add_done_callback(self._begin_stopping)
        try:
            async with self._giving_up:
                reply = await self._relay.finish(request)
        except TimeoutError:
            if (stop := request.stopped_for) is None:
                raise
            message = f"{stop}. Its subshell has not obeyed the interrupt yet. Variables are kept."
            raise SandboxError(stop.code, message) from None
        finally:
            self._over.set_result(None)
            cell.must_stop.remove_done_callback(self._begin_stopping)
            if self._timer is not None:
                self._timer.cancel()
            if self._stopping is not None:
                await self._stopping
        if (stop := request.stopped_for) is not None and not stop.state_lost and cell.must_stop.done():
            message = f"{stop}, so it was interrupted. Variables and files are kept."
            request.stop_for(SandboxError(stop.code, message))
        return reply

    def _time_out(self, deadline: float) -> None:
        if (left := deadline + self._cell.waited - self._loop.time()) > 0:
            self._timer = self._loop.call_later(max(left, _LEAST_WAIT), self._time_out, deadline)
            return
        cause = f"The cell ran for longer than the cell_timeout of {format_duration(self._cell.timeout or 0)}"
        self._cell.stop_for(SandboxError(ErrorCode.CELL_TIMEOUT, cause))

    def _begin_stopping(self, _: object) -> None:
        if not self._over.done() and (stop := self._cell.request.stopped_for) is not None:
            self._relay.stop(self._guest, self._cell.request)
            self._stopping = asyncio.create_task(self._enforce(stop))

    async def _enforce(self, stop: SandboxError) -> None:
        request = self._cell.request
        await wait_in_guest_time(self._over, self._grace)
        if self._over.done() or request.idle:
            return
        if request.in_subshell:
            # Replacing the sandbox would take the main shell's cell and every variable with it.
            self._giving_up.reschedule(self._loop.time())
        else:
            await self._guest.lose(stop.code, f"{stop}, and its interpreter ignored the interrupt")
