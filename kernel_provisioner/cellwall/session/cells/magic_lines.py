"""Finds the supervisor's magics at the start and the end of a cell. No I/O; the text is hostile."""

import re
from dataclasses import dataclass

from cellwall_guest.protocol.magics import HELP

_MAGIC = re.compile(rf"%({'|'.join(HELP)})(?:[ \t]+(.*))?")
_MAX_LINE = 2000


@dataclass(frozen=True)
class Magic:
    name: str
    argument: str


@dataclass(frozen=True)
class CellPlan:
    before: list[Magic]
    body: str | None  # None when the cell is nothing but magics and comments.
    after: list[Magic]


def _magic(line: str) -> Magic | None:
    match = _MAGIC.fullmatch(line.rstrip()) if len(line) < _MAX_LINE else None
    if match is None:
        return None
    return Magic(match[1], re.sub(r"(^|\s)#(\s.*)?$", "", match[2] or "").strip())


def _take(lines: list[str]) -> tuple[list[Magic], int]:
    """The magics among the first lines, and how many lines they span."""
    magics, taken = [], 0
    for number, line in enumerate(lines, 1):
        if magic := _magic(line):
            magics.append(magic)
            taken = number
        elif not _is_blank(line):
            break
    return magics, taken


def _is_blank(line: str) -> bool:
    # A line that begins with # may be the end of a triple-quoted string, and then it is no comment.
    return not line.strip() or (line.lstrip().startswith("#") and '"""' not in line and "'''" not in line)


def plan_cell(code: str) -> CellPlan:
    if "%" not in code:
        return CellPlan([], code, [])
    lines = code.split("\n")
    if magic := _magic(code.strip()) if "\n" not in code.strip() else None:
        return CellPlan([magic], None, [])
    before, start = _take(lines)
    lines = lines[start:]
    if before and all(map(_is_blank, lines)):
        return CellPlan(before, None, [])
    after, end = _take(lines[::-1])
    lines_left = lines[: len(lines) - end]
    body = "\n".join(lines_left)
    # A cell magic's text is not Python, and a backslash carries a line on.
    if body.lstrip().startswith("%%") or body.rstrip("\r").endswith("\\"):
        after, body = [], "\n".join(lines)
    return CellPlan(before, body, after[::-1])


def name_being_restored(code: str, cursor: int) -> str | None:
    """What has been typed of the name, if the cursor is in a `%restore` line."""
    match = re.fullmatch(r"%restore[ \t]+(.*)", code[:cursor].rpartition("\n")[2])
    return match[1] if match else None
