"""The look-up that the file server leaves unanswered while a person decides, and how a nap takes it back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager

from cellwall.sandbox.guest import Guest
from cellwall.workspace.inbound.withheld import TryAgain
from cellwall_guest.protocol import calls

_AGENTS_PATIENCE = 5


class HeldLookUp:
    """The server has one thread, so there is at most one."""

    def __init__(self) -> None:
        self._answer: Future[bool] | None = None
        self._go_without: Callable[[], None] = lambda: None
        self._is_taken_back = False

    @contextmanager
    def holding(self, answer: Future[bool], go_without: Callable[[], None]) -> Iterator[None]:
        """`go_without` is called if the program was given an error in place of the answer."""
        self._answer, self._go_without = answer, go_without
        if self._is_taken_back:  # Another program's, which had queued behind the first.
            answer.set_exception(TryAgain())
        try:
            yield
        finally:
            self._answer = None if self._answer is answer else self._answer

    @asynccontextmanager
    async def taken_back(self, guest: Guest) -> AsyncIterator[bool]:
        """Gives whether a snapshot can be taken in this block. The program looks again after it."""
        if (answer := self._answer) is None or answer.done():
            yield True
            return
        go_without = self._go_without
        try:
            if is_free := await _stop_all(guest) and not answer.done():
                self._is_taken_back = True
                answer.set_exception(TryAgain())
                try:
                    is_free = await guest.agent.call(calls.Retry()) > 0
                finally:
                    self._is_taken_back = False
                if not is_free:
                    go_without()
            yield is_free
        finally:
            guest.agent.notify(calls.GoOn())


async def _stop_all(guest: Guest) -> bool:
    try:
        async with asyncio.timeout(_AGENTS_PATIENCE):
            return await guest.agent.call(calls.StopAll(), patience=None)
    except TimeoutError:  # The agent is itself stuck behind the look-up.
        return False
