"""Records each cell of a clean run that really runs.

A snapshot follows a cell unless running it again, unseen, is as good: it was quick, wrote no file, and showed
nothing that a second run could contradict. Once snapshots have used up their share of the time, quick cells
that only showed something go without one too.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.sandbox.guest import Guest
from cellwall.session.core.cell import Cell
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.moves.step_taker import StepTaker
from cellwall.session.outside.ask_desk import AskDesk
from cellwall.session.records.checkpoint_files import CheckpointFiles, Draft, Recorded
from cellwall.session.records.fingerprint import Fingerprint
from cellwall.session.records.step_pace import SLOW
from cellwall.session.reuse.chain import REUSE, Chain
from cellwall.session.reuse.circumstances import Circumstances, first_difference
from cellwall.session.reuse.recorded_cell import RecordedCell
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind, new_id
from cellwall.store.notebooks.cell_records import MOST_CELLS, Entry
from cellwall.workspace.files import Workspace
from cellwall.workspace.recorded.inputs import NotRecordable

_LARGEST_ALONE = 64 << 10  # Bytes. A larger record goes with a snapshot, and so counts against the quota.
_ADVICE = f". With `# cellwall: {REUSE}` as its first line it is reused all the same"


class Recorder:
    def __init__(
        self,
        chain: Chain,
        circumstances: Circumstances,
        session: Session,
        steps: StepStore,
        taker: StepTaker,
        checkpoints: CheckpointFiles,
        workspace: Workspace,
        ask_desk: AskDesk,
    ) -> None:
        self._chain = chain
        self._circumstances = circumstances
        self._session = session
        self._steps = steps
        self._taker = taker
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._ask_desk = ask_desk
        self._before: dict[str, str] = {}
        self._untracked: list[str | None] = []
        self._began = 0.0
        self._spent: list[CheckpointManifest] = []  # The snapshots of records that were pruned.
        self._unsaved = 0.0  # The seconds of the cells since the last snapshot.

    async def before_code(self, cell: Cell, guest: Guest) -> None:
        chain = self._chain
        if not chain.is_recording or chain.expected != cell.message.id:
            return
        now = self._circumstances.now()
        if len(chain.ids) >= MOST_CELLS or (self._before and now != self._before):
            return chain.end()
        self._before = now
        try:
            self._untracked = await self._circumstances.untracked()
        except NotRecordable as error:
            return await self._give_up(cell, str(error))
        cell.request.keep_output()
        cell.for_the_guest["cellwall_is_recorded"] = True
        self._began = time.monotonic()

    async def after(self, cell: Cell, reply: dict[str, Any]) -> None:
        """For every cell that was not reused."""
        try:
            await self._record(cell, reply)
        finally:
            spent, self._spent = self._spent, []
            self._checkpoints.discard(*spent)

    async def _record(self, cell: Cell, reply: dict[str, Any]) -> None:
        chain, request = self._chain, cell.request
        if not chain.is_recording or request.kept is None:
            return chain.end()
        seconds = time.monotonic() - self._began - cell.waited
        reached = self._steps.take_reach() or request.reached
        if reply["status"] != "ok" or not request.has_run_its_course:
            return await self._give_up(cell, "it failed or was cut short in the recorded run")
        if reached and chain.tag_of(cell) != REUSE:
            return await self._give_up(cell, f"it used {reached}{_ADVICE}")
        if why := first_difference(self._before, self._circumstances.now()):
            return await self._give_up(cell, f"{why} while it ran")
        if (questions := self._ask_desk.take_questions()) is None:
            return await self._give_up(cell, "it looked for too many variables or outside paths")
        recorded = RecordedCell(
            count=reply["execution_count"],
            ran=time.time() - seconds,
            seconds=seconds,
            outputs=RecordedCell.stored_form(request.kept),
            reply=reply,
            for_the_guest=cell.for_the_guest,
            fingerprint=(request.fingerprint or Fingerprint()).value,
            files={},
            untracked=self._untracked,
            answers=await asyncio.to_thread(self._circumstances.answers, questions),
        )
        self._unsaved += seconds
        try:
            if reached or self._needs_snapshot(cell, recorded):
                await self._with_snapshot(cell, recorded)
            else:
                await asyncio.to_thread(self._add, cell, new_id(), None, recorded)
        except NotRecordable as error:
            await self._give_up(cell, str(error))
        except (SandboxError, OSError) as error:
            await self._give_up(cell, f"it could not be recorded: {error}")

    def _needs_snapshot(self, cell: Cell, recorded: RecordedCell) -> bool:
        trace = self._workspace.recorded.trace
        if trace.has_changes or self._unsaved >= SLOW or not cell.request.is_repeatable:
            return True
        has_shown = (
            recorded.outputs or recorded.reply.get("payload") or recorded.reply.get("user_expressions")
        )
        return bool(has_shown and not self._steps.pace.wait()) or recorded.size + trace.size > _LARGEST_ALONE

    async def _with_snapshot(self, cell: Cell, recorded: RecordedCell) -> None:
        def fill(draft: Draft) -> None:
            draft.folder.cell.mkdir(mode=0o700)
            self._add(cell, draft.manifest.id, draft.folder.cell, recorded)

        chain, session = self._chain, self._session
        await self._taker.let_requests_finish()
        async with session.held():
            if (guest := session.guest) is None or session.has_open_requests() or not chain.is_recording:
                raise NotRecordable("something else used the interpreter meanwhile")
            await self._taker.take(guest, Recorded(chain.owner, chain.records.name, fill))
        self._unsaved = 0

    def _add(self, cell: Cell, new: str, folder: Path | None, recorded: RecordedCell) -> None:
        recorded = replace(recorded, files=self._workspace.recorded.take(folder))
        if folder is not None:
            recorded.write(folder)
        self._store(cell, new, {"owner": self._chain.owner} if folder else {"cell": vars(recorded)})

    async def _give_up(self, cell: Cell, why: str) -> None:
        """The next run learns why there is no more."""
        with suppress(OSError):
            await asyncio.to_thread(self._store, cell, new_id(), {"why": why})
        self._chain.end()

    def _store(self, cell: Cell, new: str, fields: dict[str, Any]) -> None:
        chain, records = self._chain, self._chain.records
        entry = Entry(chain.last, chain.key_of(cell), new)
        outdated = [each for each in records.entries() if each[:2] == entry[:2] and self._is_replaced(each)]
        records.add(entry, fields | {"circumstances": self._before})
        chain.ids.append(new)
        if records.prune(outdated, chain.ids):
            kept, store = {each.id for each in records.entries()}, self._checkpoints.store
            saved = (each for each in store.scan(chain.owner)[0] if each.kind == Kind.RECORD)
            self._spent += [each for each in saved if each.name == records.name and each.id not in kept]

    def _is_replaced(self, entry: Entry) -> bool:
        """One that was made under other settings may serve again."""
        try:
            return bool(self._chain.records.read(entry).get("circumstances") == self._before)
        except (OSError, ValueError):
            return True
