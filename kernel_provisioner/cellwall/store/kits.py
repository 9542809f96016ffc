"""Finds the image, kit and all, that a profile with an OCI root was last given."""

import os
import time
from contextlib import suppress
from pathlib import Path

from cellwall.model.in_force import FixedProfile
from cellwall.store.disk import read_record
from cellwall.store.home import Home
from cellwall.store.images import FORMAT, Image, key_of, open_image
from cellwall.store.roots import Root


def kit_record(home: Home, profile: FixedProfile, root: Root) -> Path:
    facts = root.digest, profile.python, profile.user, profile.share == "none", __file__
    return home.environments / f"{key_of(*facts)}.json"


def note_use(home: Home, image: Image) -> bool:
    """Clean-up goes by these times. False if its disk is gone."""
    try:
        if image.oci:
            os.utime(home.disks / image.oci.disk)
    except FileNotFoundError:
        return False
    return True


def current_kit(home: Home, profile: FixedProfile, root: Root, sealed: Image) -> Image | None:
    """Its disk may have to be made again."""
    with suppress(OSError, ValueError, KeyError):
        record = read_record(path := kit_record(home, profile, root), FORMAT)
        image = open_image(home, record["image"])
        if image.oci and image.oci.sealed == sealed.digest and time.time() < (record["until"] or 1e99):
            os.utime(path)
            os.utime(root.folder)
            return image
    return None
