"""What a cluster's node keeps of its callers' files. All of it can be sent again."""

import os
import time
from contextlib import suppress

from cellwall.store.disk import discard, locked
from cellwall.store.home import Home
from cellwall.store.root_cleanup import spare_disks
from cellwall.store.running import live_runs, reap_abandoned

_DAY = 86400
IMAGES_KEPT = 14 * _DAY
FILES_KEPT = _DAY
MOST_UNUSED = 10 << 30
_SWEEP_EVERY = 600


def node_cache(home: Home) -> Home:
    """Apart from the machine's own store, whose clean-up knows nothing of other machines' checkpoints."""
    return Home(home.path / "node")


def sweep_if_due(cache: Home) -> None:
    mark = cache.locks / "cleaned"
    if not mark.exists() or time.time() - mark.stat().st_mtime > _SWEEP_EVERY:
        mark.touch()
        sweep(cache, time.time())


def sweep(cache: Home, now: float, most_unused: int = MOST_UNUSED) -> None:
    reap_abandoned(cache)
    with locked(cache.locks / "store"):
        pins = {pin for record in live_runs(cache).values() for pin in record.pins}
        for folder in [*cache.images.iterdir(), *cache.runtimes.iterdir(), *cache.roots.iterdir()]:
            if folder.name not in pins and folder.stat().st_mtime < now - IMAGES_KEPT:
                discard(cache, folder)
        for disk in list(spare_disks(cache, pins, os.listdir(cache.disks))):
            disk.unlink()
    unused = []
    for entry in os.scandir(cache.objects):
        with suppress(FileNotFoundError):
            # Removing a link moves the change time, so that is the time of last use.
            if (status := entry.stat()).st_nlink == 1:
                unused.append((status.st_ctime, status.st_size, entry.path))
    for used, size, path in sorted(unused, reverse=True):
        if used < now - FILES_KEPT or (most_unused := most_unused - size) < 0:
            with suppress(FileNotFoundError):
                os.unlink(path)
