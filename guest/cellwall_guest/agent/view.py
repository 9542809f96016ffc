"""The file tree that the kernel sees."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from cellwall_guest import linux
from cellwall_guest.protocol import paths

_TOP = f"{paths.PRIVATE}/top"
_SCRATCH = {"/tmp": "tmp", "/var/tmp": "var-tmp", "/dev/shm": "shm"}


def bind(source: str, target: str, *, read_only: bool = False) -> None:
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)
    if read_only:
        linux.mount("", target, flags=linux.MS_BIND | linux.MS_REMOUNT | linux.MS_RDONLY)


def tmpfs(target: str, size: int) -> None:
    linux.mount("tmpfs", target, "tmpfs", linux.MS_NOSUID, f"size={size},mode=755")


def _overlay(lower: str, upper: str, target: str) -> None:
    for folder in (upper, f"{upper}.work"):
        os.mkdir(folder)
    linux.mount("overlay", target, "overlay", 0, f"lowerdir={lower},upperdir={upper},workdir={upper}.work")


def _inside(path: str) -> str:
    return paths.VIEW + path


def _add_devices() -> None:
    # One by one: gVisor's own /dev is a tmpfs of no fixed size, with devices that no kernel needs.
    for folder in ("/dev/pts", "/dev/shm"):
        os.mkdir(_TOP + folder)
    bind("/dev/pts", _inside("/dev/pts"))
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        os.close(os.open(f"{_TOP}/dev/{name}", os.O_CREAT))
        bind(f"/dev/{name}", _inside(f"/dev/{name}"))
    for name in ("fd", "stdin", "stdout", "stderr", "ptmx"):
        os.symlink(os.readlink(f"/dev/{name}"), f"{_TOP}/dev/{name}")


class View:
    """A read-only root made of the image's top-level folders, with the writable places mounted in it."""

    def __init__(self) -> None:
        self._mounted: dict[str, str] = {}
        for folder in (_TOP, paths.VIEW, paths.DISK):
            os.mkdir(folder)
        tmpfs(_TOP, 1 << 20)
        bind(_TOP, paths.VIEW, read_only=True)
        for entry in os.scandir("/"):
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), _TOP + entry.path)
            elif entry.is_dir() and entry.path != paths.PRIVATE:
                os.mkdir(_TOP + entry.path)
                if entry.path != "/dev" and os.listdir(entry.path):
                    bind(entry.path, _inside(entry.path))
        _add_devices()
        bind("/proc/sys", _inside("/proc/sys"), read_only=True)
        os.makedirs(_TOP + paths.SOCKETS)
        tmpfs(_inside(paths.SOCKETS), 64 << 10)
        # Only for the template's imports: `furnish` replaces these with the bounded disk.
        for place in ("/tmp", paths.HOME):
            tmpfs(_inside(place), 256 << 20)

    def furnish(self, installable: bool) -> None:
        """Put a new sandbox's one bounded disk behind every place that can be written."""
        for place, name in _SCRATCH.items():
            os.mkdir(folder := f"{paths.DISK}/{name}")
            os.chmod(folder, 0o1777)
            bind(folder, _inside(place))
        # The template's home holds caches, such as matplotlib's fonts.
        _overlay(_inside(paths.HOME), f"{paths.DISK}/home", _inside(paths.HOME))
        _overlay(paths.INPUTS, paths.LAYER, _inside(paths.WORKSPACE))
        if installable:
            _overlay(sys.prefix, f"{paths.DISK}/packages", _inside(sys.prefix))

    def set_mounts(self, wanted: Mapping[str, str]) -> None:
        """Show the host's read-only folders: `wanted` maps a guest path to a name under MOUNTS."""
        for place, name in list(self._mounted.items()):
            if wanted.get(place) != name:
                linux.unmount(_inside(place))
                del self._mounted[place]
        for place, name in wanted.items():
            if place not in self._mounted:
                in_workspace = place.startswith(paths.WORKSPACE + "/")
                if not in_workspace and os.path.ismount(_inside("/" + place.split("/")[1])):
                    raise OSError(f"{place} lies in a folder of the sandbox's own; choose one like /data")
                os.makedirs(_inside(place) if in_workspace else _TOP + place, exist_ok=True)
                bind(f"{paths.MOUNTS}/{name}", _inside(place), read_only=True)
                self._mounted[place] = name

    def mount_points(self) -> list[str]:
        return list(self._mounted)


def enter() -> None:
    """Make the view this process's root, for good. A chroot also makes new user namespaces fail."""
    os.chroot(paths.VIEW)
    os.chdir("/")
    with suppress(OSError):  # Raised past the last capability.
        for capability in range(64):
            linux.prctl(linux.PR_CAPBSET_DROP, capability)
