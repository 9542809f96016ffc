"""Owners for tasks: each is ended and waited for by the block that it belongs to."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

_log = logging.getLogger(__name__)
Result = TypeVar("Result")


@asynccontextmanager
async def beside(work: Coroutine[Any, Any, Result]) -> AsyncIterator["asyncio.Task[Result]"]:
    """It runs for as long as the block does, at most. Only a block that awaits it hears of its failure."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.exception()


class Tasks:
    """A `TaskGroup` for work that must not bring down its owner or the others. A failure is logged.

    Leaving the block cancels what still runs, and waits for it.
    """

    def __init__(self) -> None:
        self._group = asyncio.TaskGroup()
        self._running: set[asyncio.Task[None]] = set()
        self._is_open = False

    async def __aenter__(self) -> Self:
        await self._group.__aenter__()
        self._is_open = True
        return self

    async def __aexit__(self, *failure: object) -> None:
        self._is_open = False
        for task in self._running:
            task.cancel()
        await self._group.__aexit__(None, None, None)

    def __len__(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, object]) -> None:
        """Once the block has ended, the work is dropped."""
        if not self._is_open:
            return work.close()
        self._running.add(task := self._group.create_task(_logged(work)))
        task.add_done_callback(self._running.discard)
        return task.add_done_callback(lambda _: work.close())  # If it was cancelled before it began.

    async def wait(self, timeout: float | None = None) -> None:
        """For those that run now."""
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)


async def _logged(work: Coroutine[Any, Any, object]) -> None:
    try:
        await work
    except Exception:
        _log.exception("%s failed", work.__qualname__)
