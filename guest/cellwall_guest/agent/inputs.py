"""Makes the host's changes to the shared inputs show through the workspace's overlay.

gVisor's overlay looks a name up afresh unless a process holds it, but it keeps the listing of a
folder in use, and it hides whatever lies beneath a whiteout or a folder that the guest made.
"""

import os
import shutil
from contextlib import suppress

from cellwall_guest.agent.layer import OPAQUE, Layer, parent_of, stamp_of
from cellwall_guest.agent.processes import in_workspace, mapped_files, open_files
from cellwall_guest.protocol import paths

_MERGED = paths.VIEW + paths.WORKSPACE
_NUDGE = ".cellwall-refresh"


def held(names: list[str], mount_points: list[str]) -> list[str]:
    """Which of these are in use. If the host removed one, the sandbox could no longer be saved."""
    in_use = set()
    for path in in_workspace(mount_points) | open_files() | mapped_files(writable=False):
        while path:
            in_use.add(path)
            path = os.path.dirname(path)
    return [name for name in names if name in in_use]


def reveal(layer: Layer, added: list[str], removed: list[str], yielded: list[str]) -> None:
    """Show what the host has added and removed, and let its version of the `yielded` files win."""
    for path in added:
        stamp = stamp_of(path)
        with suppress(OSError):
            if stamp and stamp[0] == "deleted" and path not in layer.seen:
                _unlink_upper(path)
            elif stamp and stamp[0] == "folder":
                os.removexattr(f"{paths.LAYER}/{path}", OPAQUE, follow_symlinks=False)
    for path in yielded:
        stamp = stamp_of(path)
        # A file that was written since the host last saw it is the guest's, and stays.
        if stamp and stamp == layer.seen.get(path):
            with suppress(OSError):
                if stamp[0] != "deleted":
                    _unlink_merged(path)
                _unlink_upper(path)
                del layer.seen[path]
    for path in sorted(removed, reverse=True):
        # An empty folder in the layer would stand in for the one that the host removed.
        with suppress(OSError), parent_of(paths.LAYER, path) as (fd, name):
            os.rmdir(name, dir_fd=fd)
            layer.seen.pop(path, None)
    new = set(added).difference(layer.seen)
    for folder in {os.path.dirname(path) for path in (*added, *removed, *yielded)} - new:
        nudge = os.path.join(folder, _NUDGE)
        with suppress(OSError):
            with parent_of(_MERGED, nudge) as (fd, name):
                os.close(os.open(name, os.O_CREAT | os.O_EXCL, dir_fd=fd))
            _unlink_merged(nudge)
            _unlink_upper(nudge)


def stand_in(layer: Layer, path: str, source: str | None) -> None:
    """Replace or delete a held input through the overlay, which leaves open handles as they are."""
    with suppress(FileNotFoundError):
        _unlink_merged(path)
    try:
        if source is not None:
            _copy_in(source, path)
    finally:
        layer.accept(path)


def _copy_in(source: str, path: str) -> None:
    with parent_of(_MERGED, path) as (fd, name):
        copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=fd)
    try:
        with open(copy, "wb") as target, open(f"{paths.INPUTS}/{source}", "rb") as original:
            shutil.copyfileobj(original, target, 1 << 20)
    except OSError:
        _unlink_merged(path)
        raise


def _unlink_merged(path: str) -> None:
    with parent_of(_MERGED, path) as (fd, name):
        os.unlink(name, dir_fd=fd)


def _unlink_upper(path: str) -> None:
    with parent_of(paths.LAYER, path) as (fd, name):
        os.unlink(name, dir_fd=fd)
