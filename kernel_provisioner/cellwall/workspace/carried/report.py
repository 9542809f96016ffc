"""Parses the agent's report of what the guest wrote to its layer. Every field is hostile."""

from dataclasses import dataclass

from cellwall_guest.protocol.calls import ChangeReport

MOST_IN_A_REPORT = 20_000
UNSUPPORTED = {"special": "not a regular file", "deep": "nested too deeply"}
_KINDS = {"file", "program", "link", "folder", "new-folder", "deleted", "gone", *UNSUPPORTED}


@dataclass(frozen=True)
class Reported:
    path: str
    kind: str
    size: int
    token: str  # A link's target. For a file: its inode, its time, more, and from newer guests its mode.

    def _number(self, place: int) -> int | None:
        text = [*self.token.split(":"), "", "", ""][place]
        return int(text) if text.isascii() and text.isdecimal() and int(text[:30]) < 1 << 62 else None

    @property
    def mtime(self) -> int | None:
        return self._number(1)

    @property
    def mode(self) -> int | None:
        return None if (mode := self._number(3)) is None else mode & 0o777


def parse_report(report: ChangeReport) -> tuple[list[Reported], int]:
    """The changes, and how many more were left out. Raises ValueError."""
    changes = [Reported(path, kind, size, token[:4000]) for path, kind, size, token in report.entries]
    is_sound = all(
        each.kind in _KINDS and 0 <= each.size < 2**63 and "\0" not in each.token for each in changes
    )
    if not is_sound or len(changes) > 5 * MOST_IN_A_REPORT:
        raise ValueError("the report of changed files is malformed")
    return changes, min(max(report.more, 0), 10**9)
