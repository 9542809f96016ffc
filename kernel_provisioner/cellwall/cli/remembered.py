"""Changes a project's remembered grants from the command line, where no kernel need be running."""

import asyncio
import getpass
import os
from pathlib import Path
from typing import Any

import click

from cellwall.client.control import refresh_grants
from cellwall.model.grants import ALL, READ, TRUST, WRITE, Grant, shown
from cellwall.model.policy import load_policy
from cellwall.model.units import counted
from cellwall.store.audit import AuditLog
from cellwall.store.changes.applications import recover
from cellwall.store.home import Home
from cellwall.store.notebooks.projects import Denials, RememberedGrants
from cellwall.workspace.outbound.review import Review
from cellwall.workspace.rules import wishes
from cellwall.workspace.rules.project import find_project


def current_project() -> Path:
    return find_project(Path.cwd().resolve())


def review_of(home: Home, project: Path) -> Review:
    policy = load_policy()
    recover(home)
    return Review.of_project(home, project, policy.storage_quota, policy.rules)


def record(home: Home, event: str, project: str, **fields: object) -> None:
    """In the audit log."""
    policy = load_policy()
    log = AuditLog(home, policy.audit_quota, policy.audit_syslog)
    log.append(
        {
            "event": event,
            "user": getpass.getuser(),
            "sandbox": "",
            "notebook": None,
            "project": project,
            **fields,
        }
    )
    log.close()


def announce(home: Home, event: str, project: str, grant: Grant) -> None:
    """To the audit log, and to the kernels that are running."""
    record(home, event, project, grant=grant.to_json())
    asyncio.run(refresh_grants(home))


def typed_path(kind: str, subject: str) -> str:
    """From the current folder, as any path that is typed; failing that, from the project."""
    if kind.lower() == WRITE and subject.startswith(ALL):
        return ALL + typed_path(kind, subject.removeprefix(ALL) or ".")
    is_from_here = os.path.lexists(subject) or not os.path.lexists(current_project() / subject)
    return (
        os.path.abspath(os.path.expanduser(subject))
        if subject and is_from_here and kind.lower() in (READ, WRITE, TRUST)
        else subject
    )


def report(grant: dict[str, Any], scope: str | None = None) -> None:
    click.echo(
        f"Allowed for {scope or 'this ' + grant['scope']}: {grant['kind']} {grant['shown']} ({grant['id']})."
    )
    if grant["note"]:
        click.echo(grant["note"], err=True)


def remember(home: Home, kind: str, subject: str) -> None:
    project = current_project()
    wish = wishes.named_wish(kind, typed_path(kind, subject), project)
    wishes.check(wish, project, load_policy())
    Denials(home, str(project)).drop(wish.answers)
    grant = RememberedGrants(home, str(project)).add(wish)
    announce(home, "granted", str(project), grant)
    report(grant.to_json(), f"the project {shown(str(project))}")
    if (writes := [each for each in wish.parts if each.kind == WRITE]) and (
        applied := review_of(home, project).apply_covered(writes)
    ):
        click.echo(f"Applied {counted(len(applied), 'change')}, which had been pending.")
