"""A pool's index, in SQLite: from a page's key to the address where such a page was stored.

It only saves searching. Nothing is restored through it, what it says is checked, and it can be made again
from the packs. So it needs no journal: it has another name while it is being changed, and a kill or a full
disk leaves the pool without one.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from cellwall.store.disk import sync_path
from cellwall.store.pages.packs import PACK_PAGES, DamagedPack, Pack, name_of, numbers_in

_NAME = "index-1.sqlite"
_IN_USE = "index.changing"
_SETUP = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; PRAGMA cache_size = -32768;
CREATE TABLE IF NOT EXISTS pages (key INTEGER PRIMARY KEY, address INTEGER NOT NULL);
"""


class PageIndex:
    """After any fault it finds nothing, which costs room and no more. The caller holds the pool's lock."""

    def __init__(self, connection: sqlite3.Connection | None) -> None:
        self._connection = connection

    @property
    def is_sound(self) -> bool:
        return self._connection is not None

    def _run(self, statement: str, *arguments: object) -> list[tuple[int, int]]:
        try:
            return self._connection.execute(statement, arguments).fetchall() if self._connection else []
        except sqlite3.Error:
            self._connection = None
            return []

    def find(self, keys: Sequence[int]) -> dict[int, int]:
        query = "SELECT pages.key, address FROM json_each(?) AS wanted CROSS JOIN pages ON pages.key = value"
        return dict(self._run(query, json.dumps(keys)))

    def add(self, first: int, keys: Sequence[int]) -> None:
        """Pages at consecutive addresses."""
        self._run("REPLACE INTO pages SELECT value, ? + key FROM json_each(?)", first, json.dumps(keys))

    def add_pack(self, number: int, pack: Pack) -> None:
        query = "REPLACE INTO pages SELECT value, ? + key FROM json_each(?)"
        self._run(query, number * PACK_PAGES, json.dumps(pack.keys()))

    def remove(self, number: int, keys: Sequence[int]) -> None:
        """Those of these keys that lead to this pack."""
        query = "DELETE FROM pages WHERE key IN (SELECT value FROM json_each(?)) AND address / ? = ?"
        self._run(query, json.dumps(keys), PACK_PAGES, number)


def _connect(path: Path, options: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)


@contextmanager
def index_to_read(pool: Path) -> Iterator[PageIndex]:
    try:
        connection = _connect(pool / _NAME, "mode=ro&immutable=1")
    except sqlite3.Error:
        yield PageIndex(None)
    else:
        with closing(connection):
            yield PageIndex(connection)


@contextmanager
def index_to_change(pool: Path, *, rebuild: bool = True) -> Iterator[PageIndex]:
    """Without `rebuild`, a pool that has no index is left without one."""
    path, connection = pool / _IN_USE, None
    try:
        with suppress(OSError, sqlite3.Error):
            path.unlink(missing_ok=True)
            if is_new := not (pool / _NAME).exists():
                if rebuild:
                    path.touch(0o600)
            else:
                (pool / _NAME).rename(path)
            connection = _connect(path, "mode=rw&nolock=1")
        index = PageIndex(None)
        with suppress(sqlite3.Error):
            if connection is not None:
                connection.executescript(_SETUP)
                index = PageIndex(connection)
        for number in numbers_in(pool) if index.is_sound and is_new else ():
            with suppress(DamagedPack), Pack(pool / name_of(number)) as pack:
                sync_path(pack.path)  # Its writer may have been killed before it did so.
                index.add_pack(number, pack)
        yield index
        with suppress(OSError, sqlite3.Error):
            if connection is not None and index.is_sound:
                connection.commit()
                path.rename(pool / _NAME)
    finally:
        if connection is not None:
            connection.close()
        path.unlink(missing_ok=True)
