"""`cellwall artifacts`."""

from dataclasses import asdict
from pathlib import Path

import click
from click.core import ParameterSource

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.owners import notebook_option
from cellwall.cli.save_all import folder_of, save_all
from cellwall.model.units import counted, format_size
from cellwall.reports.cards import warnings_of, when
from cellwall.store.deleting import delete_artifacts
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.workspace.outbound.saving import save_as, save_in_place
from cellwall.workspace.outbound.writer import TakenError
from cellwall.workspace.rules.kinds import why_not_passive


@click.group("artifacts", invoke_without_command=True)
@notebook_option
@json_option
@click.pass_context
def command(ctx: click.Context, notebook: str | None, as_json: bool) -> None:
    """List, save, delete or verify the files that cells have written."""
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
@click.argument("artifact", required=False)
@click.argument("destination", type=click.Path(path_type=Path), default=".")
@notebook_option
@click.option("--all", "everything", is_flag=True, help="Save the newest version of every file.")
@click.option("--in-place", is_flag=True, help="Save it where the cell wrote it.")
@click.option("--force", is_flag=True, help="Replace a file that is there, and keep it as an artifact.")
def save(
    artifact: str | None,
    destination: Path | None,
    notebook: str | None,
    everything: bool,
    in_place: bool,
    force: bool,
) -> None:
    """Copy an ARTIFACT, given by path or digest, to a file or into a folder, checking its digest.

    With no DESTINATION it keeps its own folders, from the current one. With --all, the only argument is a
    folder; without that, each file of the current project's notebooks goes where its cell wrote it.
    """
    home = Home.current()
    if click.get_current_context().get_parameter_source("destination") is ParameterSource.DEFAULT:
        destination = None
    if everything and destination is None:
        return save_all(home, notebook, Path(artifact) if artifact else None, force)
    if artifact is None or everything or (in_place and destination):
        raise click.UsageError("Give an ARTIFACT with a DESTINATION or --in-place, or give --all.")
    store = Artifacts(home)
    found = store.find(notebook, artifact)
    if is_into_folder := destination is None or destination.is_dir():
        # Into a folder that is named, it goes by its name alone.
        path = found.path if destination is None else Path(found.path).name
        root = Path(found.root or ".") if destination is None else destination
    else:
        assert destination is not None
        root, path = destination.parent, destination.name
    if is_into_folder and not in_place and any(part.startswith(".") for part in path.split("/")):
        raise click.ClickException(f"{plain(path)} would be a hidden file. Give the name to save it as.")
    try:
        if in_place or (destination is None and (found.root or Path.cwd() == folder_of(found))):
            saved = save_in_place(home, found, folder_of(found), force=force)
        else:
            save_as(home, store, found.sha256, (root, path), found.owner, force)
            saved = root / path
    except TakenError as error:
        raise click.ClickException(
            f"{plain(path)} was not saved: {error}. --force replaces a file."
        ) from None
    click.echo(f"Saved {plain(str(saved))} ({format_size(found.size)}).")
    if why := ", ".join(filter(None, [why_not_passive(found.path, found.marks), warnings_of(found)])):
        warning = f"Warning for {plain(found.path)}: {why}."
        click.echo(f"{warning} Sandboxed code wrote it, so read it before you run or open it.", err=True)
    return None


@command.command()
@click.argument("artifact")
@notebook_option
def delete(artifact: str, notebook: str | None) -> None:
    """Delete every stored version of the path ARTIFACT, or the version with that digest.

    Files that were saved or exported stay.
    """
    store = Artifacts(home := Home.current())
    found = store.find(notebook, artifact)
    meant = {
        (each.sandbox, each.path, each.sha256)
        for each in store.versions(notebook)
        if each.owner == found.owner
        and (each.path == artifact if found.path == artifact else each.sha256 == found.sha256)
    }
    count = len(delete_artifacts(home, lambda each: (each.sandbox, each.path, each.sha256) in meant))
    click.echo(f"Deleted {counted(count, 'version')} of {plain(found.path)}.")


@command.command()
@notebook_option
def verify(notebook: str | None) -> None:
    """Check every stored version against its digest."""
    store = Artifacts(Home.current())
    versions = store.versions(notebook)
    if problems := store.problems(versions):
        raise click.ClickException("\n".join(map(plain, problems)))
    click.echo(f"All {len(versions):,} stored versions have their digests.")
