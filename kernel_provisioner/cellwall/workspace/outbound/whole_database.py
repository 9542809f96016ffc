"""Makes one file of an SQLite database and its write-ahead log, so that an artifact has every committed row.

Both are the guest's work, so they are not given to SQLite. The layout is that of sqlite.org/fileformat.html.
"""

import os
import shutil
import struct

_HEADER = struct.Struct(">8xI4x8s8x")  # The page size, and the salt of the frames that count.
_FRAME = struct.Struct(">II8s8x")  # A page's number, the database's pages if this ends a commit, and a salt.
_PAGE_SIZES = [1 << power for power in range(9, 17)]


def write_whole(database: str, log: str, target: str) -> None:
    """Raises OSError. The result is no larger than the two together."""
    shutil.copyfile(database, target)
    with open(log, "rb") as frames, open(target, "r+b") as whole:
        page_size, salt = _HEADER.unpack(frames.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        if page_size not in _PAGE_SIZES:
            return
        log_size, pages = os.fstat(frames.fileno()).st_size, 0
        most_pages = (os.fstat(whole.fileno()).st_size + log_size) // page_size
        committed: dict[int, int] = {}  # By page: where its newest contents lie.
        since: dict[int, int] = {}
        for start in range(_HEADER.size + _FRAME.size, log_size - page_size + 1, _FRAME.size + page_size):
            page, after, its_salt = _FRAME.unpack(os.pread(frames.fileno(), _FRAME.size, start - _FRAME.size))
            if its_salt != salt or not page or after > most_pages:
                break
            since[page] = start
            if after:
                committed.update(since)
                since, pages = {}, after
        for page, start in committed.items():
            if page <= pages:
                os.pwrite(whole.fileno(), os.pread(frames.fileno(), page_size, start), (page - 1) * page_size)
        if pages:
            whole.truncate(pages * page_size)
