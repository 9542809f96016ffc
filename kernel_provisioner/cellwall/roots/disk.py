"""Merges layers into a disk: each file's bytes go straight from its tar file to their place."""

import os
import posixpath
import stat
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from cellwall.model.progress import Progress, silent
from cellwall.model.roots import unusable
from cellwall.model.units import format_size
from cellwall.roots import erofs
from cellwall.roots.archives import PIECE, Archive, reading
from cellwall.roots.tree import Node, find, new_folder, resolve
from cellwall.store.disk import locked, partial_folder, rename_durably, sync_path
from cellwall.store.home import Home
from cellwall.store.images import Image, key_of
from cellwall.store.roots import Root, open_root
from cellwall_guest.protocol import kit, paths, users

FORMAT = 1
WHITEOUT, OPAQUE = ".wh.", ".wh..wh..opq"
_MOUNT_POINTS = (paths.PRIVATE, paths.PROGRAM, "/dev", "/proc", "/sys", "/tmp")
_LONGEST_PATH, _LONGEST_NAME, _DEEPEST = 4095, 255, 512
_LATEST = 1 << 33
_MOST_READ = 16 << 20
_ZEROS = bytes(PIECE)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Bounds:
    """Of all that an image's layers hold, with what later ones replace."""

    size: int
    files: int

    def check(self, size: int, files: int = 0) -> None:
        """Raises ValueError."""
        if size > self.size:
            raise ValueError(f"it holds more than the policy's max_image_size of {format_size(self.size)}")
        if files > self.files:
            raise ValueError(f"it holds more than the policy's max_image_files of {self.files:,}")


def _checked_path(name: str) -> str:
    path = posixpath.normpath(name.lstrip("/") or ".")
    if path.split("/")[0] == "..":
        raise ValueError("it leads out of the image")
    return path


def _check_name(name: str) -> None:
    if "\0" in name or len(os.fsencode(name)) > _LONGEST_NAME:
        raise ValueError("no file can have such a name")


