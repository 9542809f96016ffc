"""Parses the agent's report of what the guest wrote. Every field is hostile."""

import re
from dataclasses import dataclass

from cellwall_guest.protocol.calls import ChangeReport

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

    @property
    def written(self) -> str:
        """The time of the last write, in nanoseconds. A file that was only opened keeps it."""
        return self.token.partition(":")[2].partition(":")[0]


def parse_report(report: ChangeReport) -> tuple[list[Change], int]:
    """The changes, and how many more were left out. Raises ValueError."""
    changes = [Change(path, kind, size, token[:100]) for path, kind, size, token in report.entries]
    is_sound = all(each.kind in _KINDS and 0 <= each.size < 2**63 for each in changes)
    if not is_sound or len(changes) > 5 * MAX_PER_CELL:
        raise ValueError("the report of changed files is malformed")
    return changes, min(max(report.more, 0), 10**9)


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
