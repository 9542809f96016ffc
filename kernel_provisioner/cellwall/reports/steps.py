"""Steps and undoes in words, from their public forms. No I/O."""

from collections.abc import Mapping, Sequence
from typing import Any

from cellwall.model.units import counted, format_size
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


def _size(step: Mapping[str, Any]) -> str:
    return f"reruns {counted(step['reruns'], 'cell')}" if step["reruns"] else format_size(step["size"] or 0)


def step_list(steps: Sequence[Mapping[str, Any]], note: str | None) -> Bundle:
    rows = [
        [each["id"], when(each["created"]), _size(each), _way_there(each), _after(each)] for each in steps
    ]
    title = "Steps, oldest first" if rows else "" if note else "No steps yet. One is taken after each cell."
    return report(title, rows, ["Step", "Taken", "Size", "To return", "After"], [note] if note else [])


def _some(names: Sequence[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def not_taken_back(paths: Sequence[str]) -> str:
    """It may be empty."""
    return f"Exports, and files that were changed since, stay as they are: {_some(paths)}." if paths else ""


def outcome(undone: Mapping[str, Any], redo: str) -> str:
    """`redo` is how its reader asks for one."""
    text, reran = f"Variables and files are as they were {undone['where']}.", undone["reran"]
    doubts = []
    if changed := undone["changed_inputs"]:
        doubts.append(f"{_some(changed)} had changed since the first run")
    if differed := undone["differed"]:
        doubts.append(f"the output of {_some(differed)} came out differently")
    if doubts:
        text = f"The kernel is back {undone['where']}, but may not be as it was. To get there, "
        text += f"{counted(reran, 'quick cell')} ran again, and {', and '.join(doubts)}."
    elif reran:
        text += f" To get there, {counted(reran, 'quick cell')} ran again."
    if undone["can_redo"]:
        text += f" {redo} takes this back."
    text = f"{text} {not_taken_back(undone['not_undone'])}".strip()
    if sent_to := undone.get("sent_to"):
        text += f" What was sent to {', '.join(sent_to[:_MOST_NAMED])} cannot be taken back."
    return text
