"""Makes the packages that the host has added usable in the running interpreter."""

import importlib
import os
import site
import sys
from importlib import metadata

from cellwall_guest.protocol import paths


class Additions:
    def __init__(self) -> None:
        self._known: set[str] = set()

    def follow(self) -> None:
        before, self._known = self._known, set(os.listdir(paths.PACKAGES))
        importlib.invalidate_caches()
        earlier = {name.partition("-")[0] for name in before if name.endswith(".dist-info")}
        for name in sorted(self._known - before):
            if name.endswith(".pth"):
                site.addpackage(paths.PACKAGES, name, None)
            elif name.endswith(".dist-info"):
                added = metadata.Distribution.at(f"{paths.PACKAGES}/{name}")
                if _has_older_loaded(added, name.partition("-")[0] in earlier):
                    print(
                        f"Cellwall: {added.name} was already imported, so the interpreter goes on with the "
                        f"version that it has. Restart the kernel to use {added.version}.",
                        file=sys.stderr,
                    )


def _has_older_loaded(added: metadata.Distribution, replaces_an_addition: bool) -> bool:
    """The cell that installed it may have imported it since, which is no cause for a warning."""
    stems = (str(each).removesuffix(".py").removesuffix("/__init__") for each in added.files or ())
    specs = (getattr(sys.modules.get(stem.replace("/", ".")), "__spec__", None) for stem in stems)
    origins = (spec.origin for spec in specs if spec and spec.origin)
    return any(replaces_an_addition or not each.startswith(paths.PACKAGES) for each in origins)
