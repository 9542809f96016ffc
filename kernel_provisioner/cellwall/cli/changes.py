"""`cellwall changes`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from cellwall.cli.display import json_option, plain, print_json, print_table
from cellwall.cli.remembered import current_project, record, review_of
from cellwall.model.units import counted
from cellwall.reports.changes import HEAD, change_row
from cellwall.store.changes.log import project_folder
from cellwall.store.home import Home
from cellwall.workspace.outbound.review import Review

_MOST_NAMED = 50
_paths = click.argument("paths", nargs=-1, metavar="[PATH]...")


def _review() -> Review:
    """A project with no marker, or one that a kernel's `project` names, is known only by its changes."""
    home, here = Home.current(), Path.cwd().resolve()
    likely = (current_project(), here, *here.parents)
    return review_of(home, next((each for each in likely if project_folder(home, each).exists()), likely[0]))


def _in_project(review: Review, typed: Sequence[str]) -> list[str]:
    """From the current folder, as any path that is typed; failing that, from the project."""
    found = []
    for each in typed:
        above, name = os.path.split(os.path.abspath(each))
        from_here = os.path.join(os.path.realpath(above), name)
        is_from_project = not review.has(from_here) and not os.path.isabs(each) and review.has(each)
        found.append(each if is_from_project else from_here)
    return found


def _tell(review: Review, event: str, result: dict[str, Any]) -> None:
    paths = result[event]
    for path in paths[:_MOST_NAMED]:
        click.echo(f"  {plain(path)}")
    click.echo(f"{event.capitalize()} {counted(len(paths), 'change')} in {plain(str(review.pending.root))}.")
    if paths:
        record(review.pending.home, event, str(review.pending.root), count=len(paths), paths=paths[:100])


@click.group("changes", invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List what this project's notebooks have changed, and your own files do not have yet."""
    if ctx.invoked_subcommand:
        return None
    rows = (review := _review()).listing()
    if as_json:
        return print_json(rows)
    empty = f"No changes are pending in {plain(str(review.pending.root))}."
    return print_table(HEAD, list(map(change_row, rows)), empty)


@command.command()
@_paths
def diff(paths: Sequence[str]) -> None:
    """Show how what cells see differs from your files."""
    for line in (review := _review()).diff(_in_project(review, paths)).split("\n")[:-1]:
        colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1])
        click.secho("\t".join(map(plain, line.split("\t"))), fg=colour)


@command.command()
@_paths
@click.option("--all", "everything", is_flag=True, help="Include code and configuration. Read them first.")
def apply(paths: Sequence[str], everything: bool) -> None:
    """Put changes in place. What they replace or delete is kept as an artifact.

    A file's own PATH applies it whatever it is, and settles a conflict for the cell's version.
    """
    review = _review()
    _tell(review, "applied", result := review.apply(_in_project(review, paths), everything=everything))
    for each in result["waiting"][:_MOST_NAMED]:
        click.echo(f"Still pending: {plain(each['path'])}: {plain(each['why'])}.", err=True)
    if (more := len(result["waiting"]) - _MOST_NAMED) > 0:
        click.echo(f"So are {more:,} more.", err=True)
    # To leave code out is what the command was asked to do.
    if any("with --all" not in each["why"] for each in result["waiting"]):
        raise SystemExit(1)


@command.command()
@_paths
def discard(paths: Sequence[str]) -> None:
    """Drop changes, so that cells see your files again. This settles a conflict for your version."""
    review = _review()
    _tell(review, "discarded", review.discard(_in_project(review, paths)))


@command.command()
def revert() -> None:
    """Take the last application back. Its changes are pending again."""
    review = _review()
    _tell(review, "reverted", review.revert())
