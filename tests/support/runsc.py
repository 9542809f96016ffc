"""The runsc that the suite runs on."""

import shutil

from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.home import Home


def copy_runsc(folder):
    """Lay it out in `folder` as a user would install it, with its helper programs."""
    stored = current_runtime(Home.current()).path.parent
    return shutil.copytree(stored, folder, ignore=shutil.ignore_patterns("*.json"), dirs_exist_ok=True)
