"""Measuring a sandbox's memory from /proc, for machines that give Cellwall no memory cgroup."""

import os
from contextlib import suppress
from pathlib import Path


class MemoryProbe:
    def measure(self, root: int) -> int:
        tree = [root]
        files = {}
        private = 0
        for pid in tree:
            with suppress(OSError):
                for task in Path(f"/proc/{pid}/task").iterdir():
                    tree += map(int, (task / "children").read_text().split())
                for line in Path(f"/proc/{pid}/status").read_text().splitlines():
                    if line.startswith(("RssAnon:", "VmPTE:", "VmSwap:")):
                        private += int(line.split()[1]) * 1024
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    if os.readlink(link).startswith("/memfd:"):
                        status = link.stat()
                        files[status.st_ino] = status.st_blocks * 512
        return private + sum(files.values())
