"""What differs when VS Code runs the kernelspec's argv.

It names the notebook only in its first, hidden cell. To stop or restart a kernel it sends no request:
it sends SIGTERM to the process and all its descendants, and starts the next with a new connection file.

The notebook's path is never read from a later cell or from metadata, which a notebook's file could forge. A
kernel that starts within 30 s of the last gets its grants and packages, as after a restart.
"""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cellwall.session.core import events
from cellwall.session.core.moments import in_order
from cellwall.session.core.session import Session
from cellwall.store.disk import try_lock
from cellwall.store.home import Home
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace

_NAMES_NOTEBOOK = re.compile(r'^__vsc_ipynb_file__ = "(.*)"$', re.MULTILINE)
# A kernel that starts this soon after its notebook's last one stopped is a restart.
_RESTART_WITHIN = 30
_STOP_PATIENCE = 60
_BEGAN = time.time()


@contextmanager
def stopping(home: Home) -> Iterator[None]:
    """Holds up the kernel that takes over, until the files and the state have been left for it."""
    lock = None
    with suppress(OSError):
        lock = try_lock(home.locks / "vscode", shared=True, wait=True)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)


def successor_of(owner: str) -> str:
    """The name under which a stopping kernel leaves its files, since it cannot know the next one's id."""
    return f"the next VS Code kernel of {owner}"


class Introduction:
    """Learns the notebook's path from VS Code's set-up code.

    Only code that comes before the user's first cell is heard. A cell's text and metadata come from the
    notebook's file, and must not be able to claim another notebook's checkpoints.
    """

    def __init__(self, session: Session, workspace: Workspace, claim: Claim, home: Home) -> None:
        self._session = session
        self._workspace = workspace
        self._claim = claim
        self._home = home
        self._is_awaited = claim.in_vscode

    async def hear(self, code: str, *, is_users: bool) -> None:
        self._is_awaited &= not is_users
        if not self._is_awaited or not (named := _NAMES_NOTEBOOK.findall(code)):
            return
        self._is_awaited = False
        path = named[0].replace("\\\\", "\\")
        # An untitled notebook has no file. A second line would come from a path with a line break in it.
        if len(named) == 1 and os.path.isabs(path) and os.path.isfile(path):
            await self._earlier_kernels_stopped()
            await self._workspace.belong_to(os.path.realpath(path))
            if not self._session.state.used:
                guest = await self._session.awake()
                self._workspace.inherit(successor_of(self._claim.owner), _BEGAN - _RESTART_WITHIN)
                await in_order(self._session.routine.before_files)
                await self._workspace.showing.show(guest, is_new=True)
        self._session.send(events.PreludeGiven(code))

    async def _earlier_kernels_stopped(self) -> None:
        path = self._home.locks / "vscode"
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(_STOP_PATIENCE):
                while (lock := try_lock(path)) is None:
                    await asyncio.sleep(0.05)
                os.close(lock)
