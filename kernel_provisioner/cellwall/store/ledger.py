"""What the host knows of one sandbox's guest and needs again after a restart or a restore."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from cellwall.store import legacy
from cellwall.store.changes.log import erase_own
from cellwall.store.disk import NewerFormatError, read_record, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.notebooks.stored_values import Shelf

FORMAT = 3  # `legacy` reads the entries of formats 1 and 2. Format 1 had no layout or grants.
_LAYOUT = "/"  # Its key among the entries. No path is that.


class Entry(NamedTuple):
    """Something in the layer of a guest whose files are carried."""

    kind: str  # As the guest reports it.
    version: tuple[int, ...] | None  # What the host's tree has at that path, if that is the same.


@dataclass
class Layout:
    """How the guest's mounts differ from a new one's."""

    disk: int | None = None
    is_served: bool = False  # Whether it writes to the host's tree, and has no layer of its own.
    is_live: bool | None = None  # For one with a layer: how it is given the tree. None until it has been.
    places: list[str] = field(default_factory=list)  # Where the project is, if it is shown.
    below: str | None = None  # The notebook's folder in the project, if that is shown.
    mount_points: list[str] = field(default_factory=list)  # Folders that it made in the project to mount on.
    # The keys of each set of packages that it has been shown. It may have files of any; the last is current.
    package_sets: list[list[str]] = field(default_factory=list)
    requirements: list[str] = field(default_factory=list)  # Those that were installed.


def _path(home: Home, sandbox: str) -> Path:
    return home.workspaces / f"{key_of(sandbox)}.json"


def layout_of(saved: Mapping[str, Any]) -> Layout:
    return Layout(**saved.get(_LAYOUT, {}))


class Ledger:
    def __init__(self, home: Home, sandbox: str) -> None:
        self.entries: dict[str, Entry] = {}
        self.layout = Layout()
        # These two belong to the kernel, so they pass to a restart and never into a checkpoint.
        self.moves: dict[str, Any] = {}  # Where its folder and its notebook have gone.
        self.grants: dict[str, Any] = {}
        self.collected: dict[str, legacy.Collected] = {}  # The files that an earlier release had left.
        self._home = home
        self._sandbox = sandbox
        self._path = _path(home, sandbox)

    def to_json(self) -> dict[str, Any]:
        return {_LAYOUT: asdict(self.layout)} | self.entries

    def load(self, saved: Mapping[str, Any]) -> None:
        self.layout, self.entries = layout_of(saved), {}
        for path, (kind, version, *old) in ((path, each) for path, each in saved.items() if path != _LAYOUT):
            self.entries[path] = Entry(kind, None if old or version is None else tuple(version))
        self.store()

    def start_at(self, below: str | None) -> None:
        """Start the entries at the project, where the notebook's folder is `below`."""
        old, self.layout.below = self.layout.below, below
        if old is None and below:
            self.entries = {f"{below}/{path}": entry for path, entry in self.entries.items()}

    def store(self) -> None:
        self._write(self._path)

    def _write(self, path: Path) -> None:
        """A new interpreter has an empty layer, so the entries go only into snapshots."""
        # On a full disk the record in memory still serves this supervisor.
        with suppress(OSError):
            record = {"entries": {_LAYOUT: asdict(self.layout)}, "moves": self.moves, "grants": self.grants}
            write_record(path, FORMAT, record, durable=False)

    def take_over(self) -> Self:
        """Go on from the supervisor that this one replaces in a restart."""
        with suppress(OSError, ValueError):
            record = read_record(self._path, FORMAT)
            self.layout = layout_of(record["entries"])
            self.moves, self.grants = record.get("moves", {}), record.get("grants", {})
            self.collected = legacy.collected(record["entries"])
        return self

    def leave_for(self, successor: str) -> None:
        """For a client that restarts a kernel under a new id. Both can work out the name `successor`."""
        self._write(_path(self._home, successor))

    def inherit(self, successor: str, since: float) -> Mapping[str, Any] | None:
        """Take the grants that `leave_for` left, and give its entries, unless that was before `since`."""
        entries = None
        with suppress(OSError, ValueError):
            if (path := _path(self._home, successor)).stat().st_mtime >= since:
                record = read_record(path, FORMAT)
                self.grants, entries = record.get("grants", {}), record["entries"]
            path.unlink()
        return entries

    def erase(self) -> None:
        self._path.unlink(missing_ok=True)
        Shelf(self._home, self._sandbox).erase()
        erase_own(self._home, self._sandbox)

    def digests(self) -> list[str]:
        """Of the packages that the store must keep for this guest."""
        return sorted({key for keys in self.layout.package_sets for key in keys})


def stored_digests(home: Home, live: Collection[str | None], cutoff: float) -> tuple[set[str], list[Path]]:
    """What the stored ledgers pin, and which of them cannot be read.

    Those of sandboxes that ended before `cutoff` are removed.
    """
    in_use = {_path(home, sandbox) for sandbox in live if sandbox}
    digests, unreadable = set(), []
    for path in home.workspaces.glob("*.json"):
        try:
            entries = legacy.collected(read_record(path, FORMAT)["entries"])
        except FileNotFoundError:
            continue
        except (OSError, NewerFormatError):
            unreadable.append(path)
            continue
        except (ValueError, KeyError, TypeError, AttributeError):
            entries = {}  # They are not synced, so a power cut leaves empty ones.
        with suppress(FileNotFoundError):
            if path not in in_use and path.stat().st_mtime < cutoff:
                path.unlink()
                continue
        digests |= {entry.sha256 for entry in entries.values() if entry.sha256}
    return digests, unreadable
