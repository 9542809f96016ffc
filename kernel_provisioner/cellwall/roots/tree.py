"""An image's files as a tree in memory. Every path and link is resolved within it, so none can lead out."""

import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

_MOST_LINKS = 40


@dataclass(eq=False, slots=True)
class Node:
    """Two names of one node are hard links."""

    mode: int
    uid: int = 0
    gid: int = 0
    mtime: float = 0
    size: int = 0
    block: int = 0  # Where a file's bytes begin on the disk.
    target: str = ""
    children: "dict[str, Node]" = field(default_factory=dict)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)


def new_folder(mtime: float = 0) -> Node:
    return Node(stat.S_IFDIR | 0o755, mtime=mtime)


def resolve(top: Node, path: str) -> tuple[list[str], list[Node]]:
    """The names of its real path, and the nodes of as many of them as exist. Raises ValueError."""
    names: list[str] = []
    nodes: list[Node] = []
    pending, links = path.split("/")[::-1], 0
    while pending:
        if (name := pending.pop()) == "..":
            del names[-1:], nodes[len(names) :]
        elif name not in ("", "."):
            node = (nodes[-1] if nodes else top).children.get(name) if len(nodes) == len(names) else None
            if node is not None and node.is_link:
                if (links := links + 1) > _MOST_LINKS:
                    raise ValueError("its links go round in a circle")
                if node.target.startswith("/"):
                    names, nodes = [], []
                pending += node.target.split("/")[::-1]
            else:
                names.append(name)
                nodes += [node] if node else []
    return names, nodes


def find(top: Node, path: str) -> Node | None:
    """It follows links."""
    try:
        names, nodes = resolve(top, path)
    except ValueError:
        return None
    return [top, *nodes][-1] if len(nodes) == len(names) else None


def walk(folder: Node, path: str = "") -> Iterator[tuple[str, Node]]:
    """All that is beneath it, each folder before what it holds. It follows no link."""
    pending = [(path, folder)]
    while pending:
        path, node = pending.pop()
        if node is not folder:
            yield path, node
        pending += ((f"{path}/{name}", node.children[name]) for name in sorted(node.children, reverse=True))
