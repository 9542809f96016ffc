"""The shared tree as links and copies among the inputs, where the backend cannot serve it live."""

import os
import stat
from collections import deque
from contextlib import suppress
from pathlib import Path

from cellwall.workspace.carried.staging import Staging
from cellwall.workspace.carried.survey import FOLDER, MAX_ENTRIES, MAX_FOLDERS, Node, Survey, settled_stamp
from cellwall.workspace.inbound.users_files import SharedTree
from cellwall.workspace.rules.sharing import Rules
from cellwall_guest.protocol import paths

_CUT_SHORT = (
    f"The shared folders have more than {MAX_ENTRIES:,} entries or {MAX_FOLDERS:,} folders, so only the "
    "nearest are shared. Sharing all of them needs a local sandbox, and a /dev/fuse that you may open."
)


def blank_withheld(tree: SharedTree, inputs: Path) -> None:
    """Empty each file that is no longer shared. Its name stays, since a snapshot may need it."""
    root = inputs / paths.LINKED
    for top, _, names in os.walk(root):
        for place in (os.path.join(top, name) for name in names):
            if not tree.admits(os.path.relpath(place, root)) and not os.path.islink(place):
                os.unlink(place)
                os.close(os.open(place, os.O_CREAT, 0o644))


class LinkedTree(Staging):
    def __init__(self, tree: SharedTree, inputs: Path, state: Path) -> None:
        self._tree = tree
        (root := inputs / paths.LINKED).mkdir(mode=0o755, exist_ok=True)
        super().__init__(Path("/"), root, Rules(root, "none"), state)

    def source_of(self, path: str) -> str:
        with suppress(OSError):
            return self._tree.host_path(path)
        return ""

    def _is_withheld(self, source: str, status: os.stat_result) -> bool:
        return False  # The tree has judged it.

    def outdated(self) -> list[str]:
        """A withdrawn folder is unmounted, but its files may still be open, so their blanks stay."""
        return [path for path in super().outdated() if path.split("/")[0] in self._tree.branches]

    def _look(self) -> Survey:
        found, tree = Survey(), self._tree
        found.wanted = dict.fromkeys(tree.branches, FOLDER)
        pending = deque(tree.branches)
        while pending and len(found.wanted) < MAX_ENTRIES and len(found.watched) < MAX_FOLDERS:
            folder = pending.popleft()
            place = tree.host_path(folder)
            found.watched[place] = settled_stamp(place)
            with suppress(OSError):
                for name, kind in tree.listing(folder)[: MAX_ENTRIES - len(found.wanted)]:
                    path = f"{folder}/{name}"
                    with suppress(OSError):
                        found.wanted[path] = self._node(path, kind)
                        pending += [path] * (kind == stat.S_IFDIR)
        if pending or len(found.wanted) >= MAX_ENTRIES:
            found.notices.append(_CUT_SHORT)
        return found

    def _node(self, path: str, kind: int) -> Node:
        if kind == stat.S_IFLNK:
            return Node("link", self._tree.read_link(path))
        return FOLDER if kind == stat.S_IFDIR else Node("file", self._tree.status(path).identity)
