"""Finds out which nodes a process of the host holds, with no request to their file system."""

import os
import re
from contextlib import suppress

from cellwall.workspace.inbound.nodes import ROOT

_MOUNT_AND_INODE = re.compile(rb"\nmnt_id:\t(\d+)\nino:\t(\d+)\n")  # Since Linux 5.14.


def nodes_held_by(process: int) -> set[int] | None:
    """For one that holds the root too. It may name too many. None if Linux does not tell."""
    by_mount: dict[bytes, set[int]] = {}
    try:
        for name in os.listdir(folder := f"/proc/{process}/fdinfo"):
            with suppress(FileNotFoundError):  # It has just been closed.
                fd = os.open(f"{folder}/{name}", os.O_RDONLY)
                try:
                    if found := _MOUNT_AND_INODE.search(os.read(fd, 256)):
                        by_mount.setdefault(found[1], set()).add(int(found[2]))
                finally:
                    os.close(fd)
    except OSError:
        return None
    return {number for numbers in by_mount.values() if ROOT in numbers for number in numbers} or None
