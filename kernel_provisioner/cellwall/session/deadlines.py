"""The limits that run by the clock or by a count: lifetime and the number of files."""

import asyncio

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_duration
from cellwall.session.machine import Machine
from cellwall.session.router import Router
from cellwall.store.checkpoint_names import LAST_SESSION


async def watch_lifetime(machine: Machine, router: Router) -> bool:
    """Gives True once the lifetime has run out, and False at once if there is none."""
    if (lifetime := machine.starter.settings.profile.max_lifetime) is None:
        return False
    await asyncio.sleep(lifetime)
    message = f"The sandbox reached its max_lifetime of {format_duration(lifetime)} and was ended. "
    message += "Files are kept. Restart the kernel"
    message += f"; %restore {LAST_SESSION} then brings its variables back." if machine.claim.notebook else "."
    error = SandboxError(ErrorCode.LIFETIME_EXPIRED, message, state_lost=True)
    for cell in router.cells.running:
        cell.request.stopped_for = error
    await machine.stop(error, keep_awake=True, keep_asleep=True)
    return True


class FileCount:
    """gVisor's tmpfs has no limit on inodes, so the agent counts them whenever it is pinged."""

    def __init__(self, machine: Machine, router: Router) -> None:
        self._machine = machine
        self._router = router
        self._limit = machine.starter.settings.profile.files
        self._strikes = 0

    def __call__(self, count: int) -> None:
        before, self._machine.files_used = self._machine.files_used, count
        # Only growth counts, so that a cell which deletes files may run.
        if count <= max(self._limit, before):
            self._strikes = 0 if count <= self._limit else self._strikes
            return
        cause = f"The sandbox holds more than the {self._limit:,} files and folders that `files` allows"
        self._strikes += 1
        running = [cell for cell in self._router.cells.running if cell.request.sent and not cell.request.idle]
        if self._strikes > 3 and self._machine.guest is not None:
            self._machine.guest.on_break(ErrorCode.QUOTA_EXCEEDED, f"{cause} and went on making more")
        for cell in running:
            cell.stop_for(SandboxError(ErrorCode.QUOTA_EXCEEDED, cause))
        if (
            not running
            and (notice := f"{cause}. Delete some, or it will be replaced.")
            not in self._machine.workspace.notices
        ):
            self._machine.workspace.notices.append(notice)
