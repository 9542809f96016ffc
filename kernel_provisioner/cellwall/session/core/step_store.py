"""One kernel's steps: keeps its history in line with the session, and with what is on the disk."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.events import EventFeed
from cellwall.sandbox.guest import Guest
from cellwall.session.core import events
from cellwall.session.core.cell import Cell
from cellwall.session.records.actions import Action, Recording, Step
from cellwall.session.records.checkpoint_files import CheckpointFiles, Draft
from cellwall.session.records.fingerprint import Fingerprint
from cellwall.session.records.history import History
from cellwall.session.records.lineage import Lineage
from cellwall.session.records.step_pace import SLOW, Pace
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind, new_id
from cellwall.workspace.files import Workspace

_log = logging.getLogger(__name__)
STEP_NAME = "step"
_LONGEST_RECORDED = 100_000  # Characters of a cell.
_MOST_RUNS = 50


class StepStore:
    def __init__(
        self, most: int, checkpoints: CheckpointFiles, workspace: Workspace, feed: EventFeed
    ) -> None:
        # An undo needs two: the present state's, and the one before it.
        self.most = most and max(most, 2)
        self.history = History(self.most)
        self.pace = Pace()
        self.acted = asyncio.Event()
        self.needed: Step | None = None  # The one that an undo is on its way to.
        self.problem: str | None = None  # Why the latest step was not taken, as half a sentence.
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._feed = feed
        self._packing: dict[Step, asyncio.Task[None]] = {}
        self._records: set[Step] = set()  # Those of them that are to outlive the kernel.
        self._packers_turn = asyncio.Lock()
        self._acted_at = 0.0
        # Whether, since the last cell ended, the interpreter has met something that a rerun would not repeat.
        self._is_disturbed = False
        self._reached: str | None = None
        self._is_rerunning = False

    def hear(self, event: events.Event, was_used: bool) -> None:
        """Every event of the session's. `was_used` is from the state before it."""
        if not self.most or self._is_rerunning:
            return
        history = self.history
        match event:
            case events.CodeSent(run) if run is not None:
                self.keep_blank(was_used)
                self.act(Action.of(run))
            case events.CellNoted(run) if 0 < len(history.trail[-1].runs) < _MOST_RUNS:
                history.trail[-1].runs.append(run)
            case events.CodeSent() | events.Used():
                self.keep_blank(was_used)
                history.present, self._is_disturbed = None, True
            case events.Lost() | events.Released():
                history.present = None

    def may_reach_outside(self, what: str) -> bool:
        """Call as the guest does. The cell is then never run again, and one that is being is refused."""
        self._is_disturbed, self._reached = True, what
        return not self._is_rerunning

    def take_reach(self) -> str | None:
        """What the guest has reached since the last call."""
        reached, self._reached = self._reached, None
        return reached

    def take_disturbance(self) -> bool:
        was_disturbed, self._is_disturbed = self._is_disturbed, False
        return was_disturbed

    @contextmanager
    def rerunning(self) -> Iterator[None]:
        self._is_rerunning, self._is_disturbed = True, False
        try:
            yield
        finally:
            self._is_rerunning = False

    def before_code(self, cell: Cell, guest: Guest) -> None:
        if self.most and cell.counts:
            cell.request.fingerprint = Fingerprint()
            self._workspace.opened.forget()

    def record(self, cell: Cell, reply: dict[str, Any]) -> None:
        """For a cell that has ended, if it was quick and running it again would do the same."""
        request, action, message = cell.request, self.history.trail[-1], cell.message
        if request.fingerprint is None or not (cell.counts and request.sent):
            return
        if not action.runs or action.runs[0].request != message.id:
            self._is_disturbed = True  # Another action came while it ran.
            return
        seconds = time.monotonic() - self._acted_at
        is_plain = cell.error is None and len(cell.code) <= _LONGEST_RECORDED and request.is_repeatable
        inputs = self._workspace.opened.versions()
        if not self.take_disturbance() and is_plain and seconds < SLOW and inputs is not None:
            action.recording = Recording(cell.sent_again(), seconds, request.fingerprint.value, inputs)

    def advice_on_loss(self) -> str:
        """Call once for each loss. Gives a sentence to end its report with, which may be empty."""
        self.forget_those_gone()
        if self.history.to_present() is not None:
            # No cell was running, so it is the loss itself that an undo takes back.
            self.history.act(Action("the loss"))
        self.history.note_loss()
        return self.history.advice()

    def act(self, action: Action) -> None:
        if self.most:
            self.history.act(action)
            self._acted_at = time.monotonic()
            self.acted.set()

    def keep_blank(self, was_used: bool) -> None:
        """Call before anything reaches the interpreter. One that was never used needs no snapshot."""
        if self.most and not was_used and not self.history.has_step:
            self.history.add(
                step := Step(new_id(), self.history.trail, blank=self._workspace.ledger.to_json())
            )
            self._workspace.moving.mark(step.id)
            self._trim()

    def add(self, draft: Draft) -> None:
        """The present state, which is packed in the background."""
        self.history.add(step := Step(draft.manifest.id, self.history.trail))
        self._packing[step] = task = asyncio.create_task(self._pack(step, draft))
        if draft.manifest.kind == Kind.RECORD:
            self._records.add(step)
        task.add_done_callback(lambda _: self._end_packing(step, draft))
        self._feed.emit("steps")

    def adopt(self, record: CheckpointManifest, lineage: Lineage) -> None:
        """It holds the present state, and is in the store already."""
        if self.most:
            self.history.add(Step(record.id, self.history.trail, manifest=record, lineage=lineage))
            self._workspace.moving.mark(record.id)
            self._trim()
            self._feed.emit("steps")

    async def _pack(self, step: Step, draft: Draft) -> None:
        try:
            async with self._packers_turn:
                spent = self._surplus()
                step.manifest = await self._checkpoints.commit(draft, [each.id for each in spent])
        except SandboxError as error:
            self.problem = error.message
        except Exception as error:
            _log.exception("A step was not stored")
            self.problem = repr(error)
        else:
            self.problem = None
            self.pace.spend(draft.seconds)
            for each in spent:
                self.history.remove(each)

    def _end_packing(self, step: Step, draft: Draft) -> None:
        del self._packing[step]
        self._checkpoints.close(draft)
        self._records.discard(step)
        if step.manifest is None or not self.most:
            self.history.remove(step)
        self._workspace.moving.keep_only([each.id for each in self.history.steps])
        self._feed.emit("steps")

    def _surplus(self) -> list[Step]:
        return [each for each in self.history.surplus(self.needed) if each not in self._packing]

    def _trim(self) -> None:
        self._drop(self._surplus())

    def _drop(self, steps: list[Step]) -> None:
        for step in steps:
            self.history.remove(step)
        stored = (each.manifest for each in steps if each.manifest)
        self._checkpoints.discard(*(each for each in stored if each.kind != Kind.RECORD))

    async def stored(self, step: Step) -> bool:
        """Wait until it is packed. False if that failed, or if it has given way since."""
        if step.stored in self._packing:
            await asyncio.wait([self._packing[step.stored]])
        self.forget_those_gone()
        return step.stored in self.history.steps

    async def until_fewer_drafts_than(self, most: int) -> None:
        while len(self._packing) >= most:
            await asyncio.wait(self._packing.values(), return_when=asyncio.FIRST_COMPLETED)

    def forget_those_gone(self) -> None:
        """Any process may drop a step to make room, and a write may take the room of its files."""
        for step in self.history.steps:
            if step.manifest and not self._checkpoints.store.folder(step.manifest).path.exists():
                self.history.remove(step)
            elif step not in self._packing and not self._workspace.moving.footprint.has_mark(step.id):
                self._drop([step])

    async def keep_or_discard(self, sleep: CheckpointManifest, is_wanted: bool) -> None:
        """A sleep that has served is a step at no cost. The history is still that of its state."""
        if self.most and is_wanted:
            with suppress(OSError):
                kept = await asyncio.to_thread(self._checkpoints.store.reveal, sleep, STEP_NAME, Kind.STEP)
                self.history.add(Step(kept.id, self.history.trail, kept.created, kept))
                self._trim()
                return self._feed.emit("steps")
        self._checkpoints.discard(sleep)

    async def take_latest(self) -> CheckpointManifest | None:
        """Out of the history: the last state on the way back that is in the store."""
        await self.until_fewer_drafts_than(1)
        self.forget_those_gone()
        for _, step in sorted(self.history.on_the_way_back().items()):
            if step.manifest is not None:
                self.history.remove(step)
                return step.manifest
        return None

    async def clear(self) -> None:
        for step in self._packing.keys() - self._records:
            self._packing[step].cancel()
        await self.until_fewer_drafts_than(1)
        self._drop(self.history.steps)
