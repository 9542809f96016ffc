"""Which version of each file a cell opened to read, to tell whether a second run of it read the same.

The file server notes them on its own thread, so the others work on a copy.
"""

from collections.abc import Mapping

from cellwall.workspace.inbound.tree import Found, Tree, is_cache, version_of

_MOST = 200
# A version by its path, each as its hash, since a kernel keeps those of many cells.
Versions = Mapping[int, int]


class Opened:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._files: dict[str, Found] = {}

    def forget(self) -> None:
        self._files = {}

    def note(self, path: str, found: Found) -> None:
        if len(self._files) <= _MOST and not is_cache(path):
            self._files.setdefault(path, found)

    def versions(self) -> Versions | None:
        """None if there were too many to keep."""
        files = self._files.copy()
        if len(files) > _MOST:
            return None
        return {hash(path): hash(version_of(found)) for path, found in files.items()}

    def changed_since(self, earlier: Versions) -> list[str]:
        """As the host's paths. The sandbox's own changes are left out: those were just made again."""
        return [
            self._tree.users.host_path(path)
            for path, found in self._files.copy().items()
            if earlier.get(hash(path)) not in (None, hash(version_of(found))) and not self._is_own(found)
        ]

    def _is_own(self, found: Found) -> bool:
        assert self._tree.shared is not None
        author = self._tree.shared.log.authors.get(found.change.by) if found.change else None
        return author is not None and author.sandbox == self._tree.me.sandbox
