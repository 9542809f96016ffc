"""The host's record of the guest's upper layer, from which a new interpreter gets its files back."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

from cellwall.store.disk import NewerFormatError, read_record, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.stored_values import Shelf

FileStamp = tuple[int, int, int]  # A host file's inode, size and time of change.

FORMAT = 2  # Format 1 had no layout or grants, and four fields in an entry.
_LAYOUT = "/"  # Its key among the entries. No path is that.
MAX_ENTRIES = 50_000
FILE_KINDS = ("file", "program")
# A copy of the host's file, put in the layer because the guest held the older one open.
STAND_IN = "stand-in"


@dataclass
class Entry:
    kind: str  # One of FILE_KINDS, STAND_IN, "folder", "new-folder" or "deleted".
    sha256: str | None = None  # None for a file that was not collected.
    host: FileStamp | None = None  # The host's file at this path when it was last looked at.
    same_as_host: bool = False
    base: FileStamp | None = None  # The host's file that this version may replace.
    written: str = ""  # When the guest last wrote it, by the guest's word.


@dataclass
class Layout:
    """How the guest's mounts differ from a new one's."""

    disk: int | None = None
    is_live: bool | None = None  # How it is given the shared tree; None until it has been.
    places: list[str] = field(default_factory=list)  # Where the project is, if it is shown.
    below: str | None = None  # The notebook's folder in the project, if the entries start at the project.
    # The keys of each set of packages that it has been shown. It may have files of any; the last is current.
    package_sets: list[list[str]] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)  # Those that were installed.


def _path(home: Home, sandbox: str) -> Path:
    return home.workspaces / f"{key_of(sandbox)}.json"


def _stamp(saved: Any) -> FileStamp | None:
    return (saved[0], saved[1], saved[2]) if saved else None


def _entry(kind: str, sha256: str | None, host: Any, same: bool, *later: Any) -> Entry:
    base, written = later or (host, "")
    return Entry(kind, sha256, _stamp(host), same, _stamp(base), written)


def _entries(saved: Mapping[str, Any]) -> dict[str, Entry]:
    return {path: _entry(*fields) for path, fields in saved.items() if path != _LAYOUT}


def layout_of(saved: Mapping[str, Any]) -> Layout:
    return Layout(**saved.get(_LAYOUT, {}))


class Ledger:
    def __init__(self, home: Home, sandbox: str) -> None:
        self.entries: dict[str, Entry] = {}
        self.layout = Layout()
        # These two belong to the kernel, so they pass to a restart and never into a checkpoint.
        self.moves: dict[str, Any] = {}  # Where its folder and its notebook have gone.
        self.grants: dict[str, Any] = {}
        self._home = home
        self._sandbox = sandbox
        self._path = _path(home, sandbox)

    def to_json(self) -> dict[str, Any]:
        return {_LAYOUT: asdict(self.layout)} | {path: astuple(entry) for path, entry in self.entries.items()}

    def load(self, saved: Mapping[str, Any]) -> None:
        self.entries, self.layout = _entries(saved), layout_of(saved)
        self.store()

    def start_at(self, below: str | None) -> None:
        """Start the paths at the project, where the notebook's folder is `below`, or else at that folder."""
        old, self.layout.below = self.layout.below, below
        if old is None and below:
            self.entries = {f"{below}/{path}": entry for path, entry in self.entries.items()}
        elif old and below is None:
            inside = (path for path in self.entries if path.startswith(f"{old}/"))
            self.entries = {path.removeprefix(f"{old}/"): self.entries[path] for path in inside}

    def store(self) -> None:
        self._write(self._path)

    def _write(self, path: Path) -> None:
        # On a full disk the record in memory still serves this supervisor.
        with suppress(OSError):
            record = {"entries": self.to_json(), "moves": self.moves, "grants": self.grants}
            write_record(path, FORMAT, record, durable=False)

    def take_over(self) -> None:
        """Go on from the supervisor that this one replaces in a restart."""
        with suppress(OSError, ValueError):
            record = read_record(self._path, FORMAT)
            self.entries, self.layout = _entries(record["entries"]), layout_of(record["entries"])
            self.moves, self.grants = record.get("moves", {}), record.get("grants", {})

    def leave_for(self, successor: str) -> None:
        """For a client that restarts a kernel under a new id. Both can work out the name `successor`."""
        self._write(_path(self._home, successor))

    def inherit(self, successor: str, since: float) -> None:
        """Take what `leave_for` left, unless that was before `since`."""
        with suppress(OSError, ValueError):
            if (path := _path(self._home, successor)).stat().st_mtime >= since:
                record = read_record(path, FORMAT)
                self.grants = record.get("grants", {})
                self.load(record["entries"])
            path.unlink()

    def erase(self) -> None:
        self._path.unlink(missing_ok=True)
        Shelf(self._home, self._sandbox).erase()

    def remove_beneath(self, folders: Collection[str]) -> None:
        for path in list(self.entries) if folders else ():
            above = path
            while above := above.rpartition("/")[0]:
                if above in folders:
                    del self.entries[path]
                    break

    def digests(self) -> list[str]:
        """Of the files and the packages that the store must keep for this guest."""
        packages = {key for keys in self.layout.package_sets for key in keys}
        return sorted({entry.sha256 for entry in self.entries.values() if entry.sha256} | packages)


def stored_digests(home: Home, live: Collection[str | None], cutoff: float) -> tuple[set[str], list[Path]]:
    """What the stored ledgers pin, and which of them cannot be read.

    Those of sandboxes that ended before `cutoff` are removed.
    """
    in_use = {_path(home, sandbox) for sandbox in live if sandbox}
    digests, unreadable = set(), []
    for path in home.workspaces.glob("*.json"):
        try:
            entries = _entries(read_record(path, FORMAT)["entries"])
        except FileNotFoundError:
            continue
        except (OSError, NewerFormatError):
            unreadable.append(path)
            continue
        except (ValueError, KeyError, TypeError):
            entries = {}  # They are not synced, so a power cut leaves empty ones.
        with suppress(FileNotFoundError):
            if path not in in_use and path.stat().st_mtime < cutoff:
                path.unlink()
                continue
        digests |= {entry.sha256 for entry in entries.values() if entry.sha256}
    return digests, unreadable
