"""Tells whether two paths, at two times, are the same file or folder, and finds one that was moved."""

import ctypes
import os
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_AT_FDCWD, _AT_SYMLINK_FOLLOW = -100, 0x400
_STATX_BTIME = 0x800
_MAX_HANDLE = 128
_LEVELS_UP = 2
_MOST_SEARCHED = 50_000

_libc = ctypes.CDLL(None)


def identity_of(path: str) -> str | None:
    """None if nothing is there, or if its file system cannot tell.

    An inode's number alone will not do, since the next new file often gets that of a deleted one. The
    device's number is left out, since it can change at a reboot.
    """
    name = os.fsencode(path)
    try:
        inode = os.stat(name).st_ino
    except OSError:
        return None
    answer = ctypes.create_string_buffer(256)
    has_answered = hasattr(_libc, "statx") and _libc.statx(_AT_FDCWD, name, 0, _STATX_BTIME, answer) == 0
    if has_answered and struct.unpack_from("I", answer)[0] & _STATX_BTIME:
        return "{}:{}.{}".format(inode, *struct.unpack_from("qI", answer, 80))
    # NFS gives no time of birth, but its file handles are never used twice.
    struct.pack_into("I", answer, 0, _MAX_HANDLE)
    if (
        _libc.name_to_handle_at(_AT_FDCWD, name, answer, ctypes.byref(ctypes.c_int()), _AT_SYMLINK_FOLLOW)
        == 0
    ):
        return f"{inode}:{answer.raw[8 : 8 + struct.unpack_from('I', answer)[0]].hex()}"
    return None


def find_near(old_path: str, identity: str, state: Path) -> str | None:
    """Where it is now, if it is in the same repository or within two folders of where it was.

    Hidden folders, such as the trash, are passed over. So is `state`, which holds links to shared files.
    """
    inode = int(identity.partition(":")[0])
    for entry in _entries_around(Path(old_path), str(state.resolve())):
        if entry.inode() == inode and not entry.is_symlink() and identity_of(entry.path) == identity:
            return entry.path
    return None


def _entries_around(path: Path, state: str) -> Iterator[os.DirEntry[str]]:
    above = [folder for folder in path.parents[:-1] if os.path.isdir(folder)]
    repository = next((n for n, folder in enumerate(above) if os.path.exists(folder / ".git")), 0)
    seen, room = {state}, _MOST_SEARCHED
    for top in above[: max(_LEVELS_UP, repository) + 1]:
        pending = deque([str(top)])
        while pending:
            if (folder := pending.popleft()) in seen:
                continue
            seen.add(folder)
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if (room := room - 1) < 0:
                        return
                    if not entry.name.startswith(".") and entry.name not in ("node_modules", "site-packages"):
                        yield entry
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
