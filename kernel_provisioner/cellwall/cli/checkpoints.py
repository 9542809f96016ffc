"""`cellwall checkpoints`."""

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.owners import notebook_option
from cellwall.model.errors import SandboxError
from cellwall.reports.cards import checkpoint_rows
from cellwall.store.checkpoints.checkpoints import Checkpoints, NameTaken
from cellwall.store.checkpoints.pools import Pool
from cellwall.store.disk import discard
from cellwall.store.home import Home
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.store.running import reap_abandoned


@click.group("checkpoints", invoke_without_command=True)
@notebook_option
@json_option
@click.pass_context
def command(ctx: click.Context, notebook: str | None, as_json: bool) -> None:
    """List checkpoints, or delete, move or verify them."""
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
        [each.id, *row, (owner := owners[each.owner]).name + (" (deleted)" if owner.is_deleted else "")]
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
    for key in {folder.parent.name for folder in folders.values()}:
        with (pool := Pool(home, key)).locked():
            pool.sweep()


@command.command()
@notebook_option
def verify(notebook: str | None) -> None:
    """Read every checkpoint, step and sleeping kernel, and name those that are damaged."""
    from cellwall.store.checkpoints.snapshots import check_files, with_bad_pages

    home = Home.current()
    store = Checkpoints(home)
    found, unreadable = store.scan(notebook)
    damaged = with_bad_pages(home, found)
    for manifest in found:
        try:
            check_files(store.folder(manifest), manifest)
        except SandboxError:
            if manifest not in damaged:
                damaged.append(manifest)
    # One that its kernel has dropped meanwhile is not damaged.
    damaged = [each for each in damaged if store.folder(each).path.exists()]
    owners = NotebookRegister(home).locate(each.owner for each in damaged)
    rows = [[each.id, each.name, each.kind, owners[each.owner].name] for each in damaged]
    for error in unreadable.values():
        click.echo(f"Warning: {error}", err=True)
    print_table(["id", "name", "kind", "notebook"], rows, f"All {len(found):,} that can be listed are whole.")
    if count := len(damaged) + len(unreadable):
        raise click.ClickException(f"{count:,} cannot be restored. `cellwall checkpoints delete` takes ids.")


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
