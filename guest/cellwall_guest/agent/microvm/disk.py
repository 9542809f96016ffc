"""The scratch disk, which the host makes anew for each clone of a template."""

import os
import time
from pathlib import Path

from cellwall_guest import linux
from cellwall_guest.protocol import paths

_DRIVER = "/sys/bus/virtio/drivers/virtio_blk"
_WRITTEN = Path("/sys/fs/ext4/vdb/session_write_kbytes")
_CLOCK_TICK = 0.01


class Disk:
    events: int | None = None

    def __init__(self) -> None:
        # A template must know nothing of the disk, not even its size.
        self._device = os.path.basename(os.readlink("/sys/block/vdb/device"))
        linux.write_setting(f"{_DRIVER}/unbind", self._device)
        self._written = ""

    def mount(self) -> None:
        linux.write_setting(f"{_DRIVER}/bind", self._device)
        # `discard` keeps deleted files out of checkpoints.
        options = "discard,nobarrier,noinit_itable,no_prefetch_block_bitmaps"
        linux.mount("/dev/vdb", paths.DISK, "ext4", linux.MS_NOSUID | linux.MS_NODEV, options)
        os.rmdir(f"{paths.DISK}/lost+found")

    def begin_scan(self) -> None:
        """It keeps no account of changes."""

    def has_news(self) -> bool:
        return True

    def watch(self, folder: str) -> None:
        """`take_events` covers the whole disk."""

    def watch_scratch(self, path: str) -> None:
        """See `watch`."""

    def check_mapped(self) -> None:
        """`take_events` has done all."""

    def take_events(self) -> None:
        """Linux renews a file's time at the first write to a clean page, and only once in a tick."""
        if not _WRITTEN.exists():  # A template has no disk.
            return
        linux.sync_file_system(paths.DISK)
        if (written := _WRITTEN.read_text()) != self._written:
            self._written = written
            time.sleep(_CLOCK_TICK)
