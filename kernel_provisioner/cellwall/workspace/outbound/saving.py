"""Puts an artifact at its own path among the user's files, and keeps the version that it replaces."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from cellwall.store.artifacts import REPLACED, Artifact, Artifacts
from cellwall.store.home import Home
from cellwall.store.notebooks import NotebookRegister
from cellwall.workspace.outbound.export import TakenError, replace_keeping


def put_in_place(
    store: Artifacts, artifact: Artifact, root: Path, path: str, check: Callable[[os.stat_result], None]
) -> Artifact | None:
    """Gives the version that was replaced. `check` is shown that file first, and may raise TakenError.

    `artifact.owner` is a key.
    """
    replaced = []

    def keep(old: BinaryIO) -> None:
        check(os.fstat(old.fileno()))
        sha256, size = store.keep(old)
        kept = replace(artifact, sha256=sha256, size=size, marks=[REPLACED], exported=None, why=None)
        # Just before the version that replaces it, so that the newest of a path is what the host has.
        replaced.append(replace(kept, created=artifact.created - 0.001))
        store.record(artifact.owner, replaced)

    replace_keeping(store, artifact.sha256, root, path, keep)
    return replaced[0] if replaced else None


def save_in_place(
    home: Home, artifact: Artifact, folder: Path, *, force: bool = False, record: bool = True
) -> Path:
    """For a person. `folder` is the notebook's. Raises TakenError, OSError or SandboxError.

    With `record`, it is listed as saved there, so that a later edit of that file reaches the guest.
    """

    def check(old: os.stat_result) -> None:
        if not force:
            raise TakenError("a file of yours has that name")

    store, root = Artifacts(home), Path(artifact.root or folder)
    owner = artifact.owner  # As listed: a notebook's path, or a sandbox's id.
    owner = NotebookRegister(home).key_for_person(owner) if os.path.isabs(owner) else owner
    saved = replace(artifact, owner=owner, exported=str(root / artifact.path), why=None, created=time.time())
    put_in_place(store, saved, root, artifact.path, check)
    if record:
        store.record(owner, [replace(saved, marks=[each for each in saved.marks if each != REPLACED])])
    return root / artifact.path
