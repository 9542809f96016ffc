"""Cellwall's private copies of what a microVM runs on, and which of them new sandboxes use.

A snapshot needs the QEMU and the guest kernel that wrote it. Each set is `runtimes/<digest>/root/`, which
is also the root of the jail that QEMU runs in. `runtimes/microvm.json` names the chosen one.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from cellwall.store.disk import read_record
from cellwall.store.home import Home

FORMAT = 1
CHOICE = "microvm.json"
RECORD = "runtime.json"

# In `root`. A program's folder holds the program, its libraries, and their loader under the folder's name.
QEMU, VSOCK_DEVICE, MKFS_EROFS, MKE2FS = "qemu-system", "vhost-vsock", "mkfs.erofs", "mke2fs"
PROGRAM, KERNEL, INITRAMFS = "program", "vmlinuz", "initramfs"


def command(root: Path, name: str) -> list[str]:
    folder = root / name
    return [str(folder / name), "--library-path", str(folder), "--argv0", name, str(folder / PROGRAM)]


@dataclass(frozen=True)
class Runtime:
    digest: str
    root: Path
    versions: str


def stored_runtime(home: Home, digest: str) -> Runtime | None:
    """The set with this digest, if all its files have their sizes. Hashing them would slow every start."""
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        return None
    root = home.runtimes / digest / "root"
    try:
        record = read_record(root.with_name(RECORD), FORMAT)
        if any((root / name).stat().st_size != file["size"] for name, file in record["files"].items()):
            return None
        return Runtime(digest, root, record["versions"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def chosen_runtime(home: Home) -> Runtime | None:
    try:
        return stored_runtime(home, read_record(home.runtimes / CHOICE, FORMAT)["digest"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
