"""`cellwall checkpoints`."""

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.owners import notebook_option
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.disk import discard
from cellwall.store.home import Home
from cellwall.store.running import reap_abandoned
from cellwall.supervisor.reports import checkpoint_rows


@click.group("checkpoints", invoke_without_command=True)
@notebook_option
@json_option
@click.pass_context
def command(ctx: click.Context, notebook: str | None, as_json: bool) -> None:
    """List checkpoints, or delete them."""
    if ctx.invoked_subcommand:
        return
    home = Home.current()
    reap_abandoned(home)
    store = Checkpoints(home)
    found = store.visible(notebook)
    for error in store.scan(notebook)[1].values():
        click.echo(f"Warning: {error}", err=True)
    if as_json:
        return print_json([each.summary() for each in found])
    rows = [[each.id, *row, each.owner] for each, row in zip(found, checkpoint_rows(found), strict=True)]
    print_table(["id", "name", "saved", "size", "after cell", "notebook"], rows, "No checkpoints.")


@command.command()
@click.argument("names", nargs=-1, required=True)
@notebook_option
def delete(names: tuple[str, ...], notebook: str | None) -> None:
    """Delete checkpoints, by name or id."""
    home = Home.current()
    store = Checkpoints(home)
    unreadable = {folder.name: folder for folder in store.scan(notebook)[1]}
    folders = {name: unreadable.get(name) or store.folder(store.find(notebook, name)).path for name in names}
    for name, folder in folders.items():
        discard(home, folder)
        click.echo(f"Deleted {plain(name)}.")
