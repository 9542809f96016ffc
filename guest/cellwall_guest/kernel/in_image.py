"""Starts the kernel in an image, whose Python knows nothing of the packages that Cellwall adds."""

import os
import sys

from cellwall_guest.protocol import kit, paths


def main(arguments: list[str]) -> None:
    first = next((n for n, each in enumerate(sys.path) if each.endswith("-packages")), len(sys.path))
    added = filter(os.path.isdir, (paths.PACKAGES, kit.SUPPLIED))
    sys.path[first:first] = [each for each in added if each not in sys.path]
    if not os.access("/tmp", os.W_OK):  # ipykernel cannot do without such a folder.
        os.environ.setdefault("TMPDIR", "/dev/shm")
    from cellwall_guest.kernel import app

    app.main(arguments)
