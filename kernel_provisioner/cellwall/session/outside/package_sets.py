"""Keeps each guest shown its own packages and tools.

A set of them is a folder of links that never changes. An install makes another, so an undo finds the one of
its day.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.requirements import name_of
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.services.packages.selection import merged
from cellwall.session.core.session import Session
from cellwall.session.records.checkpoint_files import SessionRecord
from cellwall.store import packages
from cellwall.store.ledger import Ledger, layout_of
from cellwall.store.packages import Package
from cellwall_guest.protocol import calls, paths


class PackageSets:
    def __init__(self, starter: Starter, session: Session, ledger: Ledger, feed: EventFeed) -> None:
        self._home = starter.home
        self._starter = starter
        self._session = session
        self._ledger = ledger
        self._feed = feed
        self._turn = asyncio.Lock()
        self._unlogged: list[dict[str, Any]] = []
        self._known: dict[str, Package] = {}

    def opened(self, keys: Iterable[str]) -> list[Package]:
        return [each for key in keys if (each := packages.open_package(self._home, key))]

    @property
    def shown(self) -> list[Package]:
        keys = [key for each in self._ledger.layout.package_sets[-1:] for key in each]
        self._known |= {each.key: each for each in self.opened({*keys} - self._known.keys())}
        return [self._known[key] for key in keys if key in self._known]

    def note(self, wanted: list[str], added: list[Package]) -> None:
        if wheels := [each.summary() for each in added if each.origin != packages.TOOL]:
            self._unlogged.append({"requirements": wanted, "packages": wheels})

    async def log_installs(self, guest: Guest) -> None:
        """Not at once, since the audit log begins to listen only when the first interpreter is ready."""
        while self._unlogged:
            self._feed.emit("packages", **self._unlogged.pop(0))

    async def _link(self, keys: list[str]) -> None:
        self._starter.run.pin(*keys)
        packages.note_use(self._home, keys)
        await asyncio.to_thread(packages.link_set, self._home, keys, self._starter.package_sets)

    async def link_sets_of(self, record: SessionRecord) -> None:
        try:
            for keys in layout_of(record.ledger).package_sets:
                await self._link(keys)
        except FileNotFoundError:
            message = f"A package that it had installed is no longer in {self._home.packages}."
            raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message) from None

    async def _bring(self, guest: Guest, keys: list[str]) -> None:
        await self._link(keys)
        await guest.mirror()
        if guest is not self._session.guest:
            raise SandboxError(ErrorCode.SANDBOX_DIED, "The interpreter was replaced during the install.")

    async def add(self, guest: Guest, added: list[Package], wanted: list[str]) -> None:
        """`wanted` are the requirements that they meet."""
        async with self._turn:
            added = [each for each in added if each not in self.shown]
            await self._bring(guest, keys := [each.key for each in merged(self.shown, added)])
            # Noted first, since a snapshot may be taken before the answer comes.
            layout = self._ledger.layout
            layout.package_sets = [*(each for each in layout.package_sets if each != keys), keys]
            layout.requirements = list(
                {name_of(each): each for each in (*layout.requirements, *wanted)}.values()
            )
            self._ledger.store()
            self.note(wanted, added)
            await guest.agent.call(calls.ShowPackages(packages.set_name(keys)))

    async def lend(self, guest: Guest, keys: list[str]) -> str:
        """To a build alone. Gives where the guest finds them."""
        await self._bring(guest, keys)
        layout = self._ledger.layout
        if keys not in layout.package_sets:
            layout.package_sets = [keys, *(layout.package_sets or [[]])]
            self._ledger.store()
        await guest.agent.call(calls.MountSets())
        return f"{paths.SETS}/{packages.set_name(keys)}"
