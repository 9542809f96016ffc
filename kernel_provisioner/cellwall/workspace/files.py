"""One sandbox's files, in and out: what the supervisor uses of this package."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellwall.model.grants import READ, Grant, Wish, is_within
from cellwall.model.mailbox import Mailbox
from cellwall.model.rules import Restrictions, rules_of
from cellwall.model.secrets import without_values
from cellwall.model.settings import Settings
from cellwall.store import legacy
from cellwall.store.changes.log import Author
from cellwall.store.checkpoints.manifests import CheckpointFolder
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.images import key_of, sources_of
from cellwall.store.ledger import Entry, Ledger, layout_of
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.store.quota import UNDO
from cellwall.workspace import sets
from cellwall.workspace.agent import Running
from cellwall.workspace.carried.collector import Collector
from cellwall.workspace.carried.layer import Layer
from cellwall.workspace.carried.report import MOST_IN_A_REPORT
from cellwall.workspace.carried.staging import link_tree
from cellwall.workspace.claim import Claim, Whereabouts
from cellwall.workspace.earlier.moving import Moving
from cellwall.workspace.inbound.editable import EditableSources
from cellwall.workspace.inbound.editing import Editor
from cellwall.workspace.inbound.file_system import Access, Source
from cellwall.workspace.inbound.mounting import Mounting
from cellwall.workspace.inbound.opened import Opened
from cellwall.workspace.inbound.room import Room
from cellwall.workspace.inbound.stops import Stops
from cellwall.workspace.inbound.withheld import Withheld
from cellwall.workspace.legacy import versions_in_layer
from cellwall.workspace.outbound.collecting import Collection as Collection
from cellwall.workspace.outbound.collecting import Notes
from cellwall.workspace.outbound.home_files import fetch_from_home
from cellwall.workspace.recorded.files import RecordedFiles
from cellwall.workspace.rules import kinds, sought
from cellwall.workspace.rules.describing import name_some
from cellwall.workspace.rules.project import find_project, is_too_wide
from cellwall.workspace.rules.sharing import Rules
from cellwall.workspace.settling import Settling
from cellwall.workspace.showing import Showing
from cellwall_guest.protocol import calls, paths


class Workspace:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        claim: Claim,
        inputs: Path,
        source: Source,
        ledger: Ledger,
        mailbox: Mailbox,
        *,
        is_undoable: bool = False,
        on_moved: Callable[[], None] = lambda: None,
    ) -> None:
        profile, self.tree = settings.profile, source.tree
        self.ledger = ledger
        self._whereabouts = Whereabouts(claim, NotebookRegister(home), self.ledger.moves)
        self.ledger.moves = self._whereabouts.moves
        self._mailbox = mailbox
        self.secret_files = [
            os.path.realpath(each["from_file"]) for each in profile.secrets.values() if "from_file" in each
        ]
        withheld = [*settings.policy.rules, *rules_of(f"{READ}:{each}" for each in self.secret_files)]
        self.mounting = Mounting(self.tree, Restrictions(withheld), home.path.resolve())
        self.python = profile.interpreter
        self.editable = EditableSources(sources_of(home, self.python, profile.tools))
        self._environment: str | None = None  # The file that it comes from.
        self._is_building = False
        self._on_moved = on_moved
        self._home = home
        self._settings = settings
        self._claim = claim
        self._source = source
        self._grants: Sequence[Grant] = ()
        self._denied: Sequence[Wish] = ()
        self.has_unshown_grants = False
        self._cells = 0
        # Cells in subshells run side by side, but their file steps must not.
        self.turn = asyncio.Lock()
        self.room = Room(home, settings, claim.is_kernel and not settings.sets_disk, self._disk_used)
        self.stops = Stops(self.tree)
        self.withheld = Withheld(self.tree)
        self._editor = Editor(self.tree, self.room, self.stops)
        self.opened = Opened(self.tree)
        self._access = Access(self._editor, self.room, self.stops, self.withheld, self.opened)
        self.settling = Settling(home, settings, claim, self.tree, self._access)
        self._find_project()
        self.showing = Showing(settings, self.tree, self._access, self.mounting, self.ledger, inputs)
        self.moving = Moving(self.tree, self._editor, inputs.parent / UNDO, self.has_own_set, is_undoable)
        self.recorded = RecordedFiles(self.tree, source.trace, self._access, claim)
        self._editor.before_change = [self.moving.footprint.note, source.trace.before_change]
        self.room.make_way = self.moving.footprint.give_way
        if ledger.collected:
            self.moving.take_in(self.moving.from_old_ledger(ledger.collected, self.has_project))
        source.access = self._access

    def _find_project(self) -> None:
        profile, folder = self._settings.profile, self._claim.folder
        self.project = find_project(folder)
        if profile.project and folder.is_relative_to(profile.project):
            self.project = Path(profile.project)
        elif profile.project:
            self._mailbox.tell_once(
                f"`project` is {profile.project!r}, which does not hold the notebook, so it is not used."
            )
        if profile.share == "project" and is_too_wide(str(self.project)):
            self._mailbox.tell_once(
                f"{str(folder)!r} is too wide to be a project, so it is shared as a folder."
            )
        self.rules = Rules(folder, profile.share)
        self._mailbox.tell_once(*self.rules.notices)
        with self.tree.lock:
            sets.open_sets(self._home, self._source, self._claim, self.project, self.rules, self._below)
            self._begin_cell()
            self._share()

    @property
    def folder(self) -> Path:
        return self._claim.folder

    @property
    def _below(self) -> str:
        return str(self._claim.folder)[len(str(self.project)) :].lstrip("/")

    @property
    def has_own_set(self) -> bool:
        return sets.has_own_set(self._claim, self.rules)

    @property
    def has_project(self) -> bool:
        """Whether the guest has the project at its own path, with the notebook's folder in it."""
        return self.ledger.layout.below is not None

    def _share(self) -> None:
        reads = [each for each in self._grants if each.kind == READ]
        granted = [each.subject for each in reads if not each.is_active]
        if self._settings.profile.share == "project" and not is_too_wide(str(self.project)):
            granted.append(str(self.project))
        self.shares_project = any(is_within(str(self.project), each) for each in granted)
        sources = [path for source in self.editable.sources for path in source.sealed]
        denied = [each.subject for each in self._denied if each.kind == READ and not each.is_active]
        profile, folder = self._settings.profile, self._claim.folder
        is_at_home = (self._claim.is_kernel or profile.ask) and not self.rules.nothing
        self.withheld.is_on = profile.ask and not self.rules.nothing
        self.mounting.configure(
            self.project, folder, self.rules, granted, sources, denied=denied, is_at_home=is_at_home
        )
        self.stops.trusted = {each.subject for each in reads if each.is_active} | {
            *filter(None, [self._environment])
        }
        self.settling.allow(self._grants)

    def use_environment(self, python: str, file: str) -> None:
        """The project's own. What its build has left pending is a part of it, for every notebook."""
        self.python, self._environment = python, str(self.project / file)
        self._share()

    @contextmanager
    def building(self, *, is_untouched: bool) -> Iterator[bool]:
        """Gives whether other kernels may have the result.

        They may not if it could hold what only this kernel has, or if a cell could have had a say in it.
        """
        assert self.tree.shared is not None
        with self.tree.lock:
            self.tree.catch_up()
            log = self.tree.shared.log
            has_cells_code = any(
                log.authors[change.by].notebook != self._environment and kinds.why_active(path)
                for path, change in log.changes.items()
            )
        self._is_building = is_untouched and not (self.tree.me.reach or has_cells_code)
        try:
            yield self._is_building
        finally:
            self._is_building = False
            self._begin_cell()

    def allow(self, grants: Sequence[Grant], denied: Sequence[Wish]) -> None:
        """Share and apply by these grants. One that is gone ends at once; the guest is told at `sync`."""
        self._denied, self.has_unshown_grants = denied, True
        self._grants = [replace(each, kind=part.kind) for each in grants for part in each.wish.parts]
        before = set(self.tree.users.branches)
        self._share()
        if self._cells and self.ledger.layout.is_served:
            self.tree.users.unmounted |= self.tree.users.branches.keys() - before
        self.showing.rules_changed()

    def is_shared(self, path: Path, is_folder: bool = False) -> bool:
        """By its name alone."""
        is_shown = self.has_project or self.mounting.wants_project
        if is_shown or not path.is_relative_to(folder := self._claim.folder):
            is_shown = is_shown or not path.is_relative_to(self.project)
            return is_shown and self.tree.users.path_of(str(path), is_folder) is not None
        return path == folder or self.rules.shares(str(path.relative_to(folder)), is_folder)

    def wish_for(self, name: str, *, is_listed: bool = False) -> Wish | None:
        """For a path that a program in the guest did not find, or listed."""
        path = sought.host_path(name, self._claim.folder, self._settings.profile.mounts)
        if path is None:
            return None
        if self.rules.nothing and is_within(path, project := str(self.project)):
            return None if self.project == self._claim.folder or is_too_wide(project) else Wish(READ, project)
        # Until a guest is shown the project, a path that was built from /workspace/.. starts at its root.
        first = self.project / name.lstrip("/").partition("/")[0]
        if not self.has_project and self._below and name.startswith("/") and os.path.lexists(first):
            path = path if self.rules.nothing else os.path.normpath(f"{self.project}/{path}")
        for top, branch in reversed(list(self.tree.users.branches.items())):
            below = branch.path_of(path)
            if below is not None and (top == paths.PROJECT or branch.reaches(below)):
                return self.withheld.wish_at(f"{top}/{below}".rstrip("/"), is_listed=is_listed)
        subject = None if is_listed else sought.subject_outside(path, self.project, self.is_shared)
        return Wish(READ, subject) if subject else None

    def has_pending(self, host_path: str) -> bool:
        """At it or beneath it. Needs no lock, and so may be a moment behind."""
        assert self.tree.shared is not None
        below, log = host_path[len(str(self.project)) :].lstrip("/"), self.tree.shared.log
        return below in log.changes or below in log.names

    def _disk_used(self) -> int:
        logs = [each.log for each in (self.tree.shared, self.tree.caches) if each is not None]
        open_files = sum(each.unrecorded_size() for each in self._source.systems)
        return open_files + sum(log.bytes_of[self._claim.id] for log in logs)

    @property
    def file_count(self) -> int:
        """Of this sandbox's pending files and folders, unless the guest counts them among its own."""
        logs = [each.log for each in (self.tree.shared, self.tree.caches) if each is not None]
        return sum(log.files_of[self._claim.id] for log in logs) if self.ledger.layout.is_served else 0

    # As the folder and the notebook move.

    async def follow(self, *, surely: bool = False) -> None:
        """Notice that the folder or the notebook has moved. The caller holds `turn`."""
        if surely or self._whereabouts.is_stale():
            await self._relocate(self._whereabouts.update)

    async def look_for_moves(self) -> None:
        async with self.turn:
            await self.follow()

    async def belong_to(self, notebook: str) -> None:
        """For a client that names the notebook only after the start."""
        async with self.turn:
            await self._relocate(lambda: self._whereabouts.belong_to(notebook))

    async def _relocate(self, find: Callable[[], None]) -> None:
        before = self._claim.folder
        await asyncio.to_thread(find)
        if before != self._claim.folder:
            await asyncio.to_thread(self._find_project)
            self.showing.rules_changed()
        self._begin_cell(self.tree.me.cell, self.tree.me.cell_id)
        self.settling.collecting.exporter.forget()
        self.ledger.moves = self._whereabouts.moves
        self.ledger.store()
        self._on_moved()

    def leave_for(self, successor: str) -> None:
        """For a client that restarts a kernel under a new id. Both can work out the name `successor`."""
        self.ledger.leave_for(successor)
        sets.leave_own_set(self._home, self._claim.id, successor)

    def inherit(self, successor: str, since: float) -> None:
        assert self.tree.shared is not None
        if (entries := self.ledger.inherit(successor, since)) is not None:
            old, layout = layout_of(entries), self.ledger.layout
            layout.package_sets, layout.requirements = old.package_sets[-1:], old.requirements
            sets.inherit_own_set(self._home, self.tree.shared, successor)
            if collected := legacy.collected(entries):
                self.moving.take_in(self.moving.from_old_ledger(collected, old.below is not None))
        Ledger(self._home, successor).erase()

    # Before and after a cell.

    def _begin_cell(self, count: int | None = None, cell_id: str | None = None) -> None:
        claim, profile = self._claim, self._settings.profile
        given = profile.mounts, profile.env, without_values(profile.secrets)
        reach = key_of(*given) if any(given) else ""
        self._editor.begin_cell(
            Author(
                claim.owner,
                (self._environment if self._is_building else claim.notebook) or "",
                self._below,
                claim.id,
                reach,
                count,
                cell_id,
            )
        )

    @contextmanager
    def cell(self, count: int | None, cell_id: str | None) -> Iterator[None]:
        """What is changed meanwhile is this cell's."""
        self._cells += 1
        self._begin_cell(count, cell_id)
        try:
            yield
        finally:
            self._cells -= 1
            if not self._cells:
                self._begin_cell()

    async def furnish(self, guest: Running) -> None:
        """Give a new guest its files."""
        profile = self._settings.profile
        # The environment may have been sealed only since this kernel was claimed.
        found = EditableSources(sources_of(self._home, self.python, profile.tools))
        if found.sources != self.editable.sources:
            self.editable = found
            self._share()
        async with self.turn:
            await self.follow()
            self.stops.release_all_but(())
            await self.showing.furnish(guest)

    async def sync(self, guest: Running) -> None:
        async with self.turn:
            self.has_unshown_grants, self.tree.users.unmounted = False, set()
            await self.showing.show(guest)
        notices, self.showing.notices = self.showing.notices, []
        self._mailbox.tell_once(*notices, *self.settling.granted.notices)
        for stop in self.showing.layer.stopped[:5]:
            self._mailbox.tell(f"{stop.why}, so it cannot be opened. {stop.advice}")
            self._mailbox.wish(stop.wish)

    def has_news(self, guest: Running) -> bool:
        """Whether there is something to collect, whatever the guest says."""
        files = guest.files.files if guest.files else None
        return self.settling.has_work or bool(files and (files.written or files.updaters))

    async def collect(self, guest: Running | None, *, asks: bool = True) -> Collection:
        """With no guest, files that were open stay unfinished. Without `asks`, its own disk is as it was."""
        async with self.turn:
            collection, files = Collection(), guest.files.files if guest and guest.files else None
            if guest is not None:
                await self.showing.flush(guest)
                collection = await self._ask(guest) if asks else collection
            if self.settling.has_work or (files and files.written):
                settled = await asyncio.to_thread(self._settle, guest)
                settled.extend(collection)
                collection = settled
                if guest is not None and not self.ledger.layout.is_served and self.settling.granted:
                    await self.showing.show(guest)  # What the user now has leaves the sandbox's disk.
            if not self._cells:
                self._begin_cell()
        self._mailbox.wish(*self.settling.wishes)
        self.settling.wishes = []
        return collection

    def _settle(self, guest: Running | None) -> Collection:
        with self.tree.lock:
            collection = self.settling.settle(guest.files.files if guest and guest.files else None)
            self.moving.footprint.close_stretch()
            self.showing.note_databases(guest)
        return collection

    async def _ask(self, guest: Running) -> Collection:
        """For what is on the guest's own disk."""
        report, notes = await guest.agent.call(calls.ListChanges(MOST_IN_A_REPORT)), Notes()
        self.room.is_full |= bool(report.is_full)
        collection = Collection()
        if report.home and not self.settling.is_repeating:
            limits = self._settings.limits.artifact_limit, self._settings.policy.storage_quota
            kept = await fetch_from_home(guest.agent, self._home, report.home, self.tree.me, limits, notes)
            collection = await asyncio.to_thread(self.settling.collecting.publish_from_home, kept, notes)
        if report.entries and not self.ledger.layout.is_served:
            top, shown_at = self.showing.layer.top, self.showing.shown_at
            collection.notes += await Collector(
                guest.agent, self.tree, self._access, self.ledger, top, shown_at
            ).run(report)
        if scratch := (report.scratch or [])[:20]:
            collection.notes.append(
                f"{name_some(scratch)} stay{'s' if len(scratch) == 1 else ''} inside the sandbox, "
                "as all of /tmp does. To get a file, write or move it to the working folder."
            )
        return collection

    def note_loss(self) -> None:
        self.stops.release_all_but(())

    async def apply_granted(self) -> Collection:
        """After a new grant, or an undo. A cell that is running keeps its own files for its end."""
        async with self.turn:
            return await asyncio.to_thread(self.settling.catch_up)

    # With snapshots.

    async def prepare_snapshot(self, guest: Running, folder: CheckpointFolder) -> None:
        await self.showing.flush(guest)
        await asyncio.to_thread(link_tree, self.showing.layer.inputs, folder.inputs)
        await self.moving.prepare(guest, folder)

    @asynccontextmanager
    async def going_to(
        self,
        old: Running | None,
        folder: CheckpointFolder,
        ledger: Mapping[str, Any],
        mark: str | None,
        inputs: Path,
        *,
        has_files: bool = False,
    ) -> AsyncIterator[tuple[Layer, list[str]]]:
        """A guest can be started from the checkpoint in this block. Also gives what an undo leaves alone."""
        self.tree.mount_points = {*self.tree.mount_points, *layout_of(ledger).mount_points}
        try:
            async with self.turn, self.moving.going_to(old, folder, ledger, mark, has_files) as left_alone:
                await asyncio.to_thread(link_tree, folder.inputs, inputs)
                yield await asyncio.to_thread(Layer, self.tree, self.stops, self.ledger, inputs), left_alone
        except BaseException:
            remove_tree(inputs)
            raise

    async def return_to_blank(self, ledger: Mapping[str, Any], mark: str) -> list[str]:
        """With no guest. Gives the paths that stay as they are."""
        async with self.turn, self.moving.going_to(None, None, ledger, mark) as left_alone:
            self.ledger.load(ledger)
        return left_alone

    async def take_back(self, mark: str, paths: Iterable[str]) -> None:
        """What cells have done to these paths since that mark."""
        async with self.turn:
            await asyncio.to_thread(self.moving.take_back, mark, paths)

    async def switch_to(self, guest: Running, layer: Layer, ledger: Mapping[str, Any]) -> None:
        """Follow the guest to a checkpoint."""
        async with self.turn:
            old = self.showing.layer.inputs
            self.ledger.load(ledger)
            self.showing.switch_to(layer, guest)
            self.stops.release_all_but(())
            if collected := legacy.collected(ledger):
                await asyncio.to_thread(self._recognise, collected)
                if uncollected := [path for path, each in collected.items() if each.is_uncollected]:
                    await guest.agent.call(calls.Forget(uncollected))
        await asyncio.to_thread(remove_tree, old)

    def _recognise(self, collected: Mapping[str, legacy.Collected]) -> None:
        with self.tree.lock:
            versions = versions_in_layer(self.tree, self.showing.layer.top, collected)
        self.ledger.entries = {
            path: Entry(collected[path].kind, version) for path, version in versions.items()
        }
