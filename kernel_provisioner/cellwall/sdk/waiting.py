"""Runs a coroutine to its end for a caller that is not async."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

Value = TypeVar("Value")


def _in_new_loop(work: Awaitable[Value], begun: "Future[asyncio.Task[Any] | None]") -> Value:
    async def main() -> Value:
        begun.set_result(asyncio.current_task())
        return await work

    # With a factory, the runner leaves the thread's own event loop setting alone.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(main())


def wait_for(work: Awaitable[Value]) -> Value:
    """Ctrl-C cancels the work, and waits for its clean-up.

    Each call has a loop of its own, so there is no shared thread to deadlock on or to lose in a fork.
    """
    begun: Future[asyncio.Task[Any] | None] = Future()
    if asyncio._get_running_loop() is None:
        return _in_new_loop(work, begun)
    with ThreadPoolExecutor(1, "cellwall-call") as pool:
        outcome = pool.submit(contextvars.copy_context().run, _in_new_loop, work, begun)
        try:
            return outcome.result()
        finally:
            if not outcome.done() and (task := begun.result()):
                with suppress(RuntimeError):  # It ended meanwhile.
                    task.get_loop().call_soon_threadsafe(task.cancel)


def iterate(pieces: AsyncIterator[bytes]) -> Iterator[bytes]:
    # `anext` is called out here, so that no loop adopts the generator and closes it as it ends.
    while (piece := wait_for(anext(pieces, None))) is not None:
        yield piece