class Disk:
    """`add` each layer and then `finish`. A build goes on adding after that."""

    def __init__(self, file: BinaryIO, bounds: Bounds) -> None:
        self.top = new_folder()
        self._file = file
        self._bounds = bounds
        self._end = erofs.BLOCK  # Of the files' bytes. The first block has the superblock.
        self._size = self._count = 0
        self._added: set[tuple[Node, str]] = set()  # By the present layer, whose whiteouts spare them.
        self._folders: dict[str, Node] = {}

    def add(self, layer: Path, advance: Callable[[int], None] = lambda done: None) -> None:
        """Raises ValueError."""
        self._added.clear()
        self._folders.clear()
        self._file.truncate(self._file.seek(self._end))
        with layer.open("rb") as file, reading():
            archive = Archive(file) if layer.stat().st_size else None
            for member in archive or ():
                assert archive is not None
                self._size, self._count = self._size + member.size, self._count + 1
                self._bounds.check(self._size, self._count)
                try:
                    self._take(member, archive)
                except ValueError as error:
                    raise ValueError(f"its entry {member.name[:200]!a} is refused: {error}") from None
                if member.size > PIECE or not self._count % 256:
                    advance(file.tell())
        self._end = self._file.tell()

    def _folder(self, path: str, mtime: float) -> Node:
        if path not in self._folders:
            folder, (names, _) = self.top, resolve(self.top, path)
            if len(names) > _DEEPEST:
                raise ValueError(f"it lies more than {_DEEPEST} folders deep")
            for name in names:
                if name not in folder.children:
                    _check_name(name)
                    folder.children[name] = new_folder(mtime)
                    self._count += 1
                self._added.add((folder, name))
                if not (folder := folder.children[name]).is_folder:
                    raise ValueError("it lies beneath a file")
            self._folders[path] = folder
        return self._folders[path]

    def _take(self, member: tarfile.TarInfo, archive: Archive) -> None:
        if max(len(os.fsencode(each)) for each in (member.name, member.linkname)) > _LONGEST_PATH:
            raise ValueError("its path is too long")
        above, name = posixpath.split(_checked_path(member.name))
        mtime = min(member.mtime, _LATEST) if member.mtime > 0 else 0
        if name.startswith(WHITEOUT):
            if (folder := find(self.top, above)) is not None:
                self._remove(folder, None if name == OPAQUE else name.removeprefix(WHITEOUT))
            return
        _check_name(name)
        folder = self._folder(above, mtime)
        old = self.top if name == "." else folder.children.get(name)
        node = Node(stat.S_IMODE(member.mode & 0o7777), member.uid, member.gid, mtime)
        if member.isdir():
            node.mode |= stat.S_IFDIR
            if old is not None and old.is_folder:
                old.mode, old.uid, old.gid, old.mtime = node.mode, node.uid, node.gid, mtime
                node = old
        elif name == ".":
            raise ValueError("the root must be a folder")
        elif member.islnk():
            node = self._linked(member.linkname)
        elif member.issym() and member.linkname and "\0" not in member.linkname:
            node.mode, node.target = stat.S_IFLNK | 0o777, member.linkname
        elif member.isfifo():
            node.mode |= stat.S_IFIFO
        elif member.isreg() and member.size >= 0:
            node.mode, node.size, node.block = (
                node.mode | stat.S_IFREG,
                member.size,
                self._write(archive, member),
            )
        elif member.isdev():
            return  # The sandbox has its own devices.
        else:
            raise ValueError("it is no file, folder or link")
        if node.is_link or (old is not None and old is not node and not old.is_file):
            self._folders.clear()
        if name != ".":
            folder.children[name] = node
            self._added.add((folder, name))

    def _linked(self, path: str) -> Node:
        above, name = posixpath.split(_checked_path(path))
        node = (folder := find(self.top, above)) and folder.children.get(name)
        if node is None or node.is_folder:
            raise ValueError("it is a hard link to no file of the image")
        return node

    def _write(self, archive: Archive, member: tarfile.TarInfo) -> int:
        block = self._file.tell() // erofs.BLOCK
        for piece in archive.pieces(member):
            self._file.seek(PIECE, os.SEEK_CUR) if piece == _ZEROS else self._file.write(piece)
        erofs.pad(self._file, member.size)
        return block

    def _remove(self, folder: Node, only: str | None) -> None:
        """What lower layers have there."""
        self._folders.clear()
        pending = [(folder, name) for name in folder.children if only is None] or [(folder, only or "")]
        while pending:
            folder, name = pending.pop()
            if (folder, name) not in self._added:
                folder.children.pop(name, None)
            elif node := folder.children.get(name):
                pending += ((node, each) for each in node.children)

    def pieces(self, node: Node) -> Iterator[bytes]:
        self._file.flush()
        for start in range(0, node.size, PIECE):
            size = min(PIECE, node.size - start)
            yield os.pread(self._file.fileno(), size, node.block * erofs.BLOCK + start).ljust(size, b"\0")

    def text(self, path: str) -> str:
        """Empty if there is no such file, or it is large."""
        node = find(self.top, path)
        is_read = node is not None and node.is_file and node.size <= _MOST_READ
        return b"".join(self.pieces(node)).decode(errors="replace") if node and is_read else ""

    def user(self, typed: str) -> users.User:
        """Raises LookupError."""
        return users.find_user(typed, self.text("/etc/passwd"), self.text("/etc/group"))

    def finish(self, own: tuple[int, int]) -> None:
        """`own` are the ids of the sandbox's user."""
        top = new_folder()
        for place in _MOUNT_POINTS:
            folder = top
            for name in place.strip("/").split("/"):
                folder = folder.children.setdefault(name, new_folder())
        top.children[kit.IMAGE.strip("/")] = self.top
        self._file.seek(self._end)
        erofs.finish(self._file, top, own)

    def merge(self, root: Root, progress: Progress = silent) -> None:
        sizes = [(root.folder / each).stat().st_size for each in root.layers]
        for number, layer in enumerate(root.layers):

            def advance(done: int, before: int = sum(sizes[:number])) -> None:
                progress("Unpacking the image", before + done, sum(sizes))

            try:
                self.add(root.folder / layer, advance)
            except ValueError as error:
                raise unusable(f"The image's layer {layer[:12]} cannot be used: {error}.") from None


def disk_name(root: Root, own: tuple[int, int]) -> str:
    return key_of(FORMAT, root.layers, own)


def make_disk(
    home: Home,
    root: Root,
    bounds: Bounds,
    look: Callable[[Disk], tuple[tuple[int, int], Result]],
    progress: Progress = silent,
) -> Result:
    """`look` is shown the merged layers, and gives the ids of the sandbox's user."""
    with partial_folder(home) as partial, open(draft := partial / "disk", "w+b", PIECE) as file:
        (disk := Disk(file, bounds)).merge(root, progress)
        own, result = look(disk)
        if not (place := home.disks / disk_name(root, own)).exists():
            disk.finish(own)
            sync_path(draft)
            rename_durably(draft, place)
    return result


def restore_disk(home: Home, image: Image, bounds: Bounds, progress: Progress = silent) -> None:
    """Make it again, if clean-up has taken it or it was never here."""
    if (oci := image.oci) is None:
        return
    with locked(home.common.locks / f"disk-{oci.disk}"):
        if not (home.disks / oci.disk).exists():
            if (root := open_root(home, oci.digest)) is None:
                raise unusable(f"The image {oci.digest} is no longer in {home.path}.")
            make_disk(home, root, bounds, lambda disk: ((oci.ids[0], oci.ids[1]), None), progress)
