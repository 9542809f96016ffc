"""Holds a cell that is about to run out of memory, and asks the person at its page for more.

The guest does the holding, so it is a courtesy. The limit itself is enforced from outside, as ever.
"""

import asyncio
from contextlib import suppress

from cellwall.backends.protocol import Elastic
from cellwall.model.errors import SandboxError
from cellwall.model.in_force import Limits
from cellwall.model.tasks import Tasks
from cellwall.sandbox.guest import Guest
from cellwall.session.core.cell import Cell
from cellwall.session.grants.limit_grants import LimitGrants
from cellwall.session.grants.waiting import Waiting
from cellwall.workspace.agent import AgentError
from cellwall_guest.protocol import calls

_FASTEST = 8 << 30  # Bytes that a cell may take in a second.
_SOONEST, _LATEST = 0.005, 0.5
_LEAST_MARGIN = 96 << 20
_STEP = 256 << 20


def _threshold(limit: int) -> int:
    return limit - max(limit // 20, _LEAST_MARGIN)


class MemoryHold:
    def __init__(self, in_force: Limits, limits: LimitGrants, waiting: Waiting, tasks: Tasks) -> None:
        self._in_force = in_force
        self._limits = limits
        self._waiting = waiting
        self._tasks = tasks
        self._asked_at: int | None = None  # Once for each limit.

    def before_code(self, cell: Cell, guest: Guest) -> None:
        can_hold = isinstance(guest.instance, Elastic) and guest.agent.offers(calls.Hold.name)
        if can_hold and cell.is_seen and self._waiting.may_wait(cell, guest):
            self._tasks.start(self._watch(cell, guest))

    async def _watch(self, cell: Cell, guest: Guest) -> None:
        await asyncio.sleep(_SOONEST)
        while cell.reply is None and self._waiting.may_wait(cell, guest):
            limit = self._in_force.memory
            room = _threshold(limit) - guest.instance.memory_used()
            if room <= 0 and self._asked_at != limit and self._limits.wish_for("memory"):
                self._asked_at = limit
                with suppress(AgentError, SandboxError):
                    await self._hold(cell, guest, limit)
            await asyncio.sleep(min(max(room / _FASTEST, _SOONEST), _LATEST) if room > 0 else _LATEST / 10)

    async def _hold(self, cell: Cell, guest: Guest, limit: int) -> None:
        try:
            needed = guest.instance.memory_used() + max(await guest.agent.call(calls.Hold()), 0)
            wanted = max(2 * limit, -(-needed * 5 // 4 // _STEP) * _STEP)
            if wish := self._limits.wish_for("memory", wanted):
                await self._waiting.offer(wish, cell, guest)
        finally:
            guest.agent.notify(calls.GoOn())
