"""The program. Its job is a sandbox's settings, and its result the digest of the image for them.

With `root_only` it stops at the root, and gives that one's digest. With `anew` it pulls or builds again.
"""

from pathlib import Path
from typing import Any

from cellwall.imaging.making import Maker
from cellwall.model.progress import Lines
from cellwall.model.roots import unusable
from cellwall.model.settings import Settings
from cellwall.sandbox import job
from cellwall.store.disk import locked
from cellwall.store.home import Home


def _work(home: Home, told: dict[str, Any], scratch: Path) -> str:
    with locked(home.common.locks / "store", shared=True):
        maker = Maker(home, Settings.from_json(told), scratch, Lines(job.say))
        root = maker.root(anew=told.get("anew", False)) if "root_only" in told else None
        return root.digest if root else maker.image().digest


if __name__ == "__main__":
    job.serve(_work, lambda why: unusable(f"The image could not be stored: {why}"))
