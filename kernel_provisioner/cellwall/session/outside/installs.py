"""One `pip install` of a guest's. The guest itself makes the wheels of paths, URLs and repositories."""

import asyncio
import json
import re
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from functools import partial
from importlib import metadata
from typing import Any, TypeVar

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.requirements import name_of
from cellwall.model.units import format_size
from cellwall.sandbox.guest import Guest
from cellwall.services.packages.arguments import Reader, Source, Wanted, build_requirements
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.packages import NeedsLeave, Packages
from cellwall.session.outside.terminal import Terminal
from cellwall.store import packages
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.packages import Package
from cellwall_guest.protocol import building, calls

_MOST_SOURCES = 100
_LONGEST_ORIGIN = 8192
_WHEEL = re.compile(r"[A-Za-z0-9][\w.+!-]{0,200}\.whl", re.ASCII)
Result = TypeVar("Result")


class Install:
    """Raises ValueError, SandboxError, or ConnectionError if the guest hangs up."""

    def __init__(
        self,
        home: Home,
        guest: Guest,
        terminal: Terminal,
        packages: Packages,
        waiting: Waiting,
        owner: str,
        quota: int,
    ) -> None:
        self._home = home
        self._guest = guest
        self._terminal = terminal
        self._packages = packages
        self._waiting = waiting
        self._owner = owner
        self._quota = quota
        self._python = packages.sealed(guest).python

    async def run(self, arguments: list[str]) -> None:
        wanted = await Reader(self._terminal.read_file, self._python).wanted(arguments)
        made: dict[str, Package] = {}
        for number, source in enumerate(wanted.sources):  # It grows, by what they depend on.
            if number == _MOST_SOURCES:
                raise ValueError(f"At most {_MOST_SOURCES} paths and URLs can be installed at once")
            if source.name not in made:
                package = await self._make(source, wanted)
                made[package.name] = package
                self._add_needs(wanted, package, source.extras)
        wanted.requirements = [
            each for each in dict.fromkeys(wanted.requirements) if name_of(each) not in made
        ]
        await self._with_leave(
            lambda: self._packages.install(self._guest, wanted, self._terminal.say, [*made.values()])
        )

    def _add_needs(self, wanted: Wanted, package: Package, extras: list[str]) -> None:
        (record,) = packages.files_of(self._home, package.key).glob("*.dist-info")
        needs = [] if wanted.is_alone else (metadata.Distribution.at(record).requires or [])[:1000]
        own = Wanted()
        for _ in range(3):  # An extra may name others of the same package.
            for each in needs:
                own.add(each, self._python, extras=extras)
            inner = (
                each.partition("[")[2].partition("]")[0]
                for each in own.requirements
                if name_of(each) == package.name
            )
            extras = list({*extras, *(extra for each in inner for extra in each.split(","))})
        for each in needs:
            wanted.add(each, self._python, extras=extras)

    async def _with_leave(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        async def attempt() -> Result:
            try:
                return await work()
            except NeedsLeave as error:
                if not await self._waiting.wanted(error.wish):
                    raise
                return await work()

        return await self._terminal.while_there(attempt())

    async def _make(self, source: Source, wanted: Wanted) -> Package:
        self._packages.check_policy()
        self._guest.agent.require(calls.MountSets())
        told = await self._terminal.have_done(obtain=asdict(source))
        if not isinstance(origin := told.get("origin"), dict) or len(json.dumps(origin)) > _LONGEST_ORIGIN:
            raise ValueError("The source was not described")
        # Only its own notebook gets it again, since a guest may have put anything in it.
        key = key_of(packages.GUEST, self._owner, origin, told.get("identity"), self._python)
        if told.get("identity") and (known := packages.open_package(self._home, key)):
            self._terminal.say(f"{known.name} {known.version}: built before")
            return known
        sites: list[str] | None = [] if wanted.is_isolated else None
        given: list[str] = []
        for _ in range(building.MOST_ROUNDS):
            answer = await self._terminal.have_done(build={"sites": sites, "given": given})
            if "needs" not in answer:
                return await self._store(answer, key, origin, is_settled=bool(told.get("identity")))
            needs = build_requirements(given := answer["needs"], self._python)
            sites = [
                await self._with_leave(partial(self._packages.lend, self._guest, needs, self._terminal.say))
            ]
        raise ValueError("Its build keeps asking for more packages")

    async def _store(
        self, told: dict[str, Any], key: str, origin: dict[str, Any], *, is_settled: bool
    ) -> Package:
        """Unless it `is_settled` by a commit or a digest, each build is stored anew."""
        name, size = told.get("wheel"), told.get("size")
        if not (isinstance(name, str) and _WHEEL.fullmatch(name) and type(size) is int):
            raise ValueError("The build gave no wheel")
        if size > self._quota:
            message = (
                f"Nothing was installed: it is larger than the storage_quota of {format_size(self._quota)}."
            )
            raise SandboxError(ErrorCode.QUOTA_EXCEEDED, message)
        with partial_folder(self._home) as folder:
            await self._terminal.receive(wheel := folder / name, size)
            key = key if is_settled else key_of(key, await asyncio.to_thread(packages.digest_of, wheel))
            work = self._packages.fetch(
                self._guest, self._terminal.say, wheel=str(wheel), key=key, direct_url=origin
            )
            return (await self._terminal.while_there(work))[0]
