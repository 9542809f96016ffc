"""Which files make up one database, by their names.

Programs keep these files in step with locks, and no lock reaches across a sandbox's wall. So they are
judged together: if the user changes one while a change to another is pending, that is a conflict.

SQLite also writes when it only reads. The last program to close a database moves its log into it, and a
sandbox always takes itself for the last. Such a change is marked `TIDIED`, and gives way to the user's.
"""

WAL, INDEX = "-wal", "-shm"
_COMPANIONS = (WAL, "-journal", ".wal")
_SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".ddb", ".gpkg", ".mbtiles")
_MAGIC = (b"SQLite format 3\0", b"DUCK")


def main_file(path: str) -> str | None:
    """The database that this is the log or the journal of."""
    if path.endswith(_COMPANIONS):
        main = next(path.removesuffix(each) for each in _COMPANIONS if path.endswith(each))
        return main if main.rpartition("/")[2] not in ("", ".", "..") else None
    return None


def partner_of(path: str) -> str:
    return main_file(path) or path + WAL


def family_of(path: str) -> list[str]:
    main = main_file(path) or path
    return [main, *(main + each for each in _COMPANIONS)]


def is_database(host_path: str) -> bool:
    if host_path.lower().endswith(_SUFFIXES) or main_file(host_path):
        return True
    try:
        with open(host_path, "rb", buffering=0) as file:
            start = file.read(16)
    except OSError:
        return False
    return start == _MAGIC[0] or start[8:12] == _MAGIC[1]
