"""Puts a kernel to sleep in the middle of a cell that waits for a person.

To the rest of the session a nap is one long pause. The guest stays the same object, with its open requests
and substreams, and only its sandbox is ended and later started again. The session's lock is held throughout.

A kernel stays awake while it is held at its memory limit and, on processors other than x86-64, while it waits
for a shared file.
"""

import asyncio
from contextlib import suppress

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.sandbox.guest import Guest
from cellwall.session.core.activity import Activity
from cellwall.session.core.held_look_up import HeldLookUp
from cellwall.session.core.session import Session
from cellwall.session.moves.saves import Saves, return_spare_memory
from cellwall.session.records.checkpoint_files import CheckpointFiles, explained
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind
from cellwall_guest.protocol import calls

_LOOK_EVERY = 0.05


class Naps:
    def __init__(
        self,
        session: Session,
        saves: Saves,
        checkpoints: CheckpointFiles,
        activity: Activity,
        look_up: HeldLookUp,
        feed: EventFeed,
    ) -> None:
        self._session = session
        self._saves = saves
        self._checkpoints = checkpoints
        self._activity = activity
        self._look_up = look_up
        self._feed = feed

    async def take(self) -> None:
        """Returns when the kernel is awake again."""
        async with self._session.held():
            guest = self._session.guest
            if guest is None or self._is_wanted(guest) or not guest.agent.offers(calls.Retry.name):
                return
            async with self._look_up.taken_back(guest) as is_free:
                if is_free:
                    with explained("The kernel was not put to sleep", "It is still awake, and waiting"):
                        nap = await self._saves.save(guest, "asleep", Kind.NAP)
                    try:
                        await self._sleep(guest, nap)
                    finally:
                        self._checkpoints.discard(nap)

    def _is_wanted(self, guest: Guest) -> bool:
        is_called = self._session.is_awaited or guest.link.has_held_messages
        return is_called or guest.is_ending or not self._activity.only_waits

    async def _sleep(self, guest: Guest, nap: CheckpointManifest) -> None:
        if self._is_wanted(guest):
            return await guest.resume()
        await guest.leave()
        self._feed.emit("state", state="hibernated", move=None)
        return_spare_memory()
        while not self._is_wanted(guest):
            await asyncio.sleep(_LOOK_EVERY)
        try:
            await self._session.bring_back(guest, nap)
        except Exception as error:
            with suppress(SandboxError):
                await guest.lose(ErrorCode.SANDBOX_DIED, f"The kernel could not be woken ({error})")
        else:
            self._feed.emit("state", state=self._session.state.status, move=None)
