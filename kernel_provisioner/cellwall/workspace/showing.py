"""Keeps a guest's mounts, and what it has cached of them, in step with the tree and the grants."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from cellwall.model.settings import Settings
from cellwall.store.ledger import Layout, Ledger
from cellwall.workspace.agent import AgentError, Running
from cellwall.workspace.carried.collector import file_time
from cellwall.workspace.carried.layer import Layer
from cellwall.workspace.inbound.file_system import Access
from cellwall.workspace.inbound.fuse import Fuse
from cellwall.workspace.inbound.mounting import Mounting
from cellwall.workspace.inbound.open_databases import OpenDatabases
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree
from cellwall.workspace.rules import databases
from cellwall_guest.protocol import calls

_OLD_GUEST = (
    "This interpreter comes from a checkpoint of an earlier release, which cannot be shown a project or a "
    "granted folder. Restart the kernel to get them."
)


class Showing:
    def __init__(
        self, settings: Settings, tree: Tree, access: Access, mounting: Mounting, ledger: Ledger, inputs: Path
    ) -> None:
        self.notices: list[str] = []
        self.layer = Layer(
            tree, access.stops, ledger, inputs
        )  # Only a guest that is not served has use for it.
        self.shown_at = 0  # By `file_time`, for such a guest.
        self._profile = settings.profile
        self._limits = settings.limits
        self._tree = tree
        self._access = access
        self._mounting = mounting
        self._ledger = ledger
        self._databases = OpenDatabases()
        self._sent: calls.Arrange | None = None
        self._has_new_rules = True
        self.rules_version = 0

    def rules_changed(self) -> None:
        self.rules_version += 1
        self._has_new_rules = True
        self.layer.rules_changed()

    def switch_to(self, layer: Layer, guest: Running) -> None:
        """To a checkpoint's guest, whose ledger has been loaded."""
        self.layer, self._sent = layer, None
        self._tree.mount_points = set(self._ledger.layout.mount_points)
        self.rules_changed()
        self.note_databases(guest)

    async def furnish(self, guest: Running) -> None:
        """For a new interpreter, which gets the packages of the one before it."""
        old, is_served = self._ledger.layout, guest.files is not None and guest.agent.offers(calls.Serve.name)
        packages = {"package_sets": old.package_sets[-1:], "requirements": old.requirements}
        self._ledger.load({"/": {"disk": self._limits.disk, "is_served": is_served, **packages}})
        self._sent, self._tree.mount_points = None, set()
        self.rules_changed()
        await self.show(guest, is_new=True)

    async def show(self, guest: Running, *, is_new: bool = False) -> None:
        layout = self._ledger.layout
        if self._tree.users.look_afresh():
            self.rules_changed()
        if layout.is_served:
            if self._has_new_rules:
                await self._arrange(guest, self._mounting.arrangement(layout, True), is_new)
        else:
            await self._carry_in(guest, layout, is_new)
        self._has_new_rules = False
        if (fuse := guest.files) is not None:
            await self._catch_up(guest, fuse)
        await self._resize(guest, layout)
        if is_new:  # Ignore files are read as folders are entered, and these two should not wait for that.
            self._tree.users.admits(IN_PROJECT + os.path.join(self._tree.me.folder, "any"))
        self.notices += self._mounting.notices()

    async def _arrange(self, guest: Running, wanted: calls.Arrange, is_new: bool) -> None:
        if wanted == self._sent:
            return
        layout, sent = self._ledger.layout, replace(wanted, is_new=is_new)
        self._tree.is_being_mounted = layout.is_served
        try:
            await guest.agent.call(calls.Serve(sent) if layout.is_served else sent)
        except AgentError as error:
            if layout.is_served and is_new and not (wanted.project or wanted.folders or wanted.files):
                raise
            self.notices.append(f"A shared folder could not be shown in the sandbox: {error}.")
        finally:
            self._tree.is_being_mounted = False
        # The agent moves the workspace before anything that can fail.
        self._sent, layout.is_live, layout.places = wanted, wanted.is_live, wanted.project
        layout.mount_points = sorted(self._tree.mount_points)
        if wanted.project:
            self._ledger.start_at(wanted.below)

    async def _carry_in(self, guest: Running, layout: Layout, is_new: bool) -> None:
        layer, agent = self.layer, guest.agent
        if layout.is_live is not None or self._mounting.wants_project or self._mounting.outside:
            if agent.offers(calls.Arrange.name):
                await self._share_by_layer(guest, layout, is_new)
            else:
                self.notices.append(_OLD_GUEST)
        if layout.below is None:
            await layer.show_workspace(agent, guest.mirror)
        await layer.give_way(agent)
        self.notices += layer.notices
        layer.notices, self.shown_at = [], file_time()

    async def _share_by_layer(self, guest: Running, layout: Layout, is_new: bool) -> None:
        """Only the guest of an earlier release's checkpoint has its layer over the live tree."""
        is_live = bool(layout.is_live)
        changed = [] if is_live else await self.layer.link_shared(guest.agent, guest.mirror)
        await self._arrange(guest, self._mounting.arrangement(layout, is_live), is_new)
        if is_live and guest.files is not None:
            with self._tree.lock:
                changed = [each.path for each in guest.files.files.astray_files()]
        if changed or is_live or self._has_new_rules:
            busy = await guest.agent.call(calls.Refresh(changed, is_live or self._has_new_rules))
            self.layer.tell_of_held([each for each in changed if each in busy and is_live])

    async def _catch_up(self, guest: Running, fuse: Fuse) -> None:
        if fuse.may_be_out_of_date and (wait := await asyncio.to_thread(fuse.out_of_date_for)) > 0:
            await asyncio.sleep(wait)
        if fuse.files.updaters:
            own = {IN_PROJECT + each for each in self._access.editor.changed.copy()}
            outdated = await asyncio.to_thread(self._databases.outdated_indexes, fuse.files)
            if indexes := [
                each
                for each in outdated
                if own.isdisjoint(databases.family_of(each[: -len(databases.INDEX)]))
            ]:
                await guest.agent.call(calls.Flush([], indexes))

    def note_databases(self, guest: Running | None) -> None:
        """They are as the guest knows them."""
        if guest is not None and guest.files is not None:
            self._databases.outdated_indexes(guest.files.files)

    async def flush(self, guest: Running) -> None:
        """Afterwards the host has all that was written, and knows which files are still open."""
        if (fuse := guest.files) is not None and fuse.files.writers and self._ledger.layout.is_served:
            mapped = [
                each.path for each in fuse.files.nodes.open.copy() if each.updaters and not each.is_orphan
            ]
            fuse.syncs = False
            try:
                await guest.agent.call(calls.Flush(mapped, []))
            finally:
                fuse.syncs = True

    async def _resize(self, guest: Running, layout: Layout) -> None:
        if (
            layout.disk in (None, self._limits.disk)
            or self._profile.backend == "microvm"
            or self._profile.root
        ):
            return
        self._tree.is_being_mounted = layout.is_served
        try:
            await guest.agent.call(calls.Resize(self._limits.disk), patience=None)
            layout.disk = self._limits.disk
        except AgentError as error:
            what = "The sandbox's /tmp and home folder" if layout.is_served else "The sandbox's files"
            why = (
                f"could not be given the new `disk`: {error}"
                if error.errno
                else f"get the new `disk` as soon as you {error}"
            )
            self.notices.append(f"{what} {why}.")
        finally:
            self._tree.is_being_mounted = False
