"""The recorded cells of one notebook, or of one folder's kernels that have none: a tree, with a file each.

A file is named `PARENT-KEY-ID.json`. The parent is the cell that ran before it, and the key a digest of its
code. If a snapshot followed the cell, that is a checkpoint of the kind RECORD with the same id, which has the
name of this folder and holds whatever is large.
"""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cellwall.store.disk import read_record, try_lock, write_record
from cellwall.store.home import Home

FORMAT = 1
START = "start"  # The parent of first cells.
MOST_CELLS = 1000


class Entry(NamedTuple):
    parent: str
    key: str
    id: str


class CellRecords:
    def __init__(self, home: Home, name: str) -> None:
        self.name = name
        self.folder = home.records / name

    def _path(self, entry: Entry) -> Path:
        return self.folder / f"{'-'.join(entry)}.json"

    def entries(self) -> list[Entry]:
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        parts = (name.removesuffix(".json").split("-") for name in names if name.endswith(".json"))
        return [Entry(*each) for each in parts if len(each) == len(Entry._fields)]

    def last_used(self, entry: Entry | None = None) -> float:
        with suppress(FileNotFoundError):
            return (self._path(entry) if entry else self.folder).stat().st_mtime
        return 0

    def note_use(self, entry: Entry) -> None:
        with suppress(OSError):
            os.utime(self._path(entry))
            os.utime(self.folder)

    def read(self, entry: Entry) -> Mapping[str, Any]:
        """Raises OSError or ValueError."""
        return read_record(self._path(entry), FORMAT)

    def add(self, entry: Entry, fields: Mapping[str, Any]) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        write_record(self._path(entry), FORMAT, fields, durable=False)

    def way_to(self, cell: str) -> list[str]:
        """The ids of it and of those before it."""
        parents, way = {each.id: each.parent for each in self.entries()}, list[str]()
        while cell in parents:
            way.append(cell)
            cell = parents.pop(cell)
        return way

    def hold(self) -> int | None:
        """Until this descriptor is closed, nothing is pruned. None if there are no records."""
        return try_lock(self.folder, shared=True, wait=True) if self.folder.is_dir() else None

    def drop(self, entry: Entry) -> None:
        self._path(entry).unlink(missing_ok=True)

    def prune(self, outdated: Collection[Entry], needed: Collection[str]) -> bool:
        """Drops those, the least used beyond the most, and all that followed them. Gives whether any went."""
        entries = self.entries()
        if not (outdated or len(entries) > MOST_CELLS) or (lock := try_lock(self.folder)) is None:
            return False
        try:
            spare = sorted((each for each in entries if each.id not in needed), key=self.last_used)
            dropped = {*outdated, *spare[: max(0, len(entries) - MOST_CELLS)]}
            following: dict[str, list[Entry]] = {}
            for each in set(entries) - dropped:
                following.setdefault(each.parent, []).append(each)
            kept = following.pop(START, [])
            for each in kept:
                kept += following.pop(each.id, ())
            for each in set(entries).difference(kept):
                self.drop(each)
        finally:
            os.close(lock)
        return True
