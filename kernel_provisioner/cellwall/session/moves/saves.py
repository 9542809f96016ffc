"""The moves that save the running interpreter: a checkpoint, and hibernation."""

import gc
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.outputs import OutputFilter
from cellwall.sandbox.guest import Guest
from cellwall.session.core import events
from cellwall.session.core.events import Move
from cellwall.session.core.known_answers import KnownAnswers
from cellwall.session.core.session import Session
from cellwall.session.core.subshells import Subshells
from cellwall.session.records.checkpoint_files import CheckpointFiles, SessionRecord, explained
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind
from cellwall.workspace.files import Workspace
from cellwall_guest import linux


def return_spare_memory() -> None:
    """The supervisor's own. A sleeping kernel should cost little."""
    gc.collect()
    linux.return_free_memory()


class Saves:
    def __init__(
        self,
        session: Session,
        checkpoints: CheckpointFiles,
        workspace: Workspace,
        output_filter: OutputFilter,
        subshells: Subshells,
        answers: KnownAnswers,
        feed: EventFeed,
    ) -> None:
        self._session = session
        self._checkpoints = checkpoints
        self._workspace = workspace
        self._filter = output_filter
        self._subshells = subshells
        self._answers = answers
        self._feed = feed

    async def save(
        self, guest: Guest, name: str, kind: Kind, answers: Mapping[str, Any] = {}
    ) -> CheckpointManifest:
        """For use inside a move. It leaves the guest paused, unless it fails."""
        checkpoints = self._checkpoints
        await checkpoints.clear_disk_for(guest)
        async with self._workspace.turn:
            await self._workspace.follow()
            draft = await checkpoints.begin(guest, name, kind)
            try:
                await guest.pause()
                try:
                    await checkpoints.fill(draft, guest, self.record(guest, answers))
                    return await checkpoints.commit(draft)
                except Exception:
                    await guest.resume()
                    raise
            finally:
                checkpoints.close(draft)

    def record(self, guest: Guest, answers: Mapping[str, Any] = {}) -> SessionRecord:
        """What goes with a snapshot of the guest, which is paused."""
        state = self._session.state
        return SessionRecord(
            self._filter.save(),
            self._subshells.save(),
            list(guest.launch.mounts),
            dict(state.guest_limits),
            self._workspace.ledger.to_json(),
            asdict(state.lineage),
            dict(answers),
        )

    async def checkpoint(self, typed: str | None) -> CheckpointManifest:
        """`typed` is the name that the user gave. Without one it is named after the time, and expires."""
        name, kind = self._checkpoints.name_for(typed), Kind.AUTOMATIC if typed is None else Kind.NAMED
        async with self._session.moving(Move.SAVING):
            if (loss := self._session.state.loss) is not None:
                raise loss
            guest = await self._session.wake()
            with explained(
                f"Checkpoint {name!r} was not saved", "The kernel and earlier checkpoints are as they were"
            ):
                manifest = await self.save(guest, name, kind)
            await guest.resume()
        self._feed.emit("checkpoint", checkpoint=self._checkpoints.summary(manifest))
        return manifest

    async def hibernate(self, *, unless_wanted: bool = False) -> None:
        """The caller has made sure that no other request is open.

        With `unless_wanted`, a request that arrives while the snapshot is taken keeps the kernel awake.
        """
        if self._session.guest is None:
            return
        async with self._session.held():
            if (guest := self._session.guest) is None:
                return
            with self._session.announced(Move.HIBERNATING):
                await self._put_to_sleep(guest, unless_wanted)
        if self._session.state.sleep is not None:
            return_spare_memory()

    async def _put_to_sleep(self, guest: Guest, unless_wanted: bool) -> None:
        session, earlier_loss = self._session, self._session.state.loss
        asleep = SandboxError(ErrorCode.SANDBOX_DIED, "The kernel went to sleep.")
        if not session.state.used:
            # The template can give the same interpreter again, so there is nothing to save.
            return await session.retire(events.Released(), asleep)
        await session.collect(guest)
        with explained("The kernel was not put to sleep", "It is still awake, with its variables"):
            sleep = await self.save(guest, "asleep", Kind.SLEEP, await self._answers.ask(guest))
        if unless_wanted and session.is_wanted and session.guest is guest:
            self._checkpoints.discard(sleep)
            return await guest.resume()
        await session.retire(events.Slept(sleep, earlier_loss), asleep)
