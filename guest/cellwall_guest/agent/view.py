"""The file tree that the kernel sees."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from cellwall_guest import linux
from cellwall_guest.protocol import paths

_TOP = f"{paths.PRIVATE}/top"
_TEMPLATES_HOME = f"{paths.PRIVATE}/home"
_MOST_LINKS = 40
_SCRATCH = {"/tmp": "tmp", "/var/tmp": "var-tmp", "/dev/shm": "shm"}


def bind(source: str, target: str, *, read_only: bool = False) -> None:
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)
    if read_only:
        linux.mount("", target, flags=linux.MS_BIND | linux.MS_REMOUNT | linux.MS_RDONLY)


def tmpfs(target: str, size: int) -> None:
    linux.mount("tmpfs", target, "tmpfs", linux.MS_NOSUID, f"size={size},mode=755")


def overlay(lower: str, upper: str, target: str) -> None:
    for folder in (upper, f"{upper}.work"):
        os.makedirs(folder, exist_ok=True)
    linux.mount("overlay", target, "overlay", 0, f"lowerdir={lower},upperdir={upper},workdir={upper}.work")


def inside(path: str) -> str:
    """The agent's path to a place. An image's links on the way lead where they would for the kernel."""
    if not paths.HAS_IMAGE:
        return paths.VIEW + path
    *pending, name = path.split("/")
    real, links = "/", 0
    while pending:
        step = os.path.normpath(os.path.join(real, pending.pop(0)))
        if os.path.islink(paths.VIEW + step) and (links := links + 1) <= _MOST_LINKS:
            target = os.readlink(paths.VIEW + step)
            pending[:0], step = target.split("/"), "/" if target.startswith("/") else real
        real = step
    return paths.VIEW + os.path.join(real, name).rstrip("/")


def own_path(place: str) -> str:
    """Where the agent can write one of `View.own_folder`."""
    return f"{paths.PRIVATE}/own-{os.path.basename(place)}"


def add_devices(top: str) -> None:
    """`top` is where the agent can write the view's root."""
    # One by one: gVisor's own /dev is a tmpfs of no fixed size, with devices that no kernel needs.
    for folder in ("/dev/pts", "/dev/shm"):
        os.mkdir(top + folder)
    bind("/dev/pts", inside("/dev/pts"))
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        os.close(os.open(f"{top}/dev/{name}", os.O_CREAT))
        bind(f"/dev/{name}", inside(f"/dev/{name}"))
    for name in ("fd", "stdin", "stdout", "stderr", "ptmx"):
        os.symlink(os.readlink(f"/dev/{name}"), f"{top}/dev/{name}")


