"""A sandbox's pending changes as its session offers them: applied while cells run, counted, and reviewed."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.reports.changes import left_pending
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.session import Session
from cellwall.workspace.files import Workspace
from cellwall.workspace.outbound.review import Review

Result = TypeVar("Result")


class Changes:
    def __init__(
        self, session: Session, workspace: Workspace, running: RunningCells, feed: EventFeed
    ) -> None:
        self.count = 0  # As of the last look.
        self._session = session
        self._workspace = workspace
        self._running = running
        self._feed = feed
        self._counted: object = None

    async def look(self) -> None:
        workspace = self._workspace
        # A cell that is still running by now has swallowed the error.
        for stop in list(workspace.stops.met.values())[:1]:
            for cell in self._running.in_guest():
                cell.stop_for(SandboxError(ErrorCode.NOT_ALLOWED, stop.why))
        if workspace.turn.locked():
            return
        if self._session.guest is None and workspace.settling.has_news:
            await self._session.collect(None)
        elif workspace.settling.is_due:
            async with workspace.turn:
                await asyncio.to_thread(workspace.settling.apply)
        if not self._running.in_guest():
            await self.recount()

    async def recount(self) -> int:
        log = self._workspace.settling.review.pending.log
        if log.is_behind() or self._counted != (log, log.generation):
            before, self.count = self.count, await asyncio.to_thread(self._workspace.settling.review.count)
            self._counted = log, log.generation
            if self.count or before:
                self._feed.emit("changes", count=self.count)
        return self.count

    async def review(self, work: Callable[[Review], Result]) -> Result:
        async with self._workspace.turn:
            await self._workspace.follow()
            result = await asyncio.to_thread(work, self._workspace.settling.review)
        await self.recount()
        return result

    async def decide(self, event: str, work: Callable[[Review], dict[str, Any]]) -> dict[str, Any]:
        """For a person, or the program that owns the sandbox. The result has its paths under `event`."""
        result = await self.review(work)
        if result[event]:
            self._feed.emit(event, count=len(result[event]), paths=result[event][:100])
        return result

    async def revert(self) -> dict[str, Any]:
        """Another's changes must not come to lie in a set that ends with this sandbox."""
        only_of = self._workspace.tree.me.sandbox if self._workspace.has_own_set else None
        return await self.decide("reverted", lambda review: review.revert(only_of))

    async def tell_of_those_left(self) -> None:
        """At the end, for a run with nobody watching."""
        workspace = self._workspace
        is_told = workspace.settling.has_changed_any and not workspace.has_own_set
        if is_told and (rows := await self.review(Review.listing)):
            print(left_pending(rows, str(workspace.project)), file=sys.stderr, flush=True)
