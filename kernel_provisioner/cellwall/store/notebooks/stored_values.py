"""What `%store` has kept: one file of a guest's bytes for each name. The host never looks inside one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cellwall.store.disk import partial_folder, remove_tree, rename_durably, sync_path
from cellwall.store.home import Home
from cellwall.store.images import key_of

FORMAT = 1


class Version(NamedTuple):
    size: int
    modified: float


def is_name(name: str) -> bool:
    """A guest chooses it, and it becomes a file's name."""
    return name.isidentifier() and len(name.encode()) <= 200


def _shelves(home: Home) -> Path:
    return home.path / "stored" / str(FORMAT)


class Shelf:
    """The values of one project, or of one sandbox that shares with no other."""

    def __init__(self, home: Home, owner: str) -> None:
        self._home = home
        self.folder = _shelves(home) / key_of(owner)

    def versions(self) -> dict[str, Version]:
        found = {}
        with suppress(FileNotFoundError):
            os.utime(self.folder)  # It expires when it has gone unused.
            for entry in os.scandir(self.folder):
                with suppress(FileNotFoundError):
                    found[entry.name] = Version(entry.stat().st_size, entry.stat().st_mtime)
        return found

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """The earlier value stays unless the block ends well."""
        with partial_folder(self._home) as partial:
            with open(partial / "value", "wb") as file:
                yield file
            sync_path(partial / "value")
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            rename_durably(partial / "value", self.folder / name)

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)

    def erase(self) -> None:
        remove_tree(self.folder)


def stored_size(home: Home) -> int:
    used = 0
    for path in _shelves(home).glob("*/*"):
        with suppress(FileNotFoundError):
            used += path.stat().st_size
    return used


def unused_since(home: Home, cutoff: float) -> Iterator[Path]:
    for folder in _shelves(home).glob("*"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < cutoff:
                yield folder
