"""Reads what releases before pending changes stored of the files that cells had written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cellwall.store.disk import read_record
from cellwall.store.file_identity import identity_of
from cellwall.store.home import Home
from cellwall.store.images import key_of


class Collected(NamedTuple):
    """An entry of a ledger in format 1 or 2."""

    kind: str  # "file", "program", "stand-in", "folder", "new-folder" or "deleted".
    sha256: str | None  # None for a file that was not collected.
    same_as_host: bool
    base: list[int] | None  # The inode, size and time of the host's file that it may replace.

    @property
    def is_uncollected(self) -> bool:
        return self.kind in ("file", "program") and not self.sha256


def collected(entries: Mapping[str, Any]) -> dict[str, Collected]:
    """Those that are in an old format, which has four fields or six."""
    return {
        path: Collected(fields[0], fields[1], fields[3], fields[4] if len(fields) > 4 else fields[2])
        for path, fields in entries.items()
        if isinstance(fields, list | tuple) and len(fields) >= 4
    }


class Unwritten(NamedTuple):
    sha256: str
    writer: str
    host: list[int] | None


def _unwritten_record(home: Home, project: Path) -> Path:
    return home.projects / f"{key_of(str(project))}.unwritten.json"


def has_unwritten(home: Home, project: Path) -> bool:
    return _unwritten_record(home, project).exists()


@contextmanager
def taking_unwritten(home: Home, project: Path) -> Iterator[dict[str, Unwritten]]:
    """By host path. The record goes once the block has succeeded."""
    try:
        record = read_record(path := _unwritten_record(home, project), 1)
        items = record["items"] if record["identity"] == identity_of(str(project)) else {}
    except (FileNotFoundError, ValueError):
        items = {}
    yield {path: Unwritten(**each) for path, each in items.items()}
    path.unlink(missing_ok=True)


def held_files(snapshot: Path) -> dict[str, list[int]]:
    """What a gVisor guest had open in the shared tree: each path's mode, inode, size and time."""
    try:
        return dict(read_record(snapshot / "held.json", 1)["held"])
    except FileNotFoundError:
        return {}
