"""How much memory a set of processes holds."""

import ctypes
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_GUEST_MEMORY = ("/memfd:runsc-memory", "/memfd:systrap-memory")


def _share_memory(first: int, second: int) -> bool:
    kcmp, address_space = {"x86_64": 312, "aarch64": 272}[os.uname().machine], 1
    return bool(ctypes.CDLL(None).syscall(kcmp, first, second, address_space, 0, 0) == 0)


def _guest_memory(pid: int) -> dict[int, int]:
    """The bytes in each of gVisor's memory files, by inode."""
    sizes = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if os.readlink(link).startswith(_GUEST_MEMORY):
                status = link.stat()
                sizes[status.st_ino] = status.st_blocks * 512
    return sizes


def memory_of(processes: Sequence[psutil.Process]) -> float:
    """Proportional set size, in MB: a page that several processes map counts once.

    gVisor keeps a guest's pages in a memory file and need not map them, so that file counts whole.
    """
    sizes: Counter[str] = Counter()
    files: dict[int, int] = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            # gVisor's threads are processes to the host, and each reports their one address space in full.
            if not _share_memory(process.pid, process.ppid()):
                for line in Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()[1:]:
                    name, kibibytes, _ = line.split()
                    sizes[name] += int(kibibytes) * 1024
                files |= _guest_memory(process.pid)
    return (sizes["Pss_Anon:"] + sizes["Pss_File:"] + max(sizes["Pss_Shmem:"], sum(files.values()))) / 1e6
