"""The list of what goes into an image, and where."""

import itertools
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass

from cellwall.model.credentials import is_credential_name
from cellwall.sealing.libraries import Libraries, is_library, read_linkage
from cellwall_guest.protocol import paths

_MOVED = "/opt/sealed"
_RESERVED = tuple(f"{place}/" for place in paths.RESERVED)


@dataclass(frozen=True)
class HostFile:
    path: str
    status: os.stat_result
    is_stored: bool = False  # Whether it is Cellwall's own and never changes, so that it needs no copy.


@dataclass(frozen=True)
class MadeFile:
    data: bytes
    executable: bool = False


@dataclass(frozen=True)
class Link:
    target: str


Entry = HostFile | MadeFile | Link


def guest_path(path: str) -> str:
    """Files keep their paths, which scripts and libraries have built in, unless a mount would hide them."""
    return _MOVED + path if f"{path}/".startswith(_RESERVED) else path


class Contents:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.folders: set[str] = set()
        self.libraries = Libraries()
        self.singles: set[str] = set()  # Host files that were added one by one, not with a tree.
        self._hostile: list[str] = []
        self._interpreter = ""
        self._trees: set[str] = set()
        self._unlinked: list[str] = []
        self._passed: dict[str, frozenset[str]] = {}
        self._followed: dict[str, str] = {}

    def distrust(self, folders: list[str], interpreter: str) -> None:
        """A link in one of these then brings in nothing from outside it, but for the interpreter."""
        self._hostile, self._interpreter = [f"{os.path.realpath(each)}/" for each in folders], interpreter

    def add(
        self,
        path: str,
        skip: Callable[[str], bool] = lambda path: False,
        *,
        is_watched: bool = True,
        is_whole: bool = True,
    ) -> None:
        """Add a file or a tree, with every link on the way to it. What does not exist is passed over."""
        real = self._follow(path) if os.path.exists(path) and not self._leads_out(path) else None
        if real is not None and os.path.isdir(real):
            if is_whole:
                self._add_tree(real, skip)
        elif real is not None and guest_path(real) not in self.entries:
            if is_watched:
                self.singles.add(path)
            self._add_file(real, os.stat(real))

    def put(self, place: str, file: HostFile) -> None:
        self.entries[place] = file
        if file.status.st_mode & 0o100 or ".so" in os.path.basename(place):
            self._unlinked.append(file.path)

    def _hostile_on_the_way(self, folder: str) -> frozenset[str]:
        if folder not in self._passed:
            real, above = f"{os.path.realpath(folder)}/", os.path.dirname(folder)
            earlier = self._hostile_on_the_way(above) if above != folder else frozenset()
            self._passed[folder] = earlier | set(filter(real.startswith, self._hostile))
        return self._passed[folder]

    def _leads_out(self, path: str) -> bool:
        if not (roots := self._hostile and self._hostile_on_the_way(os.path.dirname(path))):
            return False
        real = os.path.realpath(path)
        return real != self._interpreter and not f"{real}/".startswith(tuple(roots))

    def _follow(self, path: str) -> str:
        folder, name = os.path.split(path)
        if folder != path and folder not in self._followed:
            self._followed[folder] = self._follow(folder)
        real = self._followed.get(folder, "/")
        if name:
            step = os.path.normpath(os.path.join(real, name))
            if os.path.islink(step):
                target = os.readlink(step)
                absolute = os.path.normpath(os.path.join(real, target))
                if guest_path(step) != step or guest_path(absolute) != absolute:
                    self.entries[guest_path(step)] = Link(guest_path(absolute))
                else:
                    self.entries[step] = Link(target)
                step = self._follow(os.path.join(real, target))
            elif os.path.isdir(step):
                self.folders.add(guest_path(step))
            real = step
        return real

    def _add_file(self, path: str, status: os.stat_result) -> None:
        if stat.S_ISREG(status.st_mode):
            self.put(guest_path(path), HostFile(path, status))

    def _add_tree(self, folder: str, skip: Callable[[str], bool]) -> None:
        if folder in self._trees or not os.access(folder, os.R_OK | os.X_OK):
            return
        self._trees.add(folder)
        self.folders.add(guest_path(folder))
        for entry in os.scandir(folder):
            if skip(entry.path):
                continue
            if entry.is_symlink():
                self._add_link(entry.path, skip)
            elif entry.is_dir():
                self._add_tree(entry.path, skip)
            else:
                self._add_file(entry.path, entry.stat())

    def _add_link(self, path: str, skip: Callable[[str], bool]) -> None:
        if not os.path.exists(path) or self._leads_out(path):
            return
        real = self._follow(path)
        if os.path.isdir(real):
            # A link may lead to a linked-in package, but must not pull in a whole home folder.
            if os.path.exists(f"{real}/__init__.py"):
                self._add_tree(real, skip)
        elif not is_credential_name(os.path.basename(real)):
            self._add_file(real, os.stat(real))

    def add_linked_libraries(self, python: str | None) -> None:
        """Add what the programs and libraries so far link, and what those link in turn."""
        # A library that is loaded into Python is also served by Python's own search path, and some of conda's
        # rely on that. Which program will load a library is not known, so both answers are taken.
        interpreter = python and read_linkage(os.path.realpath(python))
        inherited = interpreter.search if interpreter else []
        done: set[str] = set()
        asked: set[tuple[str, ...]] = set()
        while self._unlinked:
            path = self._unlinked.pop()
            linkage = None if path in done else read_linkage(path)
            done.add(path)
            if linkage is None:
                continue
            if linkage.loader and is_library(linkage.loader):
                self.add(linkage.loader)
            searches = [linkage.search] if linkage.loader else [linkage.search, linkage.search + inherited]
            for name, search in itertools.product(linkage.needed, searches):
                if (question := (name, *search)) not in asked:
                    asked.add(question)
                    if found := self.libraries.find(name, search):
                        self.add(found)

    def rewrite_moved_paths(self, roots: list[str]) -> None:
        """Mend the few text files that name a folder which `guest_path` moved."""
        moved = [root for root in roots if guest_path(root) != root]
        moved = [root for root in set(moved) if not any(root.startswith(f"{each}/") for each in moved)]
        for place, entry in self.entries.items() if moved else ():
            folder, name = os.path.split(place)
            names_paths = name == "pyvenv.cfg" or name.endswith((".pth", "_finder.py"))
            if isinstance(entry, HostFile) and (names_paths or folder.endswith("/bin")):
                with open(entry.path, "rb") as file:
                    data = file.read(1 << 20)
                if len(data) == entry.status.st_size and (names_paths or data.startswith(b"#!")):
                    for root in moved:
                        data = data.replace(os.fsencode(root), os.fsencode(guest_path(root)))
                    self.entries[place] = MadeFile(data, bool(entry.status.st_mode & 0o100))
