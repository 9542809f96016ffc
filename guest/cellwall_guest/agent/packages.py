"""Shows one of the host's sets of installed packages. The sets are mounted, so they take no room."""

import os

from cellwall_guest.agent.view import View, bind, inside
from cellwall_guest.protocol import paths

_PLACE, _SITE = os.path.split(paths.PACKAGES)


class PackageSets:
    def __init__(self, view: View) -> None:
        self._folder = view.own_folder(_PLACE, 64 << 10)
        self._is_mounted = False
        for name in ("none", "sets"):
            os.mkdir(f"{self._folder}/{name}")
        # Python gives up for good on a folder of its path that is not there.
        os.symlink("none", f"{self._folder}/{_SITE}")

    def show(self, folder: str) -> None:
        if not self._is_mounted:
            bind(f"{paths.MOUNTS}/{paths.PACKAGE_SETS}", inside(f"{_PLACE}/sets"), read_only=True)
            self._is_mounted = True
        os.symlink(f"sets/{folder}", f"{self._folder}/new")
        os.replace(f"{self._folder}/new", f"{self._folder}/{_SITE}")
