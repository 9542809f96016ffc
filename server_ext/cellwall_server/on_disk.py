"""Says whether a file of the user's holds an artifact's bytes now."""

import os
from functools import lru_cache
from pathlib import Path

from cellwall.store.notebooks.artifacts import Artifact
from cellwall.workspace.outbound.saving import present_file
from cellwall.workspace.outbound.writer import TakenError


def has_version(path: Path, artifact: Artifact) -> bool:
    try:
        status = os.lstat(path)
        version = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
        return status.st_size == artifact.size and _digest(path, version) == artifact.sha256
    except (OSError, TakenError):
        return False


@lru_cache(1024)
def _digest(path: Path, version: tuple[int, ...]) -> str | None:
    """`version` only keys the cache, so that the cards of one large file do not each read it."""
    present = present_file(path.parent.resolve(), path.name)
    return present[1] if present else None
