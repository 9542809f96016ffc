"""Adds a program of the host's with all that it needs: its own files, its interpreter and its libraries."""

import glob
import os
import shutil
from functools import cached_property
from pathlib import Path

from cellwall.model.credentials import is_credential_name
from cellwall.model.locations import is_home_or_above
from cellwall.sealing.contents import Contents
from cellwall.sealing.debian import DebianPackages
from cellwall.sealing.environment import SYSTEM_PREFIXES
from cellwall.sealing.libraries import SYSTEM_PATH

COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran")
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "share", "include", "jars", "pyvenv.cfg")
_OF_JAVA = ("release", "conf")  # Another program's conf may hold passwords.
# What a usual tool needs at run time and does not link. Its package would bring far more.
_COMPANIONS = {
    "file": ["/usr/lib/file", "/usr/share/misc/magic*"],
    "git": ["/usr/lib*/git-core", "/usr/share/git-core"],
    "ldconfig": ["/sbin/ldconfig", "/sbin/ldconfig.real"],
    "perl": ["/usr/lib/*/perl-base"],
}
# For a host whose packages are not known.
_OF_COMPILERS = """
    /usr/include /usr/lib*/gcc /usr/lib*/clang /usr/bin/as /usr/bin/ld* /usr/bin/ar /usr/bin/ranlib
    /usr/lib*/*crt?.o /usr/lib*/lib[cm].so /usr/lib*/libc_nonshared.a /usr/lib*/libmvec.so*
"""
# A compiler's package only recommends these.
_OF_COMPILERS_IN_DEBIAN = ("libc6-dev",)


def _is_private(path: str) -> bool:
    """Modules are often named for credentials, and hold none."""
    name = os.path.basename(path)
    return name == ".npmrc" or (is_credential_name(name) and not os.path.isdir(path))


def _installation_of(program: Path) -> list[str]:
    """The folders that it was installed with."""
    if "node_modules" in program.parts:
        depth = program.parts.index("node_modules") + 2
        return [str(Path(*program.parts[: depth + program.parts[depth - 1].startswith("@")]))]
    prefix = program.parents[1] if program.parent.name == "bin" else None
    if prefix is None:
        return []
    is_shared = str(prefix) in SYSTEM_PREFIXES or is_home_or_above(prefix) or prefix.name == ".local"
    if is_shared:
        places = (f"{glob.escape(str(prefix))}/{part}" for part in ("lib*", "lib/*-linux-gnu", "share"))
        return [each for place in places for each in glob.glob(f"{place}/{glob.escape(program.name)}")]
    return [str(prefix / part) for part in (*_PREFIX_PARTS, *_OF_JAVA * (prefix / "release").is_file())]


class Programs:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._added: set[str] = set()
        self._packages: set[str] = set()

    @cached_property
    def debian(self) -> DebianPackages:
        return DebianPackages()

    def add_usual(self, path: str) -> None:
        """One that is known to need next to nothing."""
        self._contents.add(path)
        for pattern in _COMPANIONS.get(os.path.basename(path), ()):
            for companion in glob.glob(pattern):
                self._contents.add(companion)
        for interpreter in _interpreters_of(path, SYSTEM_PATH):
            self._contents.add(interpreter)

    def add(self, path: str) -> None:
        if path in self._added:
            return
        self._added.add(path)
        self._contents.add(path)
        real, is_compiler = os.path.realpath(path), os.path.basename(path) in COMPILERS
        if owner := self.debian.owner_of(real):
            self._add_packages([owner, *_OF_COMPILERS_IN_DEBIAN * is_compiler])
        # Also where a package owns it, since it may have upgraded itself.
        patterns = _OF_COMPILERS.split() if is_compiler and not owner else []
        found = (each for pattern in patterns for each in glob.glob(pattern))
        for each in (*_installation_of(Path(real)), *found):
            self._contents.add(each, _is_private, is_watched=False)
        for interpreter in _interpreters_of(path, None):
            self.add(interpreter)

    def _add_packages(self, names: list[str]) -> None:
        """Their files change only with a program or a library that is watched."""
        files: set[str] = set()
        for package in self.debian.with_all_they_need(names):
            if package.name not in self._packages:
                self._packages.add(package.name)
                files.update(package.files_in_use())
        for path in files:
            if not os.path.isdir(path) or os.path.islink(path):
                self._contents.add(path, is_watched=False, is_whole=False)
        # No package lists the links by which the system chooses among programs.
        for entry in os.scandir("/usr/bin"):
            is_choice = entry.is_symlink() and os.readlink(entry.path).startswith("/etc/alternatives/")
            if is_choice and os.path.realpath(entry.path) in files:
                self._contents.add(entry.path, is_watched=False)


def _interpreters_of(script: str, search: str | None) -> list[str]:
    with open(script, "rb") as file:
        first_line = file.readline(256)
    words = first_line[2:].split() if first_line.startswith(b"#!") else []
    return [found for word in words if (found := shutil.which(os.fsdecode(word), path=search))]
