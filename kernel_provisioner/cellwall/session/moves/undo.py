"""Returns the interpreter to a step, and lists and names steps."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.session.core.events import Move
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.moves.reruns import Differences, Reruns
from cellwall.session.moves.restores import Restores, Switch
from cellwall.session.moves.step_taker import StepTaker
from cellwall.session.records.actions import Step
from cellwall.session.records.checkpoint_files import CheckpointFiles, explained
from cellwall.store.checkpoints.checkpoints import NameTaken
from cellwall.store.checkpoints.names import check_own_name
from cellwall.workspace.files import Workspace

Json = dict[str, Any]
_MOST_NAMED = 100


def _size_of(step: Step) -> int | None:
    """None while it is being packed."""
    if step.manifest is not None:
        return step.manifest.added + step.manifest.own_size
    return None if step.blank is None and step.base is None else 0


class Undo:
    def __init__(
        self,
        steps: StepStore,
        taker: StepTaker,
        session: Session,
        restores: Restores,
        reruns: Reruns,
        checkpoints: CheckpointFiles,
        workspace: Workspace,
        feed: EventFeed,
    ) -> None:
        self.most, self.note = steps.most, taker.note
        self._steps = steps
        self._history = steps.history
        self._taker = taker
        self._session = session
        self._restores = restores
        self._reruns = reruns
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._feed = feed

    def summaries(self) -> list[Json]:
        """The public form of each step, oldest first."""
        self._steps.forget_those_gone()
        history, way = self._history, self._history.on_the_way_back()
        derived = [each for _, each in sorted(way.items(), reverse=True) if each.base]
        ago = {step: number for number, step in way.items()}
        lost = history.before_loss
        return [
            self._summary(each, ago.get(each), is_before_loss=lost is not None and each.id == lost.id)
            for each in sorted([*history.steps, *derived], key=lambda each: each.created)
        ]

    def _summary(self, step: Step, ago: int | None, *, is_before_loss: bool = False) -> Json:
        last, following = step.trail[-1], self._history.trail[-ago] if ago else None
        return {
            "id": step.id,
            "created": step.created,
            "size": _size_of(step),
            "is_blank": step.blank is not None,
            "after_cell": last.count,
            "after_cell_id": last.cell_id,
            "after_code": last.line,
            "undo": ago,
            "before_cell": following and following.count,
            "before_cell_id": following and following.cell_id,
            "before_code": following and following.line,
            "reruns": len(step.reruns),
            "reruns_from": step.reruns[0].line if step.reruns else None,
            "is_redo": step is self._history.way_back,
            "before_loss": self._history.loss_id if is_before_loss else None,
        }

    async def settled(self) -> list[Json]:
        """As `summaries`, once each step has its size."""
        await self._steps.until_fewer_drafts_than(1)
        return self.summaries()

    async def undo(self, count: object, parent: Mapping[str, Any], force: bool = False) -> Json:
        """`parent` is the header of the request that asked. With `force`, no way back is needed."""
        if type(count) is not int or count < 1:
            message = f"The number of cells to undo is a whole number from 1 up, not {repr(count)[:100]}."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        return await self._return(lambda: self._history.before(count), parent, force)

    async def to(self, step_id: str, parent: Mapping[str, Any], force: bool = False) -> Json:
        return await self._return(lambda: self._history.find(step_id), parent, force)

    async def redo(self, parent: Mapping[str, Any], force: bool = False) -> Json:
        def choose() -> Step:
            if (step := self._history.way_back) is None:
                raise SandboxError(ErrorCode.STEP_NOT_FOUND, "There is no undo to take back.")
            return step

        return await self._return(choose, parent, force, is_redo=True)

    async def _choose(self, choose: Callable[[], Step]) -> Step:
        if not self._steps.most:
            raise SandboxError(ErrorCode.STEP_NOT_FOUND, str(self.note()))
        while not await self._steps.stored(step := choose()):
            pass  # It is no longer in the history, so the next choice says what is.
        return step

    async def _return(
        self, choose: Callable[[], Step], parent: Mapping[str, Any], force: bool, is_redo: bool = False
    ) -> Json:
        session, steps, history = self._session, self._steps, self._history
        async with session.held():
            try:
                with session.announced(Move.RESTORING):
                    session.refuse_if_stopped()
                    step = steps.needed = await self._choose(choose)
                    switch, left = await self._leave_for(step.stored, parent, force)
                    place = history.trail.index(last) if (last := step.trail[-1]) in history.trail else None
                    following = () if place is None else history.trail[place + 1 :]
                    undone = history.return_to(step, left, is_redo=is_redo)
                found = await self._reruns.run(step, switch.left_alone) if step.reruns else Differences()
            finally:
                steps.needed = None
            waiting = await self._workspace.apply_granted()
        session.mailbox.tell(*(note for note in waiting.notes if note.startswith("Not applied")))
        stay = [f"{self._workspace.project}/{path}" for path in switch.left_alone[:_MOST_NAMED]]
        stay += [path for each in undone for path in each.exported]
        self._feed.emit("undone", step=step.id, cells=len(undone), redo=is_redo)
        where = f"just before {following[0]}" if following else f"just after {last}"
        can_redo = left is not None and history.way_back is left
        return {
            "step": self._summary(step, 0),
            "where": where,
            "cells": len(undone),
            "can_redo": can_redo,
            "reran": len(step.reruns),
            "differed": [str(each) for each in found.cells[:_MOST_NAMED]],
            "changed_inputs": list(dict.fromkeys(found.inputs))[:_MOST_NAMED],
            "not_undone": list(dict.fromkeys(stay)),
            "sent_to": list(dict.fromkeys(destination for each in undone for destination in each.sent_to)),
        }

    async def _leave_for(
        self, step: Step, parent: Mapping[str, Any], force: bool
    ) -> tuple[Switch, Step | None]:
        """Also gives the step of the state that is left, which is kept while `step` is put together."""
        keeping = asyncio.create_task(self._keep_present(force))
        try:
            switch = await self._switch(step, parent, keeping)
            if (sleep := switch.way_back) is not None:
                await self._steps.keep_or_discard(sleep, is_wanted=self._history.present is None)
        finally:
            await asyncio.gather(keeping, return_exceptions=True)
        return switch, self._history.present if sleep else keeping.result()

    async def _switch(
        self, step: Step, parent: Mapping[str, Any], keeping: "asyncio.Task[Step | None]"
    ) -> Switch:
        if step.manifest is None:
            await keeping
            return await self._restores.start_anew(step.blank or {}, step.id)

        async def keep() -> None:
            await keeping

        manifest = await self._checkpoints.open(step.id, from_anywhere=True)
        switch = await self._restores.switch_to(
            replace(manifest, name=f"step {step.id}"), parent, keep, is_step=True, lineage=step.lineage
        )
        with suppress(OSError):
            self._checkpoints.store.folder(manifest).revisited.touch(0o600)
        return switch

    async def _keep_present(self, force: bool) -> Step | None:
        session, steps, history = self._session, self._steps, self._history
        if (guest := session.guest) is not None:
            await session.collect(guest)
        if history.present is not None and await steps.stored(history.present):
            return history.present
        if guest is None or not session.state.used:
            return None
        try:
            with explained(
                "Nothing was undone, because the present state could not be kept for `%redo`",
                "`%undo --force` goes back without that",
            ):
                await self._taker.take(guest)
                if history.present is None or not await steps.stored(history.present):
                    raise SandboxError(ErrorCode.CHECKPOINT_FAILED, steps.problem or "it gave way")
        except SandboxError as error:
            if not force and not error.state_lost:
                raise
        return history.present

    async def name(self, step_id: str, typed: str) -> Json:
        """Make a named checkpoint of a step, and give its summary."""
        name = check_own_name(typed)
        step = await self._choose(lambda: self._history.find(step_id))
        if step.base is not None:
            message = f"That step has no snapshot of its own. Return to it with `%undo --to {step.id}`, "
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message + "and make a checkpoint there.")
        if step.manifest is None:
            message = "That step is a new interpreter, which needs no checkpoint: any new kernel is the same."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        try:
            named = await asyncio.to_thread(self._checkpoints.name_step, step.manifest, name)
        except NameTaken:
            message = f"A checkpoint is already named {name!r}. Choose another name."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
        except OSError as error:
            message = f"Checkpoint {name!r} was not saved ({error.strerror})."
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, message) from None
        self._feed.emit("checkpoint", checkpoint=(summary := self._checkpoints.summary(named)))
        return summary
