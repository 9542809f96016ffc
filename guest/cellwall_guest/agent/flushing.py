"""Brings the host's copy of the files that are open up to date, and the other way round."""

import os
from contextlib import suppress

from cellwall_guest.protocol import paths

_INDEX_HEAD = 136  # Of an SQLite index: two copies of its header, and the record of its checkpoints.


def flush(names: list[str], indexes: list[str]) -> None:
    for name in names:
        with suppress(OSError), open(f"{paths.TREE}/{name}", "rb", opener=_open) as file:
            os.fsync(file)
    for name in indexes:
        with suppress(OSError), open(f"{paths.TREE}/{name}", "r+b", opener=_open) as file:
            file.write(bytes(_INDEX_HEAD))
    # Requests are answered in order, so after this one the host knows of every file that was closed.
    os.path.exists(f"{paths.TREE}/{paths.HELD}/none")


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
