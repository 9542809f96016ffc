"""The files that a recorded cell left, and how a later run gets them. The caller holds the tree's lock."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Change
from cellwall.store.disk import copy_between
from cellwall.workspace.inbound.editing import new_identity
from cellwall.workspace.inbound.file_system import Access
from cellwall.workspace.inbound.tree import IN_PROJECT, Found, Tree, below_of
from cellwall.workspace.recorded.inputs import NotRecordable, digest_of


class Left(NamedTuple):
    below: str
    kind: str
    mode: int = 0
    mtime: int = 0
    identity: int = 0
    size: int = 0
    contents: str = ""  # A link's target, or the digest that a file's copy is named by.


def keep(tree: Tree, changed: Iterable[str], folder: Path | None) -> list[Left]:
    """`folder` gets the copies. Raises OSError and NotRecordable."""
    left = []
    for path in sorted(changed):
        if (found := tree.find(path)) is None:
            left.append(Left(below_of(path), GONE))
            continue
        if found.is_folder:
            kind, contents = FOLDER, ""
        elif stat.S_ISLNK(found.mode):
            kind, contents = LINK, tree.read_link(path, found)
        elif found.is_file and folder is not None:
            kind, contents = FILE, _copy(tree, path, found, folder)
        else:
            raise NotRecordable("it made a pipe or a socket" if folder else "it was still writing files")
        size = found.size if found.is_file else 0
        left.append(
            Left(below_of(path), kind, found.mode & 0o777, found.mtime, found.identity, size, contents)
        )
    return left


def _copy(tree: Tree, path: str, found: Found, folder: Path) -> str:
    if not (place := folder / (digest := digest_of(tree.open(path, found)))).exists():
        if found.change is not None and not found.change.is_borrowed:
            os.link(tree.contents_of(path, found), place)
        else:  # The user may edit theirs in place.
            with open(tree.open(path, found), "rb") as source, open(place, "xb") as copy:
                os.fchmod(copy.fileno(), 0o600)
                copy_between(source.fileno(), copy.fileno())
    return digest


def put(tree: Tree, access: Access, left: Iterable[Left], folder: Path | None) -> None:
    """As if the present cell had made these changes. All are made, or it raises OSError or ValueError."""
    assert tree.shared is not None
    editor, identities = access.editor, defaultdict[int, int](new_identity)
    made: dict[str, tuple[Change, str] | None] = {}
    with editor.changing():
        for each in left:
            present, contents = tree.find(path := IN_PROJECT + each.below), ""
            is_folder = present is not None and present.mode == stat.S_IFDIR | each.mode
            if (each.kind == GONE and present is None) or (each.kind == FOLDER and is_folder):
                continue
            if each.kind == FILE:
                if digest_of(os.open(contents := f"{folder}/{each.contents}", os.O_RDONLY)) != each.contents:
                    raise ValueError(f"its copy of {each.below!r} is damaged")
                access.room.take(each.size)
            fields = {"mode": each.mode, "mtime": each.mtime, "size": each.size}
            fields |= {"identity": identities[each.identity]} if each.kind in (FILE, LINK) else {}
            target = each.contents if each.kind == LINK else ""
            change = editor.successor(path, present, each.kind, target=target, **fields)
            made[each.below] = change and (change, contents)
        tree.shared.take_in(made, {editor.cell: tree.me})
    editor.changed.update(made)
    editor.written.update(below for below, each in made.items() if each and each[0].kind == FILE)
