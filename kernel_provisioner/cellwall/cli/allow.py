"""`cellwall allow`."""

import asyncio
import sys
from typing import Any

import click

from cellwall.cli.display import plain
from cellwall.cli.remembered import current_project, remember, report, typed_path
from cellwall.client.control import ControlClient, ask_all
from cellwall.model import control_calls as api
from cellwall.model.grants import KINDS
from cellwall.store.home import Home
from cellwall.store.running import live_runs

Waiting = list[tuple[str, dict[str, Any]]]  # A sandbox's id, and one of its requests.


@click.command("allow")
@click.argument("request", required=False, metavar="[REQUEST | KIND SUBJECT]")
@click.argument("subject", required=False, metavar="")
@click.option("--sandbox", metavar="ID", help="The sandbox or kernel, or the start of its id.")
@click.option("--always", is_flag=True, help="Remember the answer for the project.")
@click.option("--host", metavar="HOST", help="For a variable that is a secret: the one that may be sent it.")
def command(
    request: str | None, subject: str | None, sandbox: str | None, always: bool, host: str | None
) -> None:
    """Allow what a cell has asked for, or grant something by name.

    \b
    cellwall allow r3                    answer a request, for its kernel
    cellwall allow read .git             remember a grant for this folder's project
    cellwall allow write models          data only
    cellwall allow write all:src         code and configuration too
    cellwall allow limit memory=16GiB
    cellwall allow package tabulate
    cellwall allow network db.internal:5432
    cellwall allow tool ffmpeg
    cellwall allow environment uv.lock
    cellwall allow variable STAGE
    cellwall allow variable API_KEY@api.example.com     as a secret
    """
    home = Home.current()
    if request is not None and subject is not None and sandbox is None:
        return remember(home, request, subject)
    if request is not None and subject is not None:
        grant = api.Grant(request, typed_path(request, subject), always)
        return report(asyncio.run(client_for(home, sandbox).call(grant)))
    if request is not None and request.lower() in KINDS:
        raise click.UsageError(f"Say what to allow: cellwall allow {request.lower()} SUBJECT.")
    owner, found = find_request(home, request, sandbox)
    click.echo(f"{found['title']}\n{found['exposes']}")
    if sys.stdin.isatty():
        click.confirm("Allow it", abort=True)
    answer = api.Answer(found["id"], "always" if always else "yes", found["subject"], host)
    return report(asyncio.run(ControlClient.find(home, owner).call(answer)))


def client_for(home: Home, typed: str | None) -> ControlClient:
    ids = [each.id for each in live_runs(home).values() if each.id and each.id.startswith(typed or "")]
    if len(ids) > 1:
        raise click.ClickException(f"Several sandboxes' ids begin with {typed!r}. Give more of it.")
    return ControlClient.find(home, ids[0] if ids else str(typed))


def find_request(home: Home, wanted: str | None, sandbox: str | None) -> tuple[str, dict[str, Any]]:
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
