"""Puts an idle kernel to sleep, unless a thread or a child process of it is computing or transferring."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from cellwall.backends.children import ended
from cellwall.model.errors import SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration
from cellwall.session.core.activity import Activity
from cellwall.session.core.session import Session
from cellwall.session.moves.endings import Endings
from cellwall.session.moves.naps import Naps
from cellwall.session.moves.saves import Saves

_log = logging.getLogger(__name__)
# The load that counts as computing: this share of one core, or of `cpus` if that is less.
# A timer or a polling loop stays far below it.
_LEAST_LOAD = 0.25
_LONGEST_LOOK = 30.0
_LONGEST_BACKGROUND_WORK = 4 * 3600.0


def longest_awake(settings: Settings) -> float:
    """For how long after the last request background work can keep a kernel awake.

    A cell is hostile, so its work must not outlast the policy's ceiling on `idle_timeout`.
    """
    ceiling = settings.policy.ceilings.get("idle_timeout")
    return min(_LONGEST_BACKGROUND_WORK, ceiling or _LONGEST_BACKGROUND_WORK)


def _look(timeout: float) -> float:
    """For how long before the timeout the guest's load is measured."""
    return min(timeout / 2, _LONGEST_LOOK)


class IdleWatch:
    def __init__(
        self,
        session: Session,
        activity: Activity,
        saves: Saves,
        naps: Naps,
        endings: Endings,
        settings: Settings,
        transferred: Callable[[], int],
    ) -> None:
        self._transferred = transferred
        self._session = session
        self._activity = activity
        self._saves = saves
        self._naps = naps
        self._endings = endings
        self._action = settings.profile.idle_action
        self._least_load = _LEAST_LOAD * min(1, settings.profile.cpus)
        self._longest_awake = longest_awake(settings)

    async def run(self) -> None:
        while True:
            await self._until_idle()
            try:
                if self._activity.is_busy:  # With a cell that waits, which a shutdown would lose.
                    await self._naps.take()
                elif self._action == "shutdown":
                    idle = format_duration(self._activity.timeout or 0)
                    await self._endings.shut_down_idle(f"The sandbox was shut down after {idle} of idleness")
                else:
                    await self._saves.hibernate(unless_wanted=True)
            except SandboxError as error:
                if not error.state_lost:
                    self._session.mailbox.tell(error.message)
            except Exception:
                _log.exception("The kernel was not put to sleep")
            self._activity.touch()

    async def sleep_after(self, pid: int) -> None:
        """Hibernate once, as soon as the process `pid` has ended and nothing runs."""
        await ended(pid)
        while self._activity.is_busy:
            await asyncio.sleep(0.2)
        with suppress(SandboxError):  # The idle clock tries again, and reports why it cannot.
            await self._saves.hibernate(unless_wanted=True)

    async def _until_idle(self) -> None:
        activity = self._activity
        while True:
            await activity.timed_out(early=_look)
            since, timeout = activity.idle_since, activity.timeout or 0
            before = self._transferred()
            load = await self._load_over(_look(timeout))
            activity.is_transferring = self._transferred() != before
            if activity.time_left() is None or activity.idle_since != since:
                continue
            is_too_long = time.monotonic() - since + _look(timeout) > self._longest_awake
            if (load < self._least_load and not activity.is_transferring) or is_too_long:
                activity.background_load, activity.is_transferring = None, False
                return
            activity.background_load = load

    async def _load_over(self, seconds: float) -> float:
        """Wait for that long, and give the number of cores that the guest used meanwhile."""
        guest, began, waits = self._session.guest, time.monotonic(), self._activity.only_waits
        with suppress(SandboxError):
            before = await guest.cpu_time(without_calls=waits) if guest else None
            with suppress(TimeoutError):
                await asyncio.wait_for(self._activity.timeout_changed(), seconds)
            if guest and guest is self._session.guest and before is not None:
                after = await guest.cpu_time(without_calls=waits) or 0
                return (after - before) / (time.monotonic() - began)
        return 0
