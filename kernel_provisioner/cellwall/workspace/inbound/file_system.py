"""One guest's use of the tree: its open files, their reads and their writes. Methods raise OSError.

The caller holds the tree's lock, and for anything that changes a file is inside the editor's `changing`.
"""

import errno
import os
import resource
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cellwall.store.changes.log import State
from cellwall.store.disk import copy_between
from cellwall.workspace.inbound.editing import Editor
from cellwall.workspace.inbound.nodes import ROOT, Node, Nodes
from cellwall.workspace.inbound.opened import Opened
from cellwall.workspace.inbound.room import Room
from cellwall.workspace.inbound.stops import Stop, Stops
from cellwall.workspace.inbound.trace import Depth, Trace
from cellwall.workspace.inbound.tree import IN_PROJECT, PLAIN_FOLDER, Found, Tree, below_of
from cellwall.workspace.inbound.users_files import failure
from cellwall.workspace.inbound.withheld import Withheld
from cellwall.workspace.rules import databases
from cellwall_guest.protocol import paths

_SPARE_DESCRIPTORS = 512
_MOST_HANDLES = 1 << 17
_MOST_NEWLY_LOST_FOLDERS = 2000
_EMPTY_FILE = Found(stat.S_IFREG | 0o444, 0, 0, 0)


class Handle(NamedTuple):
    node: Node
    flags: int


@dataclass
class Access:
    """What a claimed sandbox changes the tree with."""

    editor: Editor
    room: Room
    stops: Stops
    withheld: Withheld
    opened: Opened


def _is_a_look(flags: int) -> bool:
    """gVisor opens every file like this as soon as it meets the name."""
    return flags & (os.O_ACCMODE | os.O_NONBLOCK) == os.O_RDONLY | os.O_NONBLOCK


class Source:
    """What a supervisor's guests get their files from. There are two guests while one replaces another."""

    def __init__(self) -> None:
        self.tree = Tree()
        self.trace = Trace(self.tree)
        self.access: Access | None = None
        self.systems: list[FileSystem] = []

    def note_applied(self, below: str, identity: int, inode: int) -> None:
        for each in self.systems:
            each.nodes.applied(IN_PROJECT + below, identity, inode)


