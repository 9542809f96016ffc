"""Takes a step when a cell has ended and nothing else is waiting, or when an undo would need one.

Only the snapshot itself holds up a cell. The files are linked before it, with no lock held, and a request
that comes by then goes first. The pages are packed after it, while the kernel runs again.
"""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_duration
from cellwall.sandbox.guest import Guest
from cellwall.session.core import events
from cellwall.session.core.activity import Activity
from cellwall.session.core.cell import Cell
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import STEP_NAME, StepStore
from cellwall.session.moves.saves import Saves
from cellwall.session.records.actions import Action
from cellwall.session.records.checkpoint_files import CheckpointFiles, Draft, Recorded
from cellwall.session.records.step_pace import SLOW
from cellwall.store.checkpoints.manifests import Kind
from cellwall.store.home import Home
from cellwall.workspace.files import Workspace

_log = logging.getLogger(__name__)
# Some clients run all cells by sending each when the last has ended. A person leaves a longer pause.
_QUIET = 0.25
_LOOK_EVERY = 0.05
_MOST_DRAFTS = 2
_BEARABLE = 3.0
_PATIENCE_WITH_PAGE = 2.0
# So much an undo may have to run again, in seconds and in cells, before a step is worth holding a cell up.
_MOST_RERUN, _MOST_RERUN_CELLS = 2.0, 500
# gVisor's own memory grows as it saves, and that counts against the sandbox's limit.
_MEMORY_TO_SPARE = 48 << 20
_DISK_TO_SPARE = 256 << 20