class View:
    """A read-only root made of the image's top-level folders, with the writable places mounted in it."""

    def __init__(self) -> None:
        self._mounted: dict[str, str] = {}
        self._frames = {"": _TOP}  # Read-only folders of the view, and where the agent can add to each.
        for folder in (_TOP, paths.VIEW, paths.DISK):
            os.mkdir(folder)
        self._lay_out()

    def _lay_out(self) -> None:
        tmpfs(_TOP, 1 << 20)
        bind(_TOP, paths.VIEW, read_only=True)
        for entry in os.scandir("/"):
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), _TOP + entry.path)
            elif entry.is_dir() and entry.path != paths.PRIVATE:
                os.mkdir(_TOP + entry.path)
                if entry.path != "/dev" and os.listdir(entry.path):
                    bind(entry.path, inside(entry.path))
        add_devices(_TOP)
        bind("/proc/sys", inside("/proc/sys"), read_only=True)
        os.makedirs(_TOP + paths.SOCKETS)
        tmpfs(inside(paths.SOCKETS), 4 << 20)
        with suppress(OSError):
            self.link(paths.MODELS_WORKSPACE, paths.WORKSPACE)
        # Only for the template's imports: `furnish` replaces these with the bounded disk.
        for place in ("/tmp", paths.HOME):
            tmpfs(inside(place), 256 << 20)
        os.mkdir(_TEMPLATES_HOME)
        bind(inside(paths.HOME), _TEMPLATES_HOME)

    def own_folder(self, place: str, size: int) -> str:
        """One that the kernel can only read. Gives the path by which the agent can write there."""
        os.mkdir(own := own_path(place))
        tmpfs(own, size)
        bind(own, self.make_folder(place), read_only=True)
        return own

    def furnish(self, installable: bool) -> None:
        """Put a new sandbox's one bounded disk behind every place that can be written."""
        self.mount_scratch(_SCRATCH)
        self.mount_home()
        self.mount_workspace()
        if os.path.isdir(stand_ins := f"{paths.MOUNTS}/{paths.STAND_INS}"):
            bind(stand_ins, self.make_folder(paths.OFFERED), read_only=True)
        if installable:
            overlay(sys.prefix, f"{paths.DISK}/packages", inside(sys.prefix))

    def mount_scratch(self, places: Iterable[str]) -> None:
        for place in places:
            os.makedirs(folder := f"{paths.DISK}/{_SCRATCH[place]}", exist_ok=True)
            os.chmod(folder, 0o1777)
            bind(folder, inside(place))

    def mount_home(self) -> None:
        # The template's home holds caches, such as matplotlib's fonts.
        overlay(_TEMPLATES_HOME, f"{paths.DISK}/home", inside(paths.HOME))

    def mount_workspace(self) -> None:
        overlay(paths.INPUTS, paths.LAYER, inside(paths.WORKSPACE))

    def _addable(self, folder: str) -> str:
        """Where the agent can add to a folder of the view."""
        if f"{folder}/".startswith(tuple(f"{place}/" for place in (*_SCRATCH, paths.HOME))):
            return inside(folder)
        for place, frame in self._frames.items():
            with suppress(OSError):
                if os.path.samefile(own := frame + folder.removeprefix(place), inside(folder)):
                    return own
        # It is the image's. Put a frame in its place, with each of its entries mounted in that.
        os.mkdir(frame := f"{paths.PRIVATE}/frame-{len(self._frames)}", 0o755)
        bind(frame, frame)
        for entry in os.scandir(inside(folder)):
            target = f"{frame}/{entry.name}"
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), target)
                continue
            os.mkdir(target) if entry.is_dir() else os.close(os.open(target, os.O_CREAT))
            bind(entry.path, target)
        bind(frame, inside(folder), read_only=True)
        self._frames[folder] = frame
        return frame

    def make_folder(self, place: str) -> str:
        """See that the view has this folder, and give the agent's path to it."""
        above = ""
        for name in place.strip("/").split("/"):
            if os.path.islink(inside(f"{above}/{name}")):
                self.unlink(f"{above}/{name}")
            if not os.path.isdir(inside(f"{above}/{name}")):
                os.mkdir(f"{self._addable(above)}/{name}")
            above += f"/{name}"
        return inside(place)

    def link(self, place: str, target: str) -> None:
        """By a relative path, which leads to the same place for the agent as for the kernel."""
        folder, name = place.rsplit("/", 1)
        if folder:
            self.make_folder(folder)
        own = f"{self._addable(folder)}/{name}"
        with suppress(FileNotFoundError):
            os.unlink(own) if os.path.islink(own) else os.rmdir(own)
        os.symlink(os.path.relpath(target, folder or "/"), own)

    def add_file(self, place: str, source: str) -> None:
        """Show a file or a link where the view has none."""
        folder, name = place.rsplit("/", 1)
        own = f"{self._addable(folder)}/{name}"
        if os.path.islink(source):
            os.symlink(os.readlink(source), own)
        else:
            os.close(os.open(own, os.O_CREAT))
            bind(source, inside(place), read_only=True)

    def unlink(self, place: str) -> None:
        folder, name = place.rsplit("/", 1)
        os.unlink(f"{self._addable(folder)}/{name}")

    def set_mounts(self, wanted: Mapping[str, str]) -> None:
        """Show the host's read-only folders: `wanted` maps a guest path to a name under MOUNTS."""
        for place, name in list(self._mounted.items()):
            if wanted.get(place) != name:
                linux.unmount(inside(place))
                del self._mounted[place]
        for place, name in wanted.items():
            if place not in self._mounted:
                in_workspace = place.startswith(paths.WORKSPACE + "/")
                if not in_workspace and os.path.ismount(inside("/" + place.split("/")[1])):
                    raise OSError(f"{place} lies in a folder of the sandbox's own; choose one like /data")
                os.makedirs(inside(place), exist_ok=True) if in_workspace else self.make_folder(place)
                bind(f"{paths.MOUNTS}/{name}", inside(place), read_only=True)
                self._mounted[place] = name

    @contextmanager
    def without_mounts(self) -> Iterator[None]:
        """For changing what lies beneath them."""
        mounted = dict(self._mounted)
        inner = {place for place in mounted if place.startswith(paths.WORKSPACE + "/")}
        self.set_mounts({place: mounted[place] for place in mounted.keys() - inner})
        try:
            yield
        finally:
            self.set_mounts(mounted)

    def mount_points(self) -> list[str]:
        return list(self._mounted)


def enter() -> None:
    """Make the view this process's root, for good. A chroot also makes new user namespaces fail."""
    os.chroot(paths.VIEW)
    os.chdir("/")
    linux.bound_capabilities(0)
