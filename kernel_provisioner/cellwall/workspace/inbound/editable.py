"""Notices when the sealed copy of an editable install is older than its source on the host."""

import filecmp
import os
import time
from collections.abc import Iterator
from pathlib import Path

from cellwall.model.grants import is_within
from cellwall.sealing.contents import guest_path
from cellwall.store.images import Source

# A look that takes longer than this is made before fewer cells, but at least once a second.
_QUICK = 0.005


def _modules(path: str) -> Iterator[str]:
    if path.endswith(".py"):
        yield path
    for top, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name.isidentifier() and name != "__pycache__"]
        yield from (f"{top}/{name}" for name in names if name.endswith(".py") and name[:-3].isidentifier())


class EditableSources:
    def __init__(self, sources: list[Source]) -> None:
        self.sources = [each for each in sources if each.sealed]
        self._checked: dict[tuple[str, Path], str] = {}
        self._told: set[tuple[str, Path]] = set()
        self._due = 0.0

    def newly_outdated(self, image: Path, live: str | None) -> list[str]:
        """A changed module of each source outside `live`. Each source is given once for an image's root."""
        if time.monotonic() < self._due:
            return []
        found, spent = [], 0.0
        for source in self.sources:
            key = (source.path, image)
            if key in self._told or (live and is_within(os.path.realpath(source.path), live)):
                continue
            began = time.thread_time()
            fingerprint = source.fingerprint()
            spent += time.thread_time() - began
            if self._checked.get(key) != fingerprint:
                self._checked[key] = fingerprint
                modules = (module for path in source.sealed for module in _modules(os.path.realpath(path)))
                if changed := next((each for each in modules if _differs(each, image)), None):
                    self._told.add(key)
                    found.append(changed)
        self._due = time.monotonic() + min(20 * spent, 1) if spent > _QUICK else 0
        return found


def _differs(module: str, image: Path) -> bool:
    try:
        return not filecmp.cmp(module, f"{image}{guest_path(module)}", shallow=False)
    except OSError:
        return os.access(module, os.R_OK)
