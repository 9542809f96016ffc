"""Installs packages into a session: asks for leave, has them fetched, and keeps each guest shown its own.

A set of packages is a folder of links that never changes. An install makes another, so an undo finds the
one of its day.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.grants import PACKAGE, Forbidden, Wish
from cellwall.model.requirements import name_of, parse
from cellwall.model.units import format_size
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.sealing.installer import install_command
from cellwall.services.packages.arguments import Wanted
from cellwall.services.packages.environment import Sealed
from cellwall.services.packages.job import Job, fetch
from cellwall.services.packages.selection import is_present, merged, needed_for
from cellwall.session.core.session import Session
from cellwall.session.grants.grants import Grants
from cellwall.session.records.checkpoint_files import SessionRecord
from cellwall.store import packages
from cellwall.store.images import current_image
from cellwall.store.ledger import layout_of
from cellwall.store.notebooks.projects import PinnedPackages
from cellwall.store.packages import Package
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.project import is_too_wide
from cellwall_guest.protocol import calls


class NeedsLeave(SandboxError):
    wish: Wish


class Packages:
    def __init__(
        self, starter: Starter, session: Session, grants: Grants, workspace: Workspace, feed: EventFeed
    ) -> None:
        self._home, self._settings = starter.home, starter.settings
        self._starter = starter
        self._session = session
        self._grants = grants
        self._workspace = workspace
        self._feed = feed
        self._turn = asyncio.Lock()
        self._unlogged: list[dict[str, Any]] = []

    def _opened(self, keys: Iterable[str]) -> list[Package]:
        return [each for key in keys if (each := packages.open_package(self._home, key))]

    @property
    def installed(self) -> list[Package]:
        return self._opened(key for keys in self._workspace.ledger.layout.package_sets[-1:] for key in keys)

    @property
    def _pins(self) -> PinnedPackages:
        """The notebook's folder may have been a project of its own."""
        inner = PinnedPackages(self._home, str(self._workspace.folder))
        return inner if inner.all() else PinnedPackages(self._home, str(self._workspace.project))

    def _is_allowed(self, requirement: str, *, remembered: bool = False) -> bool:
        is_forbidden = Forbidden(self._settings.policy.forbid).rule_against(PACKAGE, requirement)
        return not is_forbidden and self._grants.allowing(requirement, remembered=remembered) is not None

    def _for_a_new_interpreter(self) -> tuple[list[str], list[Package]]:
        """The project's, and those that this kernel had, as far as they are still allowed."""
        own = list(filter(self._is_allowed, self._workspace.ledger.layout.requirements))
        pins = {
            each: keys for each, keys in self._pins.all().items() if self._is_allowed(each, remembered=True)
        }
        chosen = merged(*map(self._opened, pins.values()), needed_for(own, self.installed))
        forbidden = Forbidden(self._settings.policy.forbid)
        chosen = [each for each in chosen if not forbidden.rule_against(PACKAGE, each.name)]
        return list({name_of(each): each for each in (*pins, *own)}.values()), chosen

    def replace_sealed_ones(self) -> bool:
        """If so, a template that preloads would have imported the sealed version already."""
        profile = self._settings.profile
        if profile.preload != [] and (chosen := self._for_a_new_interpreter()[1]):
            image = current_image(self._home, profile.python, profile.tools, "/")
            return image is None or bool({each.name for each in chosen} & {*map(name_of, image.packages)})
        return False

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

    async def furnish(self, guest: Guest) -> None:
        layout = self._workspace.ledger.layout
        wanted, chosen = self._for_a_new_interpreter()
        layout.package_sets, layout.requirements = [], []
        if not wanted:
            return
        sealed = self.sealed(guest)
        chosen = [each for each in chosen if each.python == sealed.release]
        versions = sealed.versions | {each.name: each.version for each in chosen}
        if gone := [each for each in wanted if name_of(each) not in versions]:
            self._session.mailbox.tell(
                f"Some packages are no longer on the host for this Python. Run: %pip install {' '.join(gone)}"
            )
        if chosen:
            await self._show(guest, chosen, wanted)

    def sealed(self, guest: Guest) -> Sealed:
        return Sealed.of(self._home, guest.launch.origin.image, self._settings.profile)

    async def _show(self, guest: Guest, chosen: list[Package], wanted: list[str]) -> None:
        added = [each for each in chosen if each not in self.installed]
        await self._link(keys := [each.key for each in chosen])
        await guest.mirror()
        if guest is not self._session.guest:
            raise SandboxError(ErrorCode.SANDBOX_DIED, "The interpreter was replaced during the install.")
        # Noted first, since a snapshot may be taken before the answer comes.
        layout = self._workspace.ledger.layout
        layout.package_sets = [*(each for each in layout.package_sets if each != keys), keys]
        layout.requirements = list({name_of(each): each for each in (*layout.requirements, *wanted)}.values())
        self._workspace.ledger.store()
        self._unlogged.append({"requirements": wanted, "packages": [each.summary() for each in added]})
        await guest.agent.call(calls.ShowPackages(packages.set_name(keys)))

    async def install(self, guest: Guest, wanted: Wanted, say: Callable[[str], None]) -> list[Package]:
        """Gives those that were added. Raises SandboxError: NeedsLeave, if a person could allow it."""
        guest.agent.require(calls.ShowPackages(""))
        async with self._turn:
            self._grants.refresh()
            sealed, before = self.sealed(guest), self.installed
            versions = sealed.versions | {each.name: each.version for each in before}
            lacking = [
                each for each in wanted.requirements if wanted.upgrade or not is_present(each, versions)
            ]
            self._check_leave(lacking)
            keys = await fetch(self._home, self._job(wanted, lacking, sealed, before), say) if lacking else []
            self._check_leave(lacking)
            if added := self._opened(keys):
                await self._show(guest, merged(before, added), lacking)
                await self.log_installs(guest)
                listed = ", ".join(f"{each.name} {each.version} ({format_size(each.size)})" for each in added)
                say(f"Installed {listed}.")
            else:
                say(f"Already installed: {', '.join(wanted.requirements) or 'all that applies here'}.")
            self._remember(wanted.requirements, added)
            return added

    def _check_leave(self, lacking: list[str]) -> None:
        if not (refused := [each for each in lacking if not self._is_allowed(each)]):
            return
        wish, profile = Wish(PACKAGE, " ".join(refused)), self._settings.profile
        if why := self._grants.why_refused(wish):
            raise SandboxError(ErrorCode.NOT_ALLOWED, f"{', '.join(refused)} cannot be installed: {why}.")
        how = "A person must allow that first" if profile.ask else "The `packages` setting does not list that"
        error = NeedsLeave(
            ErrorCode.NOT_ALLOWED,
            f"Nothing was installed. This sandbox has no network, so the host would have to fetch "
            f"{', '.join(refused)}. {how}. Other ways are the `wheelhouse` setting, and "
            f"`{install_command(profile.python)} PACKAGE` on the host.",
        )
        error.wish = wish
        raise error

    def _job(self, wanted: Wanted, lacking: list[str], sealed: Sealed, before: list[Package]) -> Job:
        allowed = (parse(each) for each in filter(None, map(self._grants.allowing, lacking)))
        project, policy = str(self._workspace.project), self._settings.policy
        return Job(
            requirements=lacking,
            # Those that are met already must stay so.
            bounds=[
                f"{each.name}{each.specifier}"
                for each in (*allowed, *map(parse, wanted.requirements))
                if each.specifier
            ],
            upgrade=wanted.upgrade,
            python=self._settings.profile.python,
            release=sealed.release,
            sites=sealed.sites,
            sealed=sealed.versions,
            added=[each.key for each in before],
            project=None if is_too_wide(project) else project,
            forbid=policy.forbid,
            quota=policy.storage_quota,
        )

    def _remember(self, asked: list[str], added: list[Package]) -> None:
        """Another pin that shares a new dependency is brought up to date, so that both agree on it."""
        known, installed, pins = self._pins.all(), self.installed, {}
        latest = {name_of(each): each for each in (*known, *asked)}.values()
        allowed = [each for each in latest if self._is_allowed(each, remembered=True)]
        for requirement in allowed:
            needed = needed_for([requirement], installed)
            if needed and (requirement in asked or any(each in added for each in needed)):
                pins[requirement] = [each.key for each in needed]
        # A sandbox that shares nothing does not hear of the project's grants, so it cannot judge them.
        dropped = set() if self._workspace.rules.nothing else known.keys() - {*allowed}
        if dropped or any(known.get(each) != keys for each, keys in pins.items()):
            with suppress(OSError):
                self._pins.replace(pins, dropped)
