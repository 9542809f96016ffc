"""How a guest's Python tells the host what it is about to do in a folder: it looks for a name like these.

The host sees every look-up, but not why it was made. These only ever make a name count for less as an input
of the cell that said so. What the cell reads counts whatever it says.
"""

import os
import zlib

PREFIX = ".cellwall-about-to-"
SEEK_PACKAGES = f"{PREFIX}seek-packages"  # Of the next listing, only names with these endings matter.
PACKAGE_ENDINGS = (".dist-info", ".egg-info", ".egg")


def to_make(name: str) -> str:
    """That name is about to be written whole, or made a folder, whether or not it is there."""
    return f"{PREFIX}make-{zlib.crc32(os.fsencode(name)):08x}"
