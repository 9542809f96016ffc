"""Owners for tasks: each is ended and waited for by the block that it belongs to."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Literal, Self, TypeVar

_log = logging.getLogger(__name__)
Result = TypeVar("Result")


@asynccontextmanager
async def beside(work: Awaitable[Result]) -> AsyncIterator["asyncio.Future[Result]"]:
    """It runs for as long as the block does, at most. Only a block that awaits it hears of its failure."""
    task = asyncio.ensure_future(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.exception()


async def until_either(first: "asyncio.Future[Any]", second: "asyncio.Future[Any]") -> None:
    await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)


class Tasks:
    """A `TaskGroup` for work that must not bring down its owner or the others. A failure is logged.

    Leaving the block cancels what still runs, and waits for it.
    """

    def __init__(self, whole: "Tasks | None" = None) -> None:
        """With `whole`, it is a part of that, which can be counted and waited for by itself."""
        self._whole = whole or self
        self._group: asyncio.TaskGroup | None = None
        self._running: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._group = await asyncio.TaskGroup().__aenter__()
        return self

    async def __aexit__(self, *failure: object) -> None:
        group, self._group = self._group, None
        assert group is not None
        self.cancel()
        await group.__aexit__(None, None, None)

    @property
    def count(self) -> int:
        return len(self._running)

    def start(self, work: Coroutine[Any, Any, object]) -> bool:
        """Once the block has ended, the work is dropped. Gives whether it was started."""
        if self._whole._group is None:
            work.close()
            return False
        task = self._whole._group.create_task(_logged(work))
        task.add_done_callback(lambda _: work.close())  # It may be cancelled before it has begun.
        for running in (self._running, self._whole._running):
            running.add(task)
            task.add_done_callback(running.discard)
        return True

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def wait(self, timeout: float | None = None) -> None:
        """For those that run now."""
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)


async def _logged(work: Coroutine[Any, Any, object]) -> None:
    try:
        await work
    except Exception:
        _log.exception("%r failed", work)


class WatchedLock(asyncio.Lock):
    """Its holder can tell that another wants it."""

    _wanting = 0

    @property
    def has_waiters(self) -> bool:
        return self._wanting > 0

    async def acquire(self) -> Literal[True]:
        self._wanting += 1
        try:
            return await super().acquire()
        finally:
            self._wanting -= 1
