"""A folder's entries, as a guest reads them piece by piece. The caller holds the tree's lock."""

from collections.abc import Iterator

from cellwall.workspace.inbound.file_system import FileSystem
from cellwall.workspace.inbound.nodes import Node

_DOTS = (".", "..")


class Listing:
    """A name gets its place only once it has been found, so that no gap tells of one that is withheld."""

    def __init__(self, files: FileSystem, folder: Node) -> None:
        self._files = files
        self._folder = folder
        self._placed = list(_DOTS)
        self._rest = iter(files.names_in(folder))

    def after(self, start: int) -> Iterator[tuple[int, str, Node]]:
        """Each entry's place, from 1, with its name and its node as it is now."""
        placed, look_up = self._placed, self._files.look_up
        above = f"{self._folder.path}/".lstrip("/")
        for index in range(start, len(placed)):
            name = placed[index]
            if node := self._folder if name in _DOTS else look_up(above + name):
                yield index + 1, name, node
        for name in self._rest:
            if node := look_up(above + name):
                placed.append(name)
                if len(placed) > start:
                    yield len(placed), name, node

    def close(self) -> None:
        self._placed, self._rest = [], iter([])
