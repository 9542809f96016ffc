"""Brings the interpreter to the state that follows the cells which were answered from the record."""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.session.core.activity import Activity
from cellwall.session.core.events import Move
from cellwall.session.core.session import Session
from cellwall.session.moves.reruns import Reruns
from cellwall.session.moves.restores import Restores
from cellwall.session.records.actions import Action
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.session.reuse.chain import Chain
from cellwall.store.checkpoints.manifests import CheckpointManifest
from cellwall.store.notebooks.cell_records import Entry
from cellwall.workspace.files import Workspace

_QUIET = 1.0  # Seconds with no further cell, after which threads and widgets come to life unasked.


class CatchingUp:
    def __init__(
        self,
        chain: Chain,
        session: Session,
        restores: Restores,
        reruns: Reruns,
        checkpoints: CheckpointFiles,
        workspace: Workspace,
        activity: Activity,
    ) -> None:
        self._chain = chain
        self._session = session
        self._restores = restores
        self._reruns = reruns
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._activity = activity
        self._state: tuple[Entry, CheckpointManifest] | None = None
        self._cells: dict[Action, Entry] = {}  # Those that follow it.
        self._lock: int | None = None
        self._timer: asyncio.TimerHandle | None = None

    async def hold_records(self) -> None:
        """So that no other run of the notebook prunes a record that this one has answered from."""
        if self._lock is None:
            with suppress(OSError):
                self._lock = await asyncio.to_thread(self._chain.records.hold)

    def let_records_go(self) -> None:
        if self._lock is not None and not self._session.is_behind:
            os.close(self._lock)
            self._lock = None

    def owe_state(self, entry: Entry, manifest: CheckpointManifest) -> None:
        self._state, self._cells = (entry, manifest), {}
        self._owe()

    def owe_cell(self, entry: Entry, cell: Action) -> None:
        self._cells[cell] = entry
        self._owe()

    def _owe(self) -> None:
        session = self._session
        session.fall_behind(self._catch_up)
        if self._timer is not None:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_QUIET, self._begin_unasked)

    def _begin_unasked(self) -> None:
        if self._activity.is_busy and self._session.is_behind:
            self._owe()
        else:
            self._session.tasks.start(self._session.catch_up())

    async def _catch_up(self) -> None:
        """The caller holds the session. If it fails, the interpreter is lost, and the next cell says why."""
        state, cells, self._state, self._cells = self._state, self._cells, None, {}
        suspect, self._chain.is_catching_up = state and state[0], True
        try:
            if state is not None:
                with self._session.announced(Move.RESTORING):
                    manifest = await self._checkpoints.open(state[1].id, from_anywhere=True)
                    await self._restores.follow_record(replace(manifest, name="the record"))
            suspect = None
            if cells and (why := await asyncio.to_thread(self._workspace.recorded.first_change)):
                raise SandboxError(ErrorCode.CHECKPOINT_FAILED, f"{why} just after they were")
            for cell in (await self._reruns.repeat(list(cells))).cells if cells else ():
                suspect = cells[cell]
                message = f"{cell} had to be run again, and showed something else than in the record"
                raise SandboxError(ErrorCode.CHECKPOINT_FAILED, message)
        except SandboxError as error:
            await self._fail(error, suspect)
        finally:
            self._chain.is_catching_up = False
            self.let_records_go()

    async def _fail(self, error: SandboxError, suspect: Entry | None) -> None:
        self._chain.end()
        if suspect is not None:
            with suppress(OSError):
                self._chain.records.drop(suspect)
        if (guest := self._session.guest) is not None:
            cause = f"Cells were reused, but {error.message.rstrip('.')}. The next run will not meet this. "
            await guest.lose(error.code, f"{cause}The interpreter cannot go on from them")
