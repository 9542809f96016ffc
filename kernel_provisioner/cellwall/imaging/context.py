"""A build's context: the folder that COPY reads from. It is hostile, so the host follows no link in it."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from cellwall.model import credentials
from cellwall.model.grants import is_within
from cellwall.model.locations import is_home_or_above, state_folder
from cellwall.model.rules import Restrictions, Rule
from cellwall.roots.archives import PIECE
from cellwall.roots.disk import Bounds
from cellwall.roots.tree import Node, new_folder
from cellwall.store.roots import state_of

_KINDS = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
_LONGEST_TEXT = 4 << 20


def read_text(path: str) -> str:
    """Raises OSError or ValueError."""
    if not os.path.isfile(path) or os.path.getsize(path) > _LONGEST_TEXT:
        raise ValueError(f"{path} is not a file of under 4 MiB")
    try:
        if "\0" not in (text := Path(path).read_text("utf-8-sig")):
            return text
    except UnicodeDecodeError:
        pass
    raise ValueError(f"{path} is not saved as UTF-8")


def ignore_rules(text: str) -> list[tuple[re.Pattern[str], bool]]:
    """Each with whether it leaves files out. Unlike git's, every pattern starts at the top."""
    rules = []
    for line in map(str.strip, text.splitlines()):
        pattern = posixpath.normpath("/" + line.removeprefix("!").strip().lstrip("/"))
        if line and not line.startswith("#") and pattern != "/":
            pattern = re.sub(r"(?<=/)\*\*(?=[^/*])", "**/*", pattern)
            found: Any = GitIgnoreSpec.from_lines([pattern]).patterns[0]
            rules += [(found.regex, not line.startswith("!"))] if found.regex else []
    return rules


class Context:
    def __init__(self, order: dict[str, Any], rules: list[Rule], bounds: Bounds) -> None:
        self.used: dict[str, str] = {}  # The state of each file and folder that the build depends on.
        self._order = order
        self._folder = os.path.realpath(order["context"])
        self._forbidden = Restrictions(rules)
        self._bounds = bounds
        self._paths: dict[Node, str] = {}

    def note(self, path: str) -> None:
        self.used.setdefault(path, state_of(path))

    def _ignored(self) -> list[tuple[re.Pattern[str], bool]]:
        for path in (f"{self._order['path']}.dockerignore", f"{self._folder}/.dockerignore"):
            self.note(path)
            if os.path.lexists(path):
                return ignore_rules(read_text(path))
        return []

    @cached_property
    def top(self) -> Node:
        if is_home_or_above(Path(self._folder)):
            raise ValueError(f"its folder, {self._folder}, is a home folder or lies above one")
        rules, top = self._ignored(), new_folder()
        has_exceptions = not all(is_out for _, is_out in rules)
        self._paths[top], pending, left_out = self._folder, [("", top)], []
        for above, folder in pending:
            for entry in os.scandir(f"{self._folder}/{above}"):
                path, status = above + entry.name, entry.stat(follow_symlinks=False)
                is_out = _is_left_out(path, rules)
                may_hold_some = has_exceptions and stat.S_ISDIR(status.st_mode)
                if stat.S_IFMT(status.st_mode) not in _KINDS or (is_out and not may_hold_some):
                    continue
                folder.children[entry.name] = node = Node(status.st_mode, 0, 0, status.st_mtime)
                self._paths[node] = entry.path
                self._bounds.check(0, len(self._paths))
                node.size = status.st_size if node.is_file else 0
                node.target = os.readlink(entry.path) if node.is_link else ""
                pending += [(f"{path}/", node)] if node.is_folder and os.access(entry.path, os.R_OK) else []
                left_out += [(folder, entry.name)] if is_out else []
        for folder, name in reversed(left_out):
            if not folder.children[name].children:
                self.note(self._paths[folder.children.pop(name)])
        return top

    def use(self, node: Node) -> None:
        """Raises ValueError for one that a sandbox may not be given."""
        self.note(path := self._paths[node])
        shown = os.path.relpath(path, self._folder)
        if self._forbidden.withholds(path) or is_within(path, str(state_folder().resolve())):
            raise ValueError(f"{shown!r} may not be read")
        if node.is_file and not self._order["credentials"] and self._is_credential(node, shown):
            raise ValueError(
                f"{shown!r} looks like a credential. Put it in .dockerignore, or to copy such files set "
                "dockerfile={'path': …, 'credentials': True}"
            )

    def _is_credential(self, node: Node, path: str) -> bool:
        *folders, name = path.split("/")
        if credentials.is_credential_name(name) or any(
            map(credentials.is_hidden_credential, (*folders, name))
        ):
            return True
        data = b"".join(self.pieces(node)) if node.size <= credentials.KEY_FILE_SIZE else b""
        is_gits = (folders[-1:], name) == ([".git"], "config")
        return credentials.holds_credential(name, data) or (is_gits and credentials.holds_password(data))

    def pieces(self, node: Node) -> Iterator[bytes]:
        with open(os.open(self._paths[node], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            for start in range(0, node.size, PIECE):
                if len(piece := file.read(size := min(PIECE, node.size - start))) < size:
                    raise ValueError(f"{self._paths[node]} changed while it was read")
                yield piece


def _is_left_out(path: str, rules: list[tuple[re.Pattern[str], bool]]) -> bool:
    """The last rule that matches it, or a folder above it, decides."""
    ways = [path[: each.start()] for each in re.finditer("/|$", path)]
    return next((is_out for rule, is_out in reversed(rules) if any(map(rule.match, ways))), False)
