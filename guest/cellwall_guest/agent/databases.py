"""An SQLite database in WAL mode is several files while it is open. The host is given one."""

import os
import shutil
from contextlib import closing, suppress

from cellwall_guest.protocol import paths

COMPANIONS = ("-wal", "-shm")
_MAGIC = b"SQLite format 3\0"
_COPY = f"{paths.PRIVATE}/database"


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def is_database(path: str) -> bool:
    with suppress(OSError), open(path, "rb", opener=_open) as file:
        return file.read(len(_MAGIC)) == _MAGIC
    return False


def size_with_log(path: str) -> int | None:
    """Its size once its log is merged into it. None if it is no sound database."""
    import sqlite3

    forget()
    try:
        os.mkdir(_COPY)
        for suffix in ("", "-wal"):
            with open(path + suffix, "rb", opener=_open) as file, open(f"{_COPY}/db{suffix}", "wb") as copy:
                shutil.copyfileobj(file, copy, 1 << 20)
        with closing(sqlite3.connect(f"{_COPY}/db")) as connection:
            connection.execute("PRAGMA locking_mode=EXCLUSIVE")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        os.symlink(path, f"{_COPY}/of")
        return os.path.getsize(f"{_COPY}/db")
    except (OSError, sqlite3.Error):
        forget()
        return None


def read(path: str, offset: int, size: int) -> bytes:
    is_ready = os.path.islink(f"{_COPY}/of") and os.readlink(f"{_COPY}/of") == path
    if not is_ready and size_with_log(path) is None:
        raise OSError("it changed while it was read")
    with open(f"{_COPY}/db", "rb", buffering=0) as file:
        data = os.pread(file.fileno(), size, offset)
        if offset + size >= os.fstat(file.fileno()).st_size:
            forget()
    return data


def forget() -> None:
    """The merged copy takes memory, so only one is kept, and only until it has been read."""
    shutil.rmtree(_COPY, ignore_errors=True)
