"""What dpkg knows of this machine's packages. Everything here is empty on a host without it."""

import hashlib
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_FIELDS = ("Package", "Version", "Architecture", "Essential", "Provides", "Pre-Depends", "Depends")
_FORMAT = "\x01" + "\x02".join(f"${{{name}}}" for name in (*_FIELDS, "Conffiles", "db-fsys:Files"))
_UNUSED = re.compile(r"/usr/share/(doc|doc-base|man|info|locale|lintian|bug)/|/var/")


@dataclass(frozen=True)
class DebianPackage:
    name: str
    version: str
    architecture: str
    is_essential: bool
    provides: str
    needs: str
    settings: str  # Lines of a path in /etc and its MD5 as shipped.
    listing: str

    @property
    def files(self) -> list[str]:
        return [line[1:] for line in self.listing.splitlines()]

    def files_in_use(self) -> Iterator[str]:
        """Of its settings, only those that are as shipped: an edit may have added a password."""
        yield from (each for each in self.files if not (_UNUSED.match(each) or each.startswith("/etc/")))
        for path, digest in re.findall(r"(?m)^ (.+?) ([0-9a-f]{32})", self.settings):
            with suppress(OSError):
                if hashlib.md5(Path(path).read_bytes(), usedforsecurity=False).hexdigest() == digest:
                    yield path


def _names(relations: str) -> list[list[str]]:
    """Each relation's alternatives."""
    return [re.findall(r"(?:^|\|)\s*([\w.+-]+)", each) for each in relations.split(",") if each.strip()]


class DebianPackages:
    def __init__(self) -> None:
        self.all: list[DebianPackage] = []
        if query := shutil.which("dpkg-query", path="/usr/bin:/bin"):
            done = subprocess.run([query, "-W", "-f", _FORMAT], capture_output=True, stdin=subprocess.DEVNULL)
            for record in done.stdout.decode(errors="replace").split("\x01")[1:]:
                name, version, machine, essential, provides, first, needs, *rest = record.split("\x02")
                given = (name, version, machine, essential == "yes", provides, f"{first},{needs}")
                self.all.append(DebianPackage(*given, rest[0], rest[1]))
        self._by_name = {name: each for each in self.all for (name,) in _names(each.provides)}
        self._by_name |= {each.name: each for each in self.all}

    def owner_of(self, path: str) -> str | None:
        """dpkg may know a file of a merged /usr by either of its paths."""
        plain = path.removeprefix("/usr")
        lines = (f" {plain}\n", f" /usr{plain}\n")
        return next((each.name for each in self.all if any(line in each.listing for line in lines)), None)

    def with_all_they_need(self, names: Iterable[str]) -> list[DebianPackage]:
        """But for the essential ones, which make up the system and are mostly of no use in a sandbox."""
        found: dict[str, DebianPackage] = {}
        pending = [[name] for name in names]
        while pending:
            package = next(filter(None, map(self._by_name.get, pending.pop())), None)
            if package is not None and package.name not in found and not package.is_essential:
                found[package.name] = package
                pending += _names(package.needs)
        return list(found.values())
