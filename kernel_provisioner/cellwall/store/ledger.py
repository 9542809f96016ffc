"""The host's record of the guest's upper layer, from which a new interpreter gets its files back."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from cellwall.store.disk import NewerFormatError, read_record, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of

FileStamp = tuple[int, int, int]  # A host file's inode, size and time of change.

FORMAT = 1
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


def _path(home: Home, sandbox: str) -> Path:
    return home.workspaces / f"{key_of(sandbox)}.json"


def _entries(saved: Mapping[str, Any]) -> dict[str, Entry]:
    return {
        path: Entry(kind, sha256, (host[0], host[1], host[2]) if host else None, same)
        for path, (kind, sha256, host, same) in saved.items()
    }


class Ledger:
    def __init__(self, home: Home, sandbox: str) -> None:
        self.entries: dict[str, Entry] = {}
        self.moves: dict[str, Any] = {}  # Where its folder and its notebook have gone.
        self._home = home
        self._path = _path(home, sandbox)

    def to_json(self) -> dict[str, Any]:
        return {path: astuple(entry) for path, entry in self.entries.items()}

    def load(self, saved: Mapping[str, Any]) -> None:
        self.entries = _entries(saved)
        self.store()

    def store(self) -> None:
        self._write(self._path)

    def _write(self, path: Path) -> None:
        # On a full disk the record in memory still serves this supervisor.
        with suppress(OSError):
            write_record(path, FORMAT, {"entries": self.to_json(), "moves": self.moves}, durable=False)

    def take_over(self) -> None:
        """Go on from the supervisor that this one replaces in a restart."""
        with suppress(OSError, ValueError):
            record = read_record(self._path, FORMAT)
            self.entries, self.moves = _entries(record["entries"]), record.get("moves", {})

    def leave_for(self, successor: str) -> None:
        """For a client that restarts a kernel under a new id. Both can work out the name `successor`."""
        self._write(_path(self._home, successor))

    def inherit(self, successor: str, since: float) -> None:
        """Take what `leave_for` left, unless that was before `since`."""
        with suppress(OSError, ValueError):
            if (path := _path(self._home, successor)).stat().st_mtime >= since:
                self.load(read_record(path, FORMAT)["entries"])
            path.unlink()

    def erase(self) -> None:
        self._path.unlink(missing_ok=True)

    def remove_beneath(self, folders: Collection[str]) -> None:
        for path in list(self.entries) if folders else ():
            above = path
            while above := above.rpartition("/")[0]:
                if above in folders:
                    del self.entries[path]
                    break

    def digests(self) -> list[str]:
        return sorted({entry.sha256 for entry in self.entries.values() if entry.sha256})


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