class StepTaker:
    def __init__(
        self,
        steps: StepStore,
        session: Session,
        saves: Saves,
        checkpoints: CheckpointFiles,
        activity: Activity,
        workspace: Workspace,
        settings: Settings,
        home: Home,
    ) -> None:
        self._steps = steps
        self._history = steps.history
        self._session = session
        self._saves = saves
        self._checkpoints = checkpoints
        self._activity = activity
        self._workspace = workspace
        self._home = home
        # A program that set `steps` itself gets one for every call, whatever that costs.
        self._every_call = bool(settings.profile.steps)
        self._before_call: Action | None = None

    @property
    def _serves_program(self) -> bool:
        """Whether the last action was such a program's."""
        return self._every_call and self._before_call in self._history.trail[-2:]

    def note(self) -> str | None:
        """Why there are fewer steps than cells, if there are."""
        pace = self._steps.pace
        if not self._steps.most:
            return "Steps are off, so cells cannot be undone. Set `steps` to the number to keep, such as 20."
        if self._steps.problem:
            return f"The last step was not taken: {self._steps.problem}."
        if pace.wait() and not self._serves_program:
            cost, interval = (format_duration(round(each, 1)) for each in (pace.cost, pace.interval))
            return f"A step costs {cost} here, so they are taken less often: about one in {interval}."
        return None

    async def run(self) -> None:
        while self._steps.most:
            await self._steps.acted.wait()
            await self._until_due()
            self._steps.acted.clear()
            if (guest := self._session.guest) and not (self._history.has_step or self._session.is_behind):
                try:
                    await self._take_unasked(guest)
                except Exception:
                    _log.exception("A step was not taken")

    async def _until_due(self) -> None:
        while True:
            await self._steps.until_fewer_drafts_than(_MOST_DRAFTS)
            quiet = _LOOK_EVERY if self._serves_program else _QUIET
            wait = self._activity.idle_since + quiet - time.monotonic()
            if self._activity.is_busy:
                wait = quiet
            elif not self._serves_program:
                wait = max(wait, self._steps.pace.wait())
            if wait <= 0:
                return
            await asyncio.sleep(wait)

    async def _take_unasked(self, guest: Guest) -> None:
        session, trail, since = self._session, self._history.trail, self._activity.idle_since

        def is_still_due() -> bool:
            is_quiet = self._activity.idle_since == since and not (
                self._activity.is_busy or session.is_wanted
            )
            is_same = session.guest is guest and self._history.trail is trail and not self._history.has_step
            if not (is_due := is_quiet and is_same and session.state.stop_cause is None):
                self._steps.acted.set()
            return is_due

        try:
            draft = await self._begin(guest)
            async with session.held():
                await self._finish(guest, draft, is_still_due)
        except SandboxError as error:
            if not error.state_lost and is_still_due():
                self._steps.problem = error.message

    async def before_code(self, cell: Cell, guest: Guest) -> None:
        """Keep the state before a cell within reach, also when cells leave no gap."""
        session = self._session
        if not (self._steps.most and cell.counts):
            return
        if not session.state.used:
            # A blank step has no snapshot to hold the state of its random generators.
            cell.for_the_guest["cellwall_seed"] = os.urandom(32).hex()
            return
        if not self._is_owed():
            return
        await self.let_requests_finish()
        async with session.held():
            if session.guest is guest and not session.has_open_requests() and self._is_owed():
                with suppress(SandboxError):  # It is noted, and the cell meets a loss for itself.
                    await self.take(guest)

    def _is_owed(self) -> bool:
        pace, reruns = self._steps.pace, self._history.to_present()
        if reruns is None:
            return (pace.cost < SLOW and not self._steps.problem) or not pace.wait()
        seconds = sum(each.recording.seconds for each in reruns if each.recording)
        is_much = seconds >= max(_MOST_RERUN, pace.cost) or len(reruns) >= _MOST_RERUN_CELLS
        return is_much and not pace.wait()

    async def before_call(
        self, line: str | None = None, *, begins: bool = True, wakes: bool = True, is_watched: bool = False
    ) -> None:
        """For a call of the control API that may change the sandbox. `line` names one that is no cell.

        A person who watches an agent's cell must be able to undo it, so it gets a step unless that is slow.
        """
        session, steps = self._session, self._steps
        self._before_call = self._history.trail[-1]
        wants_step = self._every_call or (is_watched and steps.pace.cost < _BEARABLE)
        if not steps.most or not (line or wants_step) or not (wakes or session.guest):
            return
        async with session.held():
            with suppress(SandboxError):  # The call meets the same fault, and reports it.
                guest = await session.wake()
                is_due = wants_step and begins and session.state.used and not self._history.has_step
                if is_due and is_watched:
                    await self.let_requests_finish(_PATIENCE_WITH_PAGE)
                if is_due and not session.has_open_requests():
                    await self.take(guest)
            if line is not None and session.guest is not None:
                session.send(events.Used())
                steps.act(Action(line[:100]))

    async def let_requests_finish(self, patience: float = _QUIET) -> None:
        """A page sends short ones at any time, for completions and widgets."""
        deadline = time.monotonic() + patience
        while self._session.has_open_requests() and time.monotonic() < deadline:
            await asyncio.sleep(_LOOK_EVERY)

    async def before_file_call(self, action: str, path: str, piece: Mapping[str, Any]) -> None:
        if action not in ("stat", "list", "read"):
            # A file comes in pieces, and appears with the last. A function's arguments are part of its cell.
            counts = piece.get("last", True) and not str(path).startswith("/tmp/.cellwall-call-")
            await self.before_call(
                f"the {action} of {path}" if counts else None, begins=not piece.get("offset")
            )

    async def take(self, guest: Guest, recorded: Recorded | None = None) -> None:
        """At once. The caller holds the session. Errors are half sentences."""
        try:
            await self._steps.until_fewer_drafts_than(_MOST_DRAFTS)
            await self._finish(guest, await self._begin(guest, recorded), lambda: True, recorded)
        except SandboxError as error:
            self._steps.problem = None if error.state_lost else error.message
            raise

    async def _begin(self, guest: Guest, recorded: Recorded | None = None) -> Draft:
        began, used = time.monotonic(), guest.instance.memory_used()
        is_in_limit = guest.launch.origin.backend != "microvm"
        if is_in_limit and used + _MEMORY_TO_SPARE > guest.launch.allowance.memory:
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, "the sandbox is too near its memory limit")
        if shutil.disk_usage(self._home.path).free < 2 * used + _DISK_TO_SPARE:
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, "the disk is nearly full")
        if recorded is None:
            draft = await self._checkpoints.begin(guest, STEP_NAME, Kind.STEP)
        else:
            draft = await self._checkpoints.begin(guest, recorded.name, Kind.RECORD, recorded.owner)
        draft.seconds = time.monotonic() - began
        return draft

    async def _finish(
        self, guest: Guest, draft: Draft, is_due: Callable[[], bool], recorded: Recorded | None = None
    ) -> None:
        is_added = False
        try:
            async with self._workspace.turn:
                if not is_due():
                    return
                began = time.monotonic()
                await guest.pause()
                try:
                    await self._checkpoints.fill(draft, guest, self._saves.record(guest))
                    if recorded is not None:
                        await asyncio.to_thread(recorded.fill, draft)
                    self._steps.add(draft)
                    is_added = True
                finally:
                    await guest.resume()
                    self._steps.pace.spend(draft.seconds + time.monotonic() - began, is_new_step=True)
        finally:
            if not is_added:
                self._checkpoints.close(draft)
