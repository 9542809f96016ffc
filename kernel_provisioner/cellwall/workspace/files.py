"""One sandbox's files, in and out: what the supervisor uses of this package."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall.model.grants import LIMIT, READ, WRITE, Forbidden, Wish, is_within
from cellwall.model.limit_subjects import subject_of
from cellwall.model.settings import Settings
from cellwall.store.artifacts import Artifact, Artifacts
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.images import sources_of
from cellwall.store.ledger import FILE_KINDS, STAND_IN, Layout, Ledger
from cellwall.store.notebooks import NotebookRegister
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.carried import bringing
from cellwall.workspace.carried.collector import Collector, Haul
from cellwall.workspace.carried.project_inputs import ProjectInputs
from cellwall.workspace.carried.reconciling import reconcile
from cellwall.workspace.carried.staging import Staging
from cellwall.workspace.carried.survey import stamp_of
from cellwall.workspace.claim import Claim, Whereabouts
from cellwall.workspace.inbound.editable import EditableSources
from cellwall.workspace.inbound.mounting import Shares
from cellwall.workspace.inbound.users_files import SharedTree
from cellwall.workspace.newer_versions import NewerVersions
from cellwall.workspace.outbound.exporter import Exporter
from cellwall.workspace.outbound.publisher import Collection as Collection
from cellwall.workspace.outbound.publisher import Publisher
from cellwall.workspace.outbound.write_back import WriteBack
from cellwall.workspace.rules.project import find_project, is_too_wide
from cellwall.workspace.rules.sharing import Rules
from cellwall_guest.protocol import calls


class Workspace:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        claim: Claim,
        inputs: Path,
        tree: SharedTree,
        restarted: bool,
        on_moved: Callable[[], None] = lambda: None,
    ) -> None:
        self.store = Artifacts(home)
        self.ledger = Ledger(home, claim.id)
        if restarted:
            self.ledger.take_over()
        register = NotebookRegister(home)
        self._whereabouts = Whereabouts(claim, register, self.ledger.moves)
        self.ledger.moves = self._whereabouts.moves
        self._exporter = Exporter(self.store, register, claim, settings.profile.outputs == "in_place")
        self.notices: list[str] = []  # For the user, with the next cell.
        self.wishes: list[Wish] = []  # What a grant could lift. The next cell asks for it.
        self.is_full = False
        self.before_sync: Callable[[], None] = lambda: None
        self.secret_files = [
            os.path.realpath(each["from_file"])
            for each in settings.profile.secrets.values()
            if "from_file" in each
        ]
        withheld = [*settings.policy.forbid, *(f"{READ}:{each}" for each in self.secret_files)]
        self.shares = Shares(tree, Forbidden(withheld), home.path.resolve())
        self.editable = EditableSources(sources_of(home, settings.profile.python, settings.profile.tools))
        self._on_moved = on_moved
        self._home = home
        self._settings = settings
        self._claim = claim
        self._granted: Sequence[Wish] = ()
        self._told: set[str] = set()
        self._mirror: bringing.Mirror | None = None
        # Cells in subshells run side by side, but their file steps must not.
        self.turn = asyncio.Lock()
        self._find_project()
        self.staging = self.staging_at(inputs)

    def _find_project(self) -> None:
        profile, policy, folder = self._settings.profile, self._settings.policy, self._claim.folder
        self.project = find_project(folder)
        if profile.project and folder.is_relative_to(profile.project):
            self.project = Path(profile.project)
        elif profile.project:
            self._tell_once(
                [f"`project` is {profile.project!r}, which does not hold the notebook, so it is not used."]
            )
        if profile.share == "project" and is_too_wide(str(self.project)):
            self._tell_once([f"{str(folder)!r} is too wide to be a project, so it is shared as a folder."])
        self.rules = Rules(folder, profile.share)
        forbidden, quota = Forbidden(policy.forbid), policy.storage_quota
        self._write_back = WriteBack(self._home, self.project, profile.writable, forbidden, quota)
        self._newer = NewerVersions(self._home, self.project, self._lacks)
        self._project_inputs = ProjectInputs(self.project, self.shares, self.ledger)
        self._share()

    def _share(self) -> None:
        granted = [each.subject for each in self._granted if each.kind == READ]
        granted += [str(self.project)] * (
            self._settings.profile.share == "project" and not is_too_wide(str(self.project))
        )
        self.shares_project = any(is_within(str(self.project), each) for each in granted)
        sources = [path for source in self.editable.sources for path in source.sealed]
        self.shares.configure(self.project, self._claim.folder, self.rules, granted, sources)
        self._write_back.granted = [each for each in self._granted if each.kind == WRITE]
        self._newer.look_again()

    def allow(self, granted: Sequence[Wish]) -> None:
        """These are all the grants in force. One that is gone ends at once; the guest is told at `sync`."""
        was_narrowed, self._granted = bool({*self._granted} - {*granted}), granted
        self._share()
        if was_narrowed:
            self.shares.withdraw_from(self.staging.root)

    @property
    def has_project(self) -> bool:
        """Whether the guest has the project at its own path, with the notebook's folder in it."""
        return self.ledger.layout.below is not None

    @property
    def _inputs(self) -> bringing.Inputs:
        return self._project_inputs if self.has_project else self.staging

    def is_shared(self, path: Path, is_folder: bool = False) -> bool:
        """By its name alone."""
        if (
            self.has_project
            or self.shares.wants_project
            or not path.is_relative_to(folder := self._claim.folder)
        ):
            is_shown = self.has_project or self.shares.wants_project or not path.is_relative_to(self.project)
            return is_shown and self.shares.tree.path_of(str(path), is_folder) is not None
        return path == folder or self.rules.shares(str(path.relative_to(folder)), is_folder)

    def _lacks(self, path: Path, sha256: str) -> bool:
        entry = self.ledger.entries.get(os.path.relpath(path, self._inputs.folder))
        return (
            self.is_shared(path)
            and not (entry and entry.sha256 == sha256)
            and (self.store.objects / sha256).exists()
        )

    async def follow(self, *, surely: bool = False) -> None:
        """Notice that the folder or the notebook has moved. The caller holds `turn`."""
        if surely or self._whereabouts.is_stale():
            await self._relocate(self._whereabouts.update)

    async def belong_to(self, notebook: str) -> None:
        """For a client that names the notebook only after the start."""
        async with self.turn:
            await self._relocate(lambda: self._whereabouts.belong_to(notebook))

    async def _relocate(self, find: Callable[[], None]) -> None:
        await asyncio.to_thread(find)
        if self.staging.folder != self._claim.folder:
            self._find_project()
            self.staging.folder, self.staging.rules = self._claim.folder, self.rules
        self._exporter.forget()
        self.ledger.moves = self._whereabouts.moves
        self.ledger.store()
        self._on_moved()

    def staging_at(self, inputs: Path) -> Staging:
        """`inputs` is empty or a checkpoint's, and no guest has been started on it."""
        self.shares.withdraw_from(inputs)
        return Staging(self._claim.folder, inputs, self.rules, self._home.path.resolve())

    async def switch_to(self, staging: Staging, ledger: dict[str, Any]) -> None:
        """Follow the guest to a checkpoint."""
        async with self.turn:
            old, self.staging = self.staging, staging
            staging.folder, staging.rules = self._claim.folder, self.rules
            self.ledger.load(ledger)
            self.shares.forget_guest()
            self._newer.look_again()
        await asyncio.to_thread(remove_tree, old.root)

    async def stage(self) -> None:
        """Share the folder with a sandbox that has not looked at it yet."""
        async with self.turn:
            await self.follow()
            if not self.shares.wants_project:
                applied = await asyncio.to_thread(lambda: self.staging.apply(self.staging.outdated(), ()))
                self._tell_once(applied.notices)

    async def furnish(self, agent: Agent, mirror: bringing.Mirror) -> None:
        """Give a new guest its shares, and the files of the one before it."""
        profile = self._settings.profile
        # The environment may have been sealed only since this kernel was claimed.
        if (
            found := EditableSources(sources_of(self._home, profile.python, profile.tools))
        ).sources != self.editable.sources:
            self.editable = found
            self._share()
        self.shares.forget_guest()
        await self.put_back(agent, mirror, Layout(disk=profile.disk))

    async def put_back(self, agent: Agent, mirror: bringing.Mirror, layout: Layout) -> None:
        """`layout` is that of the guest, in which no cell has run. The ledger may be another guest's."""
        old, self.ledger.layout = self.ledger.layout, layout
        layout.below, layout.package_sets, layout.requirements = (
            old.below,
            old.package_sets[-1:],
            old.requirements,
        )
        await self._show(agent, mirror, is_new=True)
        if missing := await bringing.put_back(agent, self.ledger, self.store):
            self.notices.append(f"These files could not be brought back: {bringing.name_some(missing)}.")
        self._write_back.note_look()

    async def _show(self, agent: Agent, mirror: bringing.Mirror, *, is_new: bool = False) -> None:
        below = await self.shares.show(agent, self.ledger.layout, self.staging.root, mirror, is_new)
        if below != self.ledger.layout.below:
            self.ledger.start_at(below)
            self.ledger.store()
        self._tell_once(self.shares.notices)
        self.shares.notices.clear()

    async def sync(self, agent: Agent, mirror: bringing.Mirror) -> None:
        async with self.turn:
            await self.follow()
            self.before_sync()
            self._mirror = mirror
            await self._sync(agent, mirror)
            await self._resize(agent)
            self._write_back.note_look()
        self._tell_once(self._write_back.notices)
        self._tell_of_newer(self._newer.unannounced(), self.notices)

    async def _sync(self, agent: Agent, mirror: bringing.Mirror) -> None:
        await self._show(agent, mirror)
        entries = self.ledger.entries
        if self.has_project:
            suspects = self._project_inputs.suspects()
        else:
            applied = await bringing.stage_changes(agent, self.staging, self.ledger, mirror)
            self._tell_once(applied.notices)
            if applied.notices and self.staging.is_partial and self.shares.tree.is_served:
                self.wishes.append(Wish(READ, str(self.project)))
            suspects = {path for path, entry in entries.items() if entry.host or entry.kind == STAND_IN}
            suspects |= entries.keys() & applied.added
            suspects -= {
                path for path in self.staging.deferred if path in entries and entries[path].same_as_host
            }
        if suspects:
            outcome = await reconcile(agent, self._inputs, self.ledger, self.store, suspects, self._was_saved)
            self.notices += outcome.notices()
            self._tell_once(
                [f"{path!r} changed on the host. Close it to see that." for path in outcome.held[:5]]
            )

    def _was_saved(self, host_file: Path, sha256: str) -> bool:
        saved = ((each.exported, each.sha256) for each in self.store.versions(self._claim.owner))
        return (str(host_file), sha256) in saved

    async def _resize(self, agent: Agent) -> None:
        profile, layout = self._settings.profile, self.ledger.layout
        if layout.disk in (None, profile.disk) or profile.backend == "microvm":
            return
        try:
            await agent.call(calls.Resize(profile.disk), patience=None)
            layout.disk = profile.disk
        except AgentError as error:
            why = (
                f"could not be given its new `disk`: {error}"
                if error.errno
                else f"gets its new `disk` as soon as you {error}"
            )
            self._tell_once([f"The sandbox {why}."])

    def _tell_once(self, notices: list[str]) -> None:
        self.notices += [notice for notice in dict.fromkeys(notices) if notice not in self._told]
        self._told.update(notices)

    def _tell_of_newer(self, paths: list[Path], notes: list[str]) -> None:
        if paths:
            notes += self._newer.sentences(paths)
            publisher = self._publisher()
            for path in paths:
                publisher.wish_to_write(path)
            self.wishes += publisher.wishes

    def newer_versions_named_in(self, code: str, error: str) -> list[str]:
        notes: list[str] = []
        self._tell_of_newer(self._newer.named_in(code, error), notes)
        return notes

    def _publisher(self) -> Publisher:
        exports, root = self._settings.profile.outputs != "none", self._inputs.folder
        return Publisher(
            self.store,
            self.ledger,
            self._claim,
            root,
            self._exporter,
            exports,
            self._write_back,
            self.is_shared,
        )

    async def collect(self, agent: Agent, cell: int | None = None, cell_id: str | None = None) -> Collection:
        limit, quota = self._settings.profile.artifact_limit, self._settings.policy.storage_quota
        async with self.turn:
            await self.follow()
            self.before_sync()
            haul = await Collector(
                agent, self._home, self._inputs, self.ledger, self._write_back, limit, quota
            ).run()
            self.is_full = haul.is_full
            if not (haul.files or haul.too_large):
                return Collection([], haul.notes())
            collection = await asyncio.to_thread(self._publish, haul, cell, cell_id)
            if self._mirror and any(each.same_as_host for each in self.ledger.entries.values()):
                await self._sync(agent, self._mirror)  # What the host now has leaves the sandbox's disk.
            return collection

    def _publish(self, haul: Haul, cell: int | None, cell_id: str | None) -> Collection:
        publisher = self._publisher()
        publisher.collection.notes += haul.notes()
        for file in haul.files:
            publisher.take(file, cell, cell_id)
        for path in haul.too_large:
            publisher.wish_to_write(publisher.root / path)
        if haul.too_large:
            needed = 1 << (max(haul.too_large.values()) - 1).bit_length()
            publisher.wishes.append(Wish(LIMIT, subject_of("artifact_limit", needed)))
        return self._finish(publisher)

    def _finish(self, publisher: Publisher) -> Collection:
        self.wishes += publisher.wishes
        self._newer.publish(publisher.unwritten)
        return publisher.finish()

    async def write_back_waiting(self) -> Collection:
        """After a new grant: what this kernel wrote before it, and what it was told to be newer."""

        def write() -> Collection:
            publisher = self._publisher()
            for path, entry in list(self.ledger.entries.items()):
                if entry.sha256 and not entry.same_as_host and self._write_back.covers(publisher.root / path):
                    publisher.take_late(publisher.root / path, entry.sha256, entry.base, entry)
            for target, version in self._newer.told.items():
                if self._write_back.covers(target) and str(target) not in publisher.unwritten:
                    base: Any = tuple(version.host) if version.host else None
                    if stamp_of(target) == base:
                        publisher.take_late(target, version.sha256, base, None)
            return self._finish(publisher)

        async with self.turn:
            return await asyncio.to_thread(write)

    def _uncollected(self) -> list[str]:
        entries = self.ledger.entries.items()
        return [path for path, entry in entries if entry.kind in FILE_KINDS and not entry.sha256]

    @property
    def has_uncollected(self) -> bool:
        return bool(self._uncollected())

    async def report_again(self, agent: Agent) -> None:
        with suppress(AgentError):
            await agent.call(calls.Forget(self._uncollected()))

    def save(self, wanted: str) -> Artifact:
        return self._publisher().export_again(wanted)
