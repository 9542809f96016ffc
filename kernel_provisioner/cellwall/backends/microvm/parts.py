"""Finds the programs and the kernel of a microVM: the user's own, and the rest in Debian's packages."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cellwall.backends.debian import debian_archives, private_apt, run_tool
from cellwall.model.errors import ProgramUnavailable
from cellwall.model.progress import Progress
from cellwall.sealing.libraries import SYSTEM_PATH

# By the flag that gives one's own: the program, and Debian's package.
PROGRAMS = {
    "qemu": ("qemu-system-x86_64", "qemu-system-x86"),
    "vsock-device": ("vhost-device-vsock", "vhost-device-vsock"),
    "mkfs-erofs": ("mkfs.erofs", "erofs-utils"),
    "mke2fs": ("mke2fs", "e2fsprogs"),
    "busybox": ("busybox", "busybox-static"),
}
KERNEL, MODULES = "guest-kernel", "guest-modules"
HOST = Path("/")

_FLAVOUR = "cloud-amd64"
_KERNEL_PACKAGE = f"linux-image-{_FLAVOUR}"
# The first release that has it. Its own libraries come with it, so it runs on older ones.
_SUITE_WITH_VSOCK_DEVICE = "forky"


@dataclass(frozen=True)
class Part:
    path: Path
    tree: Path = HOST  # Where its libraries and data lie.


def gather(given: Mapping[str, str], scratch: Path, progress: Progress) -> dict[str, Part]:
    parts = {name: Part(Path(path).resolve()) for name, path in given.items()}
    if not (missing := (PROGRAMS.keys() | {KERNEL}) - parts.keys()):
        return parts
    try:
        archives = debian_archives()
    except ProgramUnavailable as error:
        return parts | _from_path(missing, str(error))
    failures: list[str] = []
    for mirror, suite in archives:
        try:
            return parts | _from_debian(missing, mirror, suite, scratch / str(len(failures)), progress)
        except ProgramUnavailable as error:
            failures.append(str(error))
    raise ProgramUnavailable("; ".join(failures))


def _find(name: str, tree: Path) -> Path | None:
    folders = os.pathsep.join(f"{tree}{folder}" for folder in SYSTEM_PATH.split(":"))
    found = shutil.which(PROGRAMS[name][0], path=folders) if name in PROGRAMS else None
    return Path(found).resolve() if found else None


def _from_path(names: Iterable[str], why: str) -> dict[str, Part]:
    found = {name: Part(path) for name in names if (path := _find(name, HOST))}
    if absent := sorted(set(names) - found.keys()):
        raise ProgramUnavailable(f"{why}, so give {', '.join(f'--{name}' for name in absent)}")
    return found


def _from_debian(
    names: set[str], mirror: str, suite: str, scratch: Path, progress: Progress
) -> dict[str, Part]:
    parts: dict[str, Part] = {}
    own_suite = _Suite(mirror, suite, scratch / "own", progress)
    programs = names & PROGRAMS.keys()
    if "vsock-device" in programs and not own_suite.has(PROGRAMS["vsock-device"][1]):
        programs.remove("vsock-device")
        parts |= _Suite(mirror, _SUITE_WITH_VSOCK_DEVICE, scratch / "later", progress).programs(
            {"vsock-device"}
        )
    parts |= own_suite.programs(programs)
    return parts | (own_suite.kernel() if KERNEL in names else {})


def kernel_packages(depends: Callable[[str], str]) -> list[str]:
    """The packages that make up the kernel, given a function that answers as `apt-cache depends` does.

    Debian 12 and 13 have the whole kernel in one package behind a metapackage. Later releases have a second
    metapackage there, and the kernel, its modules and their lists in a package each.
    """
    found = [_KERNEL_PACKAGE]
    for package in found:
        needed = re.findall(rf"Depends: (linux-\S+-{_FLAVOUR})$", depends(package), re.MULTILINE)
        found += [each for each in needed if each not in found]
    return found


class _Suite:
    def __init__(self, mirror: str, suite: str, folder: Path, progress: Progress) -> None:
        self._apt = private_apt(mirror, suite, folder)
        self._folder = folder
        self._progress = progress
        progress(f"Reading Debian's package list ({suite})", 0, 0)
        run_tool([*self._apt, "update"], folder)

    def _ask(self, *question: str) -> str:
        return run_tool(["apt-cache", *self._apt[1:], *question])

    def has(self, package: str) -> bool:
        return package in self._ask("pkgnames", package).split()

    def _unpack(self, packages: list[Path], tree: Path) -> None:
        for done, package in enumerate(packages):
            self._progress("Unpacking", done, len(packages))
            run_tool(["dpkg-deb", "-x", str(package), str(tree)])

    def programs(self, names: set[str]) -> dict[str, Part]:
        if not (packages := sorted(PROGRAMS[name][1] for name in names)):
            return {}
        self._progress(f"Downloading {', '.join(packages)}", 0, 0)
        run_tool([*self._apt, "-y", "install", "--download-only", "--no-install-recommends", *packages])
        self._unpack(list(self._folder.glob("cache/archives/*.deb")), tree := self._folder / "programs")
        parts = {name: Part(path, tree) for name in names if (path := _find(name, tree))}
        for name in names - parts.keys():
            raise ProgramUnavailable("Debian's {1} package has no {0}".format(*PROGRAMS[name]))
        return parts

    def kernel(self) -> dict[str, Part]:
        packages = kernel_packages(lambda package: self._ask("depends", package))
        self._progress(f"Downloading {_KERNEL_PACKAGE}", 0, 0)
        run_tool([*self._apt, "download", *packages], self._folder)
        self._unpack(list(self._folder.glob("*.deb")), tree := self._folder / "kernel")
        for modules in tree.glob("**/lib/modules/*"):
            for kernel in (modules / "vmlinuz", tree / f"boot/vmlinuz-{modules.name}"):
                if kernel.is_file():
                    return {KERNEL: Part(kernel), MODULES: Part(modules)}
        raise ProgramUnavailable(f"Debian's {_KERNEL_PACKAGE} brought no kernel")
