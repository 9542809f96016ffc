"""Ends the interpreter on purpose: when it is idle, when a cell asks it to exit, and at shutdown."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.tasks import beside
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_clock import wait_in_guest_time
from cellwall.session.core import events
from cellwall.session.core.events import Move
from cellwall.session.core.relay import Relay
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.moves.saves import Saves
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind
from cellwall.store.checkpoints.names import LAST_SESSION
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Collection
from cellwall_guest.protocol.frames import Lane

_log = logging.getLogger(__name__)
_EXIT_PATIENCE = 2
# A busy host stretches that wait by at most this factor. Jupyter kills a kernel a minute after it asked
# it to stop, and a save must still fit in.
_EXIT_STRETCH = 10


class Endings:
    def __init__(
        self,
        session: Session,
        saves: Saves,
        checkpoints: CheckpointFiles,
        relay: Relay,
        claim: Claim,
        steps: StepStore,
        feed: EventFeed,
    ) -> None:
        self._session = session
        self._saves = saves
        self._checkpoints = checkpoints
        self._relay = relay
        self._claim = claim
        self._steps = steps
        self._feed = feed

    async def shut_down_idle(self, cause: str) -> None:
        async with self._session.held():
            if (guest := self._session.guest) is None:
                return
            await self._session.collect(guest)
            message = (
                f"{cause}. Variables are gone; files are kept. Run the cell again for a new interpreter."
            )
            message += self._checkpoints.restore_advice()
            error = SandboxError(ErrorCode.IDLE_SHUTDOWN, message, state_lost=True)
            await self._session.retire(events.Lost(error), error)
            await self._steps.clear()

    async def let_exit(self, guest: Guest, into: Collection) -> None:
        """A cell asked its interpreter to exit. That is no crash, and the next cell gets a new one."""
        session = self._session
        async with session.moving(Move.STOPPING):
            if session.guest is guest:
                await _wait_a_little(_orderly_exit(guest))
                await session.collect(guest, session.state.cell_count, into)
                message = "Another cell ended the interpreter."
                exited = SandboxError(ErrorCode.SANDBOX_DIED, message, state_lost=True)
                await session.retire(events.Released(), exited)

    async def stop(
        self, limit: SandboxError | None, *, keep_awake: bool, keep_asleep: bool, tidy: bool = True
    ) -> None:
        """End the session for good. `limit` is the limit that ran out, if that is why.

        The flags say whether an awake interpreter, and a sleeping one, is kept as last-session. Without
        `tidy` it returns once the files are safe, and the caller must call `tidy_up` later.
        """
        session = self._session
        error = limit or SandboxError(ErrorCode.SANDBOX_DIED, "The kernel was shut down.", state_lost=True)
        await session.catch_up()  # Reused cells may have left files open, or work for the exit.
        session.send(events.StopAsked(error))
        async with session.moving(Move.STOPPING):
            sleep, has_notebook = session.state.sleep, self._claim.notebook is not None
            try:
                if session.guest is not None and session.state.used:
                    sleep = await self._wind_down(session.guest, keep_awake and has_notebook)
                elif sleep is not None and not keep_awake:
                    await self._let_sleeper_exit(sleep)
            except Exception as failure:
                _log.warning("The kernel's last files or state may not have been kept: %s", failure)
            await session.retire(events.Stopped(), error, wait=tidy)
            if sleep is None and keep_awake and has_notebook:
                # It was lost, or could not be saved, so the next best is kept.
                sleep = await self._steps.take_latest()
            await self._steps.clear()
            if sleep is not None and keep_asleep and has_notebook:
                with suppress(OSError):  # Whoever lists the checkpoints next tries again.
                    await asyncio.to_thread(self._checkpoints.store.keep_as_last_session, sleep)
            elif sleep is not None:
                self._checkpoints.discard(sleep)
            if tidy:
                await self.tidy_up()
        # A session that ended at its lifetime is stopped a second time, when the kernel is shut down.
        if error is session.state.stop_cause:
            self._feed.emit("stopped", error=limit and limit.to_json())

    async def tidy_up(self) -> None:
        """Wait until the sandbox's processes, and the pages of its steps, are gone."""
        await self._checkpoints.finish()

    async def _wind_down(self, guest: Guest, keep: bool) -> CheckpointManifest | None:
        """Collect the guest's last files, and with `keep` save it."""
        self._relay.interrupt(guest)
        # The shell serves requests in order, so its answer shows that a running cell has given way.
        await _wait_a_little(
            guest.ask(Lane.SHELL, "kernel_info_request", {}) if keep else _orderly_exit(guest)
        )
        await self._session.collect(guest)
        return await self._saves.save(guest, LAST_SESSION, Kind.SLEEP) if keep else None

    async def _let_sleeper_exit(self, sleep: CheckpointManifest) -> None:
        """A copy of it runs just to exit, so the saved state stays as it is."""
        guest = await self._session.start_sleeper(sleep)
        try:
            await _wait_a_little(_orderly_exit(guest))
            await self._session.collect(guest)
        finally:
            await guest.destroy()


async def _orderly_exit(guest: Guest) -> None:
    """Lets the interpreter run its atexit hooks and flush its open files, which can then be collected."""
    guest.exit_is_expected = True
    guest.tell(Lane.CONTROL, "shutdown_request", {"restart": False})
    await guest.exited.wait()


async def _wait_a_little(work: Coroutine[Any, Any, object]) -> None:
    async with beside(work) as task:
        await wait_in_guest_time(task, _EXIT_PATIENCE, _EXIT_STRETCH)
        if task.done():
            with suppress(TimeoutError):
                task.result()
