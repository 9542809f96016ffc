"""Puts an idle kernel to sleep, unless a thread or a child process of it is computing."""

import asyncio
import logging
import time
from contextlib import suppress

from cellwall.backends.children import ended
from cellwall.model.errors import SandboxError
from cellwall.model.units import format_duration
from cellwall.session.activity import Activity
from cellwall.session.machine import Machine

_log = logging.getLogger(__name__)
# Of one core, or of `cpus` if that is less. A timer or a polling loop stays far below it.
_LEAST_LOAD = 0.25
_LONGEST_LOOK = 30.0
_LONGEST_BACKGROUND_WORK = 4 * 3600.0


def longest_awake(machine: Machine) -> float:
    """After the last request. A cell is hostile, so its work must not outlast the policy's ceiling."""
    ceiling = machine.starter.settings.policy.ceilings.get("idle_timeout")
    return min(_LONGEST_BACKGROUND_WORK, ceiling or _LONGEST_BACKGROUND_WORK)


def _look(timeout: float) -> float:
    """For how long before the timeout the guest's load is measured."""
    return min(timeout / 2, _LONGEST_LOOK)


async def _load_over(machine: Machine, activity: Activity, seconds: float) -> float:
    """The cores that the guest used meanwhile."""
    guest, began = machine.guest, time.monotonic()
    with suppress(SandboxError):
        before = await guest.cpu_time() if guest else None
        with suppress(TimeoutError):
            await asyncio.wait_for(activity.timeout_changed(), seconds)
        if guest and guest is machine.guest and before is not None:
            return ((await guest.cpu_time() or 0) - before) / (time.monotonic() - began)
    return 0


async def _until_idle(machine: Machine, activity: Activity) -> None:
    least = _LEAST_LOAD * min(1, machine.starter.settings.profile.cpus)
    while True:
        await activity.timed_out(early=_look)
        since, timeout = activity.idle_since, activity.timeout or 0
        load = await _load_over(machine, activity, _look(timeout))
        if activity.time_left() is None or activity.idle_since != since:
            continue
        is_too_long = time.monotonic() - since + _look(timeout) > longest_awake(machine)
        if load < least or is_too_long:
            activity.background_load = None
            return
        activity.background_load = load


async def watch_idleness(machine: Machine, activity: Activity) -> None:
    profile = machine.starter.settings.profile
    while True:
        await _until_idle(machine, activity)
        try:
            if profile.idle_action == "shutdown":
                idle = format_duration(activity.timeout or 0)
                await machine.shut_down_idle(f"The sandbox was shut down after {idle} of idleness")
            else:
                await machine.hibernate(unless_wanted=True)
        except SandboxError as error:
            if not error.state_lost and error.message not in machine.workspace.notices:
                machine.workspace.notices.append(error.message)
        except Exception:
            _log.exception("The kernel was not put to sleep")
        activity.touch()


async def sleep_after(pid: int, machine: Machine, activity: Activity) -> None:
    """Hibernate once, as soon as this process has ended and nothing runs."""
    await ended(pid)
    while activity.is_busy:
        await asyncio.sleep(0.2)
    with suppress(SandboxError):  # The idle clock tries again, and reports why it cannot.
        await machine.hibernate(unless_wanted=True)
