"""One kernel's steps: keeps its history in line with the session, and with what is on the disk."""

import asyncio
import logging
from contextlib import suppress

from cellwall.model.errors import SandboxError
from cellwall.model.events import EventFeed
from cellwall.session.core import events
from cellwall.session.records.checkpoint_files import CheckpointFiles, Draft
from cellwall.session.records.history import Action, History, Step
from cellwall.session.records.step_pace import Pace
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind, new_id
from cellwall.workspace.files import Workspace

_log = logging.getLogger(__name__)
STEP_NAME = "step"


class StepStore:
    def __init__(
        self, most: int, checkpoints: CheckpointFiles, workspace: Workspace, feed: EventFeed
    ) -> None:
        # An undo needs two: the present state's, and the one before it.
        self.most = most and max(most, 2)
        self.history = History()
        self.pace = Pace()
        self.acted = asyncio.Event()
        self.needed: Step | None = None  # The one that an undo is on its way to.
        self.problem: str | None = None  # Why the latest step was not taken, as half a sentence.
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._feed = feed
        self._packing: dict[Step, asyncio.Task[None]] = {}
        self._packers_turn = asyncio.Lock()

    def hear(self, event: events.Event, was_used: bool) -> None:
        """Every event of the session's. `was_used` is from the state before it."""
        if not self.most:
            return
        history = self.history
        match event:
            case events.CodeSent(run) if run is not None:
                self.keep_blank(was_used)
                self.act(Action(run.first_line, run.count, run.cell_id))
            case events.CodeSent() | events.Used():
                self.keep_blank(was_used)
                history.present = None
            case events.Lost() | events.Released():
                history.present = None

    def advice_on_loss(self) -> str:
        """Call once for each loss. Gives a sentence to end its report with, which may be empty."""
        self.forget_those_gone()
        if self.history.has_step:
            # No cell was running, so it is the loss itself that an undo takes back.
            self.history.act(Action("the loss"))
        return self.history.advice()

    def act(self, action: Action) -> None:
        if self.most:
            self.history.act(action)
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
        task.add_done_callback(lambda _: self._end_packing(step, draft))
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
        if step.manifest is None:
            self.history.remove(step)
        self._workspace.moving.keep_only([each.id for each in self.history.steps])
        self._feed.emit("steps")

    def _surplus(self) -> list[Step]:
        return [each for each in self.history.surplus(self.most, self.needed) if each not in self._packing]

    def _trim(self) -> None:
        self._drop(self._surplus())

    def _drop(self, steps: list[Step]) -> None:
        for step in steps:
            self.history.remove(step)
        self._checkpoints.discard(*(each.manifest for each in steps if each.manifest))

    async def stored(self, step: Step) -> bool:
        """Wait until it is packed. False if that failed, or if it has given way since."""
        if step in self._packing:
            await asyncio.wait([self._packing[step]])
        self.forget_those_gone()
        return step in self.history.steps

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
        for task in self._packing.values():
            task.cancel()
        await self.until_fewer_drafts_than(1)
        self._drop(self.history.steps)
