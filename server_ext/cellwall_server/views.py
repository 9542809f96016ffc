"""The public forms of what the routes answer with. Notebooks are named as Jupyter names them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cellwall.reports.cards import warnings_of
from cellwall.store.notebooks.artifacts import REPLACED, Artifact
from cellwall.workspace.rules.kinds import why_active, why_not_passive
from cellwall_server.notebooks import Notebooks

Json = dict[str, Any]

_SANDBOX = (
    *("id", "state", "move", "backend", "profile", "memory_used", "files_used", "sleeps_in"),
    *("caveat", "enforcement", "weaker_limits", "shared", "used", "lost"),
    *("cells_in_state", "requests_in_state", "latest_in_state"),
    *("steps_kept", "steps_note", "project", "shares_project"),
    *(
        "network",
        "image",
        "root",
        "node",
        "packages",
        "metadata",
        "ends_in",
        "notice",
        "changes",
        "has_own_changes",
    ),
)
_CHECKPOINT = (
    "id",
    "name",
    "kind",
    "sandbox",
    "created",
    "size",
    "after_cell",
    "after_cell_id",
    "after_code",
)
_REQUEST = (
    "id",
    "kind",
    "subject",
    "shown",
    "title",
    "exposes",
    "cell_id",
    "needs_rerun",
    "is_waiting",
    "line",
    "needs_host",
    "trust_covers",
)
_GRANT = ("id", "kind", "subject", "shown", "scope", "created", "note")
_CHANGE = (
    "path",
    "kind",
    "from",
    "type",
    "size",
    "sandbox",
    "cell",
    "cell_id",
    "conflict",
    "active",
    "waits",
)
_ARTIFACT = ("path", "root", "size", "sha256", "mime", "marks", "cell", "cell_id", "sandbox", "created")


def sandbox_view(info: Mapping[str, Any], notebooks: Notebooks, managed: bool) -> Json:
    """A supervisor that is still starting has told little, and the rest is null."""
    return {name: info.get(name) for name in _SANDBOX} | {
        "notebook": notebooks.in_jupyter(info["notebook"]),
        "started_by": "server" if managed else "other_jupyter" if info.get("is_kernel", True) else "program",
    }


def checkpoint_view(summary: Mapping[str, Any], notebooks: Notebooks) -> Json:
    return {name: summary[name] for name in _CHECKPOINT} | {
        "notebook": notebooks.in_jupyter(summary["owner"]),
        "notebook_deleted": summary.get("notebook_deleted", False),
    }


def artifact_view(artifact: Artifact, notebooks: Notebooks) -> Json:
    warnings = warnings_of(replace(artifact, marks=[mark for mark in artifact.marks if mark != REPLACED]))
    return {name: getattr(artifact, name) for name in _ARTIFACT} | {
        "notebook": notebooks.in_jupyter(artifact.owner),
        "exported": notebooks.in_jupyter(artifact.exported),
        "not_passive": why_not_passive(artifact.path, artifact.marks),
        "warning": warnings or None,
        "not_exported": artifact.why,
        "active": why_active(artifact.path),
    }


def change_view(change: Mapping[str, Any], project: str, notebooks: Notebooks) -> Json:
    return {name: change[name] for name in _CHANGE} | {
        "notebook": notebooks.in_jupyter(change["notebook"]),
        "destination": notebooks.in_jupyter(f"{project}/{change['path']}"),
    }


def request_view(request: Mapping[str, Any]) -> Json:
    return {name: request[name] for name in _REQUEST}


def grant_view(grant: Mapping[str, Any]) -> Json:
    return {name: grant[name] for name in _GRANT}
