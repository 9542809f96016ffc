"""Enforces the profile's `max_lifetime`, which a caller may move."""

import asyncio
import time
from contextlib import suppress

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration
from cellwall.session.core.cell import RunningCells
from cellwall.session.moves.endings import Endings
from cellwall.store.checkpoints.names import LAST_SESSION
from cellwall.workspace.claim import Claim


class Lifetime:
    def __init__(self, settings: Settings) -> None:
        self._began = time.monotonic()
        self._length = settings.profile.max_lifetime
        self._ceiling = settings.policy.ceilings.get("max_lifetime")
        self._moved = asyncio.Event()

    def begin(self) -> None:
        self._began = time.monotonic()

    def left(self) -> float | None:
        return None if self._length is None else max(0.0, self._began + self._length - time.monotonic())

    def end_in(self, seconds: float | None) -> None:
        """The ceiling counts from the start, or a caller could put the end off for ever."""
        age = time.monotonic() - self._began
        if self._ceiling is not None and (seconds is None or age + seconds > self._ceiling):
            message = (
                f"The ceiling on max_lifetime is {format_duration(self._ceiling)} from the start, "
                f"which leaves {format_duration(max(0, int(self._ceiling - age)))}."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        self._length = None if seconds is None else age + seconds
        self._moved.set()

    async def enforce(self, endings: Endings, running: RunningCells, claim: Claim) -> None:
        """Returns once the sandbox has been ended."""
        while self.left() != 0:
            self._moved.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._moved.wait(), self.left())
        length = format_duration(round(self._length or 0, 1))
        message = f"The sandbox reached its max_lifetime of {length} and was ended. "
        message += "Files are kept. Restart the kernel"
        message += f"; %restore {LAST_SESSION} then brings its variables back." if claim.notebook else "."
        error = SandboxError(ErrorCode.LIFETIME_EXPIRED, message, state_lost=True)
        for cell in running:
            cell.request.stop_for(error)
        await endings.stop(error, keep_awake=True, keep_asleep=True)
