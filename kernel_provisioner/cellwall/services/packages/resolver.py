"""Resolves an order, and has each package that lacks a wheel built in a sandbox.

uv would run a source's code to learn what it depends on. So uv sees wheels only. When it finds none, the
source is built apart, and uv is asked again with the result among the packages that are present.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from packaging.version import Version

from cellwall.model import requirements
from cellwall.model.errors import SandboxError
from cellwall.model.requirements import name_of
from cellwall.sandbox.job import say
from cellwall.sandbox.workshop import Outcome
from cellwall.sealing.brought import installation_of
from cellwall.services.packages.arguments import build_requirements
from cellwall.services.packages.orders import Order, unavailable
from cellwall.services.packages.sdists import Archive, Archives, archive_of
from cellwall.services.packages.shelf import Shelf, in_parallel
from cellwall.services.packages.uv import NoWheel, Release
from cellwall.store import packages
from cellwall.store.disk import read_within
from cellwall.store.images import key_of
from cellwall.store.packages import Package, digest_of
from cellwall_guest.protocol import building, paths

_MOST_VERSIONS = 3  # Of one package that are built in search of one that fits.
_DEEPEST = 4  # Of builds that other builds need.
_HEADERS = re.compile(r"(?mi)^(?:Metadata-Version|Name|Version|Provides-Extra|Requires-Dist): [^@\n]*$")


def _write_records(sites: Iterable[Path], versions: dict[str, str], folder: Path) -> None:
    """A stand-in for an environment, which is all that a resolver reads of one. It names no address."""
    seen = set()
    for site, record in ((top, each) for top in sites for each in top.glob("*.dist-info")):
        head = read_within(site, record / "METADATA").replace("\r\n", "\n").partition("\n\n")[0]
        name, _, version = record.stem.partition("-")
        if (name := name_of(name)) not in seen and head and versions.get(name, version) == version:
            seen.add(name)
            (folder / record.name).mkdir()
            (folder / record.name / "METADATA").write_text("\n".join(_HEADERS.findall(head)) + "\n")
    for name, version in versions.items():
        if name_of(name) not in seen and version:
            (record := folder / f"{name_of(name).replace('-', '_')}-{version}.dist-info").mkdir()
            (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


def _check_has_hash(name: str, order: Order) -> None:
    if order.hashes and name not in order.hashes:
        raise unavailable(f"{name} is needed too. With --hash, every package must have one.")


def _held_to_hashes(release: Release, order: Order) -> Release:
    if not order.hashes:
        return release
    _check_has_hash(release.name, order)
    return replace(
        release, wheels=[each for each in release.wheels if each.sha256 in order.hashes[release.name]]
    )


class Resolver:
    def __init__(
        self, shelf: Shelf, indexes: Sequence[str | None] | None = None, links: Sequence[str] = ()
    ) -> None:
        self._shelf = shelf
        self._indexes = shelf.setup.indexes if indexes is None else indexes
        self._links = [*shelf.setup.links, *links]
        self._depth = 0

    @cached_property
    def archives(self) -> Archives:
        return Archives(self._shelf, self._indexes, self._links)

    def _files_of(self, found: Iterable[Package]) -> list[Path]:
        return [packages.files_of(self._shelf.home, each.key) for each in found]

    def resolve(self, order: Order) -> list[Package]:
        """Gives all that must be added, from the store."""
        shelf = self._shelf
        pins, built = self._plan_with_builds(order, {})
        judged: set[str] = set()
        while fresh := [each for each in pins if each not in judged]:  # A build can bring more dependencies.
            judged.update(fresh)
            for archive in filter(None, in_parallel(partial(self._newer_source, order, pins, built), fresh)):
                newer = built | {archive.name: self.build(archive, order)}
                # If it does not fit the others, pip too would go back to an older one.
                with suppress(SandboxError):
                    pins, built = self._plan_with_builds(order, newer)
        releases = [_held_to_hashes(each, order) for each in (shelf.uv.look_up(pins) if pins else ())]
        for release in (each for each in releases if not each.wheels):
            source = self._source(release.name, [f"=={release.version}"], order, ())
            built[release.name] = self.build(source, order)
        numbered = list(enumerate((each for each in releases if each.wheels), 1))
        fetched = in_parallel(lambda each: shelf.unpack(each[1], f"[{each[0]}/{len(numbered)}]"), numbered)
        return [*shelf.keep(fetched), *built.values()]

    def _plan(self, order: Order, built: dict[str, Package], assumed: dict[str, str]) -> list[str]:
        """What was built counts as present, and so do the versions that are `assumed`."""
        sites = [*self._files_of(built.values()), *map(Path, order.sites)]
        versions = {name_of(name): version for name, version in order.present.items()}
        versions |= (settled := {name: each.version for name, each in built.items()} | assumed)
        _write_records(sites, versions, present := self._shelf.new_folder())
        upgraded = sorted({*map(name_of, order.requirements)} - settled.keys()) if order.upgrade else []
        return self._shelf.uv.plan(
            order.requirements, order.bounds, present, upgraded, is_alone=order.is_alone
        )

    def _plan_with_builds(
        self, order: Order, built: dict[str, Package]
    ) -> tuple[list[str], dict[str, Package]]:
        tried: dict[str, list[str]] = {}
        while True:
            try:
                pins = self._plan(order, built, {})
            except NoWheel as lacking:
                before = tried.setdefault(name := lacking.name, [])
                if len(before) == _MOST_VERSIONS:
                    raise
                said = re.findall(
                    rf"(?:depends? on|requires?) {re.escape(name)}(?:\[\S*\])?([<>=!~]\S*[\w*])", lacking.said
                )
                try:
                    source = self._source(name, said, order, before)
                except SandboxError as error:
                    raise (lacking if before else error) from None
                built = built | {name: self.build(source, order)}
                before.append(source.version)
            else:
                self._shelf.check_policy(pins)
                return pins, {name: each for name, each in built.items() if name not in map(name_of, pins)}

    def _bounded(self, name: str, specifiers: Iterable[str], order: Order) -> str:
        own = (
            requirements.parse(each) for each in (*order.requirements, *order.bounds) if name_of(each) == name
        )
        return name + ",".join(filter(None, (*specifiers, *(str(each.specifier) for each in own))))

    def _source(self, name: str, specifiers: Iterable[str], order: Order, tried: Sequence[str]) -> Archive:
        self._shelf.check_policy([name])
        _check_has_hash(name, order)
        for found in self.archives.candidates(self._bounded(name, specifiers, order)):
            if not found.link.is_wheel and found.version not in tried:
                return replace(archive_of(found, order.hashes.get(name, ())), name=name)
        if name in order.hashes:
            raise unavailable(f"No file of {name} has one of the hashes that are named for it.")
        raise unavailable(f"The index has neither a wheel for this Python nor a source of {name}.")

    def _newer_source(
        self, order: Order, pins: list[str], built: dict[str, Package], pin: str
    ) -> Archive | None:
        """pip takes the newest release that fits, even if only older ones have a wheel."""
        name, chosen = pin.split("==")
        if "==" in (wanted := self._bounded(name, (), order)):
            return None
        try:
            found = self.archives.candidates(wanted)
        except SandboxError:
            return None  # uv can read the index, so its choice stands.
        best = {Version(each.version or "0"): each for each in reversed(found)}
        # An index that lacks uv's choice is another than uv used, where a stranger may hold the name.
        newer = [each for each in best if each > Version(chosen)] if Version(chosen) in best else []
        for version in sorted((each for each in newer if not best[each].link.is_wheel), reverse=True):
            with suppress(SandboxError):
                if {*self._plan(order, built, {name: str(version)})} <= {*pins} - {pin}:
                    return replace(archive_of(best[version], order.hashes.get(name, ())), name=name)
        return None

    def _key_for(self, digest: str, order: Order) -> str:
        """A built wheel is kept for its project alone, since the project may have had a say in it."""
        target = self._shelf.target
        return key_of("built", target.project, digest, target.release, order.is_isolated or order.sites)

    def built_before(self, archive: Archive, order: Order) -> Package | None:
        return next(
            filter(None, (self._shelf.stored(self._key_for(each, order)) for each in archive.digests)), None
        )

    def build(self, archive: Archive, order: Order) -> Package:
        shelf = self._shelf
        if shelf.target.platform:
            raise unavailable(
                f"{archive.name} has no wheel for the image's Python. Build it with the image's own pip."
            )
        if found := self.built_before(archive, order):
            say(f"{found.name} {found.version}: built before")
            return found
        source = self.archives.download(archive)
        if found := shelf.stored(key := self._key_for(digest_of(source), order)):
            return found
        wheel = source if archive.is_wheel else self._wheel_from(source, order)
        if archive.name and name_of(made := wheel.name.partition("-")[0]) != archive.name:
            raise unavailable(f"The source of {archive.name} builds another package, {made!a}.")
        return shelf.put_file(wheel, key, packages.INDEX)

    def _wheel_from(self, source: Path, order: Order) -> Path:
        if self._depth == _DEEPEST:
            raise unavailable(f"{source.name} is needed by a build that is needed by too many others.")
        say(f"{source.name}: building it in a sandbox")
        given: list[str] | None = [] if order.is_isolated else None
        sites = [] if order.is_isolated else order.sites
        for _ in range(building.MOST_ROUNDS):
            outcome, answer, out = self._run(source, sites, given)
            if given is not None and "needs" in answer:
                try:
                    wanted = build_requirements(given := answer["needs"], self._shelf.target.version)
                except ValueError as error:
                    raise unavailable(f"{source.name} cannot be built: {error}.") from None
                self._depth += 1
                sites = list(map(str, self._files_of(self.resolve(Order(wanted)) if wanted else ())))
                self._depth -= 1
            elif wheels := [each for each in out.glob("*.whl") if each.is_file() and not each.is_symlink()]:
                return wheels[0]
            else:
                break
        raise unavailable(
            f"The build of {source.name} failed. It had no network, and ended with:\n{outcome.last_words}"
        )

    def _run(
        self, source: Path, sites: list[str], given: list[str] | None
    ) -> tuple[Outcome, dict[str, Any], Path]:
        base, out = installation_of(self._shelf.target.python), self._shelf.new_folder()
        task = building.Task(str(source), sites, given, is_editable=False, out=str(out))
        program = f"{paths.PROGRAM}/cellwall_guest/builder.py"
        outcome = self._shelf.workshop.run(
            [base.executable, "-I", "-S", program, task.to_json()],
            shown=[*base.folders, str(source), *sites],
            writable=[str(out)],
        )
        try:
            return outcome, dict(json.loads(read_within(out, out / building.ANSWER) or "{}")), out
        except (ValueError, TypeError):
            return outcome, {}, out
