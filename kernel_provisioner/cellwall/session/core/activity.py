"""The idle clock: how long the kernel has gone without a request, and whether one is open now."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cellwall.model.errors import ErrorCode, SandboxError


class LastUse:
    """When the kernel was last used. It stands apart from `Activity` so that the relay can be given it."""

    def __init__(self) -> None:
        self.at = time.monotonic()

    def touch(self) -> None:
        self.at = time.monotonic()


class Activity:
    def __init__(self, timeout: float | None, last_use: LastUse, guest_is_busy: Callable[[], bool]) -> None:
        self.timeout = timeout
        # The cores that background work was using, while that is what keeps the kernel awake.
        self.background_load: float | None = None
        self.is_transferring = False  # Likewise, through the gate or a forwarded port.
        self._guest_is_busy = guest_is_busy
        self._open = self._attending = self._waits = 0
        self._last_use = last_use
        self._timeout_changed = asyncio.Event()

    @contextmanager
    def request(self) -> Iterator[None]:
        self._open += 1
        try:
            yield
        finally:
            self._open -= 1
            self.touch()

    @contextmanager
    def attended(self) -> Iterator[None]:
        """Stops the idle clock, but holds up neither a step nor a sleep that is asked for."""
        self._attending += 1
        try:
            yield
        finally:
            self._attending -= 1
            self.touch()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """A cell waits for a person in this block, so the idle clock runs though its request is open."""
        self.touch()
        self._waits += 1
        try:
            yield
        finally:
            self._waits -= 1
            self.touch()

    @property
    def only_waits(self) -> bool:
        return self._waits > 0 and self._open == 1 and not (self._attending or self._guest_is_busy())

    def touch(self) -> None:
        self._last_use.touch()

    def set_timeout(self, timeout: float | None) -> None:
        self.timeout = timeout
        self.touch()
        self._timeout_changed.set()

    @property
    def is_busy(self) -> bool:
        return self._open > 0 or self._guest_is_busy()

    def refuse_sleep_if_busy(self) -> None:
        """Raises if anything is running besides the request that asks for sleep."""
        if self._open > 1 or self._guest_is_busy():
            message = (
                "The kernel cannot sleep now: another request is running, or a thread is at a breakpoint."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)

    def time_left(self) -> float | None:
        if (self.is_busy and not self.only_waits) or self._attending:
            self.touch()
        return None if self.timeout is None else max(0.0, self._last_use.at + self.timeout - time.monotonic())

    @property
    def idle_since(self) -> float:
        return self._last_use.at

    async def timed_out(self, early: Callable[[float], float] = lambda timeout: 0) -> None:
        """Wait for the timeout. Given that timeout, `early` says how many seconds before it to return."""
        while (left := self.time_left()) is None or (left := left - early(self.timeout or 0)) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.timeout_changed(), left)

    async def timeout_changed(self) -> None:
        self._timeout_changed.clear()
        await self._timeout_changed.wait()
