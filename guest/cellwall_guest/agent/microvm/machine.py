"""The agent's platform in a microVM."""

import os
import re
import time
from pathlib import Path

from cellwall_guest import linux
from cellwall_guest.agent.microvm import fuse, tree, user
from cellwall_guest.agent.microvm.disk import Disk
from cellwall_guest.agent.microvm.vsock import StreamPort
from cellwall_guest.agent.platform import WriteWatch
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol import paths

_CGROUPS = f"{paths.PRIVATE}/cgroups"
_KERNEL = f"{_CGROUPS}/kernel"
_FREEZING_PATIENCE = 10
_MOST_CACHE_SAVED = 512 << 20
# Linux tells the host of free pages this long after they are freed, and a snapshot leaves those out.
_REPORTING_DELAY = 3


class Microvm:
    window = wire.WINDOW
    stream_in, stream_out = 0, 1
    kernel_channel: int | None = None

    def __init__(self) -> None:
        os.mkdir(_CGROUPS)
        linux.mount("cgroup2", _CGROUPS, "cgroup2")
        os.mkdir(_KERNEL)
        fuse.start()
        tree.start()
        self._port = StreamPort()
        self._disk = Disk()
        self.writes: WriteWatch = self._disk
        user.act_for_user()

    def become_user(self) -> None:
        linux.write_setting(f"{_KERNEL}/cgroup.procs", "0")
        user.become_user()

    def hide_agent(self) -> None:
        """Linux keeps one user's processes from another."""

    def mount_disk(self, size: int) -> None:
        """The host has made it of that size."""
        self._disk.mount()

    def memory_share(self) -> float | None:
        sizes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        return 1 - int(sizes["MemAvailable"]) / int(sizes["MemTotal"])

    def forget_names(self, overlay: str) -> None:
        # A remount drops the unused names of one file system alone. The overlay's hold those beneath.
        linux.mount("", overlay, flags=linux.MS_REMOUNT)
        linux.mount("", fuse.PLACE, flags=linux.MS_REMOUNT | fuse.FLAGS)

    def connect(self) -> None:
        with self._port.accept() as connection:
            for fd in (0, 1):
                os.dup2(connection.fileno(), fd)

    def pause(self) -> None:
        """No code of the user's may run with a snapshot's clock and random state."""
        linux.write_setting(f"{_KERNEL}/cgroup.freeze", "1")
        deadline = time.monotonic() + _FREEZING_PATIENCE  # Each first finishes what it is asking the host.
        while "frozen 1" not in Path(f"{_KERNEL}/cgroup.events").read_text() and time.monotonic() < deadline:
            time.sleep(0.001)
        cached = re.findall(r"^Cached: +(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE)
        if int(cached[0]) << 10 > _MOST_CACHE_SAVED:
            linux.write_setting("/proc/sys/vm/drop_caches", "1")
            time.sleep(_REPORTING_DELAY)

    def resume(self) -> None:
        linux.write_setting(f"{_KERNEL}/cgroup.freeze", "0")
