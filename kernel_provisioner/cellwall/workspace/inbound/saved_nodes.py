"""What a snapshot needs of its guest's open files, and how a restored guest gets them back.

Each open file is linked into the checkpoint's `files/`. If its path has another file by the time of the
restore, or none, the guest goes on with that link, as a process keeps a file that was deleted.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cellwall.store.disk import copy_between, read_record, write_record
from cellwall.workspace.inbound.file_system import FileSystem
from cellwall.workspace.inbound.nodes import ROOT, Node
from cellwall.workspace.inbound.tree import Found, version_of
from cellwall.workspace.rules import databases
from cellwall_guest.protocol import paths

FORMAT = 1
_RECORD = "nodes.json"


class SavedNode(NamedTuple):
    number: int
    path: str
    mode: int
    identity: int
    size: int
    mtime: int
    is_orphan: bool = False
    is_astray: bool = False
    is_shared: bool = True
    is_written: bool = False
    is_updated: bool = False
    contents: str = ""

    @property
    def found(self) -> Found:
        return Found(self.mode, self.identity, self.size, self.mtime)


class SavedNodes(NamedTuple):
    nodes: list[SavedNode]
    handles: list[tuple[int, int, int]]  # Each one's number, its node's, and its flags.
    next_number: int


def save(files: FileSystem, folder: Path, *, keeps_numbers: bool) -> None:
    """With `keeps_numbers`, the guest's own Linux is in the snapshot, and goes on asking by them."""
    with files.tree.lock:
        files.tree.catch_up()
        folders = files.nodes.folders() if keeps_numbers else files.uncounted_folders()
        nodes = {*files.nodes.open, *files.own_nodes(), *folders}
        record = {
            "nodes": [_saved(files, node, folder) for node in nodes if node.number != ROOT],
            "handles": [
                (n, each.node.number, each.flags) for n, each in files.handles.items() if keeps_numbers
            ],
            "next_number": files.nodes.new_number(),
        }
    write_record(folder / _RECORD, FORMAT, record, durable=False)


def _saved(files: FileSystem, node: Node, folder: Path) -> SavedNode:
    found, contents = files.attributes(node) if node.found.is_file else node.found, ""
    if found.is_file and node.fd >= 0:
        contents = _keep(files, node, folder / f"open-{node.number}")
    state = node.is_orphan, node.is_astray, node.is_shared, node.writers > 0, node.updaters > 0
    return SavedNode(node.number, node.path, *found[:4], *state, contents)


def _keep(files: FileSystem, node: Node, place: Path) -> str:
    with suppress(OSError):
        if not node.is_orphan:
            files.readable(node, node.found)
    with suppress(OSError):
        os.link(f"/proc/self/fd/{node.fd}", place, src_dir_fd=node.fd, follow_symlinks=True)
        return place.name
    if not node.is_orphan:
        return ""  # The user's, on another file system.
    fd = os.open(place, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        copy_between(node.fd, fd)
        os.dup2(fd, node.fd, inheritable=False)  # The next snapshot can link to this copy.
    finally:
        os.close(fd)
    return place.name


def read(folder: Path) -> SavedNodes | None:
    """Raises OSError or ValueError."""
    try:
        record = read_record(folder / _RECORD, FORMAT)
    except FileNotFoundError:
        return None
    nodes = [
        SavedNode(*fields)._replace(contents=fields[-1] and f"{folder}/{fields[-1]}")
        for fields in record["nodes"]
    ]
    return SavedNodes(nodes, record["handles"], record["next_number"])


def restore(files: FileSystem, saved: SavedNodes, *, keeps_numbers: bool) -> None:
    names: dict[str, Node] = {}
    with files.tree.lock:
        files.tree.catch_up()
        files.nodes.count_from(saved.next_number)
        for each in sorted(saved.nodes, key=lambda each: not each.is_orphan):
            node = Node(
                each.number, each.path, each.found, is_astray=each.is_astray, is_shared=each.is_shared
            )
            if each.path.partition("/")[0] == paths.HELD:
                files.adopt_own(node)
            else:
                _bind(files, node, each)
                files.nodes.add(node)
            if not each.is_orphan or each.path not in names:
                names[each.path] = node
            names[f"{paths.HELD}/{node.number}"] = node
        for number, node_number, flags in saved.handles:
            if node_number in files.nodes.by_number:
                files.add_handle(number, files.nodes.by_number[node_number], flags)
        files.restoring = None if keeps_numbers else names


def _bind(files: FileSystem, node: Node, saved: SavedNode) -> None:
    present = None if saved.is_orphan else files.tree.find(saved.path)
    if saved.found.is_folder:
        node.is_orphan = present is None or not present.is_folder
        return
    is_log = saved.is_updated and saved.path.endswith(databases.WAL) and not saved.is_orphan
    if present is not None and present.is_file and files.nodes.known(saved.path, present) is None:
        is_appended_to = saved.is_written and not saved.is_updated and present.size >= saved.size
        is_same = present.identity == saved.identity or version_of(present) == version_of(saved.found)
        if is_same or is_appended_to or is_log:
            node.found = present
            with suppress(OSError):
                files.readable(node, present)
            return
    if is_log and present is None:
        return
    node.is_outdated = saved.is_written and present is not None
    node.is_orphan = node.is_astray = True
    with suppress(OSError):
        node.fd = os.open(saved.contents, os.O_RDONLY)
