"""Keeps an SQLite connection that stays open across cells in step with what others commit meanwhile.

In WAL mode it learns of commits through an index in shared memory, and it has its own. When the head of that
is blank, it builds the index again from the log.
"""

from cellwall.workspace.inbound.file_system import FileSystem
from cellwall.workspace.inbound.tree import Version, version_of
from cellwall.workspace.rules import databases


class OpenDatabases:
    def __init__(self) -> None:
        self._versions: dict[str, tuple[Version, Version]] = {}

    def outdated_indexes(self, files: FileSystem) -> list[str]:
        """Those whose database has changed since the last call."""
        with files.tree.lock:
            files.tree.catch_up()
            indexes = [
                each.path
                for each in files.nodes.open
                if each.updaters and each.path.endswith(databases.INDEX)
            ]
            before, self._versions = self._versions, {}
            for index in indexes:
                main = index.removesuffix(databases.INDEX)
                self._versions[index] = (
                    version_of(files.tree.find(main)),
                    version_of(files.tree.find(main + databases.WAL)),
                )
        return [index for index in indexes if before.get(index) != self._versions[index]]
