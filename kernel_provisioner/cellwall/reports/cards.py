"""What the supervisor itself shows under a cell, as text and as HTML. No I/O."""

import os
import time
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from cellwall.model.units import counted, format_size
from cellwall.store.checkpoints.manifests import CheckpointManifest
from cellwall.store.notebooks.artifacts import REPLACED, Artifact
from cellwall.workspace.outbound.collecting import OUTPUTS_ARE_OFF, Collection
from cellwall.workspace.rules.kinds import FORMULAS, MACROS, SECRET

ARTIFACTS_MIME = "application/vnd.cellwall.artifacts+json"
REQUESTS_MIME = "application/vnd.cellwall.requests+json"
_ROWS_ON_CARD = 20
_WARNINGS = {SECRET: "may hold a secret", FORMULAS: "has formulas", MACROS: "may have macros"}
_WARNINGS[REPLACED] = "the host's earlier version"
_BOX = (
    '<div class="tex2jax_ignore mathjax_ignore" '
    'style="border-left: 3px solid var(--jp-brand-color2, #64b5f6); '
    'padding: 2px 10px; font-size: var(--jp-ui-font-size1, 13px); color: var(--jp-ui-font-color1, inherit)">'
)
_CELL = 'style="text-align: left; padding: 3px 16px 3px 4px; vertical-align: top; white-space: pre-wrap"'

Bundle = dict[str, Any]


def when(moment: float) -> str:
    today = time.localtime(moment)[:3] == time.localtime()[:3]
    return time.strftime("%H:%M" if today else "%Y-%m-%d %H:%M", time.localtime(moment))


def report(
    title: str, rows: Sequence[Sequence[str]] = (), head: Sequence[str] = (), notes: Sequence[str] = ()
) -> Bundle:
    """A sentence, then a table, then notes. Every string is shown as text."""
    table = [head, *rows] if head and rows else list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    html = [f"<div>{escape(title)}</div>"] if title else []
    if table:
        html.append('<table style="margin: 4px 0; table-layout: auto">')
        for row in table:
            tag = "th" if row is head else "td"
            html.append("<tr>" + "".join(f"<{tag} {_CELL}>{escape(cell)}</{tag}>" for cell in row) + "</tr>")
        html.append("</table>")
    html += [f"<div>{escape(note)}</div>" for note in notes]
    return {
        "text/plain": "\n".join(filter(None, [title, *lines, *notes])),
        "text/html": f"{_BOX}{''.join(html)}</div>",
    }


def checkpoint_rows(checkpoints: Sequence[CheckpointManifest]) -> list[list[str]]:
    return [
        [each.name, when(each.created), format_size(each.size), f"[{each.after_cell}]"]
        for each in checkpoints
    ]


def warnings_of(artifact: Artifact) -> str:
    return ", ".join(_WARNINGS.get(mark, mark) for mark in artifact.marks)


def artifact_row(artifact: Artifact, folder: Path) -> list[str]:
    exported = Path(artifact.exported) if artifact.exported else None
    if exported is not None and exported.is_relative_to(artifact.root or folder):
        where = f"saved as {os.path.relpath(exported, folder)}"
    else:
        where = f"not saved: {artifact.why}; " if artifact.why else ""
        where += f"to save: cellwall artifacts save {artifact.sha256[:12]}"
    warnings = warnings_of(artifact)
    return [artifact.path, format_size(artifact.size), where + (f" ({warnings})" if warnings else "")]


def artifact_summary(artifact: Artifact) -> dict[str, Any]:
    summary = {"path": artifact.path, "size": artifact.size, "sha256": artifact.sha256, "mime": artifact.mime}
    why = None if artifact.why == OUTPUTS_ARE_OFF else artifact.why
    more = {"marks": artifact.marks, "root": artifact.root, "why": why}
    return summary | {key: value for key, value in more.items() if value}


def artifact_card(collection: Collection, folder: Path) -> Bundle:
    files, notes = collection.artifacts, list(collection.notes)
    if len(files) > _ROWS_ON_CARD:
        notes.insert(0, f"… and {len(files) - _ROWS_ON_CARD:,} more; %artifacts lists them.")
        marked = [each for each in files[_ROWS_ON_CARD:] if each.marks][:_ROWS_ON_CARD]
        notes += [f"{each.path!r}: {warnings_of(each)}." for each in marked]
    title = f"{counted(len(files), 'file')} written in the sandbox" if files else ""
    card = report(title, [artifact_row(each, folder) for each in files[:_ROWS_ON_CARD]], notes=notes)
    listed = [artifact_summary(each) for each in files[:_ROWS_ON_CARD]]
    return card | {ARTIFACTS_MIME: {"version": 1, "artifacts": listed, "notes": notes}}


def request_card(requests: Sequence[dict[str, Any]]) -> Bundle:
    """It may be saved in a notebook, so it holds nothing that could answer a request."""
    lines = [
        f"{each['title']} To answer, run `%allow {each['id']}`, or `cellwall allow {each['id']}`."
        for each in requests
    ]
    listed = [{key: each[key] for key in ("id", "kind", "title")} for each in requests]
    return report("", notes=lines) | {REQUESTS_MIME: {"version": 1, "requests": listed}}


def grant_rows(grants: Sequence[dict[str, Any]], requests: Sequence[dict[str, Any]]) -> list[list[str]]:
    return [
        [
            each["id"],
            each["kind"],
            each["shown"],
            f"this {each['scope']}" if "scope" in each else "not answered",
        ]
        for each in (*grants, *requests)
    ]
