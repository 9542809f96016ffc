"""The file tree of a sandbox with an image: the image's files, under a layer on the sandbox's disk."""

import os
import shutil
from contextlib import suppress

from cellwall_guest import linux
from cellwall_guest.agent.view import View, add_devices, bind, inside, overlay, tmpfs
from cellwall_guest.protocol import kit, outside, paths, users

UPPER = f"{paths.DISK}/root"
_AGENT = 1


class ImageView(View):
    def __init__(self, told: kit.Kit, disk: int) -> None:
        self._kit = told
        self._disk = disk
        super().__init__()

    def _lay_out(self) -> None:
        # The image's root may call chroot, and so leave the view. It then stands in a folder that is shut.
        os.chown(paths.PRIVATE, _AGENT, _AGENT)
        os.chmod(paths.PRIVATE, 0o700)
        # The interpreter is in the root from the start, so its disk cannot wait for `furnish`.
        tmpfs(paths.DISK, self._disk)
        os.mkdir(UPPER)
        os.chown(UPPER, (top := os.stat(kit.IMAGE)).st_uid, top.st_gid)
        os.chmod(UPPER, top.st_mode)
        overlay(kit.IMAGE, UPPER, paths.VIEW)
        for place in ("/proc", "/sys"):
            bind(place, self.make_folder(place))
        bind("/proc/sys", inside("/proc/sys"), read_only=True)
        tmpfs(self.make_folder("/dev"), 1 << 20)
        add_devices(paths.VIEW)
        self.mount_scratch(["/dev/shm"])
        tmpfs(self.make_folder(paths.SOCKETS), 4 << 20)
        if not os.path.lexists(inside("/tmp")):
            os.chmod(self.make_folder("/tmp"), 0o1777)
        self.make_folder(paths.WORKSPACE)
        if not os.path.lexists(inside(paths.START)):
            os.chown(self.make_folder(paths.START), 0, 0)
        self.make_folder(os.path.dirname(inside("/etc/hosts")).removeprefix(paths.VIEW))
        for name, text in outside.ETC.items():
            self.put(f"/etc/{name}", text)
        if self._kit.interpreter or self._kit.shell:
            # Without its sealed part, unless that is needed: a search of the root would take long there.
            whole = linux.MS_REC * (self._kit.site is None or self._kit.shell is not None)
            linux.mount(paths.PROGRAM, self.make_folder(paths.PROGRAM), flags=linux.MS_BIND | whole)
        # The host knows the home folder by one name.
        if self._kit.interpreter and not os.path.lexists(inside(paths.HOME)):
            self.link(paths.HOME, self._kit.user.home)

    def _give_to_root(self, path: str) -> None:
        os.lchown(path, users.outer(0, self._kit.user.uid), users.outer(0, self._kit.user.gid))

    def put(self, place: str, text: str) -> None:
        shutil.rmtree(path := inside(place), ignore_errors=True)
        with suppress(FileNotFoundError):
            os.unlink(path)
        with open(path, "x") as file:
            file.write(text)
        self._give_to_root(path)

    def upper_of(self, place: str) -> str:
        """Where the disk has what is written in a folder."""
        real = os.path.dirname(inside(f"{place}/any"))
        with suppress(OSError):
            os.chmod(real, os.stat(real).st_mode)  # That copies it up.
        return UPPER + real.removeprefix(paths.VIEW)

    def furnish(self, installable: bool) -> None:
        self.mount_workspace()

    def _addable(self, folder: str) -> str:
        return os.path.dirname(inside(f"{folder}/any"))

    def make_folder(self, place: str) -> str:
        """Links on the way are the image's, and stay."""
        if os.path.islink(path := inside(place)) or os.path.isfile(path):
            os.unlink(path)
        if not os.path.isdir(path):
            self.make_folder(os.path.dirname(path).removeprefix(paths.VIEW) or "/")
            os.mkdir(path)
            self._give_to_root(path)
        return path
