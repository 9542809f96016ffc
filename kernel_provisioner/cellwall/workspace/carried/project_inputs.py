"""The host's files beneath the layer of a guest that has the project."""

import os
from pathlib import Path

from cellwall.store.ledger import STAND_IN, FileStamp, Ledger
from cellwall.workspace.carried.survey import settled_stamp, stamp_of
from cellwall.workspace.inbound.mounting import Shares


class ProjectInputs:
    def __init__(self, folder: Path, shares: Shares, ledger: Ledger) -> None:
        self.folder = folder
        self._shares = shares
        self._ledger = ledger
        self._folders: dict[str, FileStamp | None] = {}

    def host_stamp(self, path: str) -> FileStamp | None:
        stamp = stamp_of(host_path := f"{self.folder}/{path}")
        return stamp if stamp and self._shares.shows(host_path, self._ledger.layout.is_live) else None

    def suspects(self) -> set[str]:
        """The ledger's paths at which the host has a file, or may have made one since the last call."""
        before, self._folders, found = self._folders, {}, set()
        for path, entry in self._ledger.entries.items():
            if (folder := os.path.dirname(path)) not in self._folders:
                place = f"{self.folder}/{folder}"
                self._folders[folder] = settled_stamp(place) if os.path.isdir(place) else (0, 0, 0)
            is_new = self._folders[folder] is None or self._folders[folder] != before.get(folder)
            if entry.host or entry.kind == STAND_IN or is_new or entry.base:
                found.add(path)
        return found
