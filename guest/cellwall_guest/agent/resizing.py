"""Gives a running gVisor sandbox a disk of another size.

gVisor cannot resize a tmpfs, so the files move to a new one, one at a time, and all that is mounted from
the old one is mounted again. /dev/shm and installed wheels, which are mapped into memory, stay behind.
"""

import os
import stat
from contextlib import suppress

from cellwall_guest import linux
from cellwall_guest.agent import processes
from cellwall_guest.agent.layer import OPAQUE, Layer, stamp_of
from cellwall_guest.agent.roots import roots
from cellwall_guest.agent.shares import Shares
from cellwall_guest.agent.view import View, bind, inside, tmpfs
from cellwall_guest.protocol import paths

_NEW = f"{paths.PRIVATE}/new-disk"
_SCRATCH = {"/tmp": "tmp", "/var/tmp": "var-tmp", paths.HOME: "home"}
_MOVED = ("layer", "shared", *_SCRATCH.values())


def _refuse_if_in_use(kernel: int) -> None:
    """What is open would go on being written on the old disk, where nobody looks."""
    used = processes.open_files() | processes.mapped_files(writable=False)
    busy = [f"{roots.places[0]}/{path}" for path in roots.within(used) if stamp_of(path)]
    for place, name in _SCRATCH.items():
        inner = (path for path in used if path.startswith(f"{place}/"))
        busy += [path for path in inner if os.path.isfile(f"{paths.DISK}/{name}{path.removeprefix(place)}")]
    if busy:
        raise OSError(f"close {min(busy)!r}")
    for pid, folder in processes.working_folders().items():
        if pid != kernel and any(f"{folder}/".startswith(f"{each}/") for each in (*roots.places, *_SCRATCH)):
            raise OSError(f"end process {pid}, which is working in {folder!r}")


def _move(source: str, target: str, linked: dict[int, str]) -> None:
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target)
        if OPAQUE in os.listxattr(source):
            os.setxattr(target, OPAQUE, b"y")
        for name in os.listdir(source):
            _move(f"{source}/{name}", f"{target}/{name}", linked)
    elif stat.S_ISLNK(status.st_mode):
        return os.symlink(os.readlink(source), target)
    elif not stat.S_ISREG(status.st_mode):
        with suppress(OSError):
            os.mknod(target, status.st_mode, status.st_rdev)
        return None
    elif (first := linked.setdefault(status.st_ino, target)) != target:
        os.link(first, target)
        return os.unlink(source)
    else:
        _copy_sparsely(source, target, status.st_size)
        os.unlink(source)
    os.chmod(target, stat.S_IMODE(status.st_mode))
    return os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _copy_sparsely(source: str, target: str, size: int) -> None:
    with open(source, "rb", buffering=0) as old, open(target, "wb") as new:
        while block := old.read(1 << 20):
            new.write(block) if block.strip(b"\0") else new.seek(len(block), os.SEEK_CUR)
        new.truncate(size)


def _apparent_size() -> int:
    sizes = {}
    for name in _MOVED:
        for top, _, files in os.walk(f"{paths.DISK}/{name}"):
            for status in (os.lstat(f"{top}/{each}") for each in files):
                sizes[status.st_ino] = -(-status.st_size // 4096) * 4096
    return sum(sizes.values())


def resize(view: View, shares: Shares, layer: Layer, kernel: int, disk: int) -> None:
    """Raises OSError, whose message says what to do first, with nothing changed."""
    _refuse_if_in_use(kernel)
    if _apparent_size() > disk:
        raise OSError("delete some files, since they would not fit")
    unchanged = list(filter(layer.is_as_reported, layer.seen))
    os.makedirs(_NEW, exist_ok=True)
    tmpfs(_NEW, disk)
    with shares.taken_down():
        for place in _SCRATCH:
            linux.unmount(inside(place))
        linked: dict[int, str] = {}
        for name in _MOVED:
            if os.path.isdir(f"{paths.DISK}/{name}"):
                _move(f"{paths.DISK}/{name}", f"{_NEW}/{name}", linked)
        bind(_NEW, paths.DISK)
        linux.unmount(_NEW)
        view.mount_scratch(["/tmp", "/var/tmp"])
        view.mount_home()
    layer.moved(copied=unchanged)
