"""Parses the agent's report of what the guest wrote. Every field is hostile."""

import re
from dataclasses import dataclass
from typing import Any

MAX_PER_CELL = 2000
UNSUPPORTED = {"link": "a link", "special": "not a regular file", "deep": "nested too deeply"}
_KINDS = {"file", "program", "folder", "new-folder", "deleted", "gone", *UNSUPPORTED}
_MAX_PATH = 1024
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Change:
    path: str
    kind: str
    size: int
    token: str


def parse_report(report: Any) -> tuple[list[Change], int]:
    """The changes, and how many more were left out. Raises ValueError."""
    match report:
        case {"entries": list(entries), "more": int(more)} if len(entries) <= 5 * MAX_PER_CELL:
            return [_parse_entry(entry) for entry in entries], min(max(more, 0), 10**9)
    raise ValueError("the report of changed files is malformed")


def _parse_entry(entry: Any) -> Change:
    match entry:
        case [str(path), str(kind), int(size), str(token)] if kind in _KINDS and 0 <= size < 2**63:
            return Change(path, kind, int(size), token[:100])
    raise ValueError("an entry in the report of changed files is malformed")


def why_unusable(path: str) -> str | None:
    if _NOT_UTF8.search(path):
        return "its name is not UTF-8"
    if _UNPRINTABLE.search(path):
        return "its name has a line break or a control character"
    parts = path.split("/")
    if len(path.encode()) > _MAX_PATH or any(len(part.encode()) > 255 for part in parts):
        return "its name is too long"
    if any(part in ("", ".", "..") for part in parts):
        return "its path leads out of the workspace"
    return None
