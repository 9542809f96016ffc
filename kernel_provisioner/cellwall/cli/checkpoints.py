"""`cellwall checkpoints`."""

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.owners import notebook_option
from cellwall.reports.cards import checkpoint_rows
from cellwall.store.checkpoints import Checkpoints, NameTaken
from cellwall.store.disk import discard
from cellwall.store.home import Home
from cellwall.store.notebooks import NotebookRegister
from cellwall.store.running import reap_abandoned


@click.group("checkpoints", invoke_without_command=True)
@notebook_option
@json_option
@click.pass_context
def command(ctx: click.Context, notebook: str | None, as_json: bool) -> None:
    """List checkpoints, or delete or move them."""
    if ctx.invoked_subcommand:
        return
    home = Home.current()
    reap_abandoned(home)
    store = Checkpoints(home)
    found = store.visible(notebook)
    for error in store.scan(notebook)[1].values():
        click.echo(f"Warning: {error}", err=True)
    owners = NotebookRegister(home).locate(each.owner for each in found)
    if as_json:
        return print_json([each.summary(owners[each.owner]) for each in found])
    rows = [
        [each.id, *row, (owner := owners[each.owner]).name + " (deleted)" * owner.is_deleted]
        for each, row in zip(found, checkpoint_rows(found), strict=True)
    ]
    print_table(["id", "name", "saved", "size", "after cell", "notebook"], rows, "No checkpoints.")
    if any(owners[each.owner].is_deleted for each in found):
        click.echo(
            "To restore one of a deleted notebook's: cellwall checkpoints move ID --to NOTEBOOK", err=True
        )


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


@command.command()
@click.argument("names", nargs=-1, required=True)
@click.option(
    "--to",
    "target",
    required=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="The notebook that is to have them.",
)
@notebook_option
def move(names: tuple[str, ...], target: str, notebook: str | None) -> None:
    """Give checkpoints, by name or id, to another notebook, where %restore then finds them."""
    home = Home.current()
    store, owner = Checkpoints(home), NotebookRegister(home).claim(target)
    for manifest in [store.find(notebook, name) for name in names]:
        try:
            if manifest.owner != owner.key:
                store.move(manifest, owner.key)
        except NameTaken:
            raise click.ClickException(
                f"{plain(target)} already has a checkpoint named {manifest.name!r}; rename that first."
            ) from None
        click.echo(f"Moved {plain(manifest.name)}. In {plain(target)}, run: %restore {plain(manifest.name)}")
