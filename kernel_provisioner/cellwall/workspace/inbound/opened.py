"""Which version of each file a cell opened to read, to tell whether a second run of it read the same.

The file server notes them on its own thread, so the others work on a copy.
"""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

from cellwall.workspace.inbound.tree import Found, Tree, is_cache, version_of

_MOST = 200


class Versions(NamedTuple):
    """The default is for a cell whose inputs are checked in another way."""

    began_ns: float = math.inf
    by_path: Mapping[int, int] = {}  # Paths and versions as hashes, since a kernel keeps those of many cells.

    def differs(self, path: str, found: Found) -> bool:
        """A file that went unopened counts by its time: a module is read only once its bytecode is stale."""
        version = self.by_path.get(hash(path))
        return found.mtime > self.began_ns if version is None else version != hash(version_of(found))


class Opened:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files: dict[str, Found] = {}
        self._began_ns = 0

    def forget(self) -> None:
        self._files, self._began_ns = {}, time.time_ns()

    def note(self, path: str, found: Found) -> None:
        if len(self._files) <= _MOST and not is_cache(path):
            self._files.setdefault(path, found)

    def versions(self) -> Versions | None:
        """None if there were too many to keep."""
        files = self._files.copy()
        if len(files) > _MOST:
            return None
        return Versions(
            self._began_ns, {hash(path): hash(version_of(found)) for path, found in files.items()}
        )

    def changed_since(self, earlier: Versions) -> list[str]:
        """As the host's paths. The sandbox's own changes are left out: those were just made again."""
        return [
            self._tree.users.host_path(path)
            for path, found in self._files.copy().items()
            if earlier.differs(path, found) and not self._is_own(found)
        ]

    def _is_own(self, found: Found) -> bool:
        assert self._tree.shared is not None
        author = self._tree.shared.log.authors.get(found.change.by) if found.change else None
        return author is not None and author.sandbox == self._tree.me.sandbox
