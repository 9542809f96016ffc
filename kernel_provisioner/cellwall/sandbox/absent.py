"""Stands in for a sandbox that has been ended for a nap."""

from collections.abc import Sequence
from pathlib import Path
from socket import socket

from cellwall.backends.protocol import Ending, Instance


class Absent:
    def __init__(self, ended: Instance) -> None:
        self.reader = self.writer = -1
        self.kernel_channel: tuple[socket, socket] | None = None
        self.window, self.enforcement, self.files = ended.window, ended.enforcement, ended.files

    def pace(self, *, idle: bool) -> None:
        pass

    async def snapshot(self, folder: Path, pools: Sequence[Path]) -> None:
        raise AssertionError("Whoever saves holds the session's lock, and so does a nap.")

    def memory_used(self) -> int:
        return 0

    def over_memory_limit(self) -> bool:
        return False

    async def destroy(self) -> Ending:
        return Ending(False, "")
