"""Shows one of the host's sets of installed packages and tools. The sets are mounted, so they take no room.

What belongs elsewhere than on Python's path is grafted onto the view there, over the image's own files.
"""

import os
import sys
import sysconfig

from cellwall_guest import linux
from cellwall_guest.agent.view import View, bind, inside
from cellwall_guest.protocol import paths

_PLACE, _SITE = os.path.split(paths.PACKAGES)
_SETS = f"{paths.MOUNTS}/{paths.PACKAGE_SETS}"


def _names_in(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


class PackageSets:
    def __init__(self, view: View) -> None:
        self._view = view
        self._folder = view.own_folder(_PLACE, 64 << 10)
        self._is_mounted = False
        self._grafts: set[str] = set()
        for name in ("none", "sets"):
            os.mkdir(f"{self._folder}/{name}")
        # Python gives up for good on a folder of its path that is not there.
        os.symlink("none", f"{self._folder}/{_SITE}")

    def mount(self) -> None:
        if not self._is_mounted:
            bind(_SETS, inside(paths.SETS), read_only=True)
            self._is_mounted = True

    def show(self, folder: str) -> None:
        self.mount()
        self._graft_all(f"{_SETS}/{folder}")
        os.symlink(f"sets/{folder}", f"{self._folder}/new")
        os.replace(f"{self._folder}/new", f"{self._folder}/{_SITE}")

    def _graft_all(self, top: str) -> None:
        site = os.path.realpath(sysconfig.get_path("purelib"))
        for part, place in ((paths.FOR_ROOT, ""), (paths.FOR_PREFIX, os.path.realpath(sys.prefix))):
            for name in _names_in(f"{top}/{part}"):
                self._graft(f"{top}/{part}/{name}", f"{place}/{name}", replaces=part == paths.FOR_PREFIX)
        # Python would not look for more of a sealed package in another folder.
        for name in {*filter(str.isidentifier, _names_in(top))} & {*_names_in(site)} - {"__pycache__"}:
            if os.path.isdir(f"{top}/{name}") and not os.path.exists(f"{top}/{name}/__init__.py"):
                self._graft(f"{top}/{name}", f"{site}/{name}", replaces=True)

    def _has_mounts_beneath(self, place: str) -> bool:
        with open("/proc/self/mounts") as table:
            points = {line.split()[1].replace("\\040", " ").removeprefix(paths.VIEW) for line in table}
        return any(each.startswith(f"{place}/") for each in points - self._grafts)

    def _graft(self, source: str, place: str, *, replaces: bool) -> None:
        """The agent's own root is the image. A later set holds all of an earlier one, and covers it."""
        if os.path.islink(source) or not os.path.isdir(source):
            if not os.path.lexists(inside(place)):
                self._view.add_file(place, source)
        elif os.path.islink(inside(place)) or f"{place}/".startswith(
            tuple(f"{each}/" for each in paths.RESERVED)
        ):
            return
        elif not os.path.lexists(inside(place)) or (place in self._grafts and not os.path.isdir(place)):
            bind(source, self._view.make_folder(place), read_only=True)
            self._grafts.add(place)
        elif os.path.isdir(place) and not self._has_mounts_beneath(place):
            layers = f"{source}:{place}" if replaces else f"{place}:{source}"
            linux.mount("overlay", inside(place), "overlay", linux.MS_RDONLY, f"lowerdir={layers}")
            self._grafts.add(place)
        elif os.path.isdir(inside(place)):
            for name in _names_in(source):
                self._graft(f"{source}/{name}", f"{place}/{name}", replaces=replaces)
