"""Answers a cell from the record, if all that it depended on is as it was.

The interpreter is left behind meanwhile. It catches up when anything needs it, or soon after the last answer.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from cellwall.sandbox.guest import Guest
from cellwall.session.core import events
from cellwall.session.core.cell import Cell
from cellwall.session.core.moments import in_order
from cellwall.session.core.pages import Pages
from cellwall.session.core.relay import Relay
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.records.actions import Action, Recording
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.session.records.lineage import CellRun
from cellwall.session.reuse.catching_up import CatchingUp
from cellwall.session.reuse.chain import ALWAYS_RUN, Chain
from cellwall.session.reuse.circumstances import Circumstances, first_difference
from cellwall.session.reuse.recorded_cell import RecordedCell
from cellwall.store.checkpoints.manifests import CheckpointManifest
from cellwall.store.notebooks.cell_records import Entry
from cellwall.workspace.files import Workspace
from cellwall.workspace.inbound.opened import Versions
from cellwall.workspace.recorded.inputs import NotRecordable

_STILL_HOLDS = 1.0  # Seconds. After a longer pause, the earlier cells' files are checked again.


class _Unusable(Exception):
    """Its text is the reason, as half a sentence."""


class Answers:
    def __init__(
        self,
        chain: Chain,
        circumstances: Circumstances,
        catching_up: CatchingUp,
        session: Session,
        relay: Relay,
        steps: StepStore,
        checkpoints: CheckpointFiles,
        workspace: Workspace,
        pages: Pages,
    ) -> None:
        self._chain = chain
        self._circumstances = circumstances
        self._catching_up = catching_up
        self._session = session
        self._relay = relay
        self._steps = steps
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._pages = pages
        self._answered_at = 0.0

    async def reply_for(self, cell: Cell, count: int, *, has_magics: bool) -> dict[str, Any] | None:
        """Call for every cell. None if it must run."""
        chain, message = self._chain, cell.message
        if not chain.is_asked_for and self._pages.is_from_jupyterlab(message):
            chain.stop_reusing(None)
        if not cell.counts or message.header.get("subshell_id"):
            chain.end("hidden code or a subshell has used the interpreter")
        elif has_magics:
            chain.end("it has one of Cellwall's own magics")
        elif chain.is_recording and chain.tag_of(cell) == ALWAYS_RUN:
            chain.end("it is marked to run always")
        chain.expected = message.id
        if chain.is_reusing:
            try:
                return await self._answer(cell, count)
            except (_Unusable, NotRecordable) as why:
                chain.stop_reusing(str(why))
        chain.tell_reason(cell)
        return None

    async def _answer(self, cell: Cell, count: int) -> dict[str, Any]:
        session, records = self._session, self._chain.records
        async with session.held(catches_up=False):
            guest = await session.wake()
            await in_order(session.routine.before_files)
            await self._catching_up.hold_records()
            try:
                if not self._chain.is_reusing or session.state.loss is not None:
                    raise _Unusable("the interpreter was replaced")
                following = [each for each in records.entries() if each.parent == self._chain.last]
                key = self._chain.key_of(cell)
                same = [each for each in following if each.key == key]
                reasons = []
                for entry in sorted(same, key=records.last_used, reverse=True):
                    try:
                        return await self._answer_with(entry, cell, count, guest)
                    except _Unusable as why:
                        reasons.append(why)
            finally:
                self._catching_up.let_records_go()
        if reasons:
            raise reasons[0]
        raise _Unusable("its code has changed" if following else "no earlier run got this far")

    def _read(self, entry: Entry) -> tuple[RecordedCell, CheckpointManifest | None]:
        store = self._checkpoints.store
        fields: Mapping[str, Any] = self._chain.records.read(entry)
        if why := first_difference(fields["circumstances"], self._circumstances.now()) or fields.get("why"):
            raise _Unusable(why)
        if "cell" in fields:
            return RecordedCell.read(fields["cell"]), None
        if (manifest := store.record(fields["owner"], entry.id)) is None:
            raise _Unusable("its record has given way to something else, or there was no room for it")
        return RecordedCell.read(store.folder(manifest).cell), manifest

    async def _answer_with(self, entry: Entry, cell: Cell, count: int, guest: Guest) -> dict[str, Any]:
        session, workspace, steps = self._session, self._workspace, self._steps
        with workspace.cell(count, cell.id):
            try:
                recorded, manifest = await asyncio.to_thread(self._read, entry)
                await self._check(recorded, count)
                steps.keep_blank(session.state.used)
                folder = self._checkpoints.store.folder(manifest).cell if manifest else None
                async with workspace.turn:
                    if why := await asyncio.to_thread(workspace.recorded.give, recorded.files, folder):
                        raise _Unusable(why)
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise _Unusable(f"its record cannot be read ({error})") from None
        run = CellRun(count, cell.id, cell.message.id, cell.message.content["code"])
        await session.use(guest, events.CodeSent(run))
        self._chain.ids.append(entry.id)
        self._chain.records.note_use(entry)
        if manifest is not None:
            steps.adopt(manifest, session.state.lineage)
            self._catching_up.owe_state(entry, manifest)
        else:
            self._catching_up.owe_cell(entry, self._to_run_again(cell, run, recorded))
        self._relay.replay(guest, cell.request, recorded.shown())
        cell.reused = {"ran": recorded.ran, "seconds": recorded.seconds}
        if recorded.files["left"]:
            await session.collect(guest, count, cell.files, asks=False)
        self._answered_at = time.monotonic()
        return recorded.reply

    async def _check(self, recorded: RecordedCell, count: int) -> None:
        if recorded.count != count:
            raise _Unusable("it had another prompt number")
        has_paused = time.monotonic() > self._answered_at + _STILL_HOLDS
        if recorded.untracked != await self._circumstances.untracked(afresh=has_paused):
            raise _Unusable("a file changed in a mount or a folder whose reads Cellwall cannot see")
        why = await asyncio.to_thread(self._circumstances.first_new_answer, recorded.answers)
        if not why and has_paused:
            why = await asyncio.to_thread(self._workspace.recorded.first_change)
        if why:
            raise _Unusable(why)

    def _to_run_again(self, cell: Cell, run: CellRun, recorded: RecordedCell) -> Action:
        cell.code, cell.count, cell.for_the_guest = run.code or "", run.count, recorded.for_the_guest
        action = self._steps.history.trail[-1] if self._steps.most else Action.of(run)
        action.recording = Recording(cell.sent_again(), recorded.seconds, recorded.fingerprint, Versions())
        return action
