"""Installs packages into a session: checks that they are allowed, has them fetched, and remembers them."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import PACKAGE, Wish
from cellwall.model.requirements import name_of, parse
from cellwall.model.rules import Restrictions
from cellwall.model.units import format_size
from cellwall.sandbox import job
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.job import Say
from cellwall.sandbox.starter import Starter
from cellwall.sealing.brought import is_brought
from cellwall.sealing.installer import how_to_add
from cellwall.services.packages.arguments import Wanted
from cellwall.services.packages.environment import Sealed
from cellwall.services.packages.orders import Order, Target
from cellwall.services.packages.selection import is_present, merged, needed_for
from cellwall.session.core.session import Session
from cellwall.session.grants.grants import Grants
from cellwall.session.outside.package_sets import PackageSets
from cellwall.store import packages
from cellwall.store.images import current_image
from cellwall.store.notebooks.projects import PinnedPackages
from cellwall.store.packages import GUEST, INDEX, TOOL, Package
from cellwall.store.supplements import supplement_of
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.project import is_too_wide
from cellwall_guest.protocol import calls


class NeedsLeave(SandboxError):
    wish: Wish


class Packages:
    def __init__(
        self, starter: Starter, session: Session, sets: PackageSets, grants: Grants, workspace: Workspace
    ) -> None:
        # The keys of what the project's own environment has beside its image. None if that is not in use.
        self.of_project: list[str] | None = None
        self._home, self._settings = starter.home, starter.settings
        self._starter = starter
        self._session = session
        self._sets = sets
        self._grants = grants
        self._workspace = workspace
        self._turn = asyncio.Lock()
        self._is_for_project = False

    @property
    def installed(self) -> list[Package]:
        return [each for each in self._sets.shown if each.origin != TOOL]

    @property
    def _pins(self) -> PinnedPackages:
        """The notebook's folder may have been a project of its own."""
        inner = PinnedPackages(self._home, str(self._workspace.folder))
        return inner if inner.all() else PinnedPackages(self._home, str(self._workspace.project))

    @contextmanager
    def for_project(self) -> Iterator[None]:
        """The leave for the project's environment covers what its builds need."""
        self._is_for_project = True
        try:
            yield
        finally:
            self._is_for_project = False

    def note_sealed(self, file: str, python: str) -> None:
        """For the audit log: the wheels in the project's environment."""
        self._sets.note(
            [file], self._sets.opened(each.parent.name for each in supplement_of(self._home, python))
        )

    def _is_allowed(self, requirement: str, *, remembered: bool = False) -> bool:
        is_forbidden = Restrictions(self._settings.policy.rules).why_refused(PACKAGE, requirement)
        has_leave = self._is_for_project and not remembered
        return not is_forbidden and (
            has_leave or self._grants.allowing(requirement, remembered=remembered) is not None
        )

    def _in_next_image(self) -> set[str] | None:
        image = current_image(self._home, self._starter.python, self._settings.profile.tools, "/")
        return {*map(name_of, image.packages)} if image else None

    def _for_a_new_interpreter(self) -> tuple[list[str], list[Package]]:
        """The project's, and those that this kernel had, as far as they are still allowed."""
        own = list(filter(self._is_allowed, self._workspace.ledger.layout.requirements))
        pins = {
            each: keys for each, keys in self._pins.all().items() if self._is_allowed(each, remembered=True)
        }
        pinned = merged(*map(self._sets.opened, pins.values()))
        if pinned and self.of_project is not None:  # They may date from before its lock, which must hold.
            locked = self._in_next_image() or set()
            pinned = [each for each in pinned if each.name not in locked]
        made = [each for each in self.installed if each.origin == GUEST]
        chosen = merged(
            pinned, needed_for(own, self.installed), made, self._sets.opened(self.of_project or ())
        )
        forbidden = Restrictions(self._settings.policy.rules)
        chosen = [each for each in chosen if not forbidden.why_forbidden(PACKAGE, each.name)]
        return list({name_of(each): each for each in (*pins, *own)}.values()), chosen

    def replace_sealed_ones(self) -> bool:
        """If so, a template that preloads would have imported the sealed version already."""
        if self._settings.profile.preload != [] and (chosen := self._for_a_new_interpreter()[1]):
            sealed = self._in_next_image()
            return sealed is None or any(each.name in sealed for each in chosen)
        return False

    async def furnish(self, guest: Guest) -> None:
        layout = self._workspace.ledger.layout
        wanted, chosen = self._for_a_new_interpreter()
        layout.package_sets, layout.requirements = [], []
        if not (wanted or chosen):
            return
        sealed = self.sealed(guest)
        chosen = [each for each in chosen if each.python == sealed.kind]
        versions = sealed.versions | {each.name: each.version for each in chosen}
        if gone := [each for each in wanted if name_of(each) not in versions]:
            self._session.mailbox.tell(
                f"Some packages are no longer on the host for this Python. Run: %pip install {' '.join(gone)}"
            )
        if chosen:
            await self._sets.add(guest, chosen, wanted)

    def sealed(self, guest: Guest) -> Sealed:
        return Sealed.of(
            self._home, guest.launch.origin.image, self._starter.python, self._settings.profile.tools
        )

    async def fetch(self, guest: Guest, say: Say, **work: Any) -> list[Package]:
        """`work` is for `services.packages.fetcher`."""
        project, policy, python = str(self._workspace.project), self._settings.policy, self._starter.python
        target = Target(
            python,
            (sealed := self.sealed(guest)).python,
            not (sealed.platform or is_brought(self._home, python)),
            None if is_too_wide(project) else project,
            policy.rules,
            policy.storage_quota,
            sealed.platform,
        )
        return self._sets.opened(
            await job.run(self._home, "services.packages.fetcher", {"target": target, **work}, say)
        )

    async def lend(self, guest: Guest, wanted: list[str], say: Say) -> str:
        """What a build needs, apart from all that is installed. Gives its folder in the guest."""
        self._grants.refresh()
        self._check_leave(wanted)
        found = await self.fetch(guest, say, order=Order(wanted, self._bounds(wanted))) if wanted else []
        return await self._sets.lend(guest, [each.key for each in found])

    async def install(
        self, guest: Guest, wanted: Wanted, say: Say, made: Sequence[Package] = ()
    ) -> list[Package]:
        """With those that the guest has `made`. Raises NeedsLeave if a person could allow it."""
        guest.agent.require(calls.ShowPackages(""))
        async with self._turn:
            self._grants.refresh()
            sealed, before = self.sealed(guest), merged(self.installed, made)
            versions = sealed.versions | {each.name: each.version for each in before}
            lacking = [
                each for each in wanted.requirements if wanted.upgrade or not is_present(each, versions)
            ]
            self._check_leave(lacking)
            # What a guest's own wheel says that it needs was asked for by name, and is not followed again.
            sites = [str(packages.files_of(self._home, each.key)) for each in before if each.origin == INDEX]
            # Those that are met already must stay so.
            bounds = [*self._bounds(lacking), *filter(None, map(_bound, wanted.requirements)), *wanted.bounds]
            order = Order(
                lacking,
                bounds,
                wanted.hashes,
                wanted.upgrade,
                wanted.is_alone,
                wanted.is_isolated,
                [*sites, *sealed.sites],
                versions,
            )
            fetched = await self.fetch(guest, say, order=order) if lacking else []
            self._check_leave(lacking)
            if added := [*fetched, *made]:
                await self._sets.add(guest, added, [] if self._is_for_project else lacking)
                await self._sets.log_installs(guest)
                listed = ", ".join(f"{each.name} {each.version} ({format_size(each.size)})" for each in added)
                say(f"Installed {listed}.")
            else:
                say(f"Already installed: {', '.join(wanted.requirements) or 'all that applies here'}.")
            self._remember(wanted.requirements, added)
            return added

    def _bounds(self, lacking: list[str]) -> list[str]:
        """What was allowed, where that names versions."""
        return list(filter(None, map(_bound, filter(None, map(self._grants.allowing, lacking)))))

    def check_policy(self) -> None:
        if rule := Restrictions(self._settings.policy.rules).why_forbidden(PACKAGE):
            raise SandboxError(ErrorCode.NOT_ALLOWED, f"Nothing was installed: {rule}.")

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
            f"{', '.join(refused)}. {how}. Or use the `wheelhouse` setting, or "
            f"{how_to_add(self._starter.python)}.",
        )
        error.wish = wish
        raise error

    def _remember(self, asked: list[str], added: list[Package]) -> None:
        """Another pin that shares a new dependency is brought up to date, so that both agree on it.

        No wheel that a guest made is among them, or one notebook could give its code to another.
        """
        known, pins = self._pins.all(), {}
        installed = [each for each in self.installed if each.origin == INDEX]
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


def _bound(requirement: str) -> str | None:
    return f"{found.name}{found.specifier}" if (found := parse(requirement)).specifier else None
