"""Enforces the profile's `files`. gVisor's tmpfs has no limit on inodes, so the agent counts them."""

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import Limits
from cellwall.model.mailbox import Mailbox
from cellwall.sandbox.guest import Guest
from cellwall.session.core.cell import RunningCells

# How often the count may be seen to grow beyond the limit before the sandbox is replaced.
_STRIKES_ALLOWED = 3


class FileLimit:
    def __init__(self, limits: Limits, running: RunningCells, mailbox: Mailbox) -> None:
        self._limits = limits
        self._running = running
        self._mailbox = mailbox
        self._strikes = 0

    def enforce(self, guest: Guest | None, before: int, count: int) -> None:
        """Act on a new count. `before` is the one that came before it."""
        limit = self._limits.files
        # Only growth counts, so that a cell which deletes files may run.
        if count <= max(limit, before):
            self._strikes = 0 if count <= limit else self._strikes
            return
        cause = f"The sandbox holds more than the {limit:,} files and folders that `files` allows"
        self._strikes += 1
        cells = self._running.in_guest()
        if self._strikes > _STRIKES_ALLOWED and guest is not None:
            guest.on_break(ErrorCode.QUOTA_EXCEEDED, f"{cause} and went on making more")
        for cell in cells:
            cell.stop_for(SandboxError(ErrorCode.QUOTA_EXCEEDED, cause))
        if not cells:
            self._mailbox.tell(f"{cause}. Delete some, or it will be replaced.")
