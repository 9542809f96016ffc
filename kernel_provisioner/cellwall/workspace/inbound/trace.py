"""All that a guest has learnt of the tree, and has changed in it, since the last cell that was recorded.

Each name is noted as it was before the cell changed it, so a cell's own work is no input of it. The caller
holds the tree's lock.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from cellwall.workspace.inbound.tree import IN_PROJECT, Found, Tree, is_cache
from cellwall_guest.protocol import intents, paths

MOST_NAMES = 500_000


class Depth(IntEnum):
    """How much of a name a cell has learnt."""

    OUTPUT = 0  # Nothing: it said that it would write it whole, and did.
    KIND = 1
    SIZE = 2  # It looked at the file, and then replaced or removed it unread.
    TIME = 3
    CONTENTS = 4


Aspect = list[int | str]


@dataclass
class Met:
    depth: Depth
    aspect: Aspect  # All that there was to learn, but for the contents.
    proof: tuple[int, int] | None = None  # Of contents that were read.


class Listed(NamedTuple):
    names: dict[str, int]
    own: list[str]  # Those that the cell had changed by then, so that it did not see their earlier state.


@dataclass
class Notes:
    met: dict[str, Met] = field(default_factory=dict)
    # By folder, and whether only packages were sought in it.
    listed: dict[tuple[str, bool], Listed] = field(default_factory=dict)
    changed_in: dict[str, list[str]] = field(default_factory=dict)  # The names in `changed`, by folder.
    changed: set[str] = field(default_factory=set)
    unsteady: set[str] = field(default_factory=set)  # Paths that somebody else changed meanwhile.


def aspect_of(tree: Tree, path: str, found: Found | None) -> Aspect:
    """It stays the same when a change is applied. A folder's time follows its names, so it is left out."""
    if found is None:
        return []
    if stat.S_ISLNK(found.mode):
        with suppress(OSError):
            return [tree.read_link(path, found)]
    whole: Aspect = [stat.S_IFMT(found.mode), found.mode & 0o777, found.size, found.mtime]
    return whole if found.is_file else whole[:2]


def at_depth(aspect: Aspect, depth: Depth) -> Aspect:
    return aspect[: {Depth.OUTPUT: 2, Depth.KIND: 1, Depth.SIZE: 3}.get(depth)]


def proof_of(tree: Tree, path: str, found: Found) -> tuple[int, int] | None:
    """While it is the same, so are the file's contents, whatever its time has been set to."""
    try:
        status = os.stat(tree.contents_of(path, found))
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def names_in(tree: Tree, folder: str, for_packages: bool) -> dict[str, int]:
    try:
        names = tree.listing(folder, is_filtered=not for_packages)
    except OSError:
        return {}
    endings = intents.PACKAGE_ENDINGS if for_packages else ""
    return {
        name: kind for name, kind in names.items() if name.lower().endswith(endings) and not is_cache(name)
    }


def _is_tracked(path: str) -> bool:
    return bool(path) and path.partition("/")[0] != paths.HELD and not is_cache(path)


class Trace:
    def __init__(self, tree: Tree) -> None:
        self.is_on = False
        self.known: dict[str, Aspect] = {}  # The files that earlier cells of the run looked at or wrote.
        self.own: set[str] = set()  # Those that they wrote, whose contents the record itself vouches for.
        self._tree = tree
        self._notes = Notes()
        self._intents: set[str] = set()
        self._intended: dict[str, Met] = {}  # Met since the guest said that it would write them.
        self._replacing: str | None = None

    @property
    def has_changes(self) -> bool:
        return bool(self._notes.changed)

    @property
    def size(self) -> int:
        """Roughly, in bytes, when it is stored."""
        return 100 * (len(self._notes.met) + len(self._notes.listed))

    def take(self) -> Notes:
        notes, self._notes = self._notes, Notes()
        notes.met |= {path: each for path, each in self._intended.items() if path not in notes.met}
        self._intents, self._intended = set(), {}
        return notes

    def stop(self) -> None:
        """Needs no lock."""
        self.is_on, self.known, self.own, self._notes = False, {}, set(), Notes()

    def hears(self, path: str) -> bool:
        """Whether this look-up is only the guest's way of saying what it is about to do."""
        is_intent = self.is_on and path.rpartition("/")[2].startswith(intents.PREFIX)
        if is_intent and len(self._intents) < MOST_NAMES:
            self._intents.add(path)
        return is_intent

    def _is_intended(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return bool(self._intents) and f"{folder}/{intents.to_make(name)}" in self._intents

    def meet(self, path: str, found: Found | None, depth: Depth, *, is_certain: bool = False) -> None:
        """With `is_certain` it counts whatever the guest has said."""
        notes = self._notes
        if not self.is_on or path in notes.changed or not _is_tracked(path):
            return
        is_certain = is_certain or depth is Depth.CONTENTS or not self._is_intended(path)
        table = notes.met if is_certain else self._intended
        depth = min(depth, Depth.TIME) if path in self.own else depth
        aspect, met = aspect_of(self._tree, path, found), table.get(path)
        if met is None:
            if len(notes.met) > MOST_NAMES or len(table) > MOST_NAMES:
                return
            met = table[path] = Met(depth, aspect)
        elif at_depth(met.aspect, met.depth) != at_depth(aspect, met.depth):
            notes.unsteady.add(path)
        elif depth > met.depth:
            met.depth, met.aspect = depth, aspect
        if self.known.get(path, aspect) != aspect:
            notes.unsteady.add(path)
        if depth is Depth.CONTENTS and met.proof is None and found is not None and found.is_file:
            met.proof = proof_of(self._tree, path, found)

    def note_listing(self, folder: str, *, is_asked_for: bool = True) -> None:
        notes = self._notes
        if not self.is_on or not _is_tracked(folder):
            return
        if for_packages := is_asked_for and (intent := f"{folder}/{intents.SEEK_PACKAGES}") in self._intents:
            self._intents.remove(intent)

        def untouched(names: dict[str, int]) -> dict[str, int]:
            return {name: kind for name, kind in names.items() if f"{folder}/{name}" not in notes.changed}

        names = untouched(names_in(self._tree, folder, for_packages))
        if (key := (folder, for_packages)) not in notes.listed:
            notes.listed[key] = Listed(names, [*notes.changed_in.get(folder, ())])
        elif untouched(notes.listed[key].names) != names:
            notes.unsteady.add(folder)

    @contextmanager
    def replacing(self, path: str | None) -> Iterator[None]:
        """What is done to it in this block does not depend on its contents."""
        self._replacing = path
        try:
            yield
        finally:
            self._replacing = None

    def before_change(self, below: str) -> None:
        notes, path = self._notes, IN_PROJECT + below
        if not self.is_on or path in notes.changed:
            return
        found = self._tree.find(path)
        if found is not None and found.is_folder:
            self.note_listing(path, is_asked_for=False)
        if found is not None and path != self._replacing:
            self.meet(path, found, Depth.CONTENTS)
        elif (met := notes.met.get(path)) is not None:
            met.depth = Depth.SIZE if met.depth is Depth.TIME else met.depth
        else:
            depth = Depth.OUTPUT if self._is_intended(path) else Depth.SIZE
            notes.met[path] = Met(depth, aspect_of(self._tree, path, found))
        self._intended.pop(path, None)
        self.known.pop(path, None)
        notes.changed.add(path)
        folder, _, name = path.rpartition("/")
        notes.changed_in.setdefault(folder, []).append(name)
