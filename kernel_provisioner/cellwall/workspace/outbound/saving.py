"""Saves an artifact among the user's files for a person, and keeps the version that it replaces."""

import hashlib
import os
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO, Protocol

from cellwall.store.changes.applications import Application
from cellwall.store.changes.log import FILE, ChangeLog, project_folder
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import REPLACED, Artifact, Artifacts
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.store.stamps import Stamp, pinned, stamp_from
from cellwall.workspace.outbound.writer import TAKEN, Put, TakenError, write
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules.kinds import mime_of


class Contents(Protocol):
    def copy(self, sha256: str, target: BinaryIO) -> None:
        """Write the contents, and raise afterwards unless they had that digest."""


def present_file(root: Path, path: str) -> tuple[Stamp, str] | None:
    """The stamp and digest of the file that is there, through no link. Raises TakenError."""
    try:
        with pinned(f"{root}/{path}") as (pin, status):
            if not (stamp := stamp_from(status)).is_file:
                raise TakenError("a link or a folder has that name", path)
            with open(pin, "rb") as file:
                return stamp, hashlib.file_digest(file, "sha256").hexdigest()
    except (FileNotFoundError, NotADirectoryError):
        return None


def save_as(
    home: Home, source: Contents, sha256: str, target: tuple[Path, str], owner: str, force: bool
) -> None:
    """`target` is a folder, and a path below it that leads through no link. `owner` gets what is replaced.

    Raises TakenError, OSError or SandboxError.
    """
    root, path = target[0].resolve(), target[1]
    put = Put(path, FILE, None, partial(source.copy, sha256))
    if (present := present_file(root, path)) is not None:
        if present[1] == sha256:
            return _give_way(home, root / path)
        if not force:
            raise TakenError(TAKEN, path)
        put.expected, put.mode = (
            present[0],
            present[0].mode & 0o666,
        )  # Never a program: a cell chose the contents.
        is_beside = Path(owner).parent == root
        put.kept_as = {"path": path, "mime": mime_of(path), "root": None if is_beside else str(root)}
        put.kept_as |= {"cell": None, "cell_id": None, "sandbox": "", "owner": key_of_owner(home, owner)}
        put.kept_as["created"] = time.time() - 1  # So that the newest version of a path is the user's.
    write(home, Application(str(root), None), [put])
    return _give_way(home, root / path)


def _give_way(home: Home, saved: Path) -> None:
    """A person has just chosen what this file is to hold, so a change that is pending there goes."""
    for project in saved.parents:
        if (folder := project_folder(home, project)).exists():
            pending = Pending(home, ChangeLog(folder, project))
            with closing(pending.log), pending.log.changing():
                if current := pending.current(path := str(saved.relative_to(project))):
                    if current.change.kind == FILE:
                        pending.keep_as_artifact(path, current.change)
                    pending.log.commit({path: None})


def key_of_owner(home: Home, owner: str) -> str:
    """`owner` is as it is listed: a notebook's path, or a sandbox's id."""
    return NotebookRegister(home).key_for_person(owner) if os.path.isabs(owner) else owner


def save_in_place(
    home: Home, artifact: Artifact, folder: Path, *, force: bool = False, record: bool = True
) -> Path:
    """Where its cell wrote it. `folder` is the notebook's. With `record`, it is listed as saved there."""
    store, root = Artifacts(home), Path(artifact.root or folder)
    save_as(home, store, artifact.sha256, (root, artifact.path), artifact.owner, force)
    if record:
        marks = [each for each in artifact.marks if each != REPLACED]
        saved = replace(
            artifact, exported=str(root / artifact.path), why=None, created=time.time(), marks=marks
        )
        store.record(key_of_owner(home, artifact.owner), [saved])
    return root / artifact.path
