"""A microVM's two disks: the image as EROFS, and the scratch disk."""

import os
import subprocess
import uuid
from pathlib import Path

from cellwall.backends.microvm import runtime
from cellwall.model.progress import Progress
from cellwall.store.disk import locked, partial_folder, rename_durably, sync_path
from cellwall.store.home import Home
from cellwall_guest.protocol import paths

_INODE = 256
_BLOCK = 4096


def root_disk(home: Home, image: str) -> Path:
    return home.images / image / "root.erofs"


def identity_of(disk: Path) -> str:
    """The random id in its superblock. A guest's caches fit only the very file that it booted from."""
    with disk.open("rb") as file:
        return os.pread(file.fileno(), 16, 1024 + 48).hex()


def _run(command: list[str]) -> None:
    done = subprocess.run(command, env={"MKE2FS_CONFIG": os.devnull}, capture_output=True, errors="replace")
    if done.returncode:
        raise OSError(f"{os.path.basename(command[0])} failed: {done.stderr.strip()[-300:]}")


def pack_image(home: Home, image: str, programs: Path, progress: Progress) -> None:
    disk = root_disk(home, image)
    with locked(home.common.locks / f"pack-{image}"), partial_folder(home) as partial:
        if disk.exists():
            return
        progress("Packing the image as a disk", 0, 0)
        # The kernel's user owns it, so that an overlay can take what pip installs.
        options = ["--quiet", "-x-1", f"--force-uid={paths.UID}", f"--force-gid={paths.UID}"]
        options.append(f"-U{uuid.uuid4()}")
        draft = partial / disk.name
        _run(
            [
                *runtime.command(programs, runtime.MKFS_EROFS),
                *options,
                str(draft),
                str(disk.with_name("root")),
            ]
        )
        draft.chmod(0o400)
        sync_path(draft)
        rename_durably(draft, disk)


def make_scratch(path: Path, size: int, programs: Path) -> None:
    """A sparse ext4 that holds `size` bytes of files, beside its own tables."""
    inodes = min(max(size // _BLOCK, 1 << 14), 1 << 22)
    # ext4 keeps a fiftieth, at most 16 MiB, for itself.
    os.truncate(path, (size + inodes * _INODE + min(size // 50, 16 << 20) + (1 << 19)) // _BLOCK * _BLOCK)
    features = "none,filetype,ext_attr,dir_index,dir_nlink,extent,flex_bg,huge_file,large_file"
    features += ",sparse_super,uninit_bg"
    options = ["-q", "-F", f"-b{_BLOCK}", f"-I{_INODE}", f"-N{inodes}", "-m0", f"-O{features}"]
    options.append(f"-Elazy_itable_init=1,nodiscard,root_owner={paths.UID}:{paths.UID}")
    _run([*runtime.command(programs, runtime.MKE2FS), *options, str(path)])
