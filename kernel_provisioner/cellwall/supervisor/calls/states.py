"""The calls for checkpoints, steps and sleep."""

from typing import Any

from cellwall.model import control_calls as api
from cellwall.session.moves.reseeding import reseed
from cellwall.session.parts import SessionParts
from cellwall.store.checkpoints.names import check_name
from cellwall.supervisor.calls.caller import Caller
from cellwall.supervisor.calls.turns import Turns


class StateCalls:
    def __init__(self, parts: SessionParts, turns: Turns) -> None:
        self._session = parts.session
        self._saves = parts.saves
        self._restores = parts.restores
        self._undo = parts.undo
        self._step_taker = parts.step_taker
        self._checkpoints = parts.checkpoints
        self._activity = parts.activity
        self._commands = parts.commands
        self._display = parts.display
        self._turns = turns

    async def checkpoint(self, asked: api.Checkpoint, caller: Caller) -> dict[str, Any]:
        async with self._turns.turn(caller):
            return self._checkpoints.summary(await self._saves.checkpoint(asked.name))

    async def restore(self, asked: api.Restore, caller: Caller) -> dict[str, Any]:
        async with self._turns.turn(caller):
            await self._step_taker.before_call(wakes=False)
            result = await self._restores.restore(
                check_name(asked.checkpoint), {}, from_anywhere=True, undo=asked.undo
            )
            way_back = "%restore before-restore" if result.can_undo else None
            self._tell_of_return(caller, f"the checkpoint {result.checkpoint.name!r}", way_back)
        return {"checkpoint": self._checkpoints.summary(result.checkpoint), "can_undo": result.can_undo}

    async def steps(self, asked: api.Steps, caller: Caller) -> list[dict[str, Any]]:
        if not asked.settled:
            return self._undo.summaries()
        async with self._turns.turn(caller):
            await self._step_taker.before_call(wakes=False)
            return await self._undo.settled()

    async def undo(self, asked: api.Undo, caller: Caller) -> Any:
        async with self._turns.turn(caller):
            undone = await (
                self._undo.undo(asked.n, {}, asked.force)
                if asked.step is None
                else self._undo.to(asked.step, {}, asked.force)
            )
            self._tell_of_return(caller, undone["where"], "%redo" if undone["can_redo"] else None)
        return undone

    async def redo(self, asked: api.Redo, caller: Caller) -> dict[str, Any]:
        async with self._turns.turn(caller):
            undone = await self._undo.redo({}, asked.force)
            self._tell_of_return(caller, undone["where"], None)
        return undone

    def _tell_of_return(self, caller: Caller, where: str, way_back: str | None) -> None:
        """Or the person at the notebook would meet a NameError with no cause."""
        notice = f"An agent took this kernel back to {where}. Variables and files are as they were then."
        self._display.tell_person(
            None if caller.is_a_persons else notice + (f" {way_back} undoes that." if way_back else "")
        )

    async def reseed(self, asked: api.Reseed, caller: Caller) -> None:
        async with self._turns.turn(caller):
            await reseed(await self._session.awake())

    async def name_step(self, asked: api.NameStep, caller: Caller) -> dict[str, Any]:
        return await self._undo.name(asked.step, asked.name)

    async def hibernate(self, asked: api.Hibernate, caller: Caller) -> None:
        async with self._turns.turn(caller):
            await self._commands.until_none_in_foreground()
            self._activity.refuse_sleep_if_busy()
            await self._saves.hibernate()
