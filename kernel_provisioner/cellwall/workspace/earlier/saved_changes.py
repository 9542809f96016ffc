"""The pending changes that go with a snapshot, as links to their blobs in the checkpoint's `files/`.

A restore never changes the user's files, nor what another notebook has changed since.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cellwall.store.changes.applications import Past
from cellwall.store.changes.log import FILE, Author, Change, State, stored_change
from cellwall.store.disk import read_record, write_record
from cellwall.store.stamps import is_unedited
from cellwall.workspace.earlier.swapping import Replacements
from cellwall.workspace.inbound.editing import Editor
from cellwall.workspace.inbound.saved_nodes import SavedNode
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree, below_of, is_cache, version_of
from cellwall.workspace.pending import Pending

FORMAT = 1
_RECORD, _BLOBS = "changes.json", "blobs"


@dataclass
class SavedChanges:
    changes: dict[str, tuple[Change, str]] = field(default_factory=dict)  # Each with its contents.
    authors: dict[str, Author] = field(default_factory=dict)
    sandbox: str = ""


def link_blobs(tree: Tree, folder: Path) -> dict[str, Change]:
    """It may be called again, and then has less to do. The caller holds the tree's lock."""
    pending = tree.shared
    assert pending is not None
    tree.catch_up()
    changes = {
        below: change
        for below, change in pending.log.changes.items()
        if change.state != State.LOCAL and tree.shows(pending, below, change)
    }
    blobs = {each.blob for each in changes.values()} - {""}
    if blobs or (folder / _BLOBS).exists():
        (folder / _BLOBS).mkdir(mode=0o700, parents=True, exist_ok=True)
        linked = set(os.listdir(folder / _BLOBS))
        for blob in linked - blobs:
            os.unlink(f"{folder}/{_BLOBS}/{blob}")
        for blob in blobs - linked:
            with suppress(FileNotFoundError):  # Another process has just applied it.
                os.link(f"{pending.log.blobs}/{blob}", f"{folder}/{_BLOBS}/{blob}")
    return changes


def save(tree: Tree, folder: Path) -> None:
    assert tree.shared is not None
    changes = link_blobs(tree, folder)
    authors = {key: tree.shared.log.authors[key] for key in {each.by for each in changes.values()}}
    fields = {"changes": changes, "authors": authors, "sandbox": tree.me.sandbox}
    write_record(folder / _RECORD, FORMAT, fields, durable=False)


def read(folder: Path) -> SavedChanges:
    """Raises OSError or ValueError."""
    record = read_record(folder / _RECORD, FORMAT)
    changes = {below: stored_change(fields) for below, fields in record["changes"].items()}
    return SavedChanges(
        {below: (each, f"{folder}/{_BLOBS}/{each.blob}") for below, each in changes.items()},
        {key: Author(*fields) for key, fields in record["authors"].items()},
        record["sandbox"],
    )


def replacements(tree: Tree, saved: SavedChanges, is_own_set: bool) -> Replacements:
    """This kernel's changes give way to the saved ones, wherever the user's file is as it was."""
    pending, me = tree.shared, tree.me
    assert pending is not None
    log = pending.log
    made: dict[str, tuple[Change, str] | None] = {
        below: None
        for below, each in log.changes.items()
        if is_own_set or log.authors[each.by].sandbox == me.sandbox
    }
    for below, (change, contents) in saved.changes.items():
        is_ours = is_own_set or saved.authors[change.by].has_notebook_of(me)
        later = None if below in made else log.changes.get(below)  # From another kernel.
        is_free = later is None or log.authors[later.by].has_notebook_of(me)
        if (
            is_ours
            and is_free
            and _stands(pending, below, change)
            and (change.kind != FILE or os.path.exists(contents))
        ):
            if later is not None and later.kind == FILE and later != change:
                pending.keep_as_artifact(below, later)
            is_back = change.state == State.READY and not is_own_set and log.changes.get(below) != change
            made[below] = change._replace(state=State.HELD) if is_back else change, contents
    return {below: each for below, each in made.items() if (each and each[0]) != log.changes.get(below)}


def _stands(pending: Pending, below: str, change: Change) -> bool:
    return (change.base is None and not pending.sees(below)) or is_unedited(pending.users(below), change.base)


def of_open_files(
    tree: Tree, editor: Editor, nodes: Collection[SavedNode], saved_by: str
) -> dict[Pending, Replacements]:
    """A file that the interpreter was writing must be as it left it, unless another has changed it since."""
    assert tree.shared is not None and tree.caches is not None
    made: dict[Pending, dict[str, tuple[Change, str] | None]] = {tree.shared: {}, tree.caches: {}}
    past = Past(tree.shared.home, tree.shared.root)
    for node in nodes:
        if not (node.is_written and node.contents and node.path.startswith(IN_PROJECT)) or node.is_orphan:
            continue
        present, pending = tree.find(node.path), tree.pending_for(below := below_of(node.path))
        if version_of(present) == version_of(node.found) or (present and not present.is_file):
            continue
        if present is not None and not is_cache(below):
            by = pending.log.authors[present.change.by].sandbox if present.change else None
            if (by or (present.stamp and past.writer_of(present.stamp))) not in (saved_by, tree.me.sandbox):
                continue
        if node.is_shared and not tree.users.admits(node.path):
            continue
        fields = {
            "mode": node.mode & 0o777,
            "mtime": node.mtime,
            "identity": node.identity,
            "size": node.size,
        }
        with suppress(PermissionError):
            if change := editor.successor(
                node.path, present, FILE, state=State.HELD, is_borrowed=True, **fields
            ):
                made[pending][below] = change, node.contents
    return dict(made)
