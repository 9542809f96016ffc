"""Carries a plan out. Its packages go into the store, and are sealed with an environment that lacks them."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename
from unearth import TargetPython

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.requirements import name_of
from cellwall.sandbox.job import say
from cellwall.sealing.brought import installation_of, packages_in, read_environment
from cellwall.sealing.environment import IPYKERNEL, is_usable_ipykernel
from cellwall.services.environments.plan import Locked, Plan, host_of
from cellwall.services.packages.orders import Order, unavailable
from cellwall.services.packages.resolver import Resolver
from cellwall.services.packages.sdists import Archive
from cellwall.services.packages.shelf import Shelf, in_parallel
from cellwall.services.packages.uv import Release, Wheel
from cellwall.store import packages
from cellwall.store.disk import locked, rename_durably
from cellwall.store.images import key_of
from cellwall.store.packages import Package
from cellwall.store.supplements import keep_supplement, supplement_of
from cellwall_guest.protocol.sealed import KNOWN_TO_WORK


def needs_leave(sources: Collection[str]) -> SandboxError:
    message = f"The project's files name {', '.join(sorted(sources))}, which nobody has allowed"
    return SandboxError(ErrorCode.NOT_ALLOWED, message, sources=sorted(sources))


class Installing:
    def __init__(self, plan: Plan, shelf: Shelf, resolver: Resolver, allowed: Collection[str]) -> None:
        self._plan = plan
        self._shelf = shelf
        self._resolver = resolver
        self._allowed = allowed
        major, minor = map(int, shelf.target.release.split("."))
        self._ranks = {tag: n for n, tag in enumerate(TargetPython((major, minor)).supported_tags())}

    def _fitting(self, package: Locked) -> list[Wheel]:
        """The best first."""
        ranks = {
            wheel: min(found)
            for wheel in package.wheels
            if (
                found := [
                    self._ranks[tag] for tag in parse_wheel_filename(wheel.name)[3] if tag in self._ranks
                ]
            )
        }
        return sorted(ranks, key=ranks.__getitem__)

    def _from_users_index(self, numbered: tuple[int, Locked]) -> Package | None:
        """A hash shows that a file is the locked one, so the lock's own index is often not needed."""
        number, package = numbered
        wheels = [each for each in self._fitting(package) if each.sha256 and not package.is_direct]
        try:
            place = f"[{number}/{len(self._plan.locked)}]"
            return (
                self._shelf.unpack(Release(package.name, package.version, wheels), place) if wheels else None
            )
        except SandboxError as error:
            if error.code != ErrorCode.PACKAGE_UNAVAILABLE:
                raise
            say(error.message.replace("Nothing was installed.", f"{package.name}:"))
            return None

    def _archive_of(self, package: Locked) -> tuple[Archive, bool]:
        """And whether it is at an address of the project's choosing."""
        wheels = [(package.wheels[each], each.sha256) for each in self._fitting(package)]
        if not (wheels or package.source):
            raise unavailable(
                f"The lock has no file of {package.name} for Python {self._shelf.target.release} here."
            )
        url, digest = next(filter(None, (*wheels, package.source)))
        archive = Archive(package.name, package.version, url, [digest] * bool(digest))
        if self._resolver.built_before(archive, Order([])):
            return archive, False
        is_listed = digest and not (wheels or package.is_direct)
        for each in (
            self._resolver.archives.candidates(f"{package.name}=={package.version}") if is_listed else ()
        ):
            if not each.link.is_wheel and (each.link.hash_option or {}).get("sha256", [digest]) == [digest]:
                return replace(archive, url=each.link.url), False
        return archive, True

    def _locked(self) -> list[Package]:
        listed = self._plan.locked
        self._shelf.check_policy(each.name for each in listed)
        found = in_parallel(self._from_users_index, enumerate(listed, 1))
        kept = self._shelf.keep(list(filter(None, found)))
        rest = [self._archive_of(each) for each, stored in zip(listed, found, strict=True) if stored is None]
        if refused := {host_of(each.url) for each, is_chosen in rest if is_chosen} - {*self._allowed}:
            raise needs_leave(refused)
        return [*kept, *(self._resolver.build(archive, Order([])) for archive, _ in rest)]

    def _beside(self, order: Order, found: list[Package], site: Path | None) -> list[Package]:
        """With all that the order adds to them."""
        own = packages_in(site) if site else {}
        sites = [
            *(str(packages.files_of(self._shelf.home, each.key)) for each in found),
            *[str(site)] * bool(site),
        ]
        present = own | {each.name: each.version for each in found}
        added = self._resolver.resolve(replace(order, sites=sites, present=present))
        return list({each.name: each for each in (*found, *added)}.values())

    def _with_ipykernel(self, found: list[Package], site: Path | None) -> list[Package]:
        versions = (packages_in(site) if site else {}) | {each.name: each.version for each in found}
        if is_usable_ipykernel(old := versions.pop("ipykernel", None)):
            return found
        say(f"Adding ipykernel{f', since Cellwall cannot use its {old}' if old else ''}")
        bounds = [f"{name}=={version}" for name, version in versions.items()]
        try:
            return self._beside(Order([KNOWN_TO_WORK["ipykernel"]], bounds), found, site)
        except SandboxError:
            return self._beside(Order([IPYKERNEL], bounds), found, site)

    def _packages(self, site: Path | None) -> list[Package]:
        found, wanted = self._locked(), self._plan.wanted
        direct = [each for each in found if not wanted.is_alone]  # By their URLs, and so with no lock's word.
        named = [*wanted.requirements, *(f"{each.name}=={each.version}" for each in direct)]
        made_later = {each.name for each in wanted.sources}
        if named := [each for each in dict.fromkeys(named) if name_of(each) not in made_later]:
            found = self._beside(Order(named, wanted.bounds, wanted.hashes), found, site)
        return found

    def into(self, python: str) -> None:
        """For an environment that exists."""
        environment = read_environment(python)
        site = Path(environment.prefix, environment.site)
        self._keep(python, self._with_ipykernel(self._packages(site), site))

    def into_a_new_one(self) -> str:
        """Projects that come to the same packages share it, and so its image and its template too."""
        found, home = self._packages(None), self._shelf.home
        base = installation_of(self._plan.python)
        prefix = home.prefixes / key_of(base.executable, sorted(each.key for each in found))[:16]
        python = str(prefix / "bin/python")
        with locked(home.common.locks / f"prefix-{prefix.name}"):
            if not prefix.exists():
                (draft := self._shelf.new_folder()).chmod(0o755)
                for folder in ("bin", f"lib/{os.path.basename(base.stdlib)}/site-packages"):
                    (draft / folder).mkdir(parents=True)
                for name in ("python", "python3", f"python{self._shelf.target.release}"):
                    (draft / "bin" / name).symlink_to(base.executable)
                settings = f"home = {os.path.dirname(base.executable)}\nversion = {self._plan.version}\n"
                (draft / "pyvenv.cfg").write_text(f"{settings}include-system-site-packages = false\n")
                rename_durably(draft, prefix)
            known = supplement_of(home, python)
            if not known or not all(map(Path.exists, known)):
                self._keep(python, self._with_ipykernel(found, None))
        return python

    def _keep(self, python: str, found: list[Package]) -> None:
        home = self._shelf.home
        keep_supplement(home, python, sorted(packages.files_of(home, each.key) for each in found))
