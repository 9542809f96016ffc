"""`cellwall artifacts`."""

from dataclasses import asdict
from pathlib import Path

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.owners import notebook_option
from cellwall.model.units import format_size
from cellwall.reports.cards import warnings_of, when
from cellwall.store.artifacts import Artifacts
from cellwall.store.home import Home
from cellwall.store.notebooks import NotebookRegister
from cellwall.workspace.export import TakenError, export_artifact
from cellwall.workspace.kinds import why_not_passive


@click.group("artifacts", invoke_without_command=True)
@notebook_option
@json_option
@click.pass_context
def command(ctx: click.Context, notebook: str | None, as_json: bool) -> None:
    """List, save or verify the files that cells have written."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_, notebook=notebook, as_json=as_json)


@command.command("list")
@notebook_option
@json_option
def list_(notebook: str | None, as_json: bool) -> None:
    """List every stored version, oldest first."""
    store = Artifacts(Home.current())
    NotebookRegister(Home.current()).locate([] if notebook else store.owners())
    versions = store.versions(notebook)
    if as_json:
        return print_json([asdict(each) for each in versions])
    rows = [
        [
            each.sha256[:12],
            each.path,
            format_size(each.size),
            when(each.created),
            f"[{each.cell or '-'}]",
            each.owner,
            warnings_of(each),
        ]
        for each in versions
    ]
    print_table(["sha-256", "path", "size", "written", "cell", "notebook", "warning"], rows, "No artifacts.")


@command.command()
@click.argument("artifact")
@click.argument("destination", type=click.Path(path_type=Path), default=".")
@notebook_option
@click.option("--force", is_flag=True, help="Replace a file that is already there.")
def save(artifact: str, destination: Path, notebook: str | None, force: bool) -> None:
    """Copy an ARTIFACT, given by path or digest, to a file or into a folder, checking its digest."""
    store = Artifacts(Home.current())
    found = store.find(notebook, artifact)
    if destination.is_dir():
        if (name := Path(found.path).name).startswith("."):
            raise click.ClickException(f"{plain(name)} would be a hidden file. Give the name to save it as.")
        destination /= name
    try:
        export_artifact(store, found.sha256, destination.parent, destination.name, lambda digest: force)
    except TakenError as error:
        raise click.ClickException(
            f"{plain(str(destination))} was not saved: {error}. --force replaces a file."
        ) from None
    click.echo(f"Saved {plain(str(destination))} ({format_size(found.size)}).")
    if why := ", ".join(filter(None, [why_not_passive(found.path, found.marks), warnings_of(found)])):
        click.echo(
            f"Warning: {why}. Sandboxed code wrote it, so read it before you run or open it.", err=True
        )


@command.command()
@notebook_option
def verify(notebook: str | None) -> None:
    """Check every stored version against its digest."""
    store = Artifacts(Home.current())
    versions = store.versions(notebook)
    if problems := store.problems(versions):
        raise click.ClickException("\n".join(map(plain, problems)))
    click.echo(f"All {len(versions):,} stored versions have their digests.")
