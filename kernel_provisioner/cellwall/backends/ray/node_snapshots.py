"""A node's end of `page_transfer`: the snapshots that come to it, and those that it keeps to save pages."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cellwall.backends.ray.page_transfer import FinderInFiles, IncomingBlock, Outline


def _latest(objects: Path, pool: str, name: str) -> Path:
    """It is named after its owner's pool, so that no owner's snapshot is made from another's pages."""
    return objects / f"latest-{pool}-{name}"


def keep_as_latest(objects: Path, pool: str, files: Iterable[Path]) -> None:
    """They are not synced: whatever is taken from them is checked."""
    for path in files:
        with suppress(OSError):
            os.link(path, link := objects / f"latest-{os.urandom(8).hex()}")
            link.replace(_latest(objects, pool, path.name))
            link.unlink(missing_ok=True)


class IncomingFile:
    """`offer`, then `complete` until that succeeds, for each block in turn; then `close`."""

    def __init__(self, objects: Path, pool: str, path: Path, template: Path) -> None:
        self._find = FinderInFiles([_latest(objects, pool, path.name), template / path.name])
        self.path = path
        path.touch(0o600)

    def offer(self, outline: Outline) -> list[int]:
        self._block = IncomingBlock(outline, self._find)
        return self._block.missing

    def complete(self, pages: bytes) -> list[int]:
        """Gives the pages that are still needed."""
        if not self._block.complete(pages):
            return self._block.missing
        with self.path.open("ab") as file:
            file.write(self._block.data)
        return []

    def close(self) -> None:
        self._find.close()