class FileSystem:
    def __init__(self, source: Source) -> None:
        self.tree = source.tree
        self.trace = source.trace
        self.nodes = Nodes(self.tree)
        self._source = source
        source.systems = [*source.systems, self]
        self.handles: dict[int, Handle] = {}
        self.is_writable = True
        # gVisor restores only if every name that it held is found again. Until it has, these are.
        self.restoring: dict[str, Node] | None = None
        self.written: set[Node] = set()  # Those whose change is marked as open.
        self.writers = self.updaters = 0
        self.is_dying = False  # From then on no program closes a file: its end does.
        self.is_being_killed: Callable[[], bool] = lambda: False  # Where a kill closes the guest's files.
        # The numbers of the nodes that the guest holds, where they can be found out without counting.
        self.find_held: Callable[[], set[int] | None] = lambda: None
        self._most_lost = _MOST_NEWLY_LOST_FOLDERS
        self._own: dict[str, Node] = {}
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most_open = max(soft, min(hard, 1 << 16)) - _SPARE_DESCRIPTORS

    @property
    def access(self) -> Access | None:
        return self._source.access

    @property
    def editor(self) -> Editor:
        if self.access is None or not self.is_writable:
            raise failure(errno.EROFS)
        return self.access.editor

    def arrive(self) -> None:
        """The guest has been restored."""
        held, self.restoring = self.restoring or {}, None
        for node in held.values():
            with self.tree.lock:
                if not node.opens:
                    node.close()
        with self.tree.lock:  # Those that a cell was writing when it began a nap.
            for node in self.nodes.open:
                if node.writers and node.found.change and node.found.change.state == State.OPEN:
                    self.written.add(node)

    def node(self, number: int) -> Node:
        if (node := self.nodes.by_number.get(number)) is None:
            raise failure(errno.ESTALE)
        return node

    def present(self, node: Node) -> Found:
        if (found := self.nodes.look_again(node)) is None:
            raise failure(errno.ENOENT if node.found.is_folder else errno.ESTALE)
        return found

    def child(self, number: int, name: str) -> str:
        folder = self.node(number)
        if name in ("", ".", "..") or "/" in name or not folder.found.is_folder:
            raise failure(errno.ENOENT)
        if folder.is_orphan and self.restoring is None:
            raise failure(errno.ENOENT)
        if len(name) > 63 and len(os.fsencode(name)) > 255:
            raise failure(errno.ENAMETOOLONG)
        return f"{folder.path}/{name}" if folder.path else name

    def look_up(self, path: str) -> Node | None:
        if self.restoring is not None and path in self.restoring:
            return self.restoring[path]
        if path.partition("/")[0] == paths.HELD:
            return self._look_up_held(path)
        found = self.tree.find(path)
        return self.nodes.for_path(path, found) if found else None

    def note(self, path: str, node: Node | None, depth: Depth) -> None:
        """A program has learnt that much of it."""
        if self.trace.is_on and self.restoring is None and not (node and node.is_orphan):
            self.trace.meet(path, node.found if node else None, depth)

    @property
    def withheld(self) -> Withheld | None:
        """None while no program of the user's can be what is looking."""
        is_quiet = self.restoring is not None or self.tree.is_being_mounted
        return None if is_quiet or self.access is None else self.access.withheld

    def _look_up_held(self, path: str) -> Node | None:
        """It has each file that is astray, a folder that stands for any, and the kernel's marks."""
        name = path.partition("/")[2]
        if name.isdecimal() and name.isascii():
            return (
                node
                if (node := self.nodes.by_number.get(int(name))) and node.is_astray and node.opens
                else None
            )
        if path not in self._own and name in ("", paths.HELD_FOLDER, *paths.HELD_MARKS):
            found = _EMPTY_FILE if name in paths.HELD_MARKS else PLAIN_FOLDER
            self.adopt_own(Node(self.nodes.new_number(), path, found))
        return self._own.get(path)

    def adopt_own(self, node: Node) -> None:
        self._own[node.path] = self.nodes.by_number[node.number] = node

    def is_own(self, node: Node) -> bool:
        return self._own.get(node.path) is node

    def own_nodes(self) -> list[Node]:
        return list(self._own.values())

    @property
    def counts_folders(self) -> bool:
        """Whether the guest tells of each folder that it opens, so that `nodes.open` has them."""
        return self.nodes.lost_folders is None

    def stop_counting_folders(self) -> None:
        """Only if `find_held` is seen to work: it must know of a folder that is open."""
        folders = {n: each.node for n, each in self.handles.items() if each.node.found.is_folder}
        known = {each.number for each in folders.values()} - {ROOT}
        if self.restoring is None and known and not known.isdisjoint(self.find_held() or ()):
            self.nodes.lost_folders = set()
            for handle in folders:
                self.release(handle)

    def uncounted_folders(self) -> list[Node]:
        """Those that the guest holds, and that `nodes.open` lacks."""
        if (lost := self.nodes.lost_folders) is None:
            return []
        held = self.nodes.folders_among(self.find_held())
        self._most_lost = len(lost) + _MOST_NEWLY_LOST_FOLDERS
        return [each for each in held if not self.is_own(each)]

    def astray(self) -> list[Node]:
        """What the guest holds by a name that no longer leads to it, other than folders in `nodes.open`."""
        folders = [each for each in self.uncounted_folders() if self.nodes.look_again(each) is None]
        return self.astray_files() + folders

    def astray_files(self) -> list[Node]:
        open_files = [each for each in self.nodes.open if each.found.is_file and not self.is_own(each)]
        return [each for each in open_files if self.nodes.look_again(each) is None or each.is_astray]

    def names_in(self, node: Node) -> list[str]:
        """Those that `look_up` does not find are withheld, and the guest must not learn of them."""
        if node.path == paths.HELD:
            for each in (astray := self.astray_files()):
                each.is_astray = True
            return [str(each.number) for each in astray]
        if node.is_orphan or self.is_own(node):
            return []
        return list(self.tree.listing(node.path, is_filtered=False))

    def attributes(self, node: Node) -> Found:
        if self.is_own(node) or (self.restoring is not None and node.found.is_folder):
            return node.found
        if (found := self.nodes.look_again(node)) is not None:
            return found
        if node.fd < 0 or self._is_withdrawn(node):
            # Another time makes Linux drop its cached pages, so that a read fails and says why.
            return node.found._replace(mtime=0) if node.found.is_file else node.found
        status = os.fstat(node.fd)
        return node.found._replace(size=status.st_size, mtime=status.st_mtime_ns, links=0)

    def _is_withdrawn(self, node: Node) -> bool:
        return node.is_shared and not self.tree.users.admits(node.path)

    def read_link(self, node: Node) -> str:
        if not stat.S_ISLNK((found := self.present(node)).mode):
            raise failure(errno.EINVAL)
        self._check(node, found)
        self.note(node.path, node, Depth.KIND)
        return self.tree.read_link(node.path, found)

    def _check(self, node: Node, found: Found) -> None:
        if found.change is not None and self.access is not None and self.restoring is None:
            self.access.stops.check(node.path, found)
            self.access.editor.was_read.add(below_of(node.path))

    def open(self, node: Node, flags: int) -> tuple[int, bool]:
        """Gives a handle, and whether the pages that the guest has cached are still right."""
        if len(self.handles) >= _MOST_HANDLES or (not node.opens and len(self.nodes.open) >= self._most_open):
            raise failure(errno.ENFILE)
        is_cached = True
        if node.found.is_file and not self.is_own(node) and not _is_a_look(flags):
            is_cached = self._open_file(node, flags)
            if flags & os.O_ACCMODE != os.O_WRONLY and self.access is not None:
                self.access.opened.note(node.path, node.found)
        if (
            self.trace.is_on
            and not self.is_own(node)
            and self.restoring is None
            and self.nodes.look_again(node)
        ):
            is_read = not _is_a_look(flags) and flags & os.O_ACCMODE != os.O_WRONLY
            self.note(node.path, node, Depth.CONTENTS if is_read and node.found.is_file else Depth.TIME)
        return self.add_handle(self.nodes.new_number(), node, flags), is_cached

    def _open_file(self, node: Node, flags: int) -> bool:
        self.tree.catch_up()
        if flags & os.O_ACCMODE == os.O_RDONLY and self._open_unchanged(node):
            return self._has_right_pages(node)
        is_writable = self.restoring is not None or (self.is_writable and node.path.startswith(IN_PROJECT))
        if flags & os.O_ACCMODE != os.O_RDONLY and not is_writable:
            raise failure(errno.EROFS)
        if (found := self.nodes.look_again(node)) is None and not (node.opens or self.restoring is not None):
            raise failure(errno.ESTALE)
        if flags & os.O_TRUNC and flags & os.O_ACCMODE != os.O_RDONLY:
            with self.editor.changing():
                self.truncate(node, 0)
            return False
        if found is not None:
            self._check(node, found)
            self.readable(node, found)
        return self._has_right_pages(node)

    def _open_unchanged(self, node: Node) -> bool:
        if node.fd >= 0 or node.is_orphan or (stamp := node.found.stamp) is None:
            return False
        _allow_descriptors(len(self.nodes.open))
        if (fd := self.tree.open_unchanged(node.path, node.found)) is not None:
            node.fd, node.source, node.is_shared = fd, stamp.inode, True
        return fd is not None

    def _has_right_pages(self, node: Node) -> bool:
        was, node.cached = node.cached, (node.found.size, node.found.mtime)
        return was == node.cached or node.opens > 1

    def add_handle(self, number: int, node: Node, flags: int) -> int:
        self.handles[number] = Handle(node, flags)
        self._count(node, flags, 1)
        self.nodes.open.add(node)
        return number

    def _count(self, node: Node, flags: int, sign: int) -> None:
        node.opens += sign
        if flags & os.O_ACCMODE != os.O_RDONLY:
            node.writers += sign
            self.writers += sign
        if flags & os.O_ACCMODE == os.O_RDWR:
            node.updaters += sign
            self.updaters += sign

    def release(self, number: int) -> None:
        if (handle := self.handles.pop(number, None)) is None:
            return
        node = handle.node
        self._count(node, handle.flags, -1)
        is_mark = node.found.is_file and self.is_own(node) and not _is_a_look(handle.flags)
        if is_mark or (node in self.written and not node.writers and self.is_being_killed()):
            self.is_dying = True
        try:
            if not node.writers and not self.is_dying and self.access is not None:
                self.access.stops.release([node.path])
                if node in self.written:
                    with self.access.editor.changing():
                        self.finish(node)
        finally:
            if not node.opens:
                self.nodes.open.discard(node)
                node.close()
                node.is_astray = node.is_orphan
                if node.is_orphan:
                    self.nodes.orphan(node)

    def finish(self, node: Node) -> None:
        """Take a file that was being written for whole."""
        assert self.access is not None
        self.written.discard(node)
        self.access.editor.close(node.found.identity, State.CUT if node.was_cut else State.READY)
        node.was_cut, node.writable_at = False, None

    def readable(self, node: Node, found: Found) -> int:
        source = found.change.blob if found.change else found.stamp and found.stamp.inode
        if node.source != source:
            _allow_descriptors(len(self.nodes.open))
            fd = self.tree.open(node.path, found)
            node.close()
            node.fd, node.source = fd, source
            node.is_shared = found.change is None or found.change.is_users
        return node.fd

    def read(self, node: Node, offset: int, size: int) -> bytes:
        if not node.found.is_file or not node.opens or self.is_own(node):
            return b""
        if (found := self.nodes.look_again(node)) is not None:
            self._check(node, found)
            self.note(node.path, node, Depth.CONTENTS)
            return os.pread(self.readable(node, found), size, offset)
        if self._is_withdrawn(node):
            raise failure(errno.EACCES)
        if node.fd < 0 and node.is_orphan:
            raise failure(errno.ESTALE)
        return os.pread(node.fd, size, offset) if node.fd >= 0 else b""

    def create(self, path: str, mode: int, flags: int) -> tuple[Node, int]:
        if len(self.nodes.open) >= self._most_open:
            raise failure(errno.ENFILE)
        _allow_descriptors(len(self.nodes.open))
        fd = self.editor.create(path, mode)
        node = self.nodes.for_path(path, found := self.tree.find(path) or _EMPTY_FILE)
        node.close()
        node.fd, node.source = fd, found.change and found.change.blob
        self.written.add(node)
        if flags & os.O_ACCMODE != os.O_RDWR:
            node.writable_at = self._moment(node)
        return node, self.add_handle(self.nodes.new_number(), node, flags)

    def _moment(self, node: Node) -> tuple[int, str]:
        return self.tree.pending_for(below_of(node.path)).log.generation, self.editor.cell

    def _writable(self, node: Node, keep: int, start: int) -> int:
        """Makes `node.fd` one that may be written in place from `start`, and gives its size."""
        if not node.found.is_file or not node.path.startswith(IN_PROJECT):
            raise failure(errno.EROFS)
        change = node.found.change
        if (
            node.writable_at == self._moment(node)
            and not (change and change.is_appended and start < node.found.size)
            and (status := os.fstat(node.fd)).st_nlink == 1
        ):
            return status.st_size
        assert self.access is not None
        if node.is_outdated:
            why = f"{below_of(node.path)[:200]!r} has changed since this interpreter was saved"
            raise self.access.stops.stop(node.path, Stop(why, "Open it again."))
        if (found := self.nodes.look_again(node)) is None and node.is_orphan:
            return self._writable_orphan(node)
        if found is None:  # A database's log, which has been removed from outside.
            os.close(self.editor.create(node.path, node.found.mode))
            found = self.present(node)
        self.access.stops.check_writers(node.path, holds=node.updaters > 0)
        change = self.editor.open_for_writing(node.path, found, keep, start)
        fd = os.open(self.tree.pending_for(below_of(node.path)).blob_of(change), os.O_RDWR)
        node.close()
        node.fd, node.source, node.found = fd, change.blob, found._replace(change=change, stamp=None)
        node.writable_at = self._moment(node)
        self.written.add(node)
        return os.fstat(fd).st_size

    def _writable_orphan(self, node: Node) -> int:
        assert self.access is not None and self.tree.shared is not None
        if node.fd < 0 or self._is_withdrawn(node):
            raise failure(errno.ESTALE)
        status = os.fstat(node.fd)
        if status.st_nlink or node.source != "":
            self.access.room.take(status.st_size)
            fd = os.open(
                place := self.tree.shared.log.new_blob()[1], os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600
            )
            os.unlink(place)
            try:
                copy_between(node.fd, fd)
            except OSError:
                os.close(fd)
                raise
            node.close()
            node.fd, node.source = fd, ""
        return status.st_size

    def _grow(self, node: Node, keep: int, start: int, end: int) -> None:
        assert self.access is not None
        try:
            if (more := end - self._writable(node, keep, start)) > 0:
                self.access.room.take(more)
        except OSError as error:
            node.was_cut |= error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise

    def write(self, node: Node, offset: int, data: memoryview) -> int:
        if not node.writers:
            raise failure(errno.EBADF)
        self._grow(node, 1 << 62, offset, offset + len(data))
        self.editor.last_change = time.monotonic()
        try:
            return os.pwrite(node.fd, data, offset)
        except OSError:
            node.was_cut = True
            raise

    def truncate(self, node: Node, size: int, *, only_grows: bool = False) -> None:
        kept = 1 << 62 if only_grows else size
        with self.trace.replacing(None if kept else node.path):
            self._grow(node, kept, kept, size)
        if not only_grows or size > os.fstat(node.fd).st_size:
            os.ftruncate(node.fd, size)
        if not node.opens:
            self.finish(node)
            node.close()

    def remove(self, path: str, is_folder: bool) -> None:
        if (found := self.tree.find(path)) is None:
            raise failure(errno.ENOENT)
        if found.is_folder != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR)
        node = self._about_to_lose_name(path, found)
        self.trace.meet(path, found, Depth.KIND, is_certain=True)
        with self.trace.replacing(path):
            self.editor.remove(path, found)
        self._lost_name(node)
        if path.endswith(databases.WAL) and found.change is None:
            self._note_tidying(path.removesuffix(databases.WAL))

    def _note_tidying(self, database: str) -> None:
        """Its log was the user's alone, so this cell has only moved the user's own rows."""
        found = self.tree.find(database)
        if not (found and found.change and found.change.base) or found.change.cells != (self.editor.cell,):
            return
        if (node := self.nodes.known(database, found)) and node.updaters:
            self.written.discard(node)
            self.editor.close(found.identity, State.TIDIED)

    def _about_to_lose_name(self, path: str, found: Found) -> Node | None:
        if (node := self.nodes.known(path, found)) and node.fd >= 0 and node.path == path:
            self.readable(node, found)  # Another kernel may have given it another blob.
        return node

    def _lost_name(self, node: Node | None) -> None:
        if node is not None:
            node.is_astray = True
            if self.access is not None:
                self.access.stops.release([node.path])
            if node.found.is_folder or not self.tree.paths_of(node.found.identity):
                self.nodes.orphan(node)
            if len(self.nodes.lost_folders or ()) > self._most_lost:
                self.uncounted_folders()

    def rename(self, path: str, target: str, may_replace: bool) -> None:
        found, replaced = self.tree.find(path), self.tree.find(target)
        if found is None or (replaced and not may_replace):
            raise failure(errno.ENOENT if found is None else errno.EEXIST)
        if path != target and not (replaced and replaced.identity and replaced.identity == found.identity):
            node = self._about_to_lose_name(target, replaced) if replaced else None
            with self.trace.replacing(target):
                self.editor.rename(path, found, target)
            self._lost_name(node)
            self.nodes.renamed(path, target, found)
            assert self.access is not None
            self.access.stops.release([path])

    def unrecorded_size(self) -> int:
        """What open files have grown by since their size was last noted."""
        orphans = (each for each in self.nodes.open if each.is_orphan and each.source == "")
        grown = 0
        for node in {*self.written, *orphans}:
            if node.fd >= 0:
                noted = node.found.change.size if node.found.change and not node.is_orphan else 0
                grown += os.fstat(node.fd).st_size - noted
        return grown

    def close(self) -> None:
        with self.tree.lock:
            self.is_writable = False
            self.is_dying = True
            self._source.systems = [each for each in self._source.systems if each is not self]
            for node in self.nodes.by_number.values():
                node.close()


def _allow_descriptors(open_files: int) -> None:
    """The usual limit on a process's descriptors is lower than a sandbox's own."""
    if open_files > _SPARE_DESCRIPTORS // 2:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
