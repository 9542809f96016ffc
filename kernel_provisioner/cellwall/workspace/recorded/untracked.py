"""Digests of whole folders, for those in which the host does not see what a guest reads."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from cellwall.store.images import key_of
from cellwall.workspace.inbound.trace import aspect_of
from cellwall.workspace.inbound.tree import Tree, is_cache
from cellwall.workspace.recorded.inputs import NotRecordable

_MOST_MOUNTED, _MOST_SHARED = 500_000, 20_000  # The second are looked at for every cell.


def _digest(files: Iterable[str], most: int) -> str:
    if len(found := sorted(islice(files, most + 1))) > most:
        raise NotRecordable(f"it can read over {most:,} files without Cellwall's seeing which")
    return key_of(found)


def digest_of_mounts(mounts: Iterable[str]) -> str:
    def files() -> Iterator[str]:
        for folder, folders, names in (each for mount in mounts for each in os.walk(mount)):
            for path in (f"{folder}/{name}" for name in (*folders, *names)):
                with suppress(OSError):
                    status = os.lstat(path)
                    yield repr([path, status.st_size, status.st_mtime_ns, status.st_ctime_ns])

    return _digest(files(), _MOST_MOUNTED)


def digest_of_tree(tree: Tree, notebook: str | None) -> str:
    """The caller holds its lock."""

    def files() -> Iterator[str]:
        for top in tree.users.branches:
            with suppress(OSError):
                for path, found in tree.walk(top, root) if (root := tree.find(top)) else ():
                    if path != notebook and not is_cache(path):
                        yield repr([path, aspect_of(tree, path, found)])

    return _digest(files(), _MOST_SHARED)
