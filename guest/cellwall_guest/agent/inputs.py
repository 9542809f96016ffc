"""Makes the host's changes to the shared inputs show through the workspace's overlay.

gVisor's overlay looks a name up afresh unless a process holds it, but it keeps the listing of a
folder in use, and it hides whatever lies beneath a whiteout or a folder that the guest made.
"""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress

from cellwall_guest.agent.layer import OPAQUE, Layer, is_shared, parent_of, stamp_of
from cellwall_guest.agent.processes import in_use
from cellwall_guest.agent.roots import roots
from cellwall_guest.protocol import paths

_ASIDE = f"{paths.DISK}/aside"
_NUDGE = ".cellwall-refresh"


def with_folders(found: Iterable[str]) -> set[str]:
    """These relative paths, and every folder on the way to them."""
    all_of_them = set()
    for path in found:
        while path:
            all_of_them.add(path)
            path = os.path.dirname(path)
    return all_of_them


def held(names: list[str], mount_points: list[str]) -> list[str]:
    """Which of these are in use. If the host removed one, the sandbox could no longer be saved."""
    busy = with_folders(roots.within([*mount_points, *in_use()]))
    return [name for name in names if name in busy]


def relist(merged: str, upper: str, folder: str) -> None:
    """Make the overlay forget its listing of a folder, by changing it."""
    nudge = os.path.join(folder, _NUDGE)
    with suppress(OSError):
        with parent_of(merged, nudge) as (fd, name):
            os.close(os.open(name, os.O_CREAT | os.O_EXCL, dir_fd=fd))
            # If the folder has been removed from the layer meanwhile, gVisor would panic at the unlink.
            os.lstat(os.path.join(upper, nudge))
            os.unlink(name, dir_fd=fd)
        with parent_of(upper, nudge) as (fd, name):
            os.unlink(name, dir_fd=fd)


def shed(layer: Layer, names: list[str], forget_names: Callable[[], None]) -> list[str]:
    """Drop the layer's version of each file that is closed, unchanged, and has the host's beneath it."""
    busy = set(held(names, []))
    ready = [path for path in names if path not in busy and layer.is_as_reported(path)]
    os.makedirs(_ASIDE, exist_ok=True)
    aside, dropped = {}, []
    for number, path in enumerate(ready):
        with suppress(OSError), parent_of(roots.upper, path) as (fd, name):
            os.rename(name, f"{_ASIDE}/{number}", src_dir_fd=fd)
            aside[path] = f"{_ASIDE}/{number}"
    forget_names()
    for path, place in aside.items():
        # A folder that the guest made, and still uses, hides the host's of the same name.
        if os.path.lexists(f"{roots.merged}/{path}") or not is_shared(path):
            os.unlink(place)
            del layer.seen[path]
            dropped.append(path)
            continue
        with parent_of(roots.upper, path) as (fd, name):
            os.rename(place, name, dst_dir_fd=fd)
        layer.accept(path)
    forget_names()
    for folder in set(map(os.path.dirname, dropped)):
        relist(roots.merged, roots.upper, folder)
    return dropped


def reveal(layer: Layer, added: list[str], removed: list[str], yielded: list[str]) -> None:
    """Show what the host has added and removed, and let its version of the `yielded` files win."""
    for path in added:
        stamp = stamp_of(path)
        with suppress(OSError):
            if stamp and stamp[0] == "deleted" and path not in layer.seen:
                _unlink_upper(path)
            elif stamp and stamp[0] == "folder":
                os.removexattr(f"{roots.upper}/{path}", OPAQUE, follow_symlinks=False)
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
        with suppress(OSError), parent_of(roots.upper, path) as (fd, name):
            os.rmdir(name, dir_fd=fd)
            layer.seen.pop(path, None)
    new = set(added).difference(layer.seen)
    for folder in {os.path.dirname(path) for path in (*added, *removed, *yielded)} - new:
        relist(roots.merged, roots.upper, folder)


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
    with parent_of(roots.merged, path) as (fd, name):
        copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=fd)
    try:
        with open(copy, "wb") as target, open(f"{paths.INPUTS}/{source}", "rb") as original:
            shutil.copyfileobj(original, target, 1 << 20)
    except OSError:
        _unlink_merged(path)
        raise


def _unlink_merged(path: str) -> None:
    with parent_of(roots.merged, path) as (fd, name):
        os.unlink(name, dir_fd=fd)


def _unlink_upper(path: str) -> None:
    with parent_of(roots.upper, path) as (fd, name):
        os.unlink(name, dir_fd=fd)
