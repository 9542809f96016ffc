"""The program that stores one of the host's, with all that it needs and that an image lacks."""

import os
import shlex
from pathlib import Path
from typing import Any

from cellwall.model.progress import silent
from cellwall.sandbox.job import serve
from cellwall.sealing.contents import Contents, MadeFile, guest_path
from cellwall.sealing.objects import Objects
from cellwall.sealing.programs import Programs
from cellwall.sealing.tree import Tree
from cellwall.services.packages.orders import unavailable
from cellwall.store import packages
from cellwall.store.disk import locked, rename_durably
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall_guest.linux import sync_file_system
from cellwall_guest.protocol import paths


def _work(home: Home, job: dict[str, Any], scratch: Path) -> None:
    path, name, key, root = job["path"], job["name"], job["key"], open_image(home, job["image"]).root
    Programs(found := Contents()).add(path)
    found.add_linked_libraries(None)
    contents, script = Contents(), f'#!/bin/sh\nexec {shlex.quote(guest_path(path))} "$@"\n'
    contents.entries = {
        f"/{paths.FOR_ROOT}{place}": entry
        for place, entry in found.entries.items()
        if not os.path.lexists(f"{root}{place}")
    }
    contents.entries[f"/bin/{name}"] = MadeFile(os.fsencode(script), executable=True)
    with locked(home.common.locks / "store", shared=True), locked(home.locks / f"tool-{key}"):
        if packages.open_package(home, key) is None:
            tree = Tree(contents, Objects(home.objects), str(scratch / key / packages.FILES), {})
            tree.write(silent)
            package = packages.Package(
                key, f"{packages.TOOL}:{name}", "", path, "", tree.size, "", [], packages.TOOL
            )
            packages.write_package(scratch / key, package)
            sync_file_system(scratch)
            tree.adopt_new_objects()
            rename_durably(scratch / key, home.packages / key)


if __name__ == "__main__":
    serve(_work, unavailable)
