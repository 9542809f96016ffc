"""Before a cell: shows a guest that has a layer of its own what the tree has now.

The tree is staged beneath the layer. What the layer has of its own must go wherever the tree has moved on.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cellwall.store.ledger import Entry, Ledger
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.carried.staging import Staging, blank_withheld
from cellwall.workspace.inbound.stops import Stop, Stops
from cellwall.workspace.inbound.tree import Found, Tree, version_of
from cellwall.workspace.rules.describing import name_some
from cellwall_guest.protocol import calls, paths

# Carries the staged files to a sandbox on another machine, before the agent is told of a change in them.
Mirror = Callable[[], Awaitable[None]]
STAND_IN = (
    "stand-in"  # A copy of the tree's file, put in the layer because the guest held the older one open.
)


class Layer:
    def __init__(self, tree: Tree, stops: Stops, ledger: Ledger, inputs: Path) -> None:
        """`inputs` is empty or a checkpoint's, and no guest has been started on it."""
        self.inputs = inputs
        self.notices: list[str] = []
        self._tree = tree
        self._stops = stops
        self._ledger = ledger
        self._workspace = Staging(tree, stops, self._folder, inputs)
        self._linked: Staging | None = None
        self.rules_changed()

    @property
    def _folder(self) -> str:
        return f"{paths.PROJECT}/{self._tree.me.folder}".rstrip("/")

    @property
    def top(self) -> str:
        """The folder of the tree at which the guest's paths begin."""
        return self._folder if self._ledger.layout.below is None else paths.PROJECT

    @property
    def stopped(self) -> list[Stop]:
        return [stop for each in (self._workspace, self._linked) if each for stop in each.stopped.values()]

    def rules_changed(self) -> None:
        """A file that is no longer shared must leave before a guest can run."""
        blank_withheld(self._tree, self.inputs)
        self._workspace.top = self._folder
        for each in filter(None, (self._workspace, self._linked)):
            each.forget()

    def _shadowed(self) -> set[str]:
        entries = self._ledger.entries.items()
        with self._tree.lock:
            self._tree.catch_up()
            own = ((f"{self.top}/{path}", entry) for path, entry in entries if entry.kind != STAND_IN)
            return {path for path, entry in own if self._is_current(path, entry, self._tree.find(path))}

    def _is_current(self, path: str, entry: Entry, found: Found | None) -> bool:
        is_stopped = found is not None and self._stops.against(path, found, is_read=False)
        return entry.version == version_of(found) and not is_stopped

    def stage(self) -> None:
        """For a guest that has not looked at its workspace yet."""
        self.notices += self._workspace.restage(self._workspace.outdated(), ()).notices

    async def show_workspace(self, agent: Agent, mirror: Mirror) -> None:
        staging, added, removed = self._workspace, list[str](), list[str]()
        if staging.is_stale():
            outdated = await asyncio.to_thread(lambda: staging.outdated(self._shadowed()))
            held = await agent.call(calls.ListHeld(outdated)) if outdated else []
            done = await asyncio.to_thread(staging.restage, outdated, held)
            added, removed, self.notices = done.added, done.removed, self.notices + done.notices
        await mirror()
        for path in sorted(staging.deferred):
            if staging.staged[path].kind != "folder":
                await self._stand_in(agent, mirror, path)
        if added or removed:
            await agent.call(calls.Reveal(added, removed, []))

    async def _stand_in(self, agent: Agent, mirror: Mirror, path: str) -> None:
        with self._tree.lock:
            version = version_of(self._tree.find(f"{self.top}/{path}"))
        if (entry := self._ledger.entries.get(path)) and (entry.kind != STAND_IN or entry.version == version):
            return
        self._ledger.entries[path] = Entry(STAND_IN, version)
        try:
            with self._workspace.offer(path) as source:
                await mirror()
                await agent.call(calls.StandIn(path, source))
        except (AgentError, OSError) as error:
            self.notices.append(f"{path!r} changed on the host. Close it to see that ({error}).")
        await mirror()

    async def link_shared(self, agent: Agent, mirror: Mirror) -> list[str]:
        """Stage the whole tree, for a guest that is shown more than its workspace. Gives changed folders."""
        if self._linked is None:
            (root := self.inputs / paths.LINKED).mkdir(mode=0o755, exist_ok=True)
            self._linked = Staging(self._tree, self._stops, "", root)
        linked, folders = self._linked, set[str]()
        if linked.is_stale():
            outdated = await asyncio.to_thread(lambda: linked.outdated(self._shadowed()))
            held = await agent.call(calls.Refresh(outdated, False)) if outdated else []
            done = await asyncio.to_thread(linked.restage, outdated, held)
            self.notices += done.notices
            self.tell_of_held([path for path in linked.deferred if linked.staged[path].kind == "file"])
            folders = {os.path.dirname(path) for path in (*done.added, *done.removed)}
        await mirror()
        return sorted(folders)

    def tell_of_held(self, held: list[str]) -> None:
        users, shadowed = self._tree.users, {f"{self.top}/{path}" for path in self._ledger.entries}
        if stale := [users.host_path(each) for each in held if users.admits(each) and each not in shadowed]:
            self.notices.append(
                f"Replaced or deleted on the host: {name_some(stale)}. The sandbox has the old version "
                "open, and sees the change only once that is closed."
            )

    async def give_way(self, agent: Agent) -> None:
        """Drop from the layer what is out of date, and what the user now has too."""
        entries = self._ledger.entries
        differing, spare = await asyncio.to_thread(self._sort) if entries else ([], [])
        folders = [path for path in differing if entries[path].kind.endswith("folder")]
        if folders:
            await self._reveal_folders(agent, folders)
        names = [path for path in differing if path not in folders]
        if agent.offers(calls.Shed.name):
            shed = await agent.call(calls.Shed([*names, *spare])) if names or spare else []
        elif shed := [*names, *(each for each in spare if entries[each].kind == STAND_IN)]:
            # An older guest would drop even a file that is open, so it is asked only when it must be.
            await agent.call(calls.Reveal([], [], shed))
        for path in shed:
            entries.pop(path, None)
        if gone := [path for path in folders if path in entries and entries[path].version == ()]:
            await agent.call(calls.Reveal([], gone, []))
        self.notices += [
            f"{path!r} changed on the host. Close it to see that." for path in names if path in entries
        ][:5]

    def _sort(self) -> tuple[list[str], list[str]]:
        differing, spare = [], []
        with self._tree.lock:
            self._tree.catch_up()
            for path, entry in self._ledger.entries.items():
                found = self._tree.find(in_tree := f"{self.top}/{path}")
                if entry.kind == "new-folder" or not self._is_current(in_tree, entry, found):
                    differing.append(path)
                elif path not in self._workspace.deferred and (
                    entry.kind == STAND_IN or (found and found.is_file and found.stamp)
                ):
                    spare.append(path)
        return differing, spare

    async def _reveal_folders(self, agent: Agent, folders: list[str]) -> None:
        """One that the guest made anew hides the tree's, which now has the same files."""
        with suppress(AgentError):
            await agent.call(calls.Reveal(folders, [], []))
        with self._tree.lock:
            for path in folders:
                self._ledger.entries[path] = Entry(
                    "folder", version_of(self._tree.find(f"{self.top}/{path}"))
                )
