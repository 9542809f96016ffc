"""Enforces the profile's `files`. gVisor's tmpfs has no limit on inodes, so the agent counts them."""

from collections.abc import Callable

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.guest import Guest
from cellwall.session.cell import RunningCells
from cellwall.workspace.files import Workspace

# How often the count may be seen to grow beyond the limit before the sandbox is replaced.
_STRIKES_ALLOWED = 3


class FileLimit:
    def __init__(self, limit: Callable[[], int], running: RunningCells, workspace: Workspace) -> None:
        # Counts come every few seconds from an awake guest, so other watches keep time by them.
        self.on_count: list[Callable[[Guest | None], None]] = []
        self._limit = limit
        self._running = running
        self._workspace = workspace
        self._strikes = 0

    def enforce(self, guest: Guest | None, before: int, count: int) -> None:
        """Act on a new count. `before` is the one that came before it."""
        for watch in self.on_count:
            watch(guest)
        limit = self._limit()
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
        notice = f"{cause}. Delete some, or it will be replaced."
        if not cells and notice not in self._workspace.notices:
            self._workspace.notices.append(notice)
