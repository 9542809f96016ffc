"""Lists a folder that a node must have a copy of."""

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# `cp -p` can change a file and keep its time. Making a link moves the change time too, so heeding that for
# a large file would have every start read it again.
_SMALL = 1 << 20


class Entry(NamedTuple):
    kind: str  # "file", "folder" or "link"
    target: str = ""  # A link's.
    size: int = 0
    mode: int = 0
    modified: int = 0
    inode: tuple[int, int] = (0, 0)
    changed: int = 0


Listing = dict[str, Entry]  # Folders come before what they hold.


def entry_of(status: os.stat_result) -> Entry:
    now, size = time.time_ns(), status.st_size
    # Another write within the clock's tick would leave the same times, so so new a file equals no other.
    tick = 2 * 10**9 if status.st_mtime_ns % 10**9 == 0 else 20 * 10**6
    changed = now if 0 <= now - status.st_mtime_ns < tick else status.st_ctime_ns if size < _SMALL else 0
    mode = status.st_mode & 0o777 | stat.S_IRUSR
    return Entry("file", "", size, mode, status.st_mtime_ns, (status.st_dev, status.st_ino), changed)


def list_tree(root: Path, most: int | None = None) -> Listing | None:
    """None if it has more than `most` entries. Links are not followed; devices and sockets are left out."""
    listing: Listing = {}
    pending = [""]
    while pending:
        below = pending.pop()
        with suppress(OSError), os.scandir(f"{root}/{below}") as entries:
            for found in entries:
                with suppress(OSError):
                    if found.is_symlink():
                        listing[below + found.name] = Entry("link", os.readlink(found.path))
                    elif found.is_dir():
                        listing[below + found.name] = Entry("folder")
                        pending.append(f"{below}{found.name}/")
                    elif found.is_file():
                        listing[below + found.name] = entry_of(found.stat())
                if most is not None and len(listing) > most:
                    return None
    return listing
