"""The files and folders that a guest knows by number, and keeps knowing as their names change.

A node whose file has lost its last name is an *orphan*. It lives on through its descriptor while it is open.
"""

import itertools
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from cellwall.workspace.inbound.tree import PLAIN_FOLDER, Found, Tree, users_identity
from cellwall.workspace.rules import databases

ROOT = 1
# Linux seldom forgets a node unasked. One that is dropped here is looked up again when it is next used.
_MOST_CLOSED_FILES = 20_000


@dataclass(slots=True, eq=False)
class Node:
    number: int
    path: str
    found: Found  # As it last was.
    opens: int = 0
    writers: int = 0
    updaters: int = 0  # Of the writers, those that read too, and so may have it mapped into memory.
    fd: int = -1
    source: str | int | None = None  # The blob or the user's inode that `fd` is of.
    is_orphan: bool = False
    is_astray: bool = False  # Whether the guest may hold it by a name that no longer leads to it.
    is_shared: bool = False  # Whether it was found under the sharing rules, and so ends with them.
    is_outdated: bool = False  # Whether a restored interpreter's idea of it is older than the file.
    was_cut: bool = False
    cached: tuple[int, int] | None = None  # The size and time of the pages that the guest may have.
    writable_at: tuple[int, str] | None = (
        None  # The set's generation and the cell, when `fd` was last checked.
    )

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
        self.fd, self.source, self.writable_at = -1, None, None


class Nodes:
    def __init__(self, tree: Tree) -> None:
        self.by_number = {ROOT: Node(ROOT, "", PLAIN_FOLDER)}
        self.open: set[Node] = set()
        # Orphaned folders that may be open. None while every opening of a folder is counted.
        self.lost_folders: set[Node] | None = None
        self._tree = tree
        self._folders = {"": self.by_number[ROOT]}
        self._files: dict[int, Node] = {}  # By identity, the least lately used first.
        self._numbers = itertools.count(ROOT + 1)

    def count_from(self, number: int) -> None:
        self._numbers = itertools.count(number)

    def new_number(self) -> int:
        return next(self._numbers)

    def folders(self) -> Iterator[Node]:
        return iter(self._folders.values())

    def known(self, path: str, found: Found) -> Node | None:
        return self._folders.get(path) if found.is_folder else self._files.get(found.identity)

    def for_path(self, path: str, found: Found) -> Node:
        if (node := self.known(path, found)) is None and path.endswith(databases.WAL):
            node = next((each for each in self.open if each.path == path and self.look_again(each)), None)
        if node is None:
            node = self.add(Node(self.new_number(), path, found))
        node.is_astray |= node.opens > 0 and node.path != path and found.links == 1
        node.path, node.found = path, found
        return node

    def add(self, node: Node) -> Node:
        self.by_number[node.number] = node
        if node.is_orphan:
            return node
        if node.found.is_folder:
            self._folders[node.path] = node
            return node
        self._files[node.found.identity] = node
        while len(self._files) > _MOST_CLOSED_FILES + len(self.open):
            oldest = self._files.pop(identity := next(iter(self._files)))
            if oldest.opens:
                self._files[identity] = oldest
            else:
                del self.by_number[oldest.number]
        return node

    def look_again(self, node: Node) -> Found | None:
        """None for an orphan."""
        if node.is_orphan:
            return None
        found = self._tree.find(node.path)
        if node.found.is_folder:
            is_same = found is not None and found.is_folder
        elif not (is_same := found is not None and found.identity == node.found.identity):
            if others := self._tree.paths_of(node.found.identity):
                node.path, found, node.is_astray = others[0], self._tree.find(others[0]), True
            is_same = found is not None and found.identity == node.found.identity
            if not is_same and node.updaters and node.path.endswith(databases.WAL) and node.found.is_file:
                return self._follow_name(node, found)
        if found is None or not is_same:
            self.orphan(node)
            return None
        node.found = found
        return found

    def _follow_name(self, node: Node, found: Found | None) -> Found | None:
        """A program outside that closes a database removes its log, not knowing that this one has it open."""
        node.close()
        if found is None or not found.is_file:
            node.found = node.found._replace(size=0, change=None, stamp=None)
            return None
        if (other := self._files.get(found.identity)) is not None:
            self.orphan(other)
        self.rebind(node, found.identity)
        node.found = found
        return found

    def rebind(self, node: Node, identity: int) -> None:
        self._files.pop(node.found.identity, None)
        node.found = node.found._replace(identity=identity)
        self._files[identity] = node

    def applied(self, path: str, identity: int, inode: int) -> None:
        """The user's file at `path` is now this very file."""
        if (node := self._files.get(identity)) is not None and node.path == path:
            self.rebind(node, users_identity(path, inode))

    def orphan(self, node: Node) -> None:
        if not node.is_orphan:
            is_folder = node.found.is_folder
            self._folders.pop(node.path, None) if is_folder else self._files.pop(node.found.identity, None)
            node.is_orphan = node.is_astray = True
        if node.found.is_folder and self.lost_folders is not None:
            self.lost_folders.add(node)
        elif not node.opens:
            self.by_number.pop(node.number, None)

    def folders_among(self, held: set[int] | None) -> list[Node]:
        """Forgets the lost folders that are not held. With None, any folder may be."""
        assert self.lost_folders is not None
        if held is None:
            return [*self._folders.values(), *self.lost_folders]
        for node in [each for each in self.lost_folders if each.number not in held]:
            self.lost_folders.remove(node)
            self.by_number.pop(node.number, None)
        return [each for each in map(self.by_number.get, held) if each and each.found.is_folder]

    def renamed(self, path: str, target: str, found: Found) -> None:
        if not found.is_folder:
            if node := self._files.get(found.identity):
                node.path = target
            return
        for node in [each for each in self.by_number.values() if f"{each.path}/".startswith(f"{path}/")]:
            if stat.S_ISDIR(node.found.mode) and not node.is_orphan:
                self._folders[target + node.path[len(path) :]] = self._folders.pop(node.path)
            node.path = target + node.path[len(path) :]
