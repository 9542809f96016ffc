"""The idle clock."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cellwall.errors import ErrorCode, SandboxError


class Activity:
    def __init__(self, timeout: float | None, guest_is_busy: Callable[[], bool]) -> None:
        self.timeout = timeout
        self._guest_is_busy = guest_is_busy
        self._open = 0
        self._last = time.monotonic()
        self._timeout_changed = asyncio.Event()

    @contextmanager
    def request(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1
            self.touch()

    def touch(self) -> None:
        self._last = time.monotonic()

    def set_timeout(self, timeout: float | None) -> None:
        self.timeout = timeout
        self.touch()
        self._timeout_changed.set()

    @property
    def is_busy(self) -> bool:
        return self._open > 0 or self._guest_is_busy()

    def refuse_sleep_if_busy(self) -> None:
        """For a request that asks for sleep, and is itself open."""
        if self._open > 1 or self._guest_is_busy():
            message = (
                "The kernel cannot sleep now: another request is running, or a thread is at a breakpoint."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)

    def time_left(self) -> float | None:
        if self.is_busy:
            self.touch()
        return None if self.timeout is None else max(0.0, self._last + self.timeout - time.monotonic())

    async def timed_out(self) -> None:
        while (left := self.time_left()) != 0:
            self._timeout_changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._timeout_changed.wait(), left)
