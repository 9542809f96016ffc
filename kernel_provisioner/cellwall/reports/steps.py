"""Steps and undoes in words, from their public forms. No I/O."""

from collections.abc import Mapping, Sequence
from typing import Any

from cellwall.model.units import format_size
from cellwall.reports.cards import Bundle, report, when

_MOST_NAMED = 10


def _way_there(step: Mapping[str, Any]) -> str:
    if step["undo"] is not None:
        return "(now)" if step["undo"] == 0 else f"%undo {step['undo']}"
    return "%redo" if step["is_redo"] else f"%undo --to {step['id']}"


def _after(step: Mapping[str, Any]) -> str:
    if step["is_blank"]:
        return "(a new interpreter)"
    return (f"[{step['after_cell']}] " if step["after_cell"] else "") + str(step["after_code"])[:60]


def step_list(steps: Sequence[Mapping[str, Any]], note: str | None) -> Bundle:
    rows = [
        [each["id"], when(each["created"]), format_size(each["size"] or 0), _way_there(each), _after(each)]
        for each in steps
    ]
    title = "Steps, oldest first" if rows else "" if note else "No steps yet. One is taken after each cell."
    return report(title, rows, ["Step", "Taken", "Size", "To return", "After"], [note] if note else [])


def not_taken_back(paths: Sequence[str]) -> str:
    """It may be empty."""
    if not paths:
        return ""
    more = f", and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    named = ", ".join(paths[:_MOST_NAMED])
    return f"Exports, and files that were changed since, stay as they are: {named}{more}."


def outcome(undone: Mapping[str, Any], redo: str) -> str:
    """`redo` is how its reader asks for one."""
    text = f"Variables and files are as they were {undone['where']}."
    text += f" {redo} takes this back." * undone["can_redo"]
    text = f"{text} {not_taken_back(undone['not_undone'])}".strip()
    if sent_to := undone.get("sent_to"):
        text += f" What was sent to {', '.join(sent_to[:_MOST_NAMED])} cannot be taken back."
    return text
