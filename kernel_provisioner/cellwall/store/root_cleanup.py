"""Says which OCI roots, kits and disks are still needed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cellwall.model.roots import DIGEST
from cellwall.store import roots
from cellwall.store.home import Home
from cellwall.store.images import Oci, open_image

# A disk can be made again from its layers, so only those that were used last are kept for the next start.
MOST_IN_SPARE_DISKS = 10 << 30


def named_roots(home: Home, cutoff: float) -> set[str]:
    """The folders' names. A name that has expired is removed. Raises OSError or ValueError."""
    names, found = dict(roots.all_names(home, strictly=True)), set()

    def is_live(name: roots.Name) -> bool:
        root = roots.open_root(home, name.digest)
        return root is not None and (name.is_given or root.folder.stat().st_mtime >= cutoff)

    steps = {step for name in names.values() if is_live(name) for step in name.steps}
    for key, name in names.items():
        if key in steps or is_live(name):
            found.add(name.digest.removeprefix(DIGEST))
        else:
            roots.name_file(home, key).unlink()
    return found


def oci_of(home: Home, digest: str) -> Oci | None:
    with suppress(OSError, ValueError, TypeError):
        return open_image(home, digest).oci
    return None


def parts_of(oci: Oci) -> tuple[str, str]:
    """The names of what a kit cannot do without."""
    return oci.sealed, oci.digest.removeprefix(DIGEST)


def spare_disks(home: Home, pinned: set[str], wanted: Iterable[str]) -> Iterator[Path]:
    """Those that can go. `wanted` are those that a start may yet use."""
    room, wanted = MOST_IN_SPARE_DISKS, set(wanted)
    for disk in sorted(home.disks.iterdir(), key=os.path.getmtime, reverse=True):
        if disk.name not in pinned and (disk.name not in wanted or (room := room - disk.stat().st_size) < 0):
            yield disk
