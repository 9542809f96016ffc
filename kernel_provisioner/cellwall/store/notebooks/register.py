"""The register of notebooks, which says whose each checkpoint and artifact is.

They are stored under a notebook's key, which never changes. A rename thus changes one line here and
moves nothing. A key that is not in the register is simply the notebook's path, or a sandbox's id.
"""

import logging
import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from cellwall.store.disk import locked, read_record, write_record
from cellwall.store.home import Home
from cellwall.store.notebooks.identity import KnownNotebooks, Notebook

FORMAT = 1
# A kernel registers its notebook a moment before anything else shows that the entry is in use.
_LEAST_AGE = 86400
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Owner:
    key: str
    name: str  # The notebook's present or last path, or a sandbox's id.
    has_ended: bool = False
    folder_moves: tuple[list[str], ...] = ()

    @property
    def is_deleted(self) -> bool:
        return self.has_ended or (os.path.isabs(self.name) and not os.path.exists(self.name))

    def present_path(self, exported: str) -> str:
        """Where a file that was exported beside the notebook has gone with its folder."""
        for old, new in self.folder_moves:
            if exported.startswith(f"{old}/"):
                exported = new + exported.removeprefix(old)
        return exported


class Owners(dict[str, Owner]):
    """The register at one moment, by key."""

    def __missing__(self, key: str) -> Owner:
        return Owner(key, key)


def _owners(known: KnownNotebooks) -> Owners:
    return Owners(
        (key, Owner(key, each.path, each.has_ended, tuple(each.folder_moves)))
        for key, each in known.by_key.items()
    )


class NotebookRegister:
    """Paths are absolute, with links resolved."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.path / "notebooks.json"

    def _read(self) -> tuple[KnownNotebooks, bool]:
        """Also whether it may be written. An unreadable one is left as it is, and paths serve as keys."""
        try:
            stored = read_record(self._path, FORMAT)["notebooks"]
            by_key = {key: Notebook(**fields) for key, fields in stored.items()}
        except FileNotFoundError:
            by_key = {}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            _log.warning(
                "%s cannot be read, so checkpoints will not follow a notebook: %s", self._path, error
            )
            return KnownNotebooks({}, self._home.path), False
        return KnownNotebooks(by_key, self._home.path), True

    @contextmanager
    def _changing(self) -> Iterator[KnownNotebooks]:
        # The lock is on the state folder itself, since a full disk may have no room for a lock file.
        with locked(self._home.locks.parent):
            known, may_write = self._read()
            before = {key: asdict(each) for key, each in known.by_key.items()}
            yield known
            after = {key: asdict(each) for key, each in known.by_key.items()}
            if may_write and after != before:
                try:
                    write_record(self._path, FORMAT, {"notebooks": after})
                except OSError as error:
                    # The next look at the files comes to the same keys.
                    _log.warning("%s cannot be written: %s", self._path, error.strerror)

    def owners(self) -> Owners:
        return _owners(self._read()[0])

    def claim(self, path: str) -> Owner:
        """The notebook at this path, for a kernel that is about to store things for it."""
        with self._changing() as known:
            key = known.key_at(path) or known.add(path)
            return _owners(known)[key]

    def key_at(self, path: str) -> str:
        """The key of the notebook that is at this path, or that a new one there would get."""
        with self._changing() as known:
            return known.key_at(path) or known.unused_key(path)

    def key_for_person(self, path: str) -> str:
        """As `key_at`, but a path with no file means the notebook that was last deleted from there."""
        key = self.key_at(path)
        ended = [each.key for each in self.owners().values() if each.has_ended and each.name == path]
        return ended[-1] if ended and key not in self.owners() and not os.path.exists(path) else key

    def locate(self, keys: Iterable[str]) -> Owners:
        """Look for these notebooks on disk. Any that a release without a register stored is entered."""
        with self._changing() as known:
            for key in sorted(set(keys)):
                if os.path.isabs(key) and key not in known.by_key:
                    known.add(key)
                known.look_for(key)
            return _owners(known)

    def deleted(self, path: str) -> None:
        """Jupyter deleted this file or folder, or made a copy where there was none."""
        with self._changing() as known:
            known.end(path)

    def renamed(self, old: str, new: str) -> list[Owner]:
        """Jupyter renamed this file or folder. Gives the notebooks that are now at or beneath `new`."""
        with self._changing() as known:
            known.rename(old, new)
            owners = _owners(known).values()
        return [each for each in owners if not each.has_ended and Path(each.name).is_relative_to(new)]

    def forget(self, keys: Collection[str]) -> None:
        with self._changing() as known:
            for key in keys:
                known.by_key.pop(key, None)

    def forget_all_but(self, keys: Collection[str]) -> None:
        with self._changing() as known:
            for key in known.by_key.keys() - keys:
                if known.by_key[key].since < time.time() - _LEAST_AGE:
                    del known.by_key[key]
