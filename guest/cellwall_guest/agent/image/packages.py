"""Shows one of the host's sets of packages in an image, whose root can simply be written."""

import os
import shutil
from contextlib import suppress

from cellwall_guest.agent.image.view import ImageView
from cellwall_guest.agent.packages import PackageSets
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.kit import Kit


class ImagePackageSets(PackageSets):
    def __init__(self, view: ImageView, told: Kit) -> None:
        super().__init__(view)
        self._image = view
        self._kit = told

    def _graft_all(self, top: str) -> None:
        if self._kit.site is None or self._kit.prefix is None:
            return
        # For every other process of the image's Python.
        self._image.make_folder(self._kit.site)
        self._image.put(f"{self._kit.site}/cellwall.pth", f"import site, sys; {paths.PACKAGES_FIRST}\n")
        for folder, _, names in os.walk(data := f"{top}/{paths.FOR_PREFIX}"):
            for name in names:
                with suppress(OSError):
                    place = self._image.make_folder(self._kit.prefix + folder.removeprefix(data))
                    shutil.copy(f"{folder}/{name}", f"{place}/{name}")
