"""The program that describes a project's environment for a card, or makes it."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellwall.model.requirements import ARCHIVE
from cellwall.model.units import counted
from cellwall.sandbox.job import serve
from cellwall.sealing.brought import installation_of
from cellwall.services.environments.conda import Tool, read_file
from cellwall.services.environments.installing import Installing, needs_leave
from cellwall.services.environments.plan import Plan, ProjectFiles, host_of
from cellwall.services.environments.reading import read_lines, read_plan, refusal, settle_sources
from cellwall.services.packages.arguments import Source
from cellwall.services.packages.index import uv_setup
from cellwall.services.packages.orders import Target, unavailable
from cellwall.services.packages.resolver import Resolver
from cellwall.services.packages.shelf import Shelf
from cellwall.store.disk import locked, remove_tree
from cellwall.store.home import Home
from cellwall.store.images import key_of

_MOST_NAMED = 20
_READS_HISTORY = re.compile(r"scm|vcs|versioneer|versioning|(^|[-_])git|dunamai|miniver|pbr", re.I)


def _plain(address: str) -> str:
    return re.sub(r"://[^/]*@", "://", address).rstrip("/")


def _archives_in(place: str) -> list[str]:
    """A folder of the project's stands for those alone, and not for its pages or links."""
    if not place.startswith("/"):
        return [place]
    return [
        each.path
        for each in os.scandir(place)
        if each.is_file(follow_symlinks=False) and ARCHIVE.search(each.name)
    ]


def _channel_word(channel: str) -> str:
    return host_of(channel) if "://" in channel else f"conda:{channel}"


