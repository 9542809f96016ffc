"""`cellwall allow`."""

import asyncio
import os
import sys
from typing import Any

import click

from cellwall.cli.changes import review_of
from cellwall.cli.display import plain
from cellwall.cli.remembered import announce, current_project
from cellwall.client.control import ControlClient, ask_all
from cellwall.model import control_calls as api
from cellwall.model.grants import ALL, KINDS, READ, WRITE, shown
from cellwall.model.policy import load_policy
from cellwall.model.units import counted
from cellwall.store.home import Home
from cellwall.store.notebooks.projects import RememberedGrants
from cellwall.store.running import live_runs
from cellwall.workspace.rules import wishes

Waiting = list[tuple[str, dict[str, Any]]]  # A sandbox's id, and one of its requests.


@click.command("allow")
@click.argument("request", required=False, metavar="[REQUEST | KIND SUBJECT]")
@click.argument("subject", required=False, metavar="")
@click.option("--sandbox", metavar="ID", help="The sandbox or kernel, or the start of its id.")
@click.option("--always", is_flag=True, help="Remember the answer for the project.")
def command(request: str | None, subject: str | None, sandbox: str | None, always: bool) -> None:
    """Allow what a cell has asked for, or grant something by name.

    \b
    cellwall allow r3                    answer a request, for its kernel
    cellwall allow read .git             remember a grant for this folder's project
    cellwall allow write models          data only
    cellwall allow write all:src         code and configuration too
    cellwall allow limit memory=16GiB
    cellwall allow package tabulate
    cellwall allow network db.internal:5432
    """
    home = Home.current()
    if request is not None and subject is not None and sandbox is None:
        return _remember(home, request, subject)
    if request is not None and subject is not None:
        grant = api.Grant(request, _typed_path(request, subject), always)
        return _report(asyncio.run(client_for(home, sandbox).call(grant)))
    if request is not None and request.lower() in KINDS:
        raise click.UsageError(f"Say what to allow: cellwall allow {request.lower()} SUBJECT.")
    owner, found = _find_request(home, request, sandbox)
    click.echo(f"{found['title']}\n{found['exposes']}")
    if sys.stdin.isatty():
        click.confirm("Allow it", abort=True)
    answer = api.Answer(found["id"], "always" if always else "yes", found["subject"])
    return _report(asyncio.run(ControlClient.find(home, owner).call(answer)))


def _report(grant: dict[str, Any], scope: str | None = None) -> None:
    click.echo(
        f"Allowed for {scope or 'this ' + grant['scope']}: {grant['kind']} {grant['shown']} ({grant['id']})."
    )
    if grant["note"]:
        click.echo(grant["note"], err=True)


def client_for(home: Home, typed: str | None) -> ControlClient:
    ids = [each.id for each in live_runs(home).values() if each.id and each.id.startswith(typed or "")]
    if len(ids) > 1:
        raise click.ClickException(f"Several sandboxes' ids begin with {typed!r}. Give more of it.")
    return ControlClient.find(home, ids[0] if ids else str(typed))


def _find_request(home: Home, wanted: str | None, sandbox: str | None) -> tuple[str, dict[str, Any]]:
    if sandbox is not None:
        client_for(home, sandbox)
    waiting: Waiting = [
        (owner, each)
        for owner, requests in sorted(asyncio.run(ask_all(home, api.Requests())).items())
        for each in requests
        if owner.startswith(sandbox or "") and (wanted is None or each["id"] == wanted.lower())
    ]
    if len({owner for owner, _ in waiting}) > 1:
        infos, project = asyncio.run(ask_all(home, api.Info())), str(current_project())
        waiting = [each for each in waiting if infos.get(each[0], {}).get("project") == project] or waiting
    if len(waiting) == 1:
        return waiting[0]
    if not waiting:
        raise click.ClickException(
            f"No open request has the id {wanted!r}." if wanted else "No request is waiting."
        )
    lines = [
        f"  cellwall allow {each['id']} --sandbox {plain(owner)}   {each['kind']} {each['shown']}"
        for owner, each in waiting
    ]
    raise click.ClickException("Several requests are waiting. Choose one:\n" + "\n".join(lines))


def _typed_path(kind: str, subject: str) -> str:
    """From the current folder, as any path that is typed; failing that, from the project."""
    if kind.lower() == WRITE and subject.startswith(ALL):
        return ALL + _typed_path(kind, subject.removeprefix(ALL) or ".")
    is_from_here = os.path.lexists(subject) or not os.path.lexists(current_project() / subject)
    return (
        os.path.abspath(os.path.expanduser(subject))
        if subject and is_from_here and kind.lower() in (READ, WRITE)
        else subject
    )


def _remember(home: Home, kind: str, subject: str) -> None:
    project = current_project()
    wish = wishes.named_wish(kind, _typed_path(kind, subject), project)
    wishes.check(wish, project, load_policy())
    grant = RememberedGrants(home, str(project)).add(wish)
    announce(home, "granted", str(project), grant)
    _report(grant.to_json(), f"the project {shown(str(project))}")
    if wish.kind == WRITE and (applied := review_of(home, project).apply_covered([wish])):
        click.echo(f"Applied {counted(len(applied), 'change')}, which had been pending.")
