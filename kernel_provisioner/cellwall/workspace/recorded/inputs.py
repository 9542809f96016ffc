"""What a cell depended on in the tree, in the form that is stored, and whether all that is still so.

The caller holds the tree's lock, and has caught up. Each reason is half a sentence.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from xxhash import xxh3_128

from cellwall.store.images import key_of
from cellwall.workspace.inbound.file_system import Access
from cellwall.workspace.inbound.trace import (
    MOST_NAMES,
    Aspect,
    Depth,
    Met,
    Notes,
    aspect_of,
    at_depth,
    names_in,
    proof_of,
)
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree

# Of one cell's inputs. The rest count as changed once they are so much as linked to.
_MOST_DIGESTED = 4 << 30


class NotRecordable(Exception):
    """Its text says what the cell did, as half a sentence."""


class Name(NamedTuple):
    path: str
    depth: int
    aspect: Aspect
    is_withheld: bool = False  # It was absent only for want of a grant.
    proof: list[int] | None = None
    digest: str | None = None


class Folder(NamedTuple):
    path: str
    for_packages: bool
    own: list[str]  # As in `Listed`.
    digest: str
    is_withheld: bool


@dataclass(frozen=True)
class Inputs:
    names: list[Name]
    folders: list[Folder]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls([Name(*each) for each in fields["names"]], [Folder(*each) for each in fields["folders"]])


def digest_of(fd: int) -> str:
    """Closes it."""
    with open(fd, "rb", buffering=0) as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


class InputCheck:
    def __init__(self, tree: Tree, access: Access) -> None:
        self._tree = tree
        self._access = access

    def shown(self, path: str) -> str:
        """As a cell would name it."""
        if not f"{path}/".startswith(IN_PROJECT):
            with suppress(OSError):
                path = self._tree.users.host_path(path)
        else:
            path = os.path.relpath(path, IN_PROJECT + self._tree.me.folder)
        return path[:300] if path.isprintable() else repr(path[:300])

    def _is_withheld(self, path: str, *, is_listed: bool = False) -> bool:
        return self._access.withheld.wish_at(path, is_listed=is_listed) is not None

    def _digest(self, path: str, aspect: Aspect) -> str | None:
        """None unless it is a file with that aspect."""
        with suppress(OSError):
            found = self._tree.find(path)
            if found is not None and found.is_file and aspect_of(self._tree, path, found) == aspect:
                return digest_of(self._tree.open(path, found))
        return None

    def of(self, notes: Notes, notebook: str | None) -> Inputs:
        """A look at the `notebook` itself counts for nothing, since it is saved all the time."""
        if len(notes.met) > MOST_NAMES:
            raise NotRecordable(f"it used more than {MOST_NAMES:,} files")
        for path in notes.unsteady:
            if path != notebook or (path in notes.met and notes.met[path].depth is Depth.CONTENTS):
                raise NotRecordable(f"{self.shown(path)} changed while it ran")
        names, room = [], _MOST_DIGESTED
        for path, met in notes.met.items():
            if path == notebook and met.depth is Depth.TIME:
                met.depth = Depth.KIND
            size = int(met.aspect[2]) if met.proof and path not in notes.changed else None
            room -= size or 0
            names.append(self._name(path, met, is_digested=size is not None and room >= 0))
        folders = [
            Folder(path, for_packages, each.own, key_of(each.names), self._is_withheld(path, is_listed=True))
            for (path, for_packages), each in notes.listed.items()
        ]
        return Inputs(names, folders)

    def _name(self, path: str, met: Met, *, is_digested: bool) -> Name:
        tree = self._tree
        if met.depth is Depth.OUTPUT:
            return Name(path, met.depth, at_depth(aspect_of(tree, path, tree.find(path)), met.depth))
        if not met.aspect:
            return Name(path, Depth.KIND, [], self._is_withheld(path))
        digest = self._digest(path, met.aspect) if is_digested else None
        return Name(
            path, met.depth, at_depth(met.aspect, met.depth), False, met.proof and [*met.proof], digest
        )

    def first_change(self, inputs: Inputs) -> str | None:
        for name in inputs.names:
            if how := self._change_of(name):
                return f"{self.shown(name.path)} {how}"
        for path, for_packages, own, digest, was_withheld in inputs.folders:
            names = names_in(self._tree, path, for_packages)
            for each in own:
                names.pop(each, None)
            if key_of(names) != digest or was_withheld != self._is_withheld(path, is_listed=True):
                folder = "the notebook's folder" if (shown := self.shown(path)) == "." else shown
                return f"the list of files in {folder} changed"
        return None

    def _change_of(self, name: Name) -> str | None:
        tree, path, depth = self._tree, name.path, Depth(name.depth)
        if (found := tree.find(path)) is None:
            if name.aspect and depth is not Depth.OUTPUT:
                return "is gone"
            return None if name.is_withheld == self._is_withheld(path) else "has appeared, or is gone"
        if at_depth(aspect := aspect_of(tree, path, found), depth) != name.aspect:
            return "changed" if name.aspect else "has appeared"
        if self._access.stops.against(path, found, is_read=depth is Depth.CONTENTS):
            return "has a pending change that waits for you"
        if depth is not Depth.CONTENTS or not found.is_file:
            return None
        is_same = name.proof and proof_of(tree, path, found) == tuple(name.proof)
        return None if is_same or (name.digest and self._digest(path, aspect) == name.digest) else "changed"

    def first_change_among(self, known: Mapping[str, Aspect]) -> str | None:
        for path, aspect in known.items():
            if aspect_of(self._tree, path, self._tree.find(path)) != aspect:
                return f"{self.shown(path)} changed"
        return None
