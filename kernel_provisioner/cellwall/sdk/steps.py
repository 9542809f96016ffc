"""What the SDK tells of a step and of an undo."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self


@dataclass(frozen=True)
class Step:
    """A state that was kept unasked. It goes when it is the oldest of too many, or with its sandbox."""

    id: str
    created: datetime
    size: int  # What it added on the disk.
    after_cell: int | None  # The execution count of the cell that it followed; None after another call.
    after_code: str  # That cell's first line, or what the call did.
    undo: (
        int | None
    )  # `undo` with this number returns to it. 0 is the present; None, a state that was undone.
    reruns: int = 0  # If it has no snapshot of its own: how many quick cells are run again to reach it.

    @classmethod
    def _from(cls, summary: Mapping[str, Any]) -> Self:
        created = datetime.fromtimestamp(summary["created"], UTC)
        after = summary["after_cell"], summary["after_code"]
        return cls(summary["id"], created, summary["size"] or 0, *after, summary["undo"], summary["reruns"])


@dataclass(frozen=True)
class Undone:
    """What an undo or a redo did."""

    calls: int  # How many were taken back.
    can_redo: bool
    not_undone: list[str]  # Files that those calls changed and that stay as they are.
    where: str  # The present state in words, such as "just before cell [4]".
    sent_to: list[str]  # Destinations that those calls sent something to, through the gate.
    reran: int = 0  # How many quick cells were run again to get there.
    # Those of them whose output came out differently, in words.
    differed: list[str] = field(default_factory=list)
    # Files that they read, and that have changed since their first run.
    changed_inputs: list[str] = field(default_factory=list)

    @classmethod
    def _from(cls, answer: Mapping[str, Any]) -> Self:
        names = ("cells", "can_redo", "not_undone", "where", "sent_to", "reran", "differed", "changed_inputs")
        return cls(*(answer[name] for name in names))


def id_of(step: "str | Step") -> str:
    return step.id if isinstance(step, Step) else str(step)
