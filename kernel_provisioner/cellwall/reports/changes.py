"""Pending changes in words, from their public forms. No I/O."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from cellwall.model.grants import shown
from cellwall.model.units import counted, format_size
from cellwall.reports.cards import Bundle, report

HEAD = ("Change", "Path", "Size", "By", "Note")
_MOST_ROWS, _MOST_NAMED = 200, 5


def change_row(change: Mapping[str, Any]) -> list[str]:
    name = _visible(change["path"]) + ("/" if change["type"] == "folder" else "")
    by = [os.path.basename(change["notebook"] or ""), f"[{change['cell']}]" if change["cell"] else ""]
    return [
        "conflict" if change["conflict"] else change["kind"],
        f"{_visible(change['from'])} -> {name}" if change["from"] else name,
        "" if change["size"] is None else format_size(change["size"]),
        " ".join(filter(None, by)),
        change["waits"] or change["active"] or "",
    ]


def _visible(path: str) -> str:
    return path if path.isprintable() else shown(path)


def change_list(changes: Sequence[Mapping[str, Any]], is_projects: bool) -> Bundle:
    if not changes:
        return report("No changes are pending.")
    notes = [f"… and {len(changes) - _MOST_ROWS:,} more."] if len(changes) > _MOST_ROWS else []
    notes.append(
        "Apply or discard them in JupyterLab's Changes, or with `cellwall changes` in a terminal."
        if is_projects
        else "They are this sandbox's own, and end with it unless they are applied."
    )
    title = f"{counted(len(changes), 'change')} pending. Your own files are untouched."
    return report(title, [change_row(each) for each in changes[:_MOST_ROWS]], HEAD, notes)


def some_of(changes: Sequence[Mapping[str, Any]]) -> str:
    more = f", and {len(changes) - _MOST_NAMED:,} more" if len(changes) > _MOST_NAMED else ""
    return ", ".join(" ".join(change_row(each)[:2]) for each in changes[:_MOST_NAMED]) + more


def left_pending(changes: Sequence[Mapping[str, Any]], project: str) -> str:
    return (
        f"Cellwall: {counted(len(changes), 'change')} left pending in {shown(project)}: {some_of(changes)}. "
        "Run `cellwall changes` there to see them, and `cellwall changes apply` to put them in place."
    )
