"""`cellwall grants`."""

import asyncio
from typing import Any

import click

from cellwall.cli.display import json_option, print_json, print_table
from cellwall.cli.remembered import announce
from cellwall.client.control import ControlClient, ask_all
from cellwall.model import control_calls as api
from cellwall.model.grants import KERNEL, shown
from cellwall.store.home import Home
from cellwall.store.notebooks.projects import RememberedGrants


def _of_kernels(home: Home) -> list[dict[str, Any]]:
    answers = sorted(asyncio.run(ask_all(home, api.Grants())).items())
    return [
        each | {"project": None, "sandbox": sandbox}
        for sandbox, grants in answers
        for each in grants
        if each["scope"] == KERNEL
    ]


@click.group("grants", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List or withdraw grants: those remembered for projects, and running kernels' own."""
    if ctx.invoked_subcommand:
        return None
    home = Home.current()
    grants: list[dict[str, Any]] = [
        each.to_json() | {"project": remembered.project, "sandbox": None}
        for remembered in RememberedGrants.of_all_projects(home)
        for each in remembered.all()
    ]
    grants += _of_kernels(home)
    if as_json:
        return print_json(grants)
    rows = [
        [each["id"], each["kind"], each["shown"], each["scope"], shown(each["project"] or each["sandbox"])]
        for each in grants
    ]
    return print_table(["id", "kind", "subject", "scope", "of"], rows, "No grants.")


@command.command()
@click.argument("grant_id", metavar="ID")
def revoke(grant_id: str) -> None:
    """Withdraw a grant. It ends at once in every running kernel."""
    home, gone = Home.current(), None
    for remembered in RememberedGrants.of_all_projects(home):
        for grant in (each for each in remembered.all() if each.id == grant_id):
            remembered.remove(grant_id)
            announce(home, "revoked", remembered.project, grant)
            gone = grant.to_json()
    for own in (each for each in _of_kernels(home) if each["id"] == grant_id):
        gone = asyncio.run(ControlClient.find(home, own["sandbox"]).call(api.Revoke(grant=grant_id)))
    if gone is None:
        raise click.ClickException(f"No grant has the id {grant_id!r}. `cellwall grants` lists them.")
    click.echo(f"Withdrew {gone['kind']} {gone['shown']}.")
