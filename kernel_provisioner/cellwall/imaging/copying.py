"""COPY, ADD and WORKDIR, which make a layer on the host. They only move bytes, so they need no sandbox."""

import hashlib
import posixpath
import re
import stat
import tarfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from cellwall.imaging.layers import NewLayer
from cellwall.roots.archives import PIECE, Archive, reading
from cellwall.roots.tree import Node, find, resolve, walk


class Files(Protocol):
    @property
    def top(self) -> Node: ...

    def pieces(self, node: Node) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class OneFile:
    """A heredoc's text, or a download."""

    path: Path
    top: Node

    def pieces(self, node: Node) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from iter(lambda: file.read(PIECE), b"")


@dataclass(frozen=True)
class Source:
    name: str
    node: Node
    files: Files
    may_be_unpacked: bool = False

    @classmethod
    def of_file(cls, name: str, path: Path, mode: int) -> "Source":
        node = Node(stat.S_IFREG | mode, mtime=time.time(), size=path.stat().st_size)
        return cls(name, node, OneFile(path, node))

    def fingerprint(self) -> str:
        """Times do not count, as in Docker."""
        digest = hashlib.sha256()
        for path, node in (("", self.node), *walk(self.node)):
            digest.update(ascii((self.name, path, node.mode, node.size, node.target)).encode())
            for piece in self.files.pieces(node) if node.is_file else ():
                digest.update(piece)
        return digest.hexdigest()


def matches(top: Node, pattern: str) -> tuple[list[tuple[str, Node]], list[Node]]:
    """What it names, by name, and the folders and links that decide that."""
    found, deciding = [""], []
    for part in filter(None, posixpath.normpath(f"/{pattern}").split("/")):
        folders = [(path, node) for path in found if (node := find(top, path)) is not None]
        is_wild = bool(re.search(r"[*?\[]", part))
        deciding += [node for _, node in folders if is_wild]
        named = [
            (f"{path}/{name}", node.children[name])
            for path, node in folders
            for name in sorted(node.children)
            if name == part or (is_wild and fnmatchcase(name, part.replace("[^", "[!")))
        ]
        found = [path for path, _ in named]
        deciding += [node for _, node in named if node.is_link]
    return [(posixpath.basename(path), node) for path in found if (node := find(top, path))], deciding


class Copier:
    def __init__(self, top: Node, layer: NewLayer, owner: tuple[int, int] | None, mode: int | None) -> None:
        """`top` is the image so far."""
        self._top = top
        self._layer = layer
        self._owner = owner
        self._mode = mode

    def _is_folder(self, path: str) -> bool:
        return (node := find(self._top, path)) is not None and node.is_folder

    def make_folder(self, path: str) -> None:
        names, nodes = resolve(self._top, path)
        if nodes and not nodes[-1].is_folder:
            raise ValueError(f"/{'/'.join(names[: len(nodes)])} is a file, and no folder")
        for count in range(len(nodes), len(names)):
            uid, gid = self._owner or (0, 0)
            self._layer.add("/".join(names[: count + 1]), Node(stat.S_IFDIR | 0o755, uid, gid, time.time()))

    def _put(self, path: str, node: Node, files: Files) -> None:
        if self._is_folder(path) and not node.is_link:
            if node.is_folder:
                return  # Its owner and mode stay, and so does a link that leads to it.
            raise ValueError(f"a file cannot replace the folder {path}")
        uid, gid = self._owner or (node.uid, node.gid)
        mode = node.mode if self._mode is None else stat.S_IFMT(node.mode) | self._mode
        self._layer.add(
            path, replace(node, uid=uid, gid=gid, mode=mode), files.pieces(node) if node.is_file else ()
        )

    def _unpack(self, source: Source, target: str, scratch: Path) -> bool:
        """False if it is no archive."""
        with open(scratch / "archive", "w+b") as file:
            file.writelines(source.files.pieces(source.node))
            file.seek(0)
            try:
                with reading():
                    members = iter(archive := Archive(file))
                    first = next(members)
            except (ValueError, OSError, StopIteration):
                return False
            self.make_folder(target)
            with reading():
                for member in (each for part in ([first], members) for each in part):
                    copy = tarfile.TarInfo(_beneath(target, member.name))
                    copy.type, copy.size = (
                        (tarfile.REGTYPE, member.size) if member.isreg() else (member.type, 0)
                    )
                    copy.mode, copy.mtime = member.mode, member.mtime
                    copy.uid, copy.gid = self._owner or (member.uid, member.gid)
                    copy.linkname = _beneath(target, member.linkname) if member.islnk() else member.linkname
                    if not (member.isdir() and self._is_folder(copy.name)):
                        self._layer.add_member(copy, archive.pieces(member) if member.isreg() else ())
        return True

    def copy(self, sources: list[Source], target: str, scratch: Path) -> None:
        """`target` is a whole path. A slash at its end makes it a folder."""
        is_folder = target.endswith("/") or self._is_folder(target) or len(sources) > 1
        target = "/" + "/".join(resolve(self._top, target)[0])
        for source in sources:
            if source.may_be_unpacked and source.node.is_file and self._unpack(source, target, scratch):
                continue
            if source.node.is_folder:
                self.make_folder(target)
                for path, node in walk(source.node):
                    self._put(target.rstrip("/") + path, node, source.files)
            else:
                place = posixpath.join(target, source.name) if is_folder else target
                self.make_folder(posixpath.dirname(place))
                self._put(place, source.node, source.files)


def _beneath(folder: str, name: str) -> str:
    return folder.rstrip("/") + posixpath.normpath(f"/{name.lstrip('/')}")
