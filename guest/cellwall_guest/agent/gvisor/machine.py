"""The first process of a gVisor sandbox."""

import os
import stat

from cellwall_guest import linux
from cellwall_guest.agent import main as agent
from cellwall_guest.agent import view
from cellwall_guest.agent.gvisor.mapped import MappedWrites
from cellwall_guest.agent.platform import WriteWatch
from cellwall_guest.agent.system import sealed_system
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.frames import WINDOW


class Gvisor:
    window = WINDOW

    def __init__(self) -> None:
        # Keeps the agent's powers, but under a real user id that the kernel cannot signal or trace.
        os.setresuid(1, 0, 1)
        self.writes: WriteWatch = MappedWrites()
        self._has_connected = False
        # runsc replaces only the standard descriptors at a restore. Sockets there make two channels of them.
        has_sockets = stat.S_ISSOCK(os.fstat(0).st_mode)
        self.stream_in, self.stream_out = 0, 0 if has_sockets else 1
        self.kernel_channel = os.dup(1) if has_sockets else None

    def become_user(self) -> None:
        """An ordinary host user can map only one id into the sandbox, so shared files belong to id 0 there.

        A user namespace shows that id as UID: the kernel owns its inputs, and holds no capability after exec.
        """
        os.setresuid(0, 0, 0)
        linux.unshare(linux.CLONE_NEWUSER)
        # Since May 2026 gVisor has this file, and like Linux it wants it written before gid_map.
        if os.path.exists("/proc/self/setgroups"):
            linux.write_setting("/proc/self/setgroups", "deny")
        for table in ("uid_map", "gid_map"):
            linux.write_setting(f"/proc/self/{table}", f"{paths.UID} 0 1")
        view.enter()

    def hide_agent(self) -> None:
        """Cover the agent's descriptors in /proc, which gVisor lets any process open."""
        os.mkdir(empty := f"{paths.PRIVATE}/empty", 0o555)
        threads = [f"/proc/{each}" for each in os.listdir("/proc/1/task") if each != "1"]
        for place in ("/proc/1/fd", "/proc/1/task", *threads):
            view.bind(empty, paths.VIEW + place, read_only=True)

    def mount_disk(self, size: int) -> None:
        view.tmpfs(paths.DISK, size)

    def memory_share(self) -> float | None:
        return None

    def forget_names(self, overlay: str) -> None:
        """gVisor's overlay looks each name up afresh."""

    def connect(self) -> None:
        """The descriptors are there from the start, and a restore puts new ones in their place."""
        if self._has_connected:
            raise EOFError
        self._has_connected = True

    def pause(self) -> None:
        """gVisor mends the clock and the random source itself, before anything runs."""

    def resume(self) -> None:
        """See `pause`."""


def main(preload: list[str]) -> None:
    agent.serve(platform := Gvisor(), sealed_system(platform, preload))
