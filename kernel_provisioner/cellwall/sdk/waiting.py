"""Runs coroutines for a caller that is not async, and those that must outlast the call that began them."""

import asyncio
import atexit
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from cellwall.client.connections import has_connections

_MOST_RESTING = 8
Value = TypeVar("Value")
_is_passing = contextvars.ContextVar("whether this loop ends with one call", default=False)
_kept: set[object] = set()  # A loop holds its tasks only weakly.


@functools.cache
def _lasting_loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="cellwall-errands", daemon=True).start()

    @atexit.register
    def close_connections() -> None:
        if os.getpid() == pid and has_connections(loop):
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(1)

    return loop


class Errand:
    """Work that goes on after the call that began it: in an async caller's loop, or else in a thread's."""

    def __init__(self, work: Coroutine[Any, Any, object]) -> None:
        self._loop = _lasting_loop(os.getpid()) if _is_passing.get() else asyncio.get_running_loop()
        self._outcome: Future[object] = Future()
        self._outcome.set_running_or_notify_cancel()
        self._loop.call_soon_threadsafe(self._begin, work, context=contextvars.Context())

    def _begin(self, work: Coroutine[Any, Any, object]) -> None:
        self._task = self._loop.create_task(work)
        _kept.add(self._task)
        self._task.add_done_callback(self._end)

    def _end(self, task: "asyncio.Task[object]") -> None:
        _kept.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)

    async def finished(self) -> None:
        """Raises what the work raised."""
        await asyncio.wrap_future(self._outcome)

    async def stop(self) -> None:
        with suppress(Exception):  # Its loop may have closed.
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())
            await self.finished()


async def uncancelled(work: Coroutine[Any, Any, Value]) -> Value:
    """For clean-up. anyio cancels a cancelled task again at each await."""
    _kept.add(task := asyncio.create_task(work))
    task.add_done_callback(_kept.discard)
    return await asyncio.shield(task)


async def tell(callback: Callable[[Any], object] | None, value: object) -> None:
    if callback is not None and inspect.isawaitable(outcome := callback(value)):
        await outcome


@functools.cache
def _resting(pid: int) -> list[asyncio.Runner]:
    """Loops that no call is using, and that have connections to a server."""
    runners: list[asyncio.Runner] = []

    @atexit.register
    def close() -> None:
        for each in runners if os.getpid() == pid else ():
            each.close()

    return runners


def _in_own_loop(work: Awaitable[Value], begun: "Future[asyncio.Task[Any] | None]") -> Value:
    async def main() -> Value:
        _is_passing.set(True)
        begun.set_result(asyncio.current_task())
        return await work

    # With a factory, the runner leaves the thread's own event loop setting alone.
    try:
        runner = (resting := _resting(os.getpid())).pop()
    except IndexError:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    try:
        return runner.run(main(), context=contextvars.copy_context())
    finally:
        loop = runner.get_loop()
        if has_connections(loop) and not asyncio.all_tasks(loop) and len(resting) < _MOST_RESTING:
            resting.append(runner)
        else:
            runner.close()


def wait_for(work: Awaitable[Value]) -> Value:
    """Ctrl-C cancels the work, and waits for its clean-up.

    Each call has a loop to itself, so there is no shared thread to deadlock on or to lose in a fork.
    """
    begun: Future[asyncio.Task[Any] | None] = Future()
    if asyncio._get_running_loop() is None:
        return _in_own_loop(work, begun)
    with ThreadPoolExecutor(1, "cellwall-call") as pool:
        outcome = pool.submit(contextvars.copy_context().run, _in_own_loop, work, begun)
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