class _Maker:
    def __init__(self, home: Home, job: dict[str, Any], scratch: Path) -> None:
        self._home, self._job, self._scratch = home, job, scratch
        self._files = ProjectFiles(Path(job["project"]))
        self._path = self._files.project / job["file"]
        self._plan = read_plan(self._files, self._path)
        self._setup = uv_setup(None, self._files.project, self._new_scratch())

    def _new_scratch(self) -> Path:
        (folder := self._scratch / os.urandom(4).hex()).mkdir()
        return folder

    def _foreign_indexes(self) -> list[tuple[str, str]]:
        """Those that are not the user's own anyway. A folder is given by its whole path."""
        own = {_plain(each) for each in (*self._setup.indexes, *self._setup.links) if each}
        found = []
        for option, place in self._plan.wanted.indexes:
            if option == "--find-links" and "://" not in place:
                if not (folder := (self._plan.folder / place).resolve()).is_relative_to(self._files.project):
                    raise ValueError(f"--find-links names {folder}, which lies outside the project")
                if not folder.is_dir():  # A page could link to any host.
                    raise ValueError(f"--find-links names {folder}, which is not a folder")
                found.append((option, str(folder)))
            elif _plain(place) not in own:
                found.append((option, place))
        return found

    def _needed_sources(self) -> set[str]:
        """Without which it cannot begin."""
        needed = {host_of(place) for _, place in self._foreign_indexes() if not place.startswith("/")}
        if self._plan.conda:
            own = Tool.find(self._files.project).own_channels()
            needed |= {_channel_word(each) for each in self._plan.channels if each not in own}
        return needed

    def _reads_history(self) -> bool:
        """Whether a build takes its version from git."""
        described = (Path(each.place, "pyproject.toml") for each in self._plan.wanted.sources)
        inside = (each for each in described if each.is_relative_to(self._files.project))
        needs = (self._files.toml(each).get("build-system", {}).get("requires", ()) for each in inside)
        has_history = (self._files.project / ".git").is_dir()
        return has_history and any(_READS_HISTORY.search(str(each)) for listed in needs for each in listed)

    def describe(self) -> dict[str, Any] | None:
        """None if it names no package."""
        plan = self._plan
        names = [
            f"{each.name} {each.version}".strip() or _plain(each.source[0] if each.source else "")
            for each in sorted(plan.locked, key=lambda each: (each.name not in plan.direct, each.name))
        ]
        names = [*plan.conda[:-1], *names, *plan.wanted.requirements]
        own = [_named(each, self._files.project) for each in plan.wanted.sources]
        if not (names or own or plan.is_ready):
            return None
        hosts = self._needed_sources().union(*(each.hosts for each in plan.locked))
        places = [*plan.channels, *plan.indexes, *(place for _, place in plan.wanted.indexes)]
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        python = "" if plan.conda else f" for Python {plan.version}"
        said = [
            f"It installs {counted(len(names), 'package')}{python}: {', '.join(names[:_MOST_NAMED])}{more}."
        ] * bool(names)
        said += [f"It builds {', '.join(own[:_MOST_NAMED])}."] * bool(own)
        said += [f"The project names {', '.join(dict.fromkeys(map(_plain, places)))}."] * bool(places)
        said += [f"Files may be fetched from {', '.join(sorted(hosts))}."] * bool(hosts)
        text = "".join(each if each.isprintable() else " " for each in " ".join([*said, *plan.remarks]))
        return {"sources": sorted(hosts), "reads_history": self._reads_history(), "text": text[:4000]}

    def _shelf(self, python: str, version: str, *, is_trusted: bool) -> Shelf:
        job, sources = self._job, [f"{option}={place}" for option, place in self._foreign_indexes()]
        target = Target(python, version, is_trusted, job["project"], job["rules"], job["quota"])
        return Shelf(self._home, target, self._new_scratch(), sources)

    def _installing(self, shelf: Shelf, allowed: Collection[str]) -> Installing:
        named = self._foreign_indexes()
        first, last, links = (
            [place for each, place in named if each == f"--{option}"]
            for option in ("extra-index-url", "index-url", "find-links")
        )
        links = [each for place in links for each in _archives_in(place)]
        *own, default = self._setup.indexes or [""]
        indexes = [each for each in (*first, *own, last[-1] if last else default) if each != ""]
        return Installing(self._plan, shelf, Resolver(shelf, indexes, links), allowed)

    def _with_conda(self, allowed: Collection[str]) -> str:
        tool, shelf = Tool.find(self._files.project), self._shelf("", self._plan.version, is_trusted=False)
        urls = tool.solve(self._plan, shelf)
        # Its scripts may have done anything to it, so no other project gets it.
        prefix = self._home.prefixes / key_of(self._job["project"], urls, self._plan.wanted.requirements)[:16]
        with locked(self._home.common.locks / f"prefix-{prefix.name}"):
            if not (prefix.with_suffix(".whole").exists() and prefix.exists()):
                remove_tree(prefix)
                tool.link(urls, prefix, shelf)
                prefix.with_suffix(".whole").touch()
        python = str(prefix / "bin/python")
        version = ".".join(map(str, installation_of(python).version))
        # Only now is the Python known that pip's markers are about.
        lines = read_file(plan := Plan(self._plan.folder), self._files, self._path.name)
        self._plan = plan = replace(plan, version=version)
        read_lines(plan, self._files, lines)
        settle_sources(plan, self._files)
        self._check_sources(allowed)
        self._installing(self._shelf(python, version, is_trusted=False), allowed).into(python)
        return python

    def _check_sources(self, allowed: Collection[str]) -> None:
        if refused := self._needed_sources() - {*allowed}:
            raise needs_leave(refused)

    def make(self, allowed: Collection[str]) -> dict[str, Any]:
        self._check_sources(allowed)
        if (plan := self._plan).conda:
            python = self._with_conda(allowed)
        elif plan.is_ready:
            python = plan.python
            self._installing(self._shelf(python, plan.version, is_trusted=False), allowed).into(python)
        else:
            shelf = self._shelf(plan.python, plan.version, is_trusted=True)
            python = self._installing(shelf, allowed).into_a_new_one()
        wanted = self._plan.wanted
        for each in (Path(each.place) for each in wanted.sources if each.place.startswith("/")):
            self._files.watched |= {str(each / name) for name in ("pyproject.toml", "setup.py", "setup.cfg")}
        words = [word for each in wanted.sources for word in _words_for(each)]
        arguments = ["--no-deps"] * wanted.is_alone + words if words else []
        return {
            "python": python,
            "watched": sorted(self._files.watched),
            "to_build": shlex.join(arguments),
            "variables": self._plan.variables,
        }


def _named(source: Source, project: Path) -> str:
    place = "the project itself" if source.place == str(project) else _plain(source.place)
    return f"{place.removeprefix(f'{project}/')}{' (editable)' * source.is_editable}"


def _words_for(source: Source) -> list[str]:
    extras = f"[{','.join(source.extras)}]" * bool(source.extras)
    place = source.place
    if place.startswith("/"):
        place = Path(place).as_uri() + "".join(f"#sha256={each}" for each in source.hashes[:1])
    return ["-e"] * source.is_editable + [f"{source.name or 'unnamed'}{extras} @ {place}"]


def _work(home: Home, job: dict[str, Any], scratch: Path) -> object:
    try:
        maker = _Maker(home, job, scratch)
        return maker.make(job["allowed"]) if "allowed" in job else maker.describe()
    except ValueError as error:
        raise refusal(Path(job["project"], job["file"]), str(error)) from None


if __name__ == "__main__":
    serve(_work, unavailable)
