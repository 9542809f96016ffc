"""Takes in the files that releases before pending changes had collected, and not written back."""

import hashlib
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall.store import legacy
from cellwall.store.changes.log import FILE, FOLDER, GONE, Author, Change
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.stamps import Stamp
from cellwall.workspace.inbound.saved_nodes import SavedNode, SavedNodes
from cellwall.workspace.inbound.tree import Tree, Version, users_identity, version_of
from cellwall.workspace.pending import Pending


def _base(pending: Pending, below: str, stamp: Any) -> Stamp | None:
    """Their stamps had no mode."""
    now = pending.users(below)
    return Stamp._make((*stamp[:3], now.mode if now else stat.S_IFREG | 0o644)) if stamp else None


def _file(base: Stamp | None, key: str, stored: Path, is_program: bool = False) -> tuple[Change, str]:
    status, identity = stored.stat(), int.from_bytes(os.urandom(7))
    mode = 0o755 if is_program else base.mode & 0o777 if base else 0o644
    change = Change(
        FILE, base, key, (key,), mode, "", identity, mtime=status.st_mtime_ns, size=status.st_size
    )
    return change._replace(is_users=base is not None), str(stored)


def take_in_unwritten(pending: Pending) -> None:
    """The newest version that any of the project's notebooks had written of each shared file."""
    if not legacy.has_unwritten(pending.home, pending.root):
        return
    store = Artifacts(pending.home)
    with pending.log.changing(), legacy.taking_unwritten(pending.home, pending.root) as unwritten:
        changes, authors = {}, {}
        artifacts = store.as_stored({each.sha256 for each in unwritten.values()})
        for path, each in unwritten.items():
            below, key = os.path.relpath(path, pending.root), os.urandom(6).hex()
            base, now = _base(pending, below, each.host), pending.users(below)
            if (
                below in pending.log.changes
                or (now and now[:3]) != (base and base[:3])
                or each.sha256 not in artifacts
            ):
                continue
            artifact, notebook = artifacts[each.sha256]
            folder = os.path.relpath(os.path.dirname(notebook or path), pending.root).strip(".")
            authors[key] = Author(
                artifact.owner, notebook, folder, artifact.sandbox, "", artifact.cell, artifact.cell_id
            )
            with suppress(FileNotFoundError):  # It has expired.
                changes[below] = _file(base, key, store.objects / each.sha256)
        pending.take_in(changes, authors)


def changes_of(
    pending: Pending, entries: Mapping[str, legacy.Collected], start: str, key: str
) -> dict[str, tuple[Change, str]]:
    """From the record of a guest's layer, whose paths begin at the project's folder `start`."""
    changes, objects = {}, Artifacts(pending.home).objects
    for path, entry in entries.items():
        base = _base(pending, below := os.path.join(start, path), entry.base)
        now = pending.users(below) if pending.sees(below) else None
        if entry.sha256 and not entry.same_as_host:
            with suppress(FileNotFoundError):
                changes[below] = _file(base, key, objects / entry.sha256, entry.kind == "program")
        elif entry.kind.endswith("folder") and now is None:
            changes[below] = Change(FOLDER, None, key, (key,), 0o755), ""
        if entry.kind == "deleted" and now is not None:
            changes[below] = Change(GONE, base if base and now.is_file else now, key, (key,)), ""
        if entry.kind in ("deleted", "new-folder") and now is not None and now.is_folder:
            for top, folders, files in os.walk(pending.host_path(below)):
                for inner in (os.path.relpath(f"{top}/{name}", pending.root) for name in (*folders, *files)):
                    if os.path.relpath(inner, start or ".") not in entries and "/." not in inner:
                        changes[inner] = Change(GONE, pending.users(inner), key, (key,)), ""
    return changes


def versions_in_layer(
    tree: Tree, top: str, entries: Mapping[str, legacy.Collected]
) -> dict[str, Version | None]:
    """What the tree has at each path of an old guest's layer, or None where that is something else."""
    versions: dict[str, Version | None] = {}
    for path, entry in entries.items():
        found = tree.find(f"{top}/{path}")
        if entry.sha256 and found and found.is_file:
            with open(tree.open(f"{top}/{path}", found), "rb") as file:
                is_same = hashlib.file_digest(file, "sha256").hexdigest() == entry.sha256
        else:
            is_same = found.is_folder and entry.kind.endswith("folder") if found else entry.kind == "deleted"
        if not entry.is_uncollected:
            versions[path] = version_of(found) if is_same else None
    return versions


def held_by_old_guest(snapshot: Path) -> SavedNodes | None:
    nodes = [
        SavedNode(number, path, mode, users_identity(path, inode) if inode else 0, size, mtime)
        for number, (path, (mode, inode, size, mtime)) in enumerate(legacy.held_files(snapshot).items(), 2)
        if path
    ]
    return SavedNodes(nodes, [], nodes[-1].number + 1) if nodes else None
